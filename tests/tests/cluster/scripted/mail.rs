//! The order of letters, and mailboxes that fill up.

use anyhow::ensure;
use marchland::client::Event;
use marchland_shared::protocol::Method;
use marchland_tests::players::reading;
use tonic::Code;

use super::*;

/// The id of a character who has logged out.
async fn offline(cluster: &Cluster) -> Result<String> {
    let player = cluster.join("a", "ada", 2).await?;
    let id = player.id().to_string();
    Ok(player.log_out().await.map(|()| id)?)
}

#[test]
fn what_a_sender_sends_from_inside_a_region_does_not_overtake_what_it_sent_from_outside() -> Result<()> {
    each(0..6, async |cluster, case| {
        let api = &cluster.api;
        let (hearer, sender) =
            (live(cluster, "penpal", 16, "a").await?, live(cluster, "marker", 240, "b").await?);
        let (id, cancels) = (hearer.id.parse()?, case >= 3);
        let slow = cluster.net.cut(|it| it.method == Some(Method::Deliver));
        match cancels {
            true => drop(tell(cluster, &sender, Msg::Plan(id, 20, word("planned").into())).await?),
            false => pass(cluster, &sender, &hearer.id, vec![(0, word("1"))]).await?,
        }
        // They come together by a teleport, by a merge, or by a teleport and then a crash.
        match case % 3 {
            1 => drop(api.load(8, 0).await?),
            _ => drop(api.teleport(&sender.id, at(16, 16)).await?),
        }
        if case % 3 == 2 {
            cluster.kill("a", SECOND);
        }
        assert_eq!(api.set(&sender.id, "gold", 1).await?.region_id, api.entity(&hearer.id).await?.region_id);
        if cancels {
            tell(cluster, &sender, Msg::CancelPlan(id)).await?;
        }
        pass(cluster, &sender, &hearer.id, vec![(0, word("2"))]).await?;
        drop(slow);
        cluster.env.sleep(SECOND * 30).await;
        assert_eq!(words(cluster, &hearer).await?, if cancels { "2" } else { "12" });
        Ok(())
    })
}

#[test]
fn a_letter_to_a_deleted_character_is_retired_and_never_reaches_the_next_of_its_account() -> Result<()> {
    each(0..3, async |cluster, _| {
        let (api, sender) = (&cluster.api, live(cluster, "penpal", 2000, "b").await?);
        let mut ids = std::collections::BTreeSet::new();
        for round in 1..=3 {
            let id = offline(cluster).await?;
            assert_eq!(api.send(To::EntityId(id.clone()), Msg::Heard("bounce".into())).await?, "");
            pass(cluster, &sender, &id, vec![(0, Msg::Letter("bounce".into(), 1))]).await?;
            api.delete(&id).await?;
            ids.insert(id);
            assert_eq!(ids.len(), round);
        }
        cluster.env.sleep(SECOND * 5).await;
        assert_eq!((heard(cluster, &sender, "bounce").await?, letters(cluster).await?.len()), (3, 0));
        Ok(())
    })
}

#[test]
fn three_thousand_notices_from_letters_that_waited_all_arrive_in_order() -> Result<()> {
    each(0..1, async |cluster, _| {
        let (id, sender) = (offline(cluster).await?, live(cluster, "marker", 2000, "b").await?);
        pass(cluster, &sender, &id, (0..3000).map(|n| (0, Msg::Tell(n.to_string()))).collect()).await?;
        let (mut player, mut notices) = (cluster.join("c", "ada", 2).await?, Vec::new());
        let listen = async {
            while notices.len() <= 3000 {
                if let Event::Notice(json) = player.next().await? {
                    notices.push(serde_json::from_str::<String>(&json)?);
                }
            }
            anyhow::Ok(())
        };
        cluster.env.timeout(SECOND * 60, listen).await.transpose()?;
        ensure!(notices[1..].iter().cloned().eq((0..3000).map(|n| n.to_string())), "{} came", notices.len());
        Ok(())
    })
}

#[test]
fn a_full_mailbox_refuses_callers_and_shows_in_a_metric_but_takes_what_hooks_send() -> Result<()> {
    each(0..1, async |cluster, _| {
        let (api, id) = (cluster.api.strict(), offline(cluster).await?);
        let sender = live(cluster, "marker", 2000, "b").await?;
        let coins = |count| (0..count).map(|_| (0, Msg::Letter("coin".into(), 1))).collect();
        let call = async || {
            let (to, json) = (Some(To::EntityId(id.clone())), r#"{"Letter":["coin",1]}"#.into());
            api.send_message(v1::SendMessageRequest { to, json, request_id: api.id() })
                .await
                .map_err(|it| it.code())
        };
        pass(cluster, &sender, &id, coins(9999)).await?;
        assert_eq!([call().await.err(), call().await.err()], [None, Some(Code::ResourceExhausted)]);
        pass(cluster, &sender, &id, coins(5)).await?;
        cluster.env.sleep(SECOND * 6).await;
        assert_eq!(metric(cluster, "1", "mailboxes_full"), Some(1));

        let mut player = cluster.join("c", "ada", 2).await?;
        reading(&mut player, cluster.env.sleep(SECOND * 20)).await?;
        assert_eq!(api.send(To::EntityId(id), Msg::Heard("coin".into())).await?, "10005");
        assert_eq!(metric(cluster, "1", "mailboxes_full"), Some(0));
        Ok(())
    })
}
