//! Players' connections, with something going wrong.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::ensure;
use marchland::{
    DVec3,
    client::{Event, PlayError},
};
use marchland_proto::play::{self, CloseReason, play_request::Kind as Say, play_response::Kind as Heard};
use marchland_proto::v1::send_message_request::To;
use marchland_shared::protocol::Method;
use marchland_tests::{
    ground::{Input, Msg},
    players::{end_of, has_whole_view, reading, sees_the_same, until},
    requests::{attribute, int},
    sim::SECTION,
};

use super::{raw::*, *};

#[test]
fn an_older_client_is_sent_only_what_it_can_read_and_a_newer_one_is_served() -> Result<()> {
    each(0..1, async |cluster, _| {
        assert_eq!(Raw::open(cluster, [hello(0)]).closed().await?, CloseReason::VersionTooOld);
        for (asked, spoken, extras) in [(1, 1, 0), (2, 2, 2), (99, 3, 2)] {
            let says = [
                hello(asked),
                login("ada", ""),
                choose(&format!("v{asked}"), 2),
                input(1, &Input::Count(1)),
                Say::Logout(play::Logout {}),
            ];
            let (mut version, mut newer) = (0, 0);
            let heard = |heard| {
                match heard {
                    Heard::Welcome(welcome) => version = welcome.version,
                    Heard::Notice(_) | Heard::Whereabouts(_) => newer += 1,
                    Heard::Closed(closed) => return Some(closed.reason()),
                    _ => {}
                }
                None
            };
            assert_eq!(Raw::open(cluster, says).find(heard).await?, CloseReason::LoggedOut);
            assert_eq!((version, newer), (spoken, extras));
        }
        Ok(())
    })
}

#[test]
fn an_account_lists_up_to_eight_characters_without_their_hidden_attributes() -> Result<()> {
    each(0..1, async |cluster, _| {
        for n in 0..8 {
            Raw::open(cluster, [hello(2), login("ada", ""), choose(&format!("<b>{n}"), 2)]).joined().await?;
        }
        let mut raw = Raw::open(cluster, [hello(2), login("Ada", "")]);
        let list = raw
            .find(|heard| if let Heard::Characters(list) = heard { Some(list.characters) } else { None })
            .await?;
        let shown = |name| list.iter().all(|character| character.attributes.contains_key(name));
        assert_eq!((list.len(), &*list[7].name, shown("counted"), shown("secret")), (8, "<b>7", true, false));
        for (choice, cause) in [
            (choose("ninth", 2), "at most 8"),
            (choose("a\n", 2), "control"),
            (choose("\u{200b}", 2), "visible"),
            (choose("ada\u{202e}", 2), "direction"),
            (choose("<b>0", 33), "2 to 32"),
        ] {
            raw.say(choice);
            let why = raw
                .find(|heard| if let Heard::Refusal(refusal) = heard { Some(refusal.message) } else { None })
                .await?;
            ensure!(why.contains(cause), "{why}");
        }
        Ok(())
    })
}

#[test]
fn a_client_that_breaks_a_rule_is_closed_with_the_reason() -> Result<()> {
    each(0..1, async |cluster, _| {
        let playing = |more: Vec<Say>| [vec![hello(2), login("ada", ""), choose("ada", 2)], more].concat();
        let guess = vec![hello(2), login("eve", "guess")];
        let mut cases = vec![
            (vec![], CloseReason::LoginTimedOut),
            (vec![hello(2), login("ada", "")], CloseReason::LoginTimedOut),
            (vec![login("ada", "")], CloseReason::Malformed),
            (
                vec![hello(2), Say::Resume(play::Resume { token: "x".into(), ..Default::default() })],
                CloseReason::Expired,
            ),
            (playing(vec![input(1, &Input::Count(1)), input(3, &Input::Count(3))]), CloseReason::Malformed),
            (
                playing((1..=300).map(|n| input(n, &Input::Walk(DVec3::ZERO))).collect()),
                CloseReason::Flooding,
            ),
            (playing(vec![Say::SetView(play::SetView { view_distance: 2 }); 1000]), CloseReason::Flooding),
        ];
        cases.extend(std::iter::repeat_n((guess, CloseReason::LoginRefused), 5));
        cases.push((vec![hello(2), login("eve", "")], CloseReason::Throttled));
        for (number, (says, reason)) in cases.into_iter().enumerate() {
            assert_eq!(Raw::open(cluster, says).closed().await?, reason, "case {number}");
        }
        Ok(())
    })
}

#[test]
fn a_second_login_replaces_the_first_whose_token_is_then_void() -> Result<()> {
    each(0..2, async |cluster, _| {
        let mut first = Raw::open(cluster, [hello(2), login("ada", ""), choose("ada", 2)]);
        let token = first.joined().await?.resume_token;
        let mut second = cluster.join("b", "ada", 2).await?;
        assert_eq!(reading(&mut second, first.closed()).await??, CloseReason::Replaced);
        let mut resumed =
            Raw::open(cluster, [hello(2), Say::Resume(play::Resume { token, ..Default::default() })]);
        assert_eq!(reading(&mut second, resumed.closed()).await??, CloseReason::Expired);
        let _third = cluster.join("c", "ada", 2).await?;
        let why =
            until(&cluster.api, &mut second, |_| false).await.err().and_then(|error| error.downcast().ok());
        assert_eq!(why, Some(PlayError::Replaced));
        Ok(())
    })
}

#[test]
fn a_client_tries_the_address_that_it_came_by_too_and_gives_up_with_the_cause() -> Result<()> {
    each(0..2, async |cluster, _| {
        let mut ada = cluster.join("a", "ada", 2).await?;
        // No gateway names a node that has drained.
        reading(&mut ada, cluster.terminate("a", SECOND * 6)).await?;
        reading(&mut ada, cluster.env.sleep(SECOND * 3)).await?;
        ["b", "c"].into_iter().for_each(|node| cluster.kill(node, FOR_GOOD));
        reading(&mut ada, cluster.env.sleep(SECOND * 10)).await?;
        assert_eq!(ada.resumes(), 2);
        cluster.kill("a", FOR_GOOD);
        let why = end_of(&mut ada).await;
        assert!(matches!(&why, PlayError::Unreachable(why) if why.ends_with(":7400: it hung up")), "{why}");
        Ok(())
    })
}

#[test]
fn a_slow_client_is_sent_one_snapshot_for_all_that_it_missed_and_in_the_end_is_dropped() -> Result<()> {
    each(0..2, async |cluster, _| {
        let (api, clock) = (&cluster.api, live(cluster, "clock", 16, "b").await?);
        let mut raw = Raw::open(cluster, [hello(2), login("ada", ""), choose("ada", 2)]);
        raw.joined().await?;
        assert!(ticks_in(cluster, &clock, SECOND * 8).await >= 159);
        let (now, mut frames) = (ticks(cluster, &clock), 0);
        let caught_up = |heard| {
            let Heard::Frame(frame) = heard else { return None };
            frames += 1;
            let update = frame
                .chunks
                .into_iter()
                .flat_map(|chunk| chunk.entities)
                .find(|entity| entity.id == clock.id)?;
            (int(&v1::Entity { attributes: update.attributes, ..Default::default() }, "age") >= now)
                .then_some(())
        };
        raw.find(caught_up).await?;
        ensure!(frames <= 32, "{frames} frames were kept for it");

        let mut player = cluster.join("c", "bob", 2).await?;
        until(api, &mut player, has_whole_view).await?;
        cluster.env.sleep(SECOND * 2).await;
        api.spawn(spawn("marker", at(20, 20))).await?;
        sees_the_same(api, &mut player, &["marker", "player"]).await?;
        cluster.env.sleep(SECOND * 12).await;
        assert_eq!(raw.closed().await?, CloseReason::TooSlow);
        Ok(())
    })
}

#[test]
fn inputs_apply_once_and_in_order_and_no_chunk_comes_twice_through_teleports_and_moves() -> Result<()> {
    each(0..4, async |cluster, _| {
        let api = &cluster.api;
        let mut player = cluster.join("a", "ada", 3).await?;
        let (id, mut events) = (player.id().to_string(), Vec::new());
        for round in 0..12 {
            for number in 1..=10 {
                player.send(&Input::Count(round * 10 + number))?;
                (number == 5)
                    .then(|| player.send(&Input::Teleport(FAR.offset(DVec3::X * (round % 3 * 1000) as f64))))
                    .transpose()?;
            }
            api.pause(100).await;
            api.relocate(api.entity(&id).await?.region_id, cluster.nodes()[round as usize % 3]).await.ok();
            events.extend(until(api, &mut player, |player| player.pending() == 0).await?);
        }
        let count = |wanted: fn(&Event) -> bool| events.iter().filter(|event| wanted(event)).count();
        assert_eq!(count(|event| matches!(event, Event::Reset | Event::Refused(..))), 0);
        sees_the_same(api, &mut player, &["player"]).await?;
        assert_eq!(player.surroundings().private("counted"), Some(&120.into()));
        assert_eq!(int(&api.entity(&id).await?, "skipped"), 0);
        Ok(())
    })
}

#[test]
fn a_client_plays_on_when_its_region_crashes_and_resumes_when_its_gateway_dies() -> Result<()> {
    each(0..3, async |cluster, _| {
        let api = &cluster.api;
        live(cluster, "marker", 16, "b").await?;
        let (mut ada, mut bob) = (cluster.join("a", "ada", 2).await?, cluster.join("c", "bob", 2).await?);
        for node in ["b", "a"] {
            ada.send(&Input::Paint(7))?;
            until(api, &mut ada, |it| it.pending() == 0 && has_whole_view(it)).await?;
            reading(&mut ada, reading(&mut bob, cluster.env.sleep(SECOND))).await??;
            cluster.kill(node, FOR_GOOD);
            reading(&mut ada, reading(&mut bob, cluster.env.sleep(SECOND * 6))).await??;
            assert_eq!(ada.resumes(), u64::from(node == "a"));
            reading(&mut bob, sees_the_same(api, &mut ada, &["player", "marker"])).await??;
        }
        sees_the_same(api, &mut bob, &["player", "marker"]).await?;
        assert_eq!((bob.surroundings().terrain((0, 0)), bob.node()), (Some(7), "c"));
        let other = bob.surroundings().entities().find(|entity| entity.id == ada.id()).context("no ada")?;
        assert!(!other.attributes.contains_key("counted") && !other.attributes.contains_key("secret"));
        Ok(())
    })
}

#[test]
fn a_player_who_disconnects_during_a_split_is_saved() -> Result<()> {
    each(0..6, async |cluster, seed| {
        let api = &cluster.api;
        let mut player = cluster.join("a", "ada", 2).await?;
        let (id, chunks) = (player.id().to_string(), SECTION / 16);
        let (_far, bridge) = (api.load(chunks * 7, 0).await?, api.load(chunks * 4, 0).await?);
        player.send(&Input::Count(1))?;
        until(api, &mut player, |it| it.pending() == 0).await?;
        assert_eq!(api.regions().await?.len(), 1);
        api.unload(&bridge).await?;
        reading(&mut player, cluster.env.sleep(SECOND * 3 + SECOND / 2 * seed as u32)).await?;
        if seed % 2 == 0 {
            player.log_out().await?
        } else {
            drop(player)
        }
        cluster.env.sleep(SECOND * 20).await;
        let entity = api.entity(&id).await?;
        assert_eq!((entity.state(), int(&entity, "counted")), (v1::EntityState::Offline, 1));
        Ok(())
    })
}

#[test]
fn a_logout_waits_for_the_inputs_before_it_across_a_teleport() -> Result<()> {
    each(0..2, async |cluster, _| {
        let mut player = cluster.join("a", "ada", 2).await?;
        let id = player.id().to_string();
        for input in [Input::Count(1), Input::Teleport(FAR), Input::Count(2)] {
            player.send(&input)?;
        }
        player.log_out().await?;
        let entity = cluster.api.entity(&id).await?;
        assert_eq!((entity.state(), int(&entity, "counted")), (v1::EntityState::Offline, 2));
        Ok(())
    })
}

#[test]
fn a_logout_goes_on_after_its_client_has_hung_up() -> Result<()> {
    each(0..1, async |cluster, _| {
        let mut client = Raw::at(cluster, "b", [hello(2), login("ada", ""), choose("ada", 2)]);
        live(cluster, "marker", 16, "a").await?;
        let id = client.joined().await?.entity_id;
        let cut = cluster.net.cut(|packet| packet.from == "b" && packet.method == Some(Method::Attend));
        client.say(Say::Logout(play::Logout {}));
        cluster.env.sleep(SECOND / 4).await;
        drop(client);
        cluster.env.sleep(SECOND * 3).await;
        assert_ne!(cluster.api.entity(&id).await?.state(), v1::EntityState::Offline);
        drop(cut);
        // Far sooner than a character whose client has only gone is logged out.
        cluster.env.sleep(SECOND * 4).await;
        assert_eq!(cluster.api.entity(&id).await?.state(), v1::EntityState::Offline);
        Ok(())
    })
}

#[test]
fn a_resume_that_the_client_gave_up_on_does_not_take_the_character_back() -> Result<()> {
    each(0..2, async |cluster, _| {
        live(cluster, "marker", 16, "a").await?;
        let token =
            Raw::open(cluster, [hello(2), login("ada", ""), choose("ada", 2)]).joined().await?.resume_token;
        let resume = |node| {
            Raw::at(
                cluster,
                node,
                [hello(2), Say::Resume(play::Resume { token: token.clone(), ..Default::default() })],
            )
        };
        let cut = cluster.net.cut(|packet| packet.from == "b" && packet.method == Some(Method::Attend));
        let mut abandoned = resume("b");
        cluster.env.sleep(SECOND).await;
        let mut current = resume("c");
        current.joined().await?;
        drop(cut);
        assert_eq!(abandoned.closed().await?, CloseReason::Unavailable);
        current.say(Say::Logout(play::Logout {}));
        assert_eq!(current.closed().await?, CloseReason::LoggedOut);
        Ok(())
    })
}

#[test]
fn the_rust_client_hears_notices_and_resumes_after_it_was_too_slow() -> Result<()> {
    each(0..1, async |cluster, _| {
        let (api, mut player) = (&cluster.api, cluster.join("a", "ada", 2).await?);
        assert!(
            until(api, &mut player, has_whole_view).await?.contains(&Event::Notice(r#""welcome""#.into()))
        );
        live(cluster, "clock", 16, "b").await?;
        cluster.env.sleep(SECOND * 13).await;
        player.send(&Input::Count(1))?;
        assert!(until(api, &mut player, |it| it.pending() == 0).await?.contains(&Event::Reset));
        sees_the_same(api, &mut player, &["player"]).await
    })
}

#[test]
fn a_client_is_told_to_reset_exactly_when_a_crash_undoes_what_it_saw() -> Result<()> {
    each(0..8, async |cluster, case| {
        // The region is on the gateway's node, or on another.
        let (api, node, undone) = (&cluster.api, ["a", "b"][case as usize % 2], case / 2 % 2 == 1);
        live(cluster, "marker", 16, node).await?;
        let mut player = cluster.join("a,c", "ada", 2).await?;
        reading(&mut player, cluster.env.sleep(SECOND * 12)).await?;
        if undone {
            let _unsaved = cluster.net.cut(move |it| it.from == node && it.method == Some(Method::Store));
            player.send(&Input::Count(1))?;
            until(api, &mut player, |it| it.pending() == 0).await?;
        }
        cluster.kill(node, FOR_GOOD);
        reading(&mut player, cluster.env.sleep(SECOND * 10)).await?;
        assert_eq!((player.rewinds(), player.resumes()), (undone.into(), (node == "a").into()));
        assert_eq!(player.surroundings().private("counted"), Some(&0.into()));
        Ok(())
    })
}

#[test]
fn forty_five_large_carts_in_one_chunk_come_in_frames_that_any_client_takes() -> Result<()> {
    each(0..1, async |cluster, _| {
        for _ in 0..45 {
            let attributes = attribute("name", "x".repeat(100_000));
            cluster.api.spawn(v1::SpawnEntityRequest { attributes, ..spawn("cart", at(8, 8)) }).await?;
        }
        let (mut raw, mut carts) = (Raw::open(cluster, [hello(1), login("ada", ""), choose("ada", 2)]), 0);
        raw.find(|heard| {
            assert!(heard.encoded_len() < 1 << 20, "a message of {} bytes", heard.encoded_len());
            let Heard::Frame(frame) = heard else { return None };
            carts +=
                frame.chunks.iter().flat_map(|it| &it.entities).filter(|it| it.class_name == "cart").count();
            (carts == 45).then_some(())
        })
        .await?;
        let mut player = cluster.join("b", "bob", 2).await?;
        sees_the_same(&cluster.api, &mut player, &["cart"]).await
    })
}

#[test]
fn a_bystander_is_told_to_reset_for_a_change_or_a_step_that_is_undone_and_for_none_that_is_saved()
-> Result<()> {
    each(0..6, async |cluster, case| {
        let (api, marker) = (&cluster.api, live(cluster, "marker", 16, "b").await?);
        let mut player = cluster.join_tapped("a", "ada", 2, 2 + case as u32 % 2, &Default::default()).await?;
        reading(&mut player, cluster.env.sleep(SECOND * 12)).await?;
        // An input is saved within 200 ms if it is durable, and otherwise with the next checkpoint.
        let (undone, input) = match case / 2 {
            0 => (false, Input::Stow("saved".into(), Some(1))),
            1 => (true, Input::Stow("undone".into(), Some(1))),
            _ => (true, Input::Walk(DVec3::X)),
        };
        let later = Msg::Plan(marker.id.parse()?, 2, Msg::Do(input).into());
        reading(&mut player, api.send(To::EntityId(marker.id.clone()), later)).await??;
        let _unsaved =
            undone.then(|| cluster.net.cut(|it| it.from == "b" && it.method == Some(Method::Store)));
        reading(&mut player, cluster.env.sleep(SECOND / 2)).await?;
        cluster.kill("b", FOR_GOOD);
        reading(&mut player, cluster.env.sleep(SECOND * 10)).await?;
        assert_eq!(player.rewinds(), u64::from(undone));
        Ok(())
    })
}

#[test]
fn a_notice_or_a_view_distance_that_is_undone_brings_a_reset_too() -> Result<()> {
    each(0..8, async |cluster, case| {
        let (api, node) = (&cluster.api, ["a", "b"][case as usize / 2 % 2]);
        live(cluster, "marker", 16, node).await?;
        let mut player =
            cluster.join_tapped("a,c", "ada", 2, 2 + case as u32 % 2, &Default::default()).await?;
        reading(&mut player, cluster.env.sleep(SECOND * 12)).await?;
        let (id, is_notice) = (player.id(), case < 4);
        if is_notice {
            let later = Msg::Plan(id, 2, Msg::Tell("you have won".into()).into());
            reading(&mut player, api.send(To::EntityId(id.to_string()), later)).await??;
        } else {
            player.set_view_distance(3)?;
        }
        let _unsaved = cluster.net.cut(move |it| it.from == node && it.method == Some(Method::Store));
        reading(&mut player, cluster.env.sleep(SECOND / 2)).await?;
        cluster.kill(node, FOR_GOOD);
        reading(&mut player, cluster.env.sleep(SECOND * 10)).await?;
        assert_eq!(player.rewinds(), 1);
        Ok(())
    })
}

#[test]
fn nothing_that_is_seen_just_after_a_move_is_undone_without_a_reset() -> Result<()> {
    each(0..8, async |cluster, case| {
        let marker = live(cluster, "marker", 16, "b").await?;
        let mut player = cluster.join("a", "ada", 2).await?;
        reading(&mut player, cluster.env.sleep(SECOND * 6)).await?;
        // One of the cases lets the target load the region, and commit nothing.
        let calls = AtomicU64::new(0);
        let _unsaved = cluster.net.cut(move |it| {
            it.from == "c"
                && it.method == Some(Method::Store)
                && calls.fetch_add(1, Ordering::Relaxed) >= case
        });
        let moving = cluster.env.timeout(SECOND / 4, cluster.api.relocate(marker.region_id, "c"));
        reading(&mut player, moving).await?;
        player.send(&Input::Count(1))?;
        reading(&mut player, cluster.env.sleep(SECOND / 2)).await?;
        cluster.kill("c", FOR_GOOD);
        reading(&mut player, cluster.env.sleep(SECOND * 15)).await?;
        assert_eq!(player.pending(), 0);
        assert!(player.rewinds() == 1 || player.surroundings().private("counted") == Some(&1.into()));
        Ok(())
    })
}

#[test]
fn a_client_that_resumes_without_a_beat_is_reset_after_a_crash() -> Result<()> {
    each(0..2, async |cluster, _| {
        live(cluster, "marker", 16, "a").await?;
        let mut first = Raw::open(cluster, [hello(2), login("ada", ""), choose("ada", 2)]);
        let token = first.joined().await?.resume_token;
        first.find(|heard| matches!(heard, Heard::Frame(_)).then_some(())).await?;
        cluster.kill("a", FOR_GOOD);
        cluster.env.sleep(SECOND * 6).await;
        let resume = Say::Resume(play::Resume { token, ..Default::default() });
        let mut second = Raw::at(cluster, "c", [hello(2), resume]);
        let reset_first = second.find(|heard| match heard {
            Heard::Reset(_) => Some(true),
            Heard::Frame(_) => Some(false),
            _ => None,
        });
        ensure!(reset_first.await?, "a frame came with no reset");
        Ok(())
    })
}
