//! What a change of shape costs a large region, and the changes that are not worth making.

use marchland_proto::v1::watch_regions_response::Event;
use marchland_shared::protocol::Method;
use marchland_tests::{
    players::reading,
    requests::ticket,
    sim::{Fate, SECTION},
};
use parking_lot::Mutex;

use super::*;

/// A section's side.
const CHUNKS: i32 = SECTION / 16;

/// Loads 24 sections square, with the players' home in a corner.
async fn large_region(cluster: &Cluster) -> Result<()> {
    cluster.api.create_ticket(ticket((-23 * CHUNKS, -23 * CHUNKS), (0, 0))).await?;
    Ok(())
}

#[test]
fn a_small_part_stays_with_a_large_region_for_a_while_only_if_that_has_players() -> Result<()> {
    each(0..2, async |cluster, case| {
        let (api, has_players) = (&cluster.api, case == 1);
        large_region(cluster).await?;
        let counts = async {
            api.load(7 * CHUNKS, 0).await?;
            let bridge =
                api.create_ticket(ticket((0, 0), (7 * CHUNKS, 0))).await?.ticket.context("no ticket")?;
            api.unload(&bridge.id).await?;
            cluster.env.sleep(SECOND * 15).await;
            let soon = api.regions().await?.len();
            cluster.env.sleep(SECOND * 15).await;
            anyhow::Ok((soon, api.regions().await?.len()))
        };
        match has_players {
            true => assert_eq!(reading(&mut cluster.join("a", "ada", 2).await?, counts).await??, (1, 2)),
            false => assert_eq!(counts.await?, (2, 2)),
        }
        Ok(())
    })
}

#[test]
fn the_balancer_moves_no_region_that_a_short_walk_would_merge() -> Result<()> {
    for (sections_apart, spreads) in [(5, false), (6, true)] {
        sim::script(0, Shape { nodes: 2, rebalance: true, ..Shape::default() }, async |cluster| {
            let (api, name) = (&cluster.api, String::from("b"));
            api.cordon_node(v1::CordonNodeRequest { name: name.clone(), request_id: api.id() }).await?;
            for number in 0..4 {
                api.load(number * sections_apart * CHUNKS, 0).await?;
            }
            api.uncordon_node(v1::UncordonNodeRequest { name, request_id: api.id() }).await?;
            cluster.env.sleep(SECOND * 30).await;
            let regions = api.regions().await?;
            assert_eq!((regions.len(), regions.iter().any(|it| it.node == "b")), (4, spreads));
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_watcher_that_asks_for_edits_is_sent_only_the_sections_that_change() -> Result<()> {
    each(0..2, async |cluster, case| {
        let (api, edits) = (&cluster.api, case == 1);
        large_region(cluster).await?;
        let mut events =
            api.strict().watch_regions(v1::WatchRegionsRequest { after_revision: 0, edits }).await?;
        let mut next = async || anyhow::Ok(events.message().await?.context("the watch ended")?.event);
        while !matches!(next().await?, Some(Event::Synced(_))) {}
        api.load(CHUNKS, 0).await?;
        let Some(Event::Change(change)) = next().await? else { anyhow::bail!("it is not a change") };
        let whole: Vec<_> = change.upserted.iter().map(|it| it.active_sections.len()).collect();
        let edited: Vec<_> =
            change.edited.iter().map(|it| (it.now_active.len(), it.now_other.len())).collect();
        assert_eq!((whole, edited), if edits { (vec![], vec![(1, 3)]) } else { (vec![24 * 24 + 1], vec![]) });
        Ok(())
    })
}

#[test]
fn a_node_that_is_granted_much_land_at_once_reads_it_a_little_at_a_time() -> Result<()> {
    sim::script(0, Shape { nodes: 1, ..Shape::default() }, async |cluster| {
        // A ticket's first section is loaded before the others, by itself.
        futures::future::try_join_all((0..6).map(|at| cluster.api.load(at * 100, 0))).await?;
        let reads = Arc::new(Mutex::new(Vec::new()));
        let seen = reads.clone();
        let _slow = cluster.net.impose(move |it| match it.method {
            Some(Method::Load) => {
                seen.lock().push(if it.is_reply { -1 } else { 1 });
                Fate::Delay(MILLISECOND * 200)
            }
            _ => Fate::Pass,
        });
        // Each has 34 sections square, with its buffer.
        let tickets = (0..6).map(|at| ticket((at * 100, 0), (at * 100 + 32 * CHUNKS - 1, 32 * CHUNKS - 1)));
        futures::future::try_join_all(tickets.map(|it| cluster.api.create_ticket(it))).await?;
        cluster.env.sleep(SECOND * 2).await;
        let (mut open, mut most) = (0, 0);
        for step in &*reads.lock() {
            open += step;
            most = most.max(open);
        }
        assert_eq!((most, open), (4096 / (34 * 34), 0));
        Ok(())
    })
    .map(drop)
}
