//! `marchland events`, on the built-in game.

use std::{collections::BTreeMap, process::Command};

use anyhow::{Context, Result, ensure};
use marchland_proto::v1;
use marchland_tests::{
    process::Program,
    requests::{at, attribute, int, spawn},
};

use crate::{BAZAAR, bazaar};

#[tokio::test]
async fn the_gifts_that_are_followed_through_crashes_account_for_everyones_gold() -> Result<()> {
    let cluster = bazaar().sized(3, 1).start().await?;
    let (api, mut command) = (&cluster.api, Command::new(BAZAAR));
    command.args(["events", "--follow", "--json", "--kind", "gift", "--endpoint", &cluster.endpoints()]);
    let follower = Program::start(command, cluster.path("followed"))?;
    let followed = || follower.log().lines().flat_map(serde_json::from_str).collect::<Vec<v1::Event>>();
    let ticket = api
        .create_ticket(marchland_tests::requests::ticket((-4, -4), (4, 4)))
        .await?
        .ticket
        .context("no ticket")?;
    for _ in 0..20 {
        api.spawn(v1::SpawnEntityRequest { attributes: attribute("gold", 100), ..spawn("trader", at(0, 0)) })
            .await?;
    }
    for victims in [&["1"][..], &["a"], &["1", "2", "3", "a"]] {
        let before = followed().len();
        api.eventually(|| async { (followed().len() > before + 5).then_some(()).context("no gifts") })
            .await?;
        victims.iter().for_each(|name| cluster.kill(name));
        victims.iter().try_for_each(|name| cluster.start(name))?;
    }
    cluster.ready().await?;
    api.unload(&ticket.id).await?;
    cluster.stop(&["a"]).await?;

    let (all, mut gold) = (api.events(None, &[]).await?, BTreeMap::<String, i64>::new());
    api.eventually(|| async { (followed() == all).then_some(()).context("the follower has other events") })
        .await?;
    for event in &all {
        let gift: serde_json::Value = serde_json::from_str(&event.json)?;
        for (party, sign) in [("from", -1), ("to", 1)] {
            let (id, amount) = gift[party].as_str().zip(gift["gold"].as_i64()).context("no gift")?;
            *gold.entry(id.into()).or_default() += sign * amount;
        }
    }
    for (id, trader) in api.entities("trader").await? {
        ensure!(int(&trader, "gold") == 100 + gold.get(&id).unwrap_or(&0), "{trader:?}");
    }

    let (second_last, last) = (all[all.len() - 2].offset.to_string(), &all[all.len() - 1]);
    let shown = cluster.cli(&["events", "--after", &second_last]).await?.text()?;
    ensure!(
        shown.starts_with(&last.offset.to_string()) && shown.ends_with(&format!("{}\n", last.json)),
        "{shown}"
    );
    ensure!(
        shown.lines().count() == 1 && cluster.cli(&["events", "--kind", "sale"]).await?.text()?.is_empty()
    );
    cluster.cli(&["events", "--after", "7"]).await?.complains_of(&["offset 7", "another world"])
}
