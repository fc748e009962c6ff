//! A teleport, with something going wrong at each of its steps.

use anyhow::ensure;
use marchland_proto::v1::teleport_entity_request::Target::ToEntityId;
use marchland_shared::protocol::Method;
use marchland_tests::{
    requests::{self, essence, rider},
    sim::Fate,
};
use tonic::Code;

use super::*;

/// A cart with a rider on node a, and a region on node b to send them to.
async fn convoy(cluster: &Cluster) -> Result<(v1::Entity, v1::Entity, v1::Entity)> {
    let (cart, beacon) = (live(cluster, "cart", 16, "a").await?, live(cluster, "marker", 1616, "b").await?);
    let rider =
        v1::SpawnEntityRequest { attributes: requests::attribute("gold", 9), ..rider("marker", &cart.id) };
    Ok((cart, cluster.api.spawn(rider).await?, beacon))
}

async fn arrived_once(cluster: &Cluster, tree: [v1::Entity; 2], to: &v1::Entity) -> Result<()> {
    cluster.env.sleep(SECOND * 10).await;
    for member in tree {
        let expected = v1::Entity { location: to.location.clone(), version: 2, ..member };
        assert_eq!(essence(cluster.api.entity(&expected.id).await?), essence(expected));
    }
    Ok(())
}

#[test]
fn either_side_or_the_leader_may_crash_at_any_step() -> Result<()> {
    each(0..48, async |cluster, case| {
        let (cart, rider, beacon) = convoy(cluster).await?;
        let victim = ["a", "b", cluster.leaders().await?[1]][case as usize % 3];
        let crash = async {
            cluster.env.sleep(MILLISECOND * (case / 3) as u32 * 3 / 4).await;
            cluster.kill(victim, SECOND);
        };
        tokio::join!(cluster.api.teleport(&cart.id, at(1616, 16)), crash).0?;
        arrived_once(cluster, [cart, rider], &beacon).await
    })
}

#[test]
fn any_message_may_be_dropped_doubled_or_late() -> Result<()> {
    each(0..18, async |cluster, case| {
        let (cart, rider, beacon) = convoy(cluster).await?;
        let method = Some([Method::Write, Method::Store, Method::Place][case as usize % 3]);
        let fate = [Fate::Drop, Fate::Double(SECOND * 2), Fate::Delay(SECOND * 6)][case as usize / 3 % 3];
        let rule = cluster.net.impose(move |it| {
            if (it.method, it.is_reply) == (method, case >= 9) { fate } else { Fate::Pass }
        });
        let mend = async {
            cluster.env.sleep(SECOND / 2).await;
            drop(rule);
        };
        tokio::join!(cluster.api.teleport(&cart.id, at(1616, 16)), mend).0?;
        arrived_once(cluster, [cart, rider], &beacon).await
    })
}

#[test]
fn a_late_place_does_not_deliver_the_next_teleport_of_the_same_entity() -> Result<()> {
    each(0..1, async |cluster, _| {
        let (cart, ..) = convoy(cluster).await?;
        live(cluster, "marker", 3216, "c").await?;
        let echo = cluster.net.impose(|it| {
            if it.method == Some(Method::Place) { Fate::Double(SECOND / 2) } else { Fate::Pass }
        });
        cluster.api.teleport(&cart.id, at(1616, 16)).await?;
        drop(echo);
        let _slow = cluster
            .net
            .impose(|it| if it.method == Some(Method::Place) { Fate::Delay(SECOND) } else { Fate::Pass });
        let arrived = cluster.api.teleport(&cart.id, at(3216, 16)).await?;
        assert_eq!((arrived.location, arrived.node.as_str()), (Some(at(3216, 16)), "c"));
        Ok(())
    })
}

#[test]
fn an_entity_in_transit_is_found_and_a_second_teleport_of_it_is_refused() -> Result<()> {
    each(0..1, async |cluster, _| {
        let (api, (cart, rider, beacon)) = (&cluster.api, convoy(cluster).await?);
        let cut = cluster.net.cut(|it| it.method == Some(Method::Place));
        let meanwhile = async {
            cluster.env.sleep(SECOND / 2).await;
            assert_eq!(api.entity(&rider.id).await?.state(), v1::EntityState::InTransit);
            assert_eq!(
                api.list_handoffs(Default::default()).await?.handoffs[0].entity_ids,
                [&*cart.id, &rider.id]
            );
            let second = api.teleport_entity(requests::teleport(&cart.id, at(-900, 0))).await;
            assert_eq!(second.map_err(|status| status.code()).err(), Some(Code::Aborted));
            drop(cut);
            Ok(())
        };
        tokio::try_join!(api.teleport(&cart.id, at(1616, 16)), meanwhile)?;
        arrived_once(cluster, [cart, rider], &beacon).await
    })
}

#[test]
fn a_handoff_finishes_although_its_nodes_cannot_reach_each_other() -> Result<()> {
    each(0..1, async |cluster, _| {
        let (cart, rider, beacon) = convoy(cluster).await?;
        let _cut = cluster.net.cut(|it| matches!((it.from, it.to), ("a", "b") | ("b", "a")));
        cluster.api.teleport(&cart.id, at(1616, 16)).await?;
        arrived_once(cluster, [cart, rider], &beacon).await
    })
}

#[test]
fn the_target_of_a_teleport_may_be_deleted_at_any_step() -> Result<()> {
    each(0..12, async |cluster, case| {
        let (api, (cart, rider, beacon)) = (&cluster.api, convoy(cluster).await?);
        let teleport = async {
            cluster.env.sleep(MILLISECOND * case as u32).await;
            let target = Some(ToEntityId(beacon.id.clone()));
            api.teleport_entity(v1::TeleportEntityRequest {
                id: cart.id.clone(),
                target,
                ..Default::default()
            })
            .await
        };
        match tokio::join!(teleport, api.delete(&beacon.id)) {
            (Ok(_), Ok(())) => arrived_once(cluster, [cart, rider], &beacon).await,
            (Err(status), Ok(())) if status.code() == Code::NotFound => {
                ensure!(api.entity(&cart.id).await? == cart);
                Ok(())
            }
            other => anyhow::bail!("{other:?}"),
        }
    })
}

#[test]
fn a_traveller_returns_if_its_destination_is_quarantined_on_the_way() -> Result<()> {
    each(0..1, async |cluster, _| {
        let (api, (cart, ..), (_file, fuse)) = (&cluster.api, convoy(cluster).await?, fuse("unwind")?);
        let beacon = api.anchor(requests::minefield(), "b").await?;
        let cut = cluster.net.cut(|it| it.method == Some(Method::Place));
        let meanwhile = async {
            cluster.env.sleep(SECOND / 2).await;
            // The region restarts, and can then no longer make its terrain.
            cluster.probe.lock().fuse = Some(fuse);
            cluster.probe.lock().panic =
                Some((marchland_tests::ground::Panic::BeyondUndo, beacon.id.parse().ok()));
            cluster.env.sleep(SECOND).await;
            drop(cut);
        };
        let request = v1::TeleportEntityRequest {
            request_id: api.id(),
            ..requests::teleport(&cart.id, requests::minefield())
        };
        let refusal = tokio::join!(api.teleport_entity(request), meanwhile).0.err().context("it arrived")?;
        assert!(refusal.message().contains("back where it was"), "{refusal}");
        assert_eq!(api.entity(&cart.id).await?.location, cart.location);
        Ok(())
    })
}

#[test]
fn a_delayed_update_does_not_overwrite_a_newer_one_after_a_move() -> Result<()> {
    each(0..2, async |cluster, case| {
        let (api, marker) = (&cluster.api, live(cluster, "marker", 16, "a").await?);
        let echo = cluster.net.impose(|it| {
            if it.method == Some(Method::Write) { Fate::Double(SECOND * 2) } else { Fate::Pass }
        });
        api.set(&marker.id, "gold", 1).await?;
        drop(echo);
        api.set(&marker.id, "gold", 2).await?;
        // Back on the node that the copy is bound for, under an actor that never saw the first.
        if case == 0 {
            api.relocate(marker.region_id, "b").await?;
            api.relocate(marker.region_id, "a").await?;
        } else {
            live(cluster, "marker", 1616, "b").await?;
            api.teleport(&marker.id, at(1616, 16)).await?;
            api.relocate(marker.region_id, "b").await?;
            api.relocate(marker.region_id, "a").await?;
            api.teleport(&marker.id, at(16, 16)).await?;
        }
        cluster.env.sleep(SECOND * 3).await;
        assert_eq!(requests::int(&api.entity(&marker.id).await?, "gold"), 2);
        Ok(())
    })
}

#[test]
fn a_teleport_waits_for_no_tick_and_no_timer() -> Result<()> {
    each(0..4, async |cluster, _| {
        let (cart, ..) = convoy(cluster).await?;
        live(cluster, "marker", 16, "a").await?;
        for x in [1616, 16].repeat(10) {
            cluster.api.pause(100).await;
            // It takes at most 24 messages in a row, and each of those at most a millisecond.
            let teleport = cluster.api.teleport(&cart.id, at(x, 16));
            cluster.env.timeout(MILLISECOND * 24, teleport).await.context("it waited")??;
        }
        Ok(())
    })
}

#[test]
fn a_late_copy_of_a_portals_place_does_not_rebuild_an_exit_that_was_destroyed() -> Result<()> {
    each(0..2, async |cluster, _| {
        let (api, (cart, _, beacon)) = (&cluster.api, convoy(cluster).await?);
        let echo = cluster.net.impose(|it| match it.method {
            Some(Method::Place) if !it.is_reply => Fate::Double(SECOND * 3),
            _ => Fate::Pass,
        });
        tell(cluster, &cart, Msg::Portal(Location::new("overworld", 1616.0, 64.0, 16.0))).await?;
        cluster.env.sleep(SECOND).await;
        drop(echo);
        assert_eq!(api.entity(&cart.id).await?.location, beacon.location);
        api.delete(api.entities("gate").await?.keys().next().context("no exit")?).await?;
        cluster.env.sleep(SECOND * 6).await;
        assert_eq!(api.entities("gate").await?.len(), 0);
        Ok(())
    })
}
