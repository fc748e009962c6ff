//! `tps`.

use anyhow::Result;
use marchland_proto::v1;

use super::session::{Session, pages, table};

impl Session {
    pub async fn tps(&self) -> Result<()> {
        self.print(&self.loads().await?, |all| load_table(&all.loads))
    }

    /// Every region's load, the busiest first.
    pub(super) async fn loads(&self) -> Result<v1::ListRegionLoadsResponse> {
        let list = pages(usize::MAX, async |page_token| {
            let page = self
                .client
                .list_region_loads(v1::ListRegionLoadsRequest {
                    world: self.world.clone(),
                    page_token,
                    page_size: 0,
                })
                .await?;
            Ok((page.loads, page.next_page_token))
        });
        let mut all =
            v1::ListRegionLoadsResponse { loads: list.await?.items, next_page_token: String::new() };
        let busy = |load: &v1::RegionLoad| load.last_15_seconds.map_or(f64::INFINITY, cores);
        all.loads.sort_by(|a, b| busy(b).total_cmp(&busy(a)));
        Ok(all)
    }
}

/// A coordinator of 0.1.0 gives no `cores`.
pub fn cores(window: v1::TickWindow) -> f64 {
    window.cores.max(window.utilisation)
}

pub fn load_table(loads: &[v1::RegionLoad]) -> String {
    let header = [
        "REGION",
        "NODE",
        "TPS 15s/1m",
        "TICK ms",
        "BUSY %",
        "CORES",
        "CHUNKS",
        "ENTITIES",
        "PLAYERS",
        "AROUND",
    ];
    table(header, loads.iter().map(row))
}

fn row(load: &v1::RegionLoad) -> [String; 10] {
    let region = load.region.clone().unwrap_or_default();
    let windows = load.last_15_seconds.zip(load.last_minute);
    let both = |figure: fn(v1::TickWindow) -> f64| {
        windows.map_or("-".into(), |(a, b)| format!("{:.1} / {:.1}", figure(a), figure(b)))
    };
    let count = |count: u64| if windows.is_some() { count.to_string() } else { "-".into() };
    let aside =
        Some(load.entities_set_aside).filter(|count| *count > 0).map(|count| format!(" ({count} set aside)"));
    let around = match &load.center {
        Some(at) => format!("{} {:.0}, {:.0}", at.world, at.x, at.z),
        None if region.kind() == v1::RegionKind::Global => "(global)".into(),
        None if region.kind() == v1::RegionKind::Thing && windows.is_some() => region.world.clone(),
        None => format!("{} (no answer)", region.world),
    };
    [
        region.id.to_string(),
        region.node,
        both(|window| window.ticks_per_second),
        both(|window| window.mean_tick_seconds * 1000.0),
        both(|window| window.utilisation * 100.0),
        windows.map_or("-".into(), |(a, b)| format!("{:.2} / {:.2}", cores(a), cores(b))),
        count(load.chunks),
        count(load.entities) + &aside.unwrap_or_default(),
        count(load.players),
        around,
    ]
}
