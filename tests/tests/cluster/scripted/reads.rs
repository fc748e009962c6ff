//! What reading costs, in simulated time.

use marchland_tests::requests::attribute;

use super::*;

#[test]
fn near_takes_no_longer_for_what_is_far_away() -> Result<()> {
    each(0..1, async |cluster, _| {
        let api = &cluster.api;
        api.spawn(spawn("marker", at(0, 0))).await?;
        let took = async || {
            cluster.env.sleep(SECOND * 2).await;
            let (began, near) =
                (cluster.env.now(), Some(v1::Near { location: Some(at(0, 0)), radius: 10.0 }));
            for _ in 0..5 {
                let listed = api
                    .list_entities(v1::ListEntitiesRequest { near: near.clone(), ..Default::default() })
                    .await?;
                assert_eq!(listed.entities.len(), 1);
            }
            anyhow::Ok(cluster.env.now() - began)
        };
        let before = took().await?;
        // Each 2 MiB that is scanned takes a round trip of simulated time.
        for _ in 0..36 {
            let attributes = attribute("name", "x".repeat(750_000));
            api.spawn(v1::SpawnEntityRequest { attributes, ..spawn("marker", at(9000, 0)) }).await?;
        }
        let after = took().await?;
        anyhow::ensure!(after < before * 3 / 2, "{before:?}, and then {after:?}");
        Ok(())
    })
}

/// Scans share the store's thread with commits, so a commit waits for all that are let in before it.
#[test]
fn lists_take_turns_at_the_store_and_writes_do_not_queue_behind_them() -> Result<()> {
    each(0..1, async |cluster, _| {
        let (api, env) = (&cluster.api, &cluster.env);
        let marker = api.anchor(at(0, 0), "a").await?;
        let listed = std::cell::Cell::new(0);
        let list = async || {
            api.list_entities(Default::default()).await?;
            listed.set(listed.get() + 1);
            anyhow::Ok(())
        };
        // The first may wait for its coordinator to hear of the last commit.
        list().await?;
        let began = env.now();
        list().await?;
        let (one, began) = (env.now() - began, env.now());
        let write = async { api.set(&marker.id, "gold", 1).await.map(|_| listed.get()) };
        let (lists, listed_before_the_write) =
            futures::join!(futures::future::try_join_all((0..300).map(|_| list())), write);
        let (all, _) = (env.now() - began, lists?);
        anyhow::ensure!(
            listed_before_the_write? < 100 && all > one * 20,
            "one took {one:?}, and all {all:?}"
        );
        Ok(())
    })
}
