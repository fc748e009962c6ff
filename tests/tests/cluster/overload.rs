//! Callers and readers of the log that ask too much, or take too little.

use std::{
    io::Write,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::Stdio,
};

use anyhow::{Result, ensure};
use futures::future::join_all;
use marchland_proto::v1;
use marchland_tests::{
    bench::Client,
    process::fetch,
    requests::{self, at, attribute, spawn},
};
use tonic::{Code, Status};

use crate::bazaar;

#[tokio::test]
async fn overload_is_refused_at_once_and_costs_no_lease() -> Result<()> {
    let cluster = bazaar().sized(1, 1).start().await?;
    let api = cluster.api.strict();
    let anchor = api.anchor(at(0, 0), "a").await?;
    let flood = (0..20_000).map(|n| api.update_entity(requests::update(&anchor.id, "gold", n)));
    let mut done = 0;
    let answers = join_all(flood).await;
    for answer in &answers {
        match answer {
            Ok(_) => done += 1,
            Err(status) => assert_eq!(status.code(), Code::ResourceExhausted, "{status}"),
        }
    }
    assert!(done < answers.len() as u64, "nothing was refused");
    assert_eq!(api.entity(&anchor.id).await?.version, 1 + done, "a call that was refused changed nothing");
    assert_eq!(cluster.log("a").matches("joined the cluster").count(), 1);
    Ok(())
}

#[tokio::test]
async fn large_answers_that_nobody_reads_are_held_up_to_a_budget_and_small_calls_go_on() -> Result<()> {
    let cluster = bazaar().sized(1, 1).start().await?;
    let (api, client) = (cluster.api.strict(), Client::connect(&cluster.address("1")).await?);
    let attributes = attribute("name", "x".repeat(900_000));
    let heavy = api.spawn(v1::SpawnEntityRequest { attributes, ..spawn("marker", at(0, 0)) }).await?;
    let (request, mut unread) = (v1::GetEntityRequest { id: heavy.id.clone() }, Vec::new());
    let refusal = loop {
        let answer = client.begin("/marchland.v1.WorldService/GetEntity", &request).await?;
        match Status::from_header_map(answer.headers()) {
            Some(refusal) => break refusal,
            None => unread.push(answer),
        }
        ensure!(unread.len() * 900_000 <= 128 << 20, "{} answers are held", unread.len());
    };
    assert_eq!(refusal.code(), Code::ResourceExhausted, "{refusal}");
    let listed = api.list_entities(Default::default()).await.map(drop).map_err(|status| status.code());
    assert_eq!(listed, Err(Code::ResourceExhausted));
    api.anchor(at(9000, 0), "a").await?;

    drop(unread);
    api.eventually(|| api.entity(&heavy.id)).await.map(drop)
}

/// With its far end, which nobody reads.
fn full_pipe() -> Result<(Stdio, UnixStream)> {
    let (mut near, far) = UnixStream::pair()?;
    near.set_nonblocking(true)?;
    while near.write(b"\n").is_ok() {}
    near.set_nonblocking(false)?;
    Ok((OwnedFd::from(near).into(), far))
}

#[tokio::test]
async fn a_cluster_whose_logs_nobody_reads_forms_and_counts_the_lines_that_it_drops() -> Result<()> {
    let (cluster, mut running) = (bazaar().sized(3, 1).with("RUST_LOG", "debug").prepare()?, Vec::new());
    for name in cluster.processes() {
        let ((stderr, far), mut command) =
            (full_pipe()?, tokio::process::Command::from(cluster.command(name)));
        running.push((command.stdin(Stdio::piped()).stderr(stderr).kill_on_drop(true).spawn()?, far));
    }
    cluster.ready().await?;
    let (api, marker) = (&cluster.api, cluster.api.anchor(at(0, 0), "a").await?);
    for name in ["1", "a"] {
        api.eventually(|| async {
            futures::future::try_join_all((0..100).map(|gold| api.set(&marker.id, "gold", gold))).await?;
            let metrics = fetch(&cluster.address(name), "/metrics").await?;
            let dropped =
                metrics.lines().find_map(|line| line.strip_prefix("marchland_log_lines_dropped_total "));
            ensure!(dropped.is_some_and(|count| count != "0"), "{name} has dropped {dropped:?}");
            Ok(())
        })
        .await?;
    }
    api.teleport(&marker.id, at(9000, 0)).await.map(drop)
}
