//! What the game's logic shows through the API.

use std::fs;

use anyhow::{Context, Result, ensure};
use marchland_proto::v1::{self, send_message_request::To};
use marchland_tests::requests::{add, addition, at, attribute, spawn, update};
use tonic::Code;

use crate::{bazaar, ground};

#[tokio::test]
async fn a_message_takes_effect_once_and_the_built_in_game_caps_what_each_region_summons() -> Result<()> {
    let cluster = bazaar().start().await?;
    let api = cluster.api.strict();
    let summon = async |x: i32, request_id: &str, json: &str| {
        let request = v1::SendMessageRequest {
            to: Some(To::Location(at(x, 0))),
            json: json.into(),
            request_id: request_id.into(),
        };
        api.send_message(request)
            .await
            .map(|response| response.reply_json)
            .map_err(|status| (status.code(), status.message().to_owned()))
    };
    api.load(0, 0).await?;
    let first = summon(0, "first", "\"summon\"").await;
    assert_eq!(summon(0, "first", "\"summon\"").await, first);
    for _ in 1..16 {
        assert!(summon(0, "", "\"summon\"").await.is_ok());
    }
    for _ in 0..2 {
        assert_eq!(
            summon(5, "over", "\"summon\"").await,
            Err((Code::FailedPrecondition, "this region has summoned its 16 markers".into()))
        );
    }
    assert!(summon(9000, "", "\"summon\"").await.is_ok());
    assert!(
        summon(0, "", "{")
            .await
            .is_err_and(|(code, why)| code == Code::InvalidArgument && why.contains("not one of the game's"))
    );
    assert!(
        summon(0, "", &" ".repeat((1 << 20) + 1))
            .await
            .is_err_and(|(code, why)| code == Code::InvalidArgument && why.contains("1 MiB"))
    );
    let markers = api.entities("marker").await?;
    assert!(markers.len() == 17 && first.is_ok_and(|id| markers.contains_key(id.trim_matches('"'))));
    Ok(())
}

#[tokio::test]
async fn a_hidden_attribute_does_not_exist_for_callers_and_a_failing_entity_is_reported() -> Result<()> {
    let cluster = ground().sized(1, 1).start().await?;
    let (api, fuse) = (cluster.api.strict(), cluster.path("fuse"));
    fs::write(&fuse, "fail")?;
    let bomb = v1::SpawnEntityRequest {
        load_radius: 1,
        attributes: attribute("name", fuse.display().to_string()),
        ..spawn("bomb", at(128, 128))
    };
    let bomb = api.spawn(bomb).await?;
    let refusal = api.update_entity(update(&bomb.id, "secret", 1)).await.err().context("it was set")?;
    assert!(refusal.message().ends_with("has gold, inventory, name"), "{refusal}");
    let guess = add(&bomb.id, [addition(&["secret"], 0, Some(1))]);
    assert_eq!(api.update_entity(guess).await.err().context("it was added to")?.message(), refusal.message());
    let shown =
        format!("{bomb:?} {:?} {:?}", api.entities("").await?, api.get_schema(Default::default()).await?);
    assert!(!shown.contains("secret"));

    api.eventually(|| async {
        ensure!(api.entity(&bomb.id).await?.failure == "the fuse is wet");
        Ok(())
    })
    .await?;
    let table = cluster.cli(&["tps"]).await?.text()?;
    assert!(
        ["1 (1 set aside)", "overworld 128, 128", "(global)"].iter().all(|part| table.contains(part)),
        "{table}"
    );
    Ok(())
}
