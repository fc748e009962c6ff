//! A cluster of the first release, rolled to this checkout and back while it works.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use marchland::client::Join;
use marchland_proto::v1::send_message_request::To;
use marchland_tests::{
    ground::{Input, Msg},
    players::{reading, until},
    process::{Cluster, first_release, output},
    requests::{add, addition, int},
    workload::{Mix, Penpals, Workload},
};

use crate::ground;

/// The first release took it, and no new character may have it.
const INVISIBLE: &str = "\u{200b}";

/// Restarts these one at a time, with some hundreds of calls between.
async fn roll(cluster: &Cluster, names: &[&str], binary: &str) -> Result<()> {
    for name in names {
        cluster.stop(&[name]).await?;
        cluster.start_with(name, cluster.command_of(binary, name))?;
        cluster.ready().await?;
        let before = cluster.api.acknowledged();
        let busy = || async { (cluster.api.acknowledged() > before + 200).then_some(()).context("no calls") };
        cluster.api.eventually(busy).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_loaded_cluster_rolls_from_the_first_release_to_this_one_and_back_until_it_is_finalized()
-> Result<()> {
    let (old, cluster) = (
        first_release("ground", "dev")?,
        ground().with("MARCHLAND_SECTION_SIZE", 2).with("GROUND_WITHOUT_MARKET", 1).prepare()?,
    );
    let (api, new, all) = (&cluster.api, cluster.setup.binary, cluster.processes());
    all.iter().try_for_each(|name| cluster.start_with(name, cluster.command_of(old, name)))?;
    cluster.ready().await?;
    let workload =
        Workload::prepare(api.clone(), Mix { traders: 20, keepers: 8, rest: 50, section: 32 }).await?;
    let penpals = Penpals::begin(api, 3).await?;
    let gateways: Vec<_> = cluster.nodes().iter().map(|node| cluster.play_address(node)).collect();
    let join = || Join::new(&gateways.join(","), "ada").character(INVISIBLE).view_distance(2).enter();
    let mut player = join().await?;
    player.send(&Input::Count(1))?;

    let status = async || cluster.cli(&["status"]).await?.text();
    let upgrade = async {
        roll(&cluster, &["a", "1"], new).await?;
        let mixed =
            output(Command::new(new).args(["status", "--endpoint", &cluster.address("1")])).await?.text()?;
        let count = |release| mixed.matches(release).count();
        ensure!((count(" 0.1.0 "), count(concat!(" ", env!("CARGO_PKG_VERSION"), " "))) == (4, 2), "{mixed}");
        let refusal =
            api.at(0).finalize_upgrade(Default::default()).await.err().context("it was finalized")?;
        ensure!(refusal.message().contains("coordinator 2 still runs Marchland 0.1.0"), "{refusal}");
        roll(&cluster, &["2", "3", "b", "c"], new).await?;
        penpals.visit_the_nether(api).await?;
        ensure!(status().await?.contains("These wait for `marchland upgrade finalize`"));
        let grant = add(&api.id(), [addition(&["gold"], 1, None)]);
        let refusal = api.update_entity(grant).await.err().context("it was added")?;
        ensure!(refusal.message().contains("only after `marchland upgrade finalize`"), "{refusal}");

        let emit = Msg::Do(Input::Emit("sale".into(), String::new()));
        let refusal =
            api.send(To::EntityId(penpals.first().into()), emit).await.err().context("it was emitted")?;
        ensure!(refusal.to_string().contains("only after `marchland upgrade finalize`"), "{refusal}");

        roll(&cluster, &all, old).await?;
        roll(&cluster, &all, new).await?;
        cluster.cli(&["upgrade", "finalize"]).await?.text()?;
        ensure!(!status().await?.contains("finalize"));
        roll(&cluster, &["a", "1"], new).await
    };
    reading(&mut player, workload.endure(upgrade)).await??;
    player.send(&Input::Count(2))?;
    until(api, &mut player, |it| it.pending() == 0).await?;
    let id = player.id();
    assert_eq!(player.rewinds(), 0);
    player.log_out().await?;
    assert_eq!((join().await?.id(), int(&api.entity(&id.to_string()).await?, "skipped")), (id, 0));
    penpals.finish(api).await?;
    let report = api.audit().await?;
    assert!(report.problem_count == 0 && report.entities_created >= Some(report.entities), "{report:?}");

    cluster.stop(&["3", "c"]).await?;
    for (name, cause) in [("3", "newer than this version"), ("c", "too old"), ("4", "too old")] {
        output(&mut cluster.command_of(old, name)).await?.complains_of(&[cause])?;
    }
    Ok(())
}
