//! What each player is sent of a busy world, and what is kept from it.

use std::collections::BTreeMap;

use anyhow::ensure;
use marchland::{
    DVec3, EntityId, Facing,
    client::{Player, Sighted},
};
use marchland_node::Pacing;
use marchland_proto::{play::Update, v1::send_message_request::To};
use marchland_shared::public;
use marchland_tests::{
    ground::{HOME, Input, Msg},
    players::{has_whole_view, reading, sees_the_same, until},
    requests::attribute,
    sim::{SECTION, Tap},
};
use prost::Message;

use super::*;

async fn act(cluster: &Cluster, entity: &str, input: Input) -> Result<()> {
    cluster.api.send(To::EntityId(entity.into()), Msg::Do(input)).await.map(drop)
}

fn sighted<'a>(player: &'a Player, id: &str) -> Option<&'a Sighted> {
    player.surroundings().entities().find(|entity| entity.id.to_string() == id)
}

async fn both_read(cluster: &Cluster, ada: &mut Player, bob: &mut Player, long: Duration) -> Result<()> {
    reading(ada, reading(bob, cluster.env.sleep(long))).await?
}

#[test]
fn nothing_of_a_hidden_entity_is_sent_in_any_version_through_lag_moves_and_crashes() -> Result<()> {
    each(1..4, async |cluster, protocol| {
        let (api, home, taps) =
            (&cluster.api, live(cluster, "marker", 16, "b").await?, [Tap::default(), Tap::default()]);
        let ghost = v1::SpawnEntityRequest {
            attributes: attribute("name", "unseen".to_owned()),
            ..spawn("cart", at(10, 10))
        };
        let ghost = api.spawn(ghost).await?.id;
        let mut ada = cluster.join_tapped("a", "ada", 2, protocol as u32, &taps[0]).await?;
        act(cluster, &ghost, Input::ShowTo(Some(vec![ada.id()]))).await?;
        let mut bob = cluster.join_tapped("a", "bob", 2, protocol as u32, &taps[1]).await?;
        ada.send(&Input::Mount(ghost.parse()?))?;
        act(cluster, &ghost, Input::Dance(true)).await?;
        both_read(cluster, &mut ada, &mut bob, SECOND).await?;
        reading(&mut ada, cluster.env.sleep(SECOND * 2)).await?;
        reading(&mut ada, reading(&mut bob, api.relocate(api.entity(&home.id).await?.region_id, "c")))
            .await???;
        cluster.kill("c", FOR_GOOD);
        both_read(cluster, &mut ada, &mut bob, SECOND * 6).await?;
        let rides = |player: &Player, rider: EntityId| {
            sighted(player, &rider.to_string()).map(|it| it.vehicle.is_some())
        };
        assert_eq!((rides(&ada, ada.id()), rides(&bob, ada.id())), (Some(true), Some(false)));
        assert_eq!([&ghost, "unseen"].map(|text| (taps[0].has(text), taps[1].has(text))), [(true, false); 2]);

        act(cluster, &ghost, Input::ShowTo(Some(vec![bob.id()]))).await?;
        both_read(cluster, &mut ada, &mut bob, SECOND).await?;
        assert_eq!((sighted(&ada, &ghost).is_some(), sighted(&bob, &ghost).is_some()), (false, true));
        assert_eq!((rides(&ada, ada.id()), rides(&bob, ada.id())), (Some(false), Some(true)));
        Ok(())
    })
}

#[test]
fn private_attributes_go_to_their_audience_alone_and_are_taken_back() -> Result<()> {
    each(1..4, async |cluster, protocol| {
        let (mut ada, tap) = (cluster.join("a", "ada", 2).await?, Tap::default());
        let (mut bob, id) =
            (cluster.join_tapped("b", "bob", 2, protocol as u32, &tap).await?, ada.id().to_string());
        for (number, confides) in [(1, false), (2, true), (3, true), (4, false), (5, false)] {
            ada.send(&Input::Confide(confides.then_some(bob.id()).into_iter().collect()))?;
            ada.send(&Input::Count(number))?;
            both_read(cluster, &mut ada, &mut bob, SECOND).await?;
            let seen = sighted(&bob, &id).context("no ada")?;
            let counted = seen.private_attributes.get("counted").or(seen.attributes.get("counted"));
            assert_eq!(counted, confides.then_some(&number.into()));
            assert!(!tap.has("secret"));
        }
        Ok(())
    })
}

#[test]
fn a_class_is_seen_only_as_far_as_it_says() -> Result<()> {
    each(2..4, async |cluster, protocol| {
        let (api, bomb) = (&cluster.api, cluster.api.spawn(spawn("bomb", at(40, 8))).await?.id);
        let mut player = cluster.join_tapped("a", "ada", 4, protocol as u32, &Tap::default()).await?;
        until(api, &mut player, has_whole_view).await?;
        for (way, is_seen) in [(0.0, false), (8.0, true), (-8.0, false)] {
            player.send(&Input::Walk(DVec3::X * way))?;
            reading(&mut player, cluster.env.sleep(SECOND * 2)).await?;
            assert_eq!(sighted(&player, &bomb).is_some(), is_seen);
        }
        Ok(())
    })
}

#[test]
fn a_class_is_corrected_only_as_often_as_it_says() -> Result<()> {
    each(0..2, async |cluster, case| {
        let (api, (class, every)) = (&cluster.api, [("cart", 1), ("walker", 10)][case as usize]);
        let dancer = api.spawn(spawn(class, at(0, 8))).await?.id;
        let mut ada = cluster.join_tapped("a", "ada", 4, 3, &Tap::default()).await?;
        reading(&mut ada, act(cluster, &dancer, Input::Dance(true))).await??;
        reading(&mut ada, cluster.env.sleep(SECOND)).await?;
        let (facing, mut turns) = (|ada: &Player| sighted(ada, &dancer).map(|it| it.facing), Vec::new());
        while turns.len() < 4 {
            let before = facing(&ada).context("it is out of sight")?;
            until(api, &mut ada, |ada| facing(ada) != Some(before)).await?;
            turns.push(ada.surroundings().tick());
        }
        ensure!(turns.windows(2).all(|pair| pair[1] - pair[0] == every), "{class}: {turns:?}");
        Ok(())
    })
}

#[test]
fn a_straight_walk_costs_no_motion_and_a_map_changes_by_key() -> Result<()> {
    each(0..1, async |cluster, _| {
        let (api, tap, cart) =
            (&cluster.api, Tap::default(), cluster.api.spawn(spawn("cart", at(0, 0))).await?.id);
        let mut player = cluster.join_tapped("a", "ada", 2, 3, &tap).await?;
        act(cluster, &cart, Input::Stow("first".into(), Some(1))).await?;
        act(cluster, &cart, Input::Walk(DVec3::new(3.0, 0.0, 5.0))).await?;
        reading(&mut player, cluster.env.sleep(SECOND)).await?;
        tap.clear();
        reading(&mut player, cluster.env.sleep(SECOND * 4)).await?;
        let updates = tap.updates();
        assert!(
            updates.len() >= 79 && updates.iter().all(|it| it.motion.is_empty() && it.entities.is_empty())
        );
        assert!(updates.windows(2).all(|pair| pair[1].tick == pair[0].tick + 1 && pair[1].elapsed == 1));

        for input in [
            Input::Stow("second".into(), Some(2)),
            Input::Stow("second".into(), None),
            Input::Walk(DVec3::ZERO),
        ] {
            reading(&mut player, act(cluster, &cart, input)).await??;
            reading(&mut player, cluster.env.sleep(SECOND / 5)).await?;
        }
        assert!(tap.has("second") && !tap.has("first"));
        assert_eq!(
            sighted(&player, &cart).context("no cart")?.attributes["inventory"],
            marchland::Value::Map([("first".into(), 1.into())].into())
        );
        sees_the_same(api, &mut player, &["cart", "player"]).await
    })
}

fn motion_bytes(update: &Update) -> usize {
    let entities =
        update.entities.iter().filter(|it| it.id.is_empty() && it.pose.is_some()).cloned().collect();
    Update { motion: update.motion.clone(), entities, ..Update::default() }.encoded_len()
}

#[test]
fn under_a_budget_the_nearest_are_right_every_tick_and_all_are_exact_once_still() -> Result<()> {
    for client_rate in [200, 4000, 0] {
        let shape = Shape { pacing: Pacing { client_rate, ..Pacing::DEFAULT }, ..Shape::default() };
        sim::script(0, shape, async |cluster| {
            let (api, tap, mut dancers) = (&cluster.api, Tap::default(), Vec::new());
            for number in 0..60 {
                dancers.push(
                    api.spawn(spawn("cart", if number < 5 { at(8, 8) } else { at(30, number - 30) }))
                        .await?
                        .id,
                );
            }
            let mut ada = cluster.join_tapped("a", "ada", 3, 3, &tap).await?;
            for dancer in &dancers {
                reading(&mut ada, act(cluster, dancer, Input::Dance(true))).await??;
            }
            reading(&mut ada, cluster.env.sleep(SECOND / 2)).await?;
            tap.clear();
            let mut turns = vec![0; dancers.len()];
            for _ in 0..40 {
                let facings = |ada: &Player| {
                    dancers.iter().map(|id| sighted(ada, id).map(|it| it.facing)).collect::<Vec<_>>()
                };
                let (before, tick) = (facings(&ada), ada.surroundings().tick());
                until(api, &mut ada, |ada| ada.surroundings().tick() > tick).await?;
                (0..).zip(facings(&ada)).for_each(|(at, now)| turns[at] += u32::from(now != before[at]));
            }
            let bytes: usize = tap.updates().iter().map(motion_bytes).sum();
            ensure!(client_rate == 0 || bytes as u32 <= client_rate * 21 / 10 + 200, "{bytes} bytes in 2 s");
            let (nearest, least) = (turns[..5].iter().min(), turns.iter().min());
            match client_rate {
                0 => assert_eq!(least, Some(&40)),
                4000 => assert!(nearest == Some(&40) && (Some(&1)..Some(&20)).contains(&least), "{turns:?}"),
                _ => {}
            }
            for dancer in &dancers {
                reading(&mut ada, act(cluster, dancer, Input::Dance(false))).await??;
            }
            sees_the_same(api, &mut ada, &["cart", "player"]).await
        })?;
    }
    Ok(())
}

#[test]
fn of_a_thousand_that_swerve_in_64_blocks_the_nearest_50_are_updated_every_tick_at_the_default_budget()
-> Result<()> {
    each(0..1, async |cluster, _| {
        let (api, mut ada) = (&cluster.api, cluster.join_tapped("a", "ada", 4, 3, &Tap::default()).await?);
        let dancer = async |number: i32| {
            let cart = api.spawn(spawn("cart", at(number % 32 * 2 - 24, number / 32 * 2 - 24))).await?;
            act(cluster, &cart.id, Input::Dance(true)).await
        };
        reading(&mut ada, futures::future::try_join_all((0..1000).map(dancer))).await??;
        reading(&mut ada, cluster.env.sleep(SECOND)).await?;
        let carts = |ada: &Player| -> BTreeMap<_, _> {
            let carts = ada.surroundings().entities().filter(|it| it.class == "cart");
            carts.map(|it| (it.id, (it.position.distance(HOME.position()), it.facing))).collect()
        };
        for _ in 0..20 {
            let (before, tick) = (carts(&ada), ada.surroundings().tick());
            until(api, &mut ada, |ada| ada.surroundings().tick() > tick).await?;
            let mut turned: Vec<_> = carts(&ada)
                .into_iter()
                .map(|(id, (distance, facing))| (distance, facing != before[&id].1))
                .collect();
            turned.sort_by(|a, b| a.0.total_cmp(&b.0));
            assert_eq!((turned.len(), ada.surroundings().tick()), (1000, tick + 1));
            ensure!(turned[..50].iter().all(|it| it.1), "one of the nearest was skipped");
            ensure!(turned.iter().any(|it| !it.1), "the budget was not reached");
        }
        Ok(())
    })
}

#[test]
fn neither_a_move_nor_a_resume_sends_an_unchanged_chunk_again() -> Result<()> {
    each(2..4, async |cluster, protocol| {
        let (api, tap, home) = (&cluster.api, Tap::default(), live(cluster, "marker", 16, "b").await?);
        let mut player = cluster.join_tapped("a,b", "ada", 4, protocol as u32, &tap).await?;
        player.send(&Input::Paint(7))?;
        until(api, &mut player, |it| has_whole_view(it) && it.surroundings().terrain((0, 0)) == Some(7))
            .await?;
        tap.clear();
        reading(&mut player, api.relocate(api.entity(&home.id).await?.region_id, "c")).await??;
        reading(&mut player, cluster.env.sleep(SECOND)).await?;
        assert_eq!((tap.whole_chunks(), player.node()), (0, "c"));

        cluster.kill("a", FOR_GOOD);
        act(cluster, &home.id, Input::Paint(9)).await?;
        until(api, &mut player, |it| {
            it.resumes() == 1 && has_whole_view(it) && it.surroundings().terrain((1, 1)) == Some(9)
        })
        .await?;
        assert_eq!(
            (tap.whole_chunks(), player.surroundings().terrain((0, 0))),
            (if protocol == 3 { 1 } else { 81 }, Some(7))
        );
        Ok(())
    })
}

#[test]
fn the_larger_side_of_a_merge_and_of_a_split_sends_a_frame_every_tick() -> Result<()> {
    each(0..3, async |cluster, _| {
        let (api, tap, chunks) = (&cluster.api, Tap::default(), SECTION / 16);
        let mut player = cluster.join_tapped("a", "ada", 2, 3, &tap).await?;
        player.send(&Input::Walk(DVec3::Z / 64.0))?;
        reading(&mut player, api.load(chunks * 7, 0)).await??;
        reading(&mut player, cluster.env.sleep(SECOND)).await?;
        tap.clear();
        let reshape = async {
            let bridge = api.load(chunks * 4, 0).await?;
            ensure!(api.regions().await?.len() == 1, "they have not merged");
            api.unload(&bridge).await?;
            cluster.env.sleep(SECOND * 8).await;
            ensure!(api.regions().await?.len() == 2, "they have not split");
            Ok(())
        };
        let began = cluster.env.now();
        reading(&mut player, reshape).await??;
        let (updates, ticks) = (tap.updates(), (cluster.env.now() - began).as_millis() as usize / 50);
        assert!(updates.len() + 1 >= ticks && updates.iter().all(|it| it.elapsed == 1 && !it.clear_entities));
        Ok(())
    })
}

#[test]
fn a_facing_is_set_by_the_api_and_by_hooks_and_outlasts_a_teleport_and_a_crash() -> Result<()> {
    each(0..1, async |cluster, _| {
        let (api, north) = (&cluster.api, Some(public::facing(Facing::along(-DVec3::Z))));
        let cart = api
            .spawn(v1::SpawnEntityRequest { facing: north, load_radius: 1, ..spawn("cart", at(8, 8)) })
            .await?;
        assert_eq!((cart.facing, north.map(|it| it.yaw)), (north, Some(-std::f32::consts::FRAC_PI_2)));
        let turn = |facing| v1::UpdateEntityRequest {
            id: cart.id.clone(),
            facing: Some(facing),
            ..Default::default()
        };
        let refusal = api
            .update_entity(turn(v1::Facing { yaw: f32::NAN, pitch: 0.0 }))
            .await
            .err()
            .context("it was taken")?;
        assert!(refusal.message().contains("not finite"));
        api.update_entity(turn(v1::Facing::default())).await?;
        assert_eq!(api.entity(&cart.id).await?.facing, None);

        for input in [
            Input::Swerve,
            Input::Walk(DVec3::ZERO),
            Input::Teleport(FAR),
            Input::Swerve,
            Input::Walk(DVec3::ZERO),
        ] {
            let (before, turns) = (api.entity(&cart.id).await?.facing, matches!(input, Input::Swerve));
            act(cluster, &cart.id, input).await?;
            cluster.env.sleep(SECOND).await;
            assert_eq!(api.entity(&cart.id).await?.facing != before, turns);
        }
        cluster.env.sleep(SECOND * 5).await;
        let before = api.entity(&cart.id).await?;
        cluster.kill(&before.node, FOR_GOOD);
        cluster.env.sleep(SECOND * 5).await;
        assert_eq!(api.entity(&cart.id).await?.facing, before.facing);
        Ok(())
    })
}
