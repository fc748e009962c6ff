//! One region on several threads, and its profile.

use std::{fs, time::Duration};

use anyhow::{Context, Result, ensure};
use marchland_proto::v1;
use marchland_tests::{
    bench::Readings,
    process::Cluster,
    requests::{at, attribute, spawn},
};
use tonic::Code;

use crate::{containment::ticks_on, ground};

async fn start(tiles: &str, runners: u32) -> Result<Cluster> {
    ground().sized(1, 1).with("MARCHLAND_TILES", tiles).with("MARCHLAND_RUNNERS", runners).start().await
}

/// Spawns bombs that do what the file `fuse` says, each in a job of its own in one pass. Returns their region.
async fn lay_bombs(cluster: &Cluster, fuse: &str, x: i32, count: i32) -> Result<u64> {
    let (api, mut ids) = (&cluster.api, Vec::new());
    for n in 0..count {
        let attributes = attribute("name", cluster.path(fuse).display().to_string());
        let bomb = v1::SpawnEntityRequest { load_radius: 1, attributes, ..spawn("bomb", at(x + n * 128, 0)) };
        ids.push(api.spawn(bomb).await?.id);
    }
    Ok(api.entity(ids.last().context("no bombs")?).await?.region_id)
}

async fn cores(cluster: &Cluster, region: u64) -> Result<f64> {
    let loads = cluster.api.list_region_loads(Default::default()).await?.loads;
    let load = loads.iter().find(|load| load.region.as_ref().is_some_and(|it| it.id == region));
    Ok(load.and_then(|load| load.last_15_seconds).context("it has no load")?.cores)
}

#[tokio::test]
async fn a_hook_that_hangs_in_every_job_holds_up_no_other_region_and_its_helpers_are_replaced() -> Result<()>
{
    let cluster = start("always", 3).await?;
    let api = cluster.api.strict();
    let clock = api.spawn(v1::SpawnEntityRequest { load_radius: 1, ..spawn("clock", at(0, 0)) }).await?;
    let is_helped = async || {
        let (gains, _) = Readings::over(&cluster, Duration::from_millis(500)).await?;
        ensure!(gains.get("helper_busy_seconds_total") > 0.0, "no helper has run a job");
        Ok(())
    };
    lay_bombs(&cluster, "first", 8192, 3).await?;
    lay_bombs(&cluster, "second", 16384, 3).await?;
    fs::write(cluster.path("first"), "nap")?;
    api.eventually(is_helped).await?;
    fs::write(cluster.path("hang"), "hang").and(fs::rename(cluster.path("hang"), cluster.path("first")))?;
    // Long enough for the naps to end, and for the next tick to hang.
    api.env.sleep(Duration::from_secs(3)).await;
    fs::remove_file(cluster.path("first"))?;
    ticks_on(&api, &clock).await?;
    api.eventually(|| async {
        ensure!(cluster.log("a").contains("`tick` hung"));
        Ok(())
    })
    .await?;
    fs::write(cluster.path("second"), "nap")?;
    api.eventually(is_helped).await?;
    ensure!(cluster.log("a").matches("restarts from its last commit").count() == 1);
    Ok(())
}

#[tokio::test]
async fn a_node_drains_and_exits_once_five_threads_hang_even_in_one_tick() -> Result<()> {
    let cluster = start("always", 6).await?;
    let (api, region) = (&cluster.api, lay_bombs(&cluster, "fuse", 8192, 6).await?);
    fs::write(cluster.path("fuse"), "nap")?;
    api.eventually(|| async {
        ensure!(cores(&cluster, region).await? > 1.0);
        Ok(())
    })
    .await?;
    // The region has answered between two ticks. By now each job of the next one has read the fuse.
    api.env.sleep(Duration::from_millis(500)).await;
    fs::write(cluster.path("hang"), "hang").and(fs::rename(cluster.path("hang"), cluster.path("fuse")))?;
    api.env.sleep(Duration::from_secs(3)).await;
    fs::remove_file(cluster.path("fuse"))?;
    let exit = cluster.exit_of("a").await?;
    ensure!(!exit.succeeded && exit.stderr.contains("never returned"), "{exit:?}");
    Ok(())
}

#[tokio::test]
async fn tps_and_top_show_that_a_region_uses_more_than_one_core() -> Result<()> {
    let cluster = start("always", 6).await?;
    let region = lay_bombs(&cluster, "fuse", 8192, 6).await?.to_string();
    fs::write(cluster.path("fuse"), "nap")?;
    for (command, row) in [("tps", &*region), ("top", "a")] {
        let shows_cores = || async {
            let text = cluster.cli(&[command]).await?.text()?;
            let mut rows = text.lines().map(|line| line.trim().split("  ").filter(|cell| !cell.is_empty()));
            let column = rows.find_map(|mut cells| cells.position(|cell| cell.trim() == "CORES"));
            let cells = rows.map(Vec::from_iter).find(|cells| cells.first() == Some(&row));
            let cores = cells.zip(column).and_then(|(cells, column)| cells[column].split_whitespace().next());
            ensure!(cores.and_then(|it| it.parse().ok()) > Some(1.0), "{text}");
            Ok(())
        };
        cluster.api.eventually(shows_cores).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_profile_shows_hooks_phases_and_tiles_and_a_wrong_request_is_refused() -> Result<()> {
    for (tiles, verdict) in [("always", "Its tiles make 3.0 jobs"), ("on", "no tiles"), ("off", "no tiles")] {
        let cluster = start(tiles, 2).await?;
        let (api, region_id) = (&cluster.api, lay_bombs(&cluster, "fuse", 8192, 3).await?);
        let cli = async |line: String| cluster.cli(&line.split(' ').collect::<Vec<_>>()).await;
        let profile = |seconds| api.profile_region(v1::ProfileRegionRequest { region_id, seconds });
        api.eventually(|| async {
            let profile = profile(0.3).await?;
            let [hook] = &profile.hooks[..] else { anyhow::bail!("{profile:?}") };
            ensure!(
                (&*hook.hook, &*hook.class, hook.calls) == ("tick", "bomb", 3 * u64::from(profile.ticks))
            );
            ensure!(0.0 < profile.span_seconds && profile.span_seconds <= profile.work_seconds);
            Ok(())
        })
        .await?;
        let shown = cli(format!("profile {region_id} --seconds 1")).await?.text()?;
        for part in [verdict, "bomb", "commits", "8160, -32 to 8223, 31"] {
            ensure!(shown.contains(part), "no {part:?} in {shown}");
        }
        for seconds in [-1.0, 6.0, f64::NAN] {
            assert_eq!(profile(seconds).await.unwrap_err().code(), Code::InvalidArgument);
        }
        cli("profile 999".into()).await?.complains_of(&["999"])?;
        let too_long = cli(format!("profile {region_id} --seconds 60")).await?;
        ensure!(!too_long.succeeded && too_long.stderr.contains("0.1 to 5"), "{too_long:?}");
    }
    Ok(())
}
