//! Things, tables, characters and instances through the API, on both stores and across a backup.

use futures::TryStreamExt;
use marchland::EntityId;
use marchland_tests::{
    api::Api,
    ground::Input,
    market::{Bid, Deal},
    players::until,
    requests::{int, reason, teleport},
};

use super::*;

fn market(name: &str) -> v1::Thing {
    v1::Thing { class_name: "market".into(), name: name.into() }
}

async fn bid(api: &Api, name: &str, number: i64, coin: i64, to: Option<&str>) -> Result<()> {
    let from = EntityId::from_bytes([1; 16]);
    let bid = Bid { from, number, coin, to: to.map_or(Ok(from), str::parse)? };
    api.send(To::Thing(market(name)), Msg::Deal(Deal::Bid(bid, to.is_some()))).await.map(drop)
}

fn rows() -> v1::ListRowsRequest {
    v1::ListRowsRequest {
        thing: Some(market("a")),
        table: "bids".into(),
        index: "by_coin".into(),
        ..Default::default()
    }
}

/// The coin of each row, page by page.
async fn coins(api: &Api, mut request: v1::ListRowsRequest) -> Result<Vec<Vec<i64>>> {
    let mut pages = Vec::new();
    while pages.is_empty() || !request.page_token.is_empty() {
        let page = api.list_rows(request.clone()).await?;
        pages.push(
            page.rows_json
                .iter()
                .flat_map(|json| serde_json::from_str(json))
                .map(|it: Bid| it.coin)
                .collect(),
        );
        request.page_token = page.next_page_token;
    }
    Ok(pages)
}

#[test]
fn the_api_reads_ranges_and_the_top_of_a_table_and_refuses_what_is_wrong() -> Result<()> {
    on_both_stores(Shape::default(), async |cluster| {
        let api = &cluster.api;
        for (number, coin) in (0..).zip([5, -3, 9, 5, 70]) {
            bid(api, "a", number, coin, None).await?;
        }
        cluster.env.sleep(SECOND * 20).await;
        let top = v1::ListRowsRequest { descending: true, page_size: 2, ..rows() };
        assert_eq!(coins(api, top).await?, [vec![70, 9], vec![5, 5], vec![-3]]);
        let range =
            v1::ListRowsRequest { from_json: "4.5".into(), to_json: "9".into(), page_size: 1, ..rows() };
        assert_eq!(coins(api, range).await?, [[5], [5], [9]]);
        let first_part = format!("[\"{}\"]", EntityId::from_bytes([1; 16]));
        let by_key = v1::ListRowsRequest {
            index: String::new(),
            from_json: first_part.clone(),
            to_json: first_part,
            ..rows()
        };
        assert_eq!(coins(api, by_key).await?, [[5, -3, 9, 5, 70]]);
        assert_eq!(coins(api, v1::ListRowsRequest { thing: Some(market("b")), ..rows() }).await?, [[0; 0]]);

        let wrong = [
            (v1::ListRowsRequest { table: "bdis".into(), ..rows() }, "UNKNOWN_TABLE"),
            (v1::ListRowsRequest { index: "by_cion".into(), ..rows() }, "UNKNOWN_TABLE"),
            (v1::ListRowsRequest { from_json: "{".into(), ..rows() }, "MALFORMED"),
            (v1::ListRowsRequest { page_token: "rows:?".into(), ..rows() }, "MALFORMED"),
            (v1::ListRowsRequest { thing: None, ..rows() }, "MALFORMED"),
        ];
        for (request, expected) in wrong {
            assert_eq!(reason(&api.list_rows(request).await.unwrap_err()), expected);
        }
        let get = async |name| api.get_thing(v1::GetThingRequest { thing: Some(market(name)) }).await;
        assert_eq!(get("b").await.unwrap_err().message(), "there is no market \"b\"");
        let thing = get("a").await?.entity.context("no entity")?;
        assert_eq!((int(&thing, "coin"), &*thing.thing_name), (86, "a"));
        let marker = api.spawn(spawn("marker", at(0, 0))).await?;
        let to_it = Some(v1::teleport_entity_request::Target::ToEntityId(thing.id.clone()));
        let refusals = [
            api.teleport_entity(teleport(&thing.id, at(0, 0))).await.err(),
            api.teleport_entity(v1::TeleportEntityRequest {
                target: to_it,
                ..teleport(&marker.id, at(0, 0))
            })
            .await
            .err(),
            api.spawn_entity(spawn("market", at(0, 0))).await.err(),
            api.spawn_entity(v1::SpawnEntityRequest { vehicle_id: thing.id, ..spawn("marker", at(0, 0)) })
                .await
                .err(),
        ];
        assert_eq!(refusals.map(|it| it.as_ref().map(reason)), [(); 4].map(|()| Some("MALFORMED".into())));
        Ok(())
    })
}

#[test]
fn things_spread_over_the_nodes_and_have_no_region_while_idle() -> Result<()> {
    each(0..1, async |cluster, _| {
        let api = &cluster.api;
        futures::future::try_join_all((0..60).map(async |n| bid(api, &n.to_string(), 0, 1, None).await))
            .await?;
        let on = async |node: &str| {
            let regions =
                api.list_regions(v1::ListRegionsRequest { node: node.into(), ..Default::default() }).await?;
            anyhow::Ok(regions.regions.iter().filter(|it| it.kind() == v1::RegionKind::Thing).count())
        };
        for node in cluster.nodes() {
            assert_eq!(on(node).await?, 60 / cluster.nodes().len());
        }
        cluster.env.sleep(SECOND * 12).await;
        assert_eq!((on("").await?, api.audit().await?.things), (0, 60));
        Ok(())
    })
}

#[test]
fn a_backup_brings_tables_tasks_names_and_instances_into_the_other_store() -> Result<()> {
    for database in [false, true] {
        let mut saved = None;
        sim::script(0, Shape { database, ..Shape::default() }, async |cluster| {
            let api = &cluster.api;
            let mut ada = cluster.join("a", "Ada", 2).await?;
            ada.send(&Input::Deal(Deal::Delve(5)))?;
            until(api, &mut ada, |it| {
                it.surroundings().location().is_some_and(|at| at.world().contains('#'))
            })
            .await?;
            ada.log_out().await?;
            let merchant = api.spawn(spawn("merchant", at(0, 0))).await?.id;
            bid(api, "a", 0, 4, None).await?;
            bid(api, "a", 1, 6, Some(&merchant)).await?;
            saved =
                Some((merchant, api.create_backup(Default::default()).await?.try_collect::<Vec<_>>().await?));
            Ok(())
        })?;
        let (merchant, parts) = saved.context("no backup")?;
        sim::script(1, Shape { database: !database, ..Shape::default() }, async |cluster| {
            let api = &cluster.api;
            for v1::CreateBackupResponse { part, .. } in parts {
                api.restore_backup(v1::RestoreBackupRequest { part, request_id: api.id() }).await?;
            }
            let world = api.list_instances(Default::default()).await?.instances.remove(0).world;
            cluster.env.sleep(SECOND * 15).await;
            assert_eq!(
                (int(&api.entity(&merchant).await?, "coin"), coins(api, rows()).await?),
                (6, vec![vec![4]])
            );
            let who = Some(v1::list_characters_request::Who::Name("ADA".into()));
            let ada = api
                .list_characters(v1::ListCharactersRequest { who, ..Default::default() })
                .await?
                .characters;
            assert_eq!((ada.len(), ada[0].online, ada[0].location.clone()), (1, false, Some(at(-160, 0))));
            let gone = v1::Location { world, ..at(0, 0) };
            let refusals = [
                api.teleport_entity(teleport(&merchant, gone.clone())).await.unwrap_err(),
                api.spawn_entity(spawn("marker", gone)).await.unwrap_err(),
            ];
            assert_eq!(refusals.each_ref().map(reason), ["INSTANCE_NOT_FOUND"; 2]);
            let report = api.audit().await?;
            assert_eq!(
                (report.entities, report.tickets, report.table_rows, report.problem_count),
                (3, 0, 1, 0)
            );
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn no_other_entity_can_take_a_things_id() -> Result<()> {
    each(0..1, async |cluster, _| {
        let id = marchland::Thing::new("market", "a").id().to_string();
        let refusal =
            cluster.api.spawn_entity(v1::SpawnEntityRequest { id, ..spawn("merchant", at(0, 0)) }).await;
        assert!(refusal.unwrap_err().message().contains("a thing's id"));
        bid(&cluster.api, "a", 0, 1, None).await
    })
}
