//! Who owns what.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use marchland_proto::v1;
use marchland_tests::{
    api::Api,
    requests::{self, at, spawn},
    workload::{Map, stir},
};
use tokio_util::sync::CancellationToken;

use crate::bazaar;

/// Waits until the regions have these active sections, and nothing but their buffers beside.
async fn settles_on(api: &Api, shape: &[&[(i32, i32)]]) -> Result<Vec<v1::Region>> {
    let buffered = |active: &[(i32, i32)]| {
        let around =
            |&(x, z): &(i32, i32)| (x - 1..=x + 1).flat_map(move |x| (z - 1..=z + 1).map(move |z| (x, z)));
        active.iter().flat_map(around).collect::<BTreeSet<_>>().len()
    };
    let expected: BTreeSet<_> = shape.iter().map(|active| (active.to_vec(), buffered(active))).collect();
    api.eventually(|| async {
        let regions = api.regions().await?;
        let describe = |it: &v1::Region| {
            (
                it.active_sections.iter().map(|at| (at.x, at.z)).collect(),
                it.active_sections.len() + it.other_sections.len(),
            )
        };
        ensure!(regions.iter().map(describe).collect::<BTreeSet<_>>() == expected, "{regions:?}");
        Ok(regions)
    })
    .await
}

#[tokio::test]
async fn tickets_merge_and_split_regions_across_nodes_and_every_coordinator_agrees() -> Result<()> {
    let cluster = bazaar().start().await?;
    let api = cluster.api.strict();
    let ends = [api.load(-81, -1).await?, api.load(0, 0).await?];
    let apart = settles_on(&api, &[&[(-6, -1)], &[(0, 0)]]).await?;
    assert_ne!(apart[0].node, apart[1].node);

    let bridge = api.load(-48, -16).await?;
    let merged = settles_on(&api, &[&[(-6, -1), (-3, -1), (0, 0)]]).await?.remove(0);
    assert!(apart.iter().all(|part| merged.epoch > part.epoch));
    for one in api.each() {
        let owner = one.get_owner(requests::owner((-81, -1))).await?;
        assert_eq!(owner.section, Some(v1::SectionPos { x: -6, z: -1 }));
        assert_eq!(
            owner.region,
            Some(v1::Region { active_sections: vec![], other_sections: vec![], ..merged.clone() })
        );
        assert_eq!(one.get_owner(requests::owner((500, 500))).await?.region, None);
    }

    api.unload(&bridge).await?;
    settles_on(&api, &[&[(-6, -1)], &[(0, 0)]]).await?;
    for ticket in ends {
        api.unload(&ticket).await?;
    }
    settles_on(&api, &[]).await.map(drop)
}

#[tokio::test]
async fn a_ticket_wakes_what_is_under_it_until_it_expires_and_reading_wakes_nothing() -> Result<()> {
    let cluster = bazaar().sized(1, 1).start().await?;
    let api = cluster.api.strict();
    let marker = api.spawn(spawn("marker", at(-1, -1))).await?;
    assert_eq!(marker.state(), v1::EntityState::Dormant);
    let ticket = api.load(-1, -1).await?;
    assert_eq!(api.entity(&marker.id).await?.state(), v1::EntityState::Live);
    api.create_ticket(v1::CreateTicketRequest { ttl_ticks: 10, ..requests::ticket((-20, -1), (-1, -1)) })
        .await?;
    api.unload(&ticket).await?;
    settles_on(&api, &[]).await?;
    assert_eq!(api.list_tickets(Default::default()).await?.tickets, []);
    assert_eq!(api.entity(&marker.id).await?.state(), v1::EntityState::Dormant);
    assert_eq!(api.regions().await?, []);
    assert_eq!(api.set(&marker.id, "gold", 3).await?.state(), v1::EntityState::Dormant);
    Ok(())
}

#[tokio::test]
async fn a_watcher_that_reconnects_to_any_coordinator_misses_no_revision() -> Result<()> {
    let cluster = bazaar().start().await?;
    let (api, over) = (cluster.api.strict(), CancellationToken::new());
    api.load(900, 900).await?;
    let watch = async {
        let (mut map, mut snapshots) = (Map::default(), 0);
        while map.revision < 30 {
            let mut events = api
                .watch_regions(v1::WatchRegionsRequest { after_revision: map.revision, ..Default::default() })
                .await?;
            for _ in 0..3 {
                let event = events.message().await?.context("the watch ended")?;
                snapshots +=
                    u32::from(matches!(event.event, Some(v1::watch_regions_response::Event::Synced(_))));
                map.apply(event)?;
            }
        }
        over.cancel();
        assert_eq!(snapshots, 1);
        Ok(map)
    };
    let (mut map, ()) = tokio::try_join!(watch, stir(&api, 256, &over))?;
    let list =
        api.list_regions(v1::ListRegionsRequest { include_sections: true, ..Default::default() }).await?;
    let mut events = api
        .watch_regions(v1::WatchRegionsRequest { after_revision: map.revision, ..Default::default() })
        .await?;
    while map.revision < list.revision {
        map.apply(events.message().await?.context("the watch ended")?)?;
    }
    assert_eq!(map.regions.into_values().collect::<Vec<_>>(), list.regions);
    Ok(())
}

#[tokio::test]
async fn lists_come_in_pages_and_take_filters() -> Result<()> {
    let cluster = bazaar().sized(1, 2).start().await?;
    let api = cluster.api.strict();
    for x in 0..5 {
        let class = if x < 2 { "cart" } else { "marker" };
        api.spawn(v1::SpawnEntityRequest { load_radius: 1, ..spawn(class, at(x * 5000, 0)) }).await?;
    }
    let first = api.list_regions(v1::ListRegionsRequest { page_size: 3, ..Default::default() }).await?;
    let rest = api
        .list_regions(v1::ListRegionsRequest { page_token: first.next_page_token, ..Default::default() })
        .await?;
    assert_eq!((first.regions.len(), rest.regions.len(), rest.next_page_token.as_str()), (3, 3, ""));

    let list = async |request| api.list_entities(request).await;
    let first =
        list(v1::ListEntitiesRequest { page_size: 4, class_name: "base".into(), ..Default::default() })
            .await?;
    let rest =
        list(v1::ListEntitiesRequest { page_token: first.next_page_token, ..Default::default() }).await?;
    assert_eq!((first.entities.len(), rest.entities.len()), (4, 1));
    assert_eq!(api.entities("cart").await?.len(), 2);
    let near = Some(v1::Near { location: Some(at(7500, 0)), radius: 2500.0 });
    assert_eq!(list(v1::ListEntitiesRequest { near, ..Default::default() }).await?.entities.len(), 2);
    assert_eq!(
        list(v1::ListEntitiesRequest { world: "nether".into(), ..Default::default() }).await?.entities,
        []
    );
    Ok(())
}
