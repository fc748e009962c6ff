//! Players on real connections.

use anyhow::{Context, Result, ensure};
use futures::{SinkExt, StreamExt, TryStreamExt, stream};
use marchland::client::{Join, Player};
use marchland_proto::play::{self, PlayRequest, PlayResponse, play_request, play_response};
use marchland_tests::{
    players::{has_whole_view, reading, sees_the_same, until},
    process::Cluster,
    requests::at,
};
use prost::Message as _;
use serde_json::{Value, json};
use tokio_tungstenite::{
    connect_async,
    tungstenite::{Message, client::IntoClientRequest},
};

use crate::bazaar;

async fn join(cluster: &Cluster, node: &str, account: &str) -> Result<Player> {
    Ok(Join::new(&cluster.play_address(node), account).view_distance(2).enter().await?)
}

#[tokio::test]
async fn each_stream_replays_to_the_servers_world_through_a_teleport_and_a_crash() -> Result<()> {
    let cluster = bazaar().start().await?;
    let api = &cluster.api;
    api.anchor(at(0, 0), "a").await?;
    api.anchor(at(9000, 0), "b").await?;
    let (mut ada, mut bob) = (join(&cluster, "b", "ada").await?, join(&cluster, "c", "bob").await?);
    ada.send(&json!({ "teleport": { "world": "overworld", "x": 9000, "z": 0 } }))?;
    ada.send(&json!({ "edit": { "x": 9001, "z": 2, "tile": 5 } }))?;
    until(api, &mut ada, |it| it.pending() == 0 && it.node() == "b").await?;
    api.teleport(&bob.id().to_string(), at(9002, 0)).await?;
    cluster.kill("b");

    bob.send(&json!({ "edit": { "x": 9002, "z": 2, "tile": 5 } }))?;
    reading(&mut ada, until(api, &mut bob, |it| it.pending() == 0)).await??;
    let edited = |it: &Player| {
        it.surroundings().terrain::<Vec<u8>>((562, 0)).is_some_and(|tiles| tiles[41..43] == [5, 5])
    };
    for player in [&mut ada, &mut bob] {
        until(api, player, |it| edited(it) && has_whole_view(it)).await?;
        sees_the_same(api, player, &["player", "marker"]).await?;
        assert_eq!(player.surroundings().entities().count(), 3);
    }
    let terrain = |it: &Player| {
        it.surroundings().chunks().map(|chunk| it.surroundings().terrain::<Value>(chunk)).collect::<Vec<_>>()
    };
    assert_eq!(terrain(&ada), terrain(&bob));
    Ok(())
}

#[tokio::test]
async fn a_hundred_bots_stay_through_a_rolling_restart_of_every_node() -> Result<()> {
    let cluster = bazaar().start().await?;
    let api = &cluster.api;
    let online = || async {
        let players = api.entities("player").await?;
        ensure!(
            players.values().filter(|it| it.state() != marchland_proto::v1::EntityState::Offline).count()
                == 100
        );
        Ok(())
    };
    let roll = async {
        api.eventually(online).await?;
        for node in cluster.nodes() {
            cluster.stop(&[node]).await?;
            cluster.start(node)?;
            cluster.ready().await?;
        }
        online().await.context("the bots were done before the restarts")
    };
    let bots = cluster.cli(&["bots", "--count", "100", "--seconds", "30", "--view-distance", "2", "--json"]);
    let report = tokio::try_join!(bots, roll)?.0.json()?;
    assert_eq!((&report["joined"], &report["dropped"]), (&json!(100), &json!(0)), "{report}");
    assert!(report["teleports"].as_u64() >= Some(100) && report["resumes"].as_u64() >= Some(100), "{report}");
    assert_eq!(report["resets"], 0, "a drain undoes nothing");
    Ok(())
}

#[tokio::test]
async fn bots_walk_in_their_square_and_report_fewer_bytes_for_protocol_3() -> Result<()> {
    let (cluster, mut bytes) = (bazaar().sized(1, 1).start().await?, Vec::new());
    for protocol in [2, 3] {
        let line = format!(
            "bots --json --count 10 --view-distance 2 --square 16 --protocol {protocol} --settle 2 --seconds 2"
        );
        let report = cluster.cli(&line.split(' ').collect::<Vec<_>>()).await?.json()?;
        assert_eq!((&report["joined"], &report["dropped"]), (&json!(10), &json!(0)), "{report}");
        assert!(report["longest_gap_seconds"].as_f64() > Some(0.0), "{report}");
        let figure = |name| report[name].as_f64().context(name);
        bytes.push(figure("bytes_per_client_second")? / figure("slowest_frames_per_second")?);
    }
    assert!(bytes[1] > 0.0 && bytes[1] < bytes[0], "bytes for each frame: {bytes:?}");
    let players = cluster.api.entities("player").await?;
    let places: Vec<_> = players.into_values().filter_map(|it| it.location).collect();
    assert!(places.len() >= 10 && places.iter().all(|it| it.x.abs().max(it.z.abs()) < 64.0), "{places:?}");
    Ok(())
}

#[tokio::test]
async fn a_thousand_players_who_disconnect_at_once_cost_no_lease_and_are_all_saved() -> Result<()> {
    let cluster = bazaar().start().await?;
    let (api, gone) = (&cluster.api, tokio_util::sync::CancellationToken::new());
    nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE, 4096, 4096)?;
    let enter = async |n: usize| {
        let (mut player, gone) =
            (join(&cluster, cluster.nodes()[n % 3], &n.to_string()).await?, gone.clone());
        player.send(
            &json!({ "teleport": { "world": "overworld", "x": n % 10 * 64 + 3000, "z": n / 10 % 10 * 64 } }),
        )?;
        until(api, &mut player, |it| it.pending() == 0).await?;
        api.env.spawn(async move { drop(reading(&mut player, gone.cancelled()).await) });
        anyhow::Ok(())
    };
    stream::iter(0..1000).map(enter).buffer_unordered(32).try_collect::<()>().await?;
    let count = async |offline: bool| {
        let is = |it: &&marchland_proto::v1::Entity| {
            (it.state() == marchland_proto::v1::EntityState::Offline) == offline
        };
        ensure!(api.entities("player").await?.values().filter(is).count() == 1000);
        Ok(())
    };
    count(false).await?;
    gone.cancel();
    api.eventually(|| async {
        api.pause(2000).await;
        count(true).await
    })
    .await?;
    for node in cluster.nodes() {
        assert_eq!(cluster.log(node).matches("joined the cluster").count(), 1, "{node} lost its lease");
    }
    Ok(())
}

/// Says these things, and returns all that is heard until the connection closes.
async fn converse(cluster: &Cluster, path: &str, origin: &str, says: Vec<Message>) -> Result<Vec<Message>> {
    let mut request = format!("ws://{}{path}", cluster.play_address("a")).into_client_request()?;
    request.headers_mut().insert("origin", origin.parse()?);
    let (mut socket, _) = connect_async(request).await?;
    socket.send_all(&mut stream::iter(says).map(Ok)).await?;
    Ok(socket
        .take_while(|heard| std::future::ready(heard.as_ref().is_ok_and(|it| !it.is_close())))
        .try_collect()
        .await?)
}

#[tokio::test]
async fn a_web_socket_takes_json_or_protobuf_from_our_own_pages_and_closes_on_anything_else() -> Result<()> {
    let cluster =
        bazaar().sized(1, 1).with("MARCHLAND_PLAY_ORIGINS", "https://game.example/").start().await?;
    let text = |value: Value| Message::text(value.to_string());
    let opening = || {
        [
            json!({ "hello": { "version": 3, "later": 1 } }),
            json!({ "login": { "account": "ada", "secret": null }, "hello": null }),
            json!({ "choose": { "name": "<i>", "create": true, "view_distance": null } }),
        ]
        .map(text)
        .to_vec()
    };
    let walk = |sequence: u32| {
        text(json!({ "input": { "sequence": sequence, "json": r#"{"walk":{"x":0,"z":0}}"# } }))
    };
    for (more, reason) in [
        (
            vec![text(json!({ "of_a_later_version": {} })), walk(1), text(json!({ "logout": {} }))],
            "LOGGED_OUT",
        ),
        (vec![Message::text("{")], "MALFORMED"),
        (vec![Message::text(" ".repeat(17 << 10))], "MALFORMED"),
        ((1..=1000).map(walk).collect(), "FLOODING"),
    ] {
        let heard = converse(&cluster, "/play", "http://localhost:1", [opening(), more].concat()).await?;
        let last: Value = serde_json::from_str(heard.last().context("nothing")?.to_text()?)?;
        assert_eq!(last["closed"]["reason"], format!("CLOSE_REASON_{reason}"));
    }
    let hello = PlayRequest { kind: Some(play_request::Kind::Hello(play::Hello { version: 0 })) };
    let heard =
        converse(&cluster, "/play", "https://game.example", vec![Message::binary(hello.encode_to_vec())])
            .await?;
    let heard = PlayResponse::decode(heard[0].clone().into_data())?.kind;
    assert!(
        matches!(heard, Some(play_response::Kind::Closed(it)) if it.reason() == play::CloseReason::VersionTooOld)
    );
    for origin in ["https://evil.example", "http://game.example", "null"] {
        let refusal = converse(&cluster, "/play", origin, opening()).await.err().context("it was let in")?;
        assert!(refusal.to_string().contains("403"), "{refusal}");
        let heard = converse(&cluster, "/play?resume", origin, opening()).await?;
        assert!(heard.last().context("nothing")?.to_text()?.contains("takes no Login"), "{heard:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_node_that_is_full_says_so_until_a_player_leaves() -> Result<()> {
    let cluster = bazaar().sized(1, 1).with("MARCHLAND_MAX_PLAYERS", 1).start().await?;
    let ada = join(&cluster, "a", "ada").await?;
    assert!(join(&cluster, "a", "bob").await.err().context("it was let in")?.to_string().contains("full"));
    ada.log_out().await?;
    cluster.api.eventually(|| join(&cluster, "a", "bob")).await.map(drop)
}

#[tokio::test]
async fn a_node_says_that_it_lets_anyone_in_and_keeps_to_its_send_rate() -> Result<()> {
    let cluster = bazaar().sized(1, 1).with("MARCHLAND_CHUNK_SEND_RATE", 10).start().await?;
    let (env, began) = (&cluster.api.env, cluster.api.env.now());
    until(&cluster.api, &mut join(&cluster, "a", "ada").await?, has_whole_view).await?;
    assert!((env.now() - began).as_secs_f64() >= 25.0 / 10.0);
    assert!(cluster.log("a").contains("lets anyone play under any name"));
    Ok(())
}
