//! Coordinators that join, leave, and meet bad disks.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use marchland_proto::v1;
use marchland_tests::{
    process::{Cluster, connect, output},
    requests::{at, attribute, int, spawn},
    workload::{Mix, Workload},
};

use crate::bazaar;

fn files(cluster: &Cluster, folder: &str) -> Result<Vec<PathBuf>> {
    let mut files =
        fs::read_dir(cluster.path(folder))?.map(|file| Ok(file?.path())).collect::<Result<Vec<_>>>()?;
    files.sort();
    Ok(files)
}

/// Writes enough for the store's log to be compacted.
async fn churn(cluster: &Cluster, entities: usize) -> Result<()> {
    for _ in 0..entities {
        let attributes = attribute("name", cluster.api.id().repeat(25_000));
        cluster.api.spawn(v1::SpawnEntityRequest { attributes, ..spawn("marker", at(0, 0)) }).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_coordinator_that_lost_its_disk_is_turned_away_and_replaced_while_the_world_runs() -> Result<()> {
    let cluster = bazaar().start().await?;
    let replace = async {
        cluster.kill("3");
        fs::remove_dir_all(cluster.path("3"))?;
        output(&mut cluster.command("3")).await?.complains_of(&[
            "has lost data",
            "members remove 3",
            "--join",
        ])?;
        cluster.cli(&["members", "remove", "3"]).await?.text()?;
        cluster.start("4")?;
        let voters = || async {
            let voting =
                cluster.api.status().await?.coordinators.into_iter().filter(|it| !it.joining).map(|it| it.id);
            ensure!(voting.eq([1, 2, 4]));
            Ok(())
        };
        cluster.api.eventually(voters).await?;
        assert!(cluster.cli(&["members"]).await?.text()?.contains(&cluster.address("4")));
        // From here on, nothing commits without the newcomer.
        cluster.kill("1");
        Ok(())
    };
    let mix = Mix { traders: 10, keepers: 4, rest: 50, section: 256 };
    Workload::prepare(cluster.api.clone(), mix).await?.endure(replace).await?;
    assert_eq!(connect([cluster.address("4")])?.audit().await?.totals["gold"], 1000);
    Ok(())
}

#[tokio::test]
async fn a_coordinator_that_was_away_catches_up_from_a_snapshot_of_many_pieces() -> Result<()> {
    let cluster = bazaar().sized(3, 1).start().await?;
    cluster.stop(&["3"]).await?;
    churn(&cluster, 36).await?;
    let compacted = || async {
        ensure!(files(&cluster, "1/store/snapshot")?.len() > 4);
        Ok(())
    };
    cluster.api.eventually(compacted).await?;
    // A leader keeps its log for a member that it has seen. After a restart it has seen none.
    cluster.stop(&["1", "2"]).await?;
    ["1", "2", "3"].into_iter().try_for_each(|name| cluster.start(name))?;
    assert_eq!(cluster.api.at(2).audit().await?.entities, 36);
    assert!(cluster.log("3").contains("catching up from a snapshot"));
    Ok(())
}

#[tokio::test]
async fn a_damaged_or_misplaced_data_directory_is_named_and_the_others_go_on() -> Result<()> {
    // Each has a node. With no later entry in the log, a disk need not say that its cluster was ever founded.
    let (cluster, foreign) = (bazaar().sized(3, 1).start().await?, bazaar().sized(3, 1).start().await?);
    churn(&cluster, 12).await?;
    let compacted = || async {
        ensure!(files(&cluster, "3/store/snapshot")?.len() > 2);
        Ok(())
    };
    cluster.api.eventually(compacted).await?;
    let marker = cluster.api.anchor(at(0, 0), "a").await?;
    cluster.stop(&["3"]).await?;
    foreign.stop(&["2", "3"]).await?;
    let start = async || output(&mut cluster.command("3")).await;

    for folder in ["3/store/log", "3/directory/log"] {
        let mut logs = files(&cluster, folder)?
            .into_iter()
            .filter(|file| file.extension().is_some_and(|it| it == "raftlog"));
        let log = logs.next_back().context("no log")?;
        let sound = fs::read(&log)?;
        let mut damaged = sound.clone();
        damaged[200] ^= 1;
        fs::write(&log, &damaged)?;
        start().await?.complains_of(&["the disk has failed", folder])?;
        assert!(fs::read(&log)? == damaged, "what is left must not be cut short");
        fs::write(&log, sound)?;
    }
    for piece in files(&cluster, "3/store/snapshot")? {
        fs::write(piece, "rubbish")?;
    }
    start().await?.complains_of(&["3/store/snapshot", "damaged"])?;
    fs::write(cluster.path("3/format"), "99\n")?;
    start().await?.complains_of(&["format 99", "newer"])?;
    for (theirs, cause) in [("2", "belongs to coordinator 2"), ("3", "another cluster")] {
        fs::remove_dir_all(cluster.path("3"))?;
        fs::rename(foreign.path(theirs), cluster.path("3"))?;
        start().await?.complains_of(&[cause])?;
    }
    assert_eq!(int(&cluster.api.set(&marker.id, "gold", 5).await?, "gold"), 5);
    Ok(())
}

#[tokio::test]
async fn the_section_size_of_a_cluster_cannot_change() -> Result<()> {
    let cluster = bazaar().sized(1, 0).start().await?;
    cluster.stop(&["1"]).await?;
    output(cluster.command("1").args(["--section-size", "4"])).await?.complains_of(&["--section-size 16"])
}

#[tokio::test]
async fn a_founder_says_whom_it_awaits_and_keeps_its_data_to_its_owner() -> Result<()> {
    let cluster = bazaar().sized(3, 0).prepare()?;
    ["1", "2"].into_iter().try_for_each(|name| cluster.start(name))?;
    let awaited = format!("waiting for coordinator 3 at {}", cluster.address("3"));
    cluster
        .api
        .eventually(|| async { cluster.log("1").contains(&awaited).then_some(()).context("not yet") })
        .await?;
    assert_eq!(cluster.api.at(0).status().await?.cluster_id, "");
    cluster.start("3")?;
    cluster.ready().await?;
    for folder in ["1", "1/store", "1/directory"] {
        assert_eq!(fs::metadata(cluster.path(folder))?.permissions().mode() & 0o777, 0o700, "{folder}");
    }

    cluster.stop(&["1", "2", "3"]).await?;
    ["2", "3"].into_iter().try_for_each(|name| cluster.start(name))?;
    cluster.api.at(1).wait_for_nodes(0).await
}

#[tokio::test]
async fn a_coordinator_that_restarts_at_a_new_address_is_found_there() -> Result<()> {
    let cluster = bazaar().sized(3, 1).start().await?;
    let (marker, moved) = (cluster.api.anchor(at(0, 0), "a").await?, cluster.address("5"));
    cluster.stop(&["3"]).await?;
    let (usual, mut command) = (cluster.command("3"), Command::new(cluster.setup.binary));
    command.args(usual.get_args().map(|arg| arg.to_string_lossy().replace(&cluster.address("3"), &moved)));
    cluster.start_with("3", command)?;
    let there = connect([moved.clone()])?;
    there.wait_for_nodes(1).await?;
    // From here on nothing commits without it, and the one that restarts is told its old address.
    cluster.stop(&["1", "2"]).await?;
    cluster.start("2")?;
    assert_eq!(int(&there.set(&marker.id, "gold", 5).await?, "gold"), 5);
    assert!(cluster.cli(&["members"]).await?.text()?.contains(&moved));
    Ok(())
}
