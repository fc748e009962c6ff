//! `dev`.

use std::{net::TcpStream, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use marchland_tests::{
    process::{Ports, Program, connect, output},
    requests::int,
};
use nix::{
    sys::signal::{SIGINT, SIGKILL, kill},
    unistd::Pid,
};

use crate::BAZAAR;

fn command(ports: &Ports, folder: &Path) -> Command {
    let mut command = Command::new(BAZAAR);
    command.args(["dev", "--listen", &ports.address(0), "--data"]).arg(folder.join("world"));
    command
}

#[tokio::test]
async fn dev_runs_bots_restarts_a_child_and_keeps_its_world_through_ctrl_c() -> Result<()> {
    let (ports, folder) = (Ports::reserve()?, tempfile::tempdir()?);
    let api = connect((0..3).map(|n| ports.address(n)))?;
    let mut dev = Program::start(command(&ports, folder.path()), folder.path().join("first"))?;
    let greeting = dev.says("Ctrl-C").await?;
    let (nodes, before) = (api.status().await?.nodes, api.entities("trader").await?);
    assert!(nodes.len() == 3 && nodes.iter().all(|node| node.region_count > 0), "{nodes:?}");
    api.eventually(|| async {
        let now = api.entities("trader").await?;
        ensure!(now.values().any(|trader| int(trader, "gold") != 100), "nobody trades");
        ensure!(
            now.values().any(|it| !["", &before[&it.id].node].contains(&it.node.as_str())),
            "nobody teleports"
        );
        Ok(())
    })
    .await?;

    let line = greeting.lines().find(|line| line.starts_with("node b")).context("no node b")?;
    kill(Pid::from_raw(line.rsplit(' ').next().unwrap_or_default().parse()?), SIGKILL)?;
    dev.says("node b ended").await?;
    api.wait_for_nodes(3).await?;
    dev.signal(SIGINT)?;
    let exit = dev.exit().await?;
    assert!(exit.succeeded, "{}", exit.stderr);

    let fewer = output(command(&ports, folder.path()).args(["--coordinator-count", "1"])).await?;
    fewer.complains_of(&["--coordinator-count 3"])?;
    let mut dev = Program::start(command(&ports, folder.path()), folder.path().join("second"))?;
    dev.says("Ctrl-C").await?;
    let report = api.audit().await?;
    assert_eq!((report.entities, report.totals["gold"]), (60, 6000));

    drop(dev);
    let gone = |n| TcpStream::connect(ports.address(n)).is_err();
    api.eventually(|| async {
        ensure!((0..6).all(gone), "a child outlives a dev that was killed");
        Ok(())
    })
    .await
}
