//! Three members of etcd with its defaults, and the few of its messages that the benchmarks use.

use std::{
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use marchland_shared::system;
use prost::Message;
use tempfile::TempDir;

use super::Client;
use crate::process::{Ports, Program};

const PAUSE: Duration = Duration::from_millis(50);

#[derive(Message)]
struct Key {
    #[prost(bytes, tag = "1")]
    key: Vec<u8>,
    /// The value that a put stores.
    #[prost(bytes, tag = "2")]
    value: Vec<u8>,
}

#[derive(Message)]
struct Found {
    #[prost(int64, tag = "4")]
    count: i64,
}

#[derive(Message)]
struct Compare {
    /// 1 is "greater", and by default what is compared is the key's version.
    #[prost(int32, tag = "1")]
    result: i32,
    #[prost(bytes, tag = "3")]
    key: Vec<u8>,
    #[prost(int64, optional, tag = "4")]
    version: Option<i64>,
}

#[derive(Message)]
struct Operation {
    #[prost(message, optional, tag = "2")]
    put: Option<Key>,
    #[prost(message, optional, tag = "3")]
    delete: Option<Key>,
}

#[derive(Message)]
struct Transaction {
    #[prost(message, repeated, tag = "1")]
    compare: Vec<Compare>,
    #[prost(message, repeated, tag = "2")]
    success: Vec<Operation>,
}

#[derive(Message)]
struct Decided {
    #[prost(bool, tag = "2")]
    succeeded: bool,
}

#[derive(Message)]
struct Status {
    #[prost(message, required, tag = "1")]
    header: Header,
    #[prost(string, tag = "2")]
    version: String,
    #[prost(uint64, tag = "4")]
    leader: u64,
}

#[derive(Message)]
struct Header {
    #[prost(uint64, tag = "2")]
    member: u64,
}

pub struct Etcd {
    /// A client of each member, the leader's first.
    pub members: Vec<Client>,
    pub version: String,
    _running: (Vec<Program>, Ports, TempDir),
}

fn program() -> Result<String> {
    if let Ok(program) = std::env::var("ETCD") {
        return Ok(program);
    }
    let built = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/etcd"))
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(built.status.success(), "cannot build etcd with Go; set ETCD to its program");
    Ok(String::from_utf8(built.stdout)?.trim().into())
}

impl Etcd {
    pub async fn start() -> Result<Self> {
        let (program, ports, folder) = (program()?, Ports::reserve()?, tempfile::tempdir()?);
        let url = |number: u16| format!("http://{}", ports.address(number));
        let all = [0, 1, 2].map(|n| format!("{n}={}", url(n + 3))).join(",");
        let start = |n: u16| {
            let mut command = Command::new(&program);
            command
                .args(["--name", &n.to_string(), "--initial-cluster", &all, "--data-dir"])
                .arg(folder.path().join(n.to_string()));
            command.args(["--listen-client-urls", &url(n), "--advertise-client-urls", &url(n)]);
            command.args(["--listen-peer-urls", &url(n + 3), "--initial-advertise-peer-urls", &url(n + 3)]);
            // Its warnings about slow requests would cost it time under load.
            command.args(["--log-level", "error"]);
            Program::start(command, folder.path().join(format!("{n}.log")))
        };
        let (running, env) = ((0..3).map(start).collect::<Result<_>>()?, system::env());
        let (mut members, mut version) = (Vec::new(), String::new());
        for n in 0..3 {
            let ask = async || {
                let member = Client::connect(&ports.address(n)).await?;
                anyhow::Ok((member.call::<Status>("/etcdserverpb.Maintenance/Status", &()).await?, member))
            };
            let led = async {
                loop {
                    match ask().await {
                        Ok((status, member)) if status.leader != 0 => return (status, member),
                        _ => env.sleep(PAUSE).await,
                    }
                }
            };
            let (status, member) =
                env.timeout(crate::api::PATIENCE, led).await.context("etcd did not start")?;
            members.insert(if status.leader == status.header.member { 0 } else { members.len() }, member);
            version = status.version;
        }
        Ok(Self { members, version, _running: (running, ports, folder) })
    }
}

fn put(key: String, value: &[u8]) -> Operation {
    Operation { put: Some(Key { key: key.into(), value: value.into() }), delete: None }
}

async fn decide(to: &Client, transaction: Transaction) -> Result<()> {
    let mut retries = 0..crate::api::PATIENCE.div_duration_f64(PAUSE) as u32;
    loop {
        match to.call("/etcdserverpb.KV/Txn", &transaction).await {
            // etcd is behind with applying its log, and has not proposed this call, so it is safe to repeat.
            Err(error) if error.to_string().contains("too many requests") && retries.next().is_some() => {
                system::env().sleep(PAUSE).await
            }
            answer => {
                let Decided { succeeded } = answer?;
                ensure!(succeeded, "a transaction's condition failed");
                return Ok(());
            }
        }
    }
}

pub async fn put_all(to: &Client, keys: Vec<String>, value: &[u8]) -> Result<()> {
    for keys in keys.chunks(128) {
        decide(
            to,
            Transaction {
                compare: Vec::new(),
                success: keys.iter().map(|key| put(key.clone(), value)).collect(),
            },
        )
        .await?;
    }
    Ok(())
}

/// One transaction: if `from` exists, delete it and put `into`.
pub async fn shift(to: &Client, from: String, into: String, value: &[u8]) -> Result<()> {
    let compare = vec![Compare { result: 1, key: from.clone().into(), version: Some(0) }];
    let delete = Operation { put: None, delete: Some(Key { key: from.into(), value: Vec::new() }) };
    decide(to, Transaction { compare, success: vec![delete, put(into, value)] }).await
}

/// Reads a key linearizably.
pub async fn read(to: &Client, key: String) -> Result<()> {
    let Found { count } =
        to.call("/etcdserverpb.KV/Range", &Key { key: key.into(), value: Vec::new() }).await?;
    ensure!(count == 1, "a key is missing");
    Ok(())
}
