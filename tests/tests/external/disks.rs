//! A disk that fills up, and a store that grows large.

use std::{fs, path::PathBuf, process::Command};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use marchland_proto::v1;
use marchland_tests::{
    api::Api,
    process::output,
    requests::{at, attribute, spawn},
    workload::{Mix, Workload},
};

use crate::{bazaar, ground};

/// Spawns entities of 1,000,000 bytes that do not compress, on land that is spread out.
async fn grow(api: &Api, class: &str, megabytes: i32) -> Result<()> {
    let noise: String = (0..31_250).map(|_| format!("{:032x}", api.env.random())).collect();
    let heavy = |n: i32| {
        api.spawn(v1::SpawnEntityRequest {
            attributes: attribute("name", noise.clone()),
            ..spawn(class, at(50_000 + n / 10 * 2000, 0))
        })
    };
    stream::iter(0..megabytes).map(heavy).buffer_unordered(2).try_for_each(async |_| Ok(())).await
}

struct SmallDisk(PathBuf);

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[tokio::test]
async fn a_coordinator_whose_disk_is_full_says_so_and_catches_up_once_there_is_room() -> Result<()> {
    let cluster = bazaar().sized(3, 1).prepare()?;
    fs::create_dir(cluster.path("3"))?;
    let mount = async |options| {
        output(Command::new("mount").args(["-t", "tmpfs", "-o", options, "tmpfs"]).arg(cluster.path("3")))
            .await?
            .text()
    };
    mount("size=12m").await?;
    let _disk = SmallDisk(cluster.path("3"));
    cluster.start_all().await?;
    grow(&cluster.api, "marker", 20).await?;
    cluster.exit_of("3").await?.complains_of(&["the disk has failed", "No space left"])?;
    mount("remount,size=400m").await?;
    cluster.start("3")?;
    assert_eq!(cluster.api.at(2).audit().await?.entities, 20);
    Ok(())
}

#[tokio::test]
async fn a_coordinator_that_was_away_while_the_store_grew_past_500_mb_catches_up_under_load() -> Result<()> {
    let cluster = ground().start().await?;
    let api = &cluster.api;
    cluster.stop(&["3"]).await?;
    grow(api, "bomb", 520).await?;
    let catch_up = async {
        let began = api.env.now();
        cluster.start("3")?;
        let third = api.at(2);
        api.eventually(|| async { Ok(third.list_handoffs(Default::default()).await?) }).await?;
        println!("caught up in {:.1?}", api.env.now() - began);
        // From here on, nothing commits without it.
        cluster.kill("1");
        Ok(())
    };
    Workload::prepare(api.clone(), Mix { traders: 20, keepers: 8, rest: 50, section: 256 })
        .await?
        .endure(catch_up)
        .await?;
    assert!(cluster.log("3").contains("catching up from a snapshot"));
    assert!(api.at(2).audit().await?.entities >= 540);
    Ok(())
}
