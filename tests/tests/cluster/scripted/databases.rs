//! A world in a database that fails.

use anyhow::ensure;
use marchland_coordinator::Mishap;
use marchland_tests::requests::{int, reason};

use super::*;

#[test]
fn while_the_database_is_down_or_stale_the_world_pauses_and_then_resumes_where_it_was() -> Result<()> {
    let cases = [(Mishap::Outage, "cannot use the database"), (Mishap::StaleCopy, "gone back in time")];
    (0..6).try_for_each(|seed| {
        let (mishap, cause) = cases[seed as usize % 2];
        let script = async |cluster: &Arc<Cluster>| {
            let (api, database) = (&cluster.api, cluster.database.as_ref().context("no database")?);
            let clock = live(cluster, "clock", 16, "a").await?;
            database.keep_copy();
            api.set(&clock.id, "gold", 7).await?;
            let before = api.regions().await?;
            let meanwhile = async {
                cluster.env.sleep(SECOND * 2).await;
                ensure!(ticks_in(cluster, &clock, SECOND * 10).await == 0);
                // It has only the others' word for what the database must hold.
                cluster.kill("1", SECOND);
                cluster.env.sleep(SECOND * 9).await;
                let read = api.at(0).get_entity(v1::GetEntityRequest { id: clock.id.clone() }).await;
                let refusal = read.err().context("it was read")?;
                ensure!(
                    reason(&refusal) == "DATABASE_DOWN" && refusal.message().contains(cause),
                    "{refusal}"
                );
                ensure!(api.status().await?.database.is_some_and(|it| !it.trouble.is_empty()));
                ensure!(metric(cluster, "2", "database_failing") == Some(1));
                Ok(())
            };
            tokio::join!(database.suffer(mishap, SECOND * 40), meanwhile).1?;
            cluster.env.sleep(SECOND * 5).await;
            ensure!(ticks_in(cluster, &clock, SECOND).await >= 19);
            ensure!(api.regions().await? == before && cluster.probe.lock().longest_rewind == 0);
            ensure!(int(&api.entity(&clock.id).await?, "gold") == 7);
            ensure!(metric(cluster, "2", "database_failing") == Some(0));
            Ok(())
        };
        sim::script(seed, Shape { database: true, ..Shape::default() }, script)
            .map(drop)
            .with_context(|| format!("seed {seed}"))
    })
}

#[test]
fn a_coordinator_that_freezes_in_the_middle_of_a_write_holds_up_the_others_for_seconds() -> Result<()> {
    let script = async |cluster: &Arc<Cluster>| {
        let clock = live(cluster, "clock", 16, "a").await?;
        let (database, leader) =
            (cluster.database.as_ref().context("no database")?, cluster.leaders().await?[1]);
        // The node commits through the store's leader.
        while !database.is_locked() {
            cluster.env.sleep(MILLISECOND / 10).await;
        }
        cluster.machine(leader).iter().for_each(|machine| machine.pause(SECOND * 20));
        let began = cluster.env.now();
        cluster.api.at(usize::from(leader == "1")).set(&clock.id, "gold", 1).await?;
        let wait = cluster.env.now() - began;
        ensure!((SECOND * 2..SECOND * 5).contains(&wait), "the write took {wait:?}");
        Ok(())
    };
    sim::script(0, Shape { database: true, ..Shape::default() }, script).map(drop)
}
