//! Clusters of real processes.

mod hosts;
mod ports;
mod postgres;
mod program;
pub mod usage;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use marchland_shared::{net::http2, system};
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use tempfile::TempDir;
use tonic::Status;
use tower::ServiceExt;

pub use self::{
    hosts::Hosts,
    ports::Ports,
    postgres::{PASSWORD, Postgres},
    program::{Output, Program, first_release, output},
};
use crate::api::{Api, Transport};

/// Coordinators are named by number and nodes by letter.
pub const NAMES: [&str; 9] = ["1", "2", "3", "4", "5", "a", "b", "c", "d"];

pub struct Setup {
    pub binary: &'static str,
    pub coordinators: usize,
    pub nodes: usize,
    pub variables: Vec<(&'static str, String)>,
    /// To run each process on a host of its own, instead of on loopback.
    pub hosts: Option<Hosts>,
}

impl Setup {
    pub fn new(binary: &'static str) -> Self {
        // Tests say where their regions are.
        let variables = vec![("MARCHLAND_NO_REBALANCE", "true".into())];
        Self { binary, coordinators: 3, nodes: 3, variables, hosts: None }
    }

    pub fn sized(self, coordinators: usize, nodes: usize) -> Self {
        Self { coordinators, nodes, ..self }
    }

    pub fn with(mut self, variable: &'static str, value: impl ToString) -> Self {
        self.variables.push((variable, value.to_string()));
        self
    }

    /// Lays the cluster out, and starts no process yet.
    pub fn prepare(self) -> Result<Cluster> {
        let (ports, folder, running) = (Ports::reserve()?, tempfile::tempdir()?, Mutex::default());
        let mut cluster = Cluster { api: connect([])?, running, setup: self, ports, folder };
        cluster.api = connect(cluster.coordinators().iter().map(|name| cluster.address(name)))?;
        Ok(cluster)
    }

    pub async fn start(self) -> Result<Cluster> {
        let cluster = self.prepare()?;
        cluster.start_all().await?;
        Ok(cluster)
    }
}

pub fn connect(addresses: impl IntoIterator<Item = String>) -> Result<Api> {
    let transport = |address: String| {
        let channel = http2::endpoint(&address.parse().map_err(anyhow::Error::msg)?)?.connect_lazy();
        Ok(Transport::new(channel.map_err(|error| Status::from_error(error.into()))))
    };
    Ok(Api::new(system::env(), addresses.into_iter().map(transport).collect::<Result<_>>()?))
}

/// The body of a successful GET.
pub async fn fetch(address: &str, path: &str) -> Result<String> {
    let channel = http2::endpoint(&address.parse().map_err(anyhow::Error::msg)?)?.connect().await?;
    let response = channel.oneshot(axum::http::Request::get(path).body(tonic::body::Body::empty())?).await?;
    ensure!(response.status().is_success(), "{path} gave {}", response.status());
    Ok(String::from_utf8(
        axum::body::to_bytes(axum::body::Body::new(response.into_body()), 1 << 24).await?.into(),
    )?)
}

/// A cluster of real processes. Dropping it kills them.
pub struct Cluster {
    pub api: Api,
    running: Mutex<BTreeMap<String, Program>>,
    pub setup: Setup,
    ports: Ports,
    folder: TempDir,
}

impl Cluster {
    pub fn coordinators(&self) -> &'static [&'static str] {
        &NAMES[..self.setup.coordinators]
    }

    pub fn nodes(&self) -> &'static [&'static str] {
        &NAMES[5..5 + self.setup.nodes]
    }

    pub fn processes(&self) -> Vec<&'static str> {
        [self.coordinators(), self.nodes()].concat()
    }

    pub fn address(&self, name: &str) -> String {
        let place = NAMES.iter().position(|known| *known == name).expect("a known name");
        self.setup
            .hosts
            .as_ref()
            .map_or_else(|| self.ports.address(place as u16), |hosts| format!("{}:7400", hosts.ip(name)))
    }

    pub fn play_address(&self, node: &str) -> String {
        let (host, port) = self
            .address(node)
            .rsplit_once(':')
            .map(|(host, port)| (host.to_owned(), port.parse::<u16>()))
            .expect("an address");
        format!("{host}:{}", port.expect("a port") + 4)
    }

    pub fn endpoints(&self) -> String {
        self.coordinators().iter().map(|name| self.address(name)).collect::<Vec<_>>().join(",")
    }

    /// A coordinator's data directory, or a place for any other file.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, name: &str) -> Command {
        self.command_of(self.setup.binary, name)
    }

    /// A coordinator that is not one of the founders joins.
    pub fn command_of(&self, binary: &str, name: &str) -> Command {
        let mut command = self
            .setup
            .hosts
            .as_ref()
            .map_or_else(|| Command::new(binary), |hosts| hosts.command(name, binary));
        if name.parse::<u64>().is_err() {
            command.args([
                "node",
                "--name",
                name,
                "--coordinators",
                &self.endpoints(),
                "--play-listen",
                &self.play_address(name),
            ]);
        } else if self.coordinators().contains(&name) {
            let peers: Vec<_> =
                self.coordinators().iter().map(|id| format!("{id}={}", self.address(id))).collect();
            command
                .args(["coordinator", "--id", name, "--peers", &peers.join(","), "--data"])
                .arg(self.path(name));
        } else {
            command
                .args(["coordinator", "--id", name, "--join", &self.endpoints(), "--data"])
                .arg(self.path(name));
        }
        command
            .args(["--supervised", "--listen", &self.address(name)])
            .envs(self.setup.variables.iter().cloned());
        command.args(self.setup.hosts.as_ref().map(|_| "--insecure"));
        command
    }

    pub fn start(&self, name: &str) -> Result<()> {
        self.start_with(name, self.command(name))
    }

    pub fn start_with(&self, name: &str, command: Command) -> Result<()> {
        let program = Program::start(command, self.path(format!("{name}.log")))?;
        self.running.lock().insert(name.into(), program);
        Ok(())
    }

    pub async fn start_all(&self) -> Result<()> {
        self.processes().into_iter().try_for_each(|name| self.start(name))?;
        self.ready().await
    }

    /// Waits until every coordinator answers and every node holds a lease.
    pub async fn ready(&self) -> Result<()> {
        for one in self.api.each() {
            one.wait_for_nodes(self.setup.nodes).await?;
        }
        Ok(())
    }

    pub fn pid(&self, name: &str) -> u32 {
        self.running.lock()[name].pid()
    }

    pub fn signal(&self, name: &str, signal: Signal) -> Result<()> {
        self.running.lock().get(name).context("it is not running")?.signal(signal)
    }

    pub fn is_running(&self, name: &str) -> bool {
        self.running.lock().get_mut(name).is_some_and(Program::is_running)
    }

    pub fn ending(&self, name: &str) -> Option<String> {
        self.running.lock().get_mut(name)?.ending()
    }

    /// `kill -9`.
    pub fn kill(&self, name: &str) {
        self.running.lock().remove(name);
    }

    pub async fn exit_of(&self, name: &str) -> Result<Output> {
        let program = self.running.lock().remove(name).context("it is not running")?;
        program.exit().await
    }

    /// SIGTERM to all of these at once, each of which must exit with 0.
    pub async fn stop(&self, names: &[&str]) -> Result<()> {
        names.iter().try_for_each(|name| self.signal(name, Signal::SIGTERM))?;
        for name in names {
            let exit = self.exit_of(name).await?;
            ensure!(exit.succeeded, "{name} did not stop cleanly: {}", exit.stderr);
        }
        Ok(())
    }

    pub fn log(&self, name: &str) -> String {
        fs::read_to_string(self.path(format!("{name}.log"))).unwrap_or_default()
    }

    /// Runs a client command.
    pub async fn cli(&self, args: &[&str]) -> Result<Output> {
        output(Command::new(self.setup.binary).args(args).args(["--endpoint", &self.endpoints()])).await
    }

    /// The coordinators that lead the directory and the store.
    pub async fn leaders(&self) -> Result<[&'static str; 2]> {
        Ok(self.api.leaders().await?.map(|id| NAMES[id - 1]))
    }
}

/// Prints the processes' logs, which the test harness shows only for a test that fails.
impl Drop for Cluster {
    fn drop(&mut self) {
        for name in NAMES {
            let log = self.log(name);
            let lines: Vec<_> = log.lines().collect();
            lines[lines.len().saturating_sub(15)..].iter().for_each(|line| eprintln!("{name} | {line}"));
        }
    }
}
