//! Bad input gets its code, a reason, and a message that names the cause. It changes nothing.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use marchland::Value;
use marchland_proto::v1::{self, teleport_entity_request::Target};
use marchland_tests::requests::{
    add, addition, at, attribute, owner, rider, spawn, teleport, ticket, update,
};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::bazaar;

const NOBODY: &str = "00000000-0000-4000-8000-000000000000";

fn refused<T>(answer: Result<T, Status>, code: Code, reason: &str, cause: &str) -> Result<()> {
    let status = answer.err().with_context(|| format!("{reason} {cause:?} was accepted"))?;
    let info = status.get_details_error_info().with_context(|| format!("no ErrorInfo in {status}"))?;
    let named = status.message().contains(cause) && info.metadata["trace_id"].len() == 32;
    ensure!(
        status.code() == code && info.reason == reason && named,
        "expected {reason} {cause:?}: {status} {info:?}"
    );
    Ok(())
}

fn invalid<T>(answer: Result<T, Status>, reason: &str, cause: &str) -> Result<()> {
    refused(answer, Code::InvalidArgument, reason, cause)
}

fn nested(depth: usize) -> Value {
    (0..depth).fold(Value::Int(1), |inner, _| BTreeMap::from([("k".to_owned(), inner)]).into())
}

#[tokio::test]
async fn each_kind_of_bad_input_is_named_and_changes_nothing() -> Result<()> {
    let cluster = bazaar().start().await?;
    let api = cluster.api.strict();
    let first =
        v1::SpawnEntityRequest { request_id: "used".into(), load_radius: 1, ..spawn("cart", at(100, 100)) };
    let id = api.spawn_entity(first).await?.entity.context("no entity")?.id;
    let riders = try_join_all((0..255).map(|_| api.spawn(rider("marker", &id)))).await?;
    api.create_ticket(v1::CreateTicketRequest { id: "held".into(), ..ticket((6, 6), (6, 6)) }).await?;
    api.set(&id, "inventory", nested(16)).await?;
    let world = async || {
        anyhow::Ok((
            api.entities("").await?,
            api.regions().await?,
            api.list_tickets(Default::default()).await?,
        ))
    };
    let before = world().await?;

    let (far, marker) = (|| at(50_000, 0), || spawn("marker", at(50_000, 0)));
    let elsewhere = v1::Location { world: "moon".into(), ..far() };
    let with = |name, value: Value| v1::SpawnEntityRequest { attributes: attribute(name, value), ..marker() };
    for (request, reason, cause) in [
        (spawn("marker", at(f64::NAN, 0)), "NOT_FINITE", "NaN"),
        (spawn("marker", at(0, 30_000_001)), "OUTSIDE_BORDER", "30000000"),
        (spawn("marker", elsewhere.clone()), "UNKNOWN_WORLD", "\"moon\"; the game has overworld, nether"),
        (spawn("dragon", far()), "UNKNOWN_CLASS", "\"dragon\""),
        (with("mana", 1.into()), "UNKNOWN_ATTRIBUTE", "\"mana\""),
        (with("gold", true.into()), "WRONG_TYPE", "has type int, not bool"),
        (with("name", "x".repeat(1 << 20).into()), "OVER_LIMIT", "1 MiB"),
        (with("name", "x".repeat(5 << 20).into()), "OVER_LIMIT", "1 MiB"),
        (with("inventory", nested(17)), "OVER_LIMIT", "16 deep"),
        (with("inventory", nested(200)), "OVER_LIMIT", "16 deep"),
        (with("inventory", BTreeMap::from([("k".into(), f64::INFINITY.into())]).into()), "NOT_FINITE", "inf"),
        (v1::SpawnEntityRequest { location: None, ..marker() }, "MALFORMED", "location is required"),
        (v1::SpawnEntityRequest { id: "seven".into(), ..marker() }, "MALFORMED", "\"seven\" is not a UUID"),
        (v1::SpawnEntityRequest { load_radius: 33, ..marker() }, "OVER_LIMIT", "limit is 32"),
        (v1::SpawnEntityRequest { request_id: "used".into(), ..marker() }, "REQUEST_ID_REUSED", "request_id"),
        (v1::SpawnEntityRequest { request_id: "x".repeat(129), ..marker() }, "OVER_LIMIT", "limit is 128"),
        (rider("marker", &riders[0].id), "OVER_LIMIT", "256 entities"),
    ] {
        invalid(api.spawn_entity(request).await, reason, cause)?;
    }
    for (request, reason, cause) in [
        (teleport(&id, at(0, f64::INFINITY)), "NOT_FINITE", "inf"),
        (teleport(&id, at(-1e300, 0)), "OUTSIDE_BORDER", "border"),
        (teleport(&id, elsewhere), "UNKNOWN_WORLD", "moon"),
        (teleport("", far()), "MALFORMED", "not a UUID"),
        (v1::TeleportEntityRequest { id: id.clone(), ..Default::default() }, "MALFORMED", "destination"),
    ] {
        invalid(api.teleport_entity(request).await, reason, cause)?;
    }
    invalid(api.update_entity(update(&id, "gold", 0.5)).await, "WRONG_TYPE", "not float")?;
    let remove = v1::UpdateEntityRequest { remove_paths: vec!["mana.x".into()], ..update(&id, "gold", 9) };
    invalid(api.update_entity(remove).await, "UNKNOWN_ATTRIBUTE", "mana")?;
    let gold = |amount: i64| addition(&["gold"], amount, None);
    let oil = |amount: f64| addition(&["inventory", "oil"], amount, None);
    let too_deep = [&["inventory"][..], &["k"; 17]].concat();
    for (additions, reason, cause) in [
        (vec![addition(&["mana"], 1, None)], "UNKNOWN_ATTRIBUTE", "\"mana\""),
        (vec![addition(&["name"], 1, None)], "WRONG_TYPE", "has type text, not int"),
        (vec![addition(&["gold"], 0.5, None)], "WRONG_TYPE", "has type int, not float"),
        (vec![addition(&["gold", "k"], 1, None)], "WRONG_TYPE", "has type int, not map"),
        (vec![addition(&["gold"], true, None)], "WRONG_TYPE", "an int or a float"),
        (vec![addition(&["gold"], Value::Int(1), Some(0.0.into()))], "WRONG_TYPE", "a floor the same"),
        (vec![addition(&["inventory", "k"], 1, None)], "WRONG_TYPE", "\"k\" has type map, not int"),
        (vec![oil(1.0), addition(&["inventory", "oil", "k"], 1, None)], "WRONG_TYPE", "float, not map"),
        (vec![v1::Addition { amount: None, ..gold(1) }], "MALFORMED", "amount is required"),
        (vec![oil(f64::NAN)], "NOT_FINITE", "NaN"),
        (vec![addition(&["inventory", "oil"], 1.0, Some(f64::NAN))], "NOT_FINITE", "NaN"),
        (vec![oil(f64::MAX); 2], "OVER_LIMIT", "\"inventory.oil\" would overflow"),
        (vec![gold(i64::MIN); 2], "OVER_LIMIT", "\"gold\" would overflow"),
        (vec![gold(1); 1001], "OVER_LIMIT", "limit is 1000"),
        (vec![addition(&too_deep, 1, None)], "OVER_LIMIT", "16 deep"),
        (vec![addition(&["inventory", &"k".repeat(1 << 20)], 1, None)], "OVER_LIMIT", "1 MiB"),
    ] {
        invalid(api.update_entity(add(&id, additions)).await, reason, cause)?;
    }
    let overdraft = vec![oil(1.0), addition(&["gold"], -10, Some(0))];
    refused(
        api.update_entity(v1::UpdateEntityRequest { additions: overdraft, ..update(&id, "gold", 9) }).await,
        Code::FailedPrecondition,
        "BELOW_FLOOR",
        "\"gold\" would be -1, and the floor is 0",
    )?;
    invalid(api.create_ticket(ticket((0, 0), (256, 0))).await, "OVER_LIMIT", "257 x 1")?;
    invalid(api.create_ticket(ticket((5, 0), (4, 0))).await, "MALFORMED", "past max")?;
    invalid(api.create_ticket(ticket((i32::MIN, 0), (i32::MAX, 0))).await, "OUTSIDE_BORDER", "chunk")?;
    invalid(api.get_owner(owner((i32::MAX, 0))).await, "OUTSIDE_BORDER", "chunk")?;
    invalid(api.get_owner(Default::default()).await, "MALFORMED", "chunk is required")?;
    invalid(
        api.list_entities(v1::ListEntitiesRequest { page_token: "?".into(), ..Default::default() }).await,
        "MALFORMED",
        "page_token",
    )?;
    invalid(
        api.list_regions(v1::ListRegionsRequest { page_size: -1, ..Default::default() }).await,
        "MALFORMED",
        "page_size",
    )?;
    invalid(
        api.audit_world(v1::AuditWorldRequest { total_attributes: vec!["name".into()] }).await,
        "UNKNOWN_ATTRIBUTE",
        "name",
    )?;

    let missing = |answer, reason, cause| refused(answer, Code::NotFound, reason, cause);
    let to_nobody =
        v1::TeleportEntityRequest { target: Some(Target::ToEntityId(NOBODY.into())), ..teleport(&id, far()) };
    missing(api.teleport_entity(to_nobody).await.map(drop), "ENTITY_NOT_FOUND", NOBODY)?;
    missing(
        api.get_entity(v1::GetEntityRequest { id: NOBODY.into() }).await.map(drop),
        "ENTITY_NOT_FOUND",
        NOBODY,
    )?;
    missing(api.spawn_entity(rider("marker", NOBODY)).await.map(drop), "ENTITY_NOT_FOUND", NOBODY)?;
    missing(api.delete(NOBODY).await, "ENTITY_NOT_FOUND", NOBODY)?;
    missing(api.unload("lost").await, "TICKET_NOT_FOUND", "lost")?;
    missing(api.relocate(99, "a").await.map(drop), "REGION_NOT_FOUND", "99")?;
    missing(api.relocate(before.1[0].id, "z").await.map(drop), "NODE_NOT_FOUND", "\"z\"")?;

    let twin = v1::SpawnEntityRequest { id: id.clone(), ..marker() };
    refused(api.spawn_entity(twin).await, Code::AlreadyExists, "ALREADY_EXISTS", &id)?;
    let twin = v1::CreateTicketRequest { id: "held".into(), ..ticket((900, 0), (900, 0)) };
    refused(api.create_ticket(twin).await, Code::AlreadyExists, "ALREADY_EXISTS", "held")?;
    refused(
        api.teleport_entity(teleport(&riders[0].id, far())).await,
        Code::FailedPrecondition,
        "IS_RIDER",
        "dismount",
    )?;
    let stale = v1::UpdateEntityRequest { expected_version: 1, ..update(&id, "gold", 9) };
    refused(api.update_entity(stale).await, Code::Aborted, "STALE_VERSION", "version 2")?;
    assert!(world().await? == before);

    cluster.kill("2");
    cluster.kill("3");
    refused(api.at(0).get_owner(owner((0, 0))).await, Code::Unavailable, "NO_QUORUM", "quorum")?;
    assert!(
        api.at(0)
            .get_owner(v1::GetOwnerRequest { allow_stale: true, ..owner((6, 6)) })
            .await?
            .region
            .is_some()
    );
    Ok(())
}
