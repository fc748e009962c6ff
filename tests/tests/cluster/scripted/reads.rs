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
