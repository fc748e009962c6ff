//! What subscribers hear when gateways stop and nodes are slow.

use marchland::client::{Event, Player};
use marchland_shared::protocol::Method;
use marchland_tests::{
    ground::Input,
    market::Deal,
    players::{reading, until},
    requests::reason,
};

use super::*;

async fn subscriber(cluster: &Cluster, gateways: &str, account: &str) -> Result<Player> {
    let mut player = cluster.join(gateways, account, 2).await?;
    player.send(&Input::Deal(Deal::Subscribe))?;
    until(&cluster.api, &mut player, |it| it.pending() == 0).await?;
    cluster.env.sleep(SECOND).await;
    Ok(player)
}

/// All that is published until nothing has been for 2 s.
async fn heard(cluster: &Cluster, player: &mut Player) -> Result<Vec<String>> {
    let (mut heard, mut until) = (Vec::new(), cluster.env.now() + SECOND * 2);
    while let Some(event) = cluster.env.timeout_at(until, player.next()).await {
        if let Event::Published { topic, json, .. } = event? {
            assert_eq!(topic, "square");
            heard.push(json);
            until = cluster.env.now() + SECOND * 2;
        }
    }
    Ok(heard)
}

fn publish(json: impl ToString) -> v1::PublishRequest {
    let json = json.to_string();
    v1::PublishRequest { topic: "square".into(), request_id: json.clone(), json, key: String::new() }
}

#[test]
fn nothing_is_missed_or_heard_twice_when_a_gateway_stops() -> Result<()> {
    each(0..6, async |cluster, seed| {
        let mut ada = subscriber(cluster, "a", "ada").await?;
        let speak = async {
            for number in 0..200 {
                // A repeat is not published again.
                tokio::try_join!(cluster.api.publish(publish(number)), cluster.api.publish(publish(number)))?;
            }
            anyhow::Ok(())
        };
        let stop = async {
            cluster.env.sleep(MILLISECOND * (100 + 37 * seed as u32)).await;
            cluster.terminate("a", FOR_GOOD).await;
            Ok(())
        };
        let (heard, ..) = tokio::try_join!(heard(cluster, &mut ada), speak, stop)?;
        assert_eq!((heard, ada.resumes()), ((0..200).map(|it| it.to_string()).collect(), 1));
        Ok(())
    })
}

#[test]
fn nothing_is_missed_when_the_next_gateway_stops_too_before_the_player_is_in() -> Result<()> {
    each(0..4, async |cluster, _| {
        let mut ada = subscriber(cluster, "a", "ada").await?;
        // Until the gateways have forgotten the word of its subscription.
        reading(&mut ada, cluster.env.sleep(SECOND * 31)).await?;
        cluster.terminate("a", FOR_GOOD).await;
        cluster.api.publish(publish(1)).await?;
        // In some seeds the client tries b next, which cannot look its character up.
        let cut = cluster.net.cut(|it| it.from == "b" && it.method == Some(Method::Find));
        let stop = async {
            cluster.env.sleep(MILLISECOND * 200).await;
            drop(cut);
            cluster.terminate("b", FOR_GOOD).await;
        };
        assert_eq!(tokio::join!(heard(cluster, &mut ada), stop).0?, ["1"]);
        Ok(())
    })
}

#[test]
fn nothing_is_missed_while_the_nodes_stand_down_and_come_back() -> Result<()> {
    each(0..12, async |cluster, _| {
        let mut ada = subscriber(cluster, "a", "ada").await?;
        let speak = async {
            for number in 0..200 {
                cluster.api.publish(publish(number)).await?;
            }
            anyhow::Ok(())
        };
        let restart = async {
            cluster.env.sleep(MILLISECOND * 100).await;
            let restarts = cluster.coordinators().iter().map(|name| cluster.terminate(name, Duration::ZERO));
            Ok(futures::future::join_all(restarts).await)
        };
        let listen = async {
            let mut all = Vec::new();
            // The restart is one of these silences.
            for _ in 0..10 {
                all.extend(heard(cluster, &mut ada).await?);
            }
            Ok(all)
        };
        let (heard, ..) = tokio::try_join!(listen, speak, restart)?;
        assert_eq!(heard, (0..200).map(|it| it.to_string()).collect::<Vec<_>>());
        Ok(())
    })
}

#[test]
fn the_api_refuses_an_unknown_topic_and_what_is_not_json() -> Result<()> {
    each(0..1, async |cluster, _| {
        let mut ada = subscriber(cluster, "a", "ada").await?;
        let wrong = [
            (v1::PublishRequest { topic: "sqaure".into(), ..publish(1) }, "UNKNOWN_TOPIC"),
            (v1::PublishRequest { key: "k".repeat(65), ..publish(1) }, "MALFORMED"),
            (publish("{"), "MALFORMED"),
            (v1::PublishRequest { json: "1".repeat(17_000), ..publish(1) }, "OVER_LIMIT"),
        ];
        for (request, expected) in wrong {
            assert_eq!(reason(&cluster.api.publish(request).await.unwrap_err()), expected);
        }
        assert_eq!(heard(cluster, &mut ada).await?, [""; 0]);
        Ok(())
    })
}

#[test]
fn a_subscription_whose_word_died_with_its_node_still_reaches_the_gateway() -> Result<()> {
    each(0..4, async |cluster, _| {
        let api = &cluster.api;
        live(cluster, "clock", 0, "a").await?;
        let mut ada = cluster.join("b", "ada", 2).await?;
        let cut = cluster.net.cut(|packet| (packet.from, packet.to) == ("a", "b"));
        api.send(To::EntityId(ada.id().to_string()), Msg::Deal(Deal::Subscribe)).await?;
        cluster.kill("a", FOR_GOOD);
        drop(cut);
        reading(&mut ada, cluster.env.sleep(SECOND * 8)).await?;
        api.publish(publish(1)).await?;
        assert_eq!((heard(cluster, &mut ada).await?, ada.resumes()), (vec!["1".into()], 0));
        Ok(())
    })
}
