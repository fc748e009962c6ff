//! `ListRegionLoads` and `ListRecentTeleports`, for which each region or node is asked for its own.

use std::time::Duration;

use futures::future::join_all;
use marchland_proto::v1;
use marchland_shared::{
    model::Refusal,
    protocol::node::{Answer, GetNodeReport, Measure, Window},
    public,
    trace::Trace,
};

use super::{Api, parse};

/// A region that takes longer is listed without figures.
const ANSWER_LIMIT: Duration = Duration::from_secs(2);

fn window(window: Window) -> Option<v1::TickWindow> {
    let Window { span, ticks, ticking, longest, busy, help } = window;
    let per = |amount: f64, whole: f64| if whole > 0.0 { amount / whole } else { 0.0 };
    Some(v1::TickWindow {
        ticks_per_second: per(ticks.into(), span.as_secs_f64()),
        mean_tick_seconds: per(ticking.as_secs_f64(), ticks.into()),
        longest_tick_seconds: longest.as_secs_f64(),
        utilisation: per(busy.as_secs_f64(), span.as_secs_f64()).min(1.0),
        cores: per((busy + help).as_secs_f64(), span.as_secs_f64()),
    })
}

impl Api {
    pub(super) async fn loads(
        &self,
        call: v1::ListRegionLoadsRequest,
    ) -> Result<v1::ListRegionLoadsResponse, Refusal> {
        let v1::ListRegionLoadsRequest { world, page_size, page_token } = call;
        let list = self
            .regions(v1::ListRegionsRequest { world, page_size, page_token, ..Default::default() })
            .await?;
        let loads =
            join_all(list.regions.into_iter().map(|region| self.load(region)).collect::<Vec<_>>()).await;
        Ok(v1::ListRegionLoadsResponse { loads, next_page_token: list.next_page_token })
    }

    pub(super) async fn recent_teleports(
        &self,
        call: v1::ListRecentTeleportsRequest,
    ) -> Result<v1::ListRecentTeleportsResponse, Refusal> {
        let (size, after) =
            (parse::page_size(call.page_size)?, parse::page_token::<String>("teleports", &call.page_token)?);
        let prefix = parse::short("id_prefix", call.id_prefix.trim())?.to_ascii_lowercase();
        let asked =
            GetNodeReport { teleports: true, id_prefix: Some(prefix.clone()).filter(|it| !it.is_empty()) };
        let mut all = Vec::new();
        for (node, report) in self.services.processes.node_reports(&asked).await {
            all.extend(report.teleports.into_iter().filter(|trip| trip.has_id_prefix(&prefix)).map(|trip| {
                v1::Teleport {
                    entity_id: trip.entity.to_string(),
                    origin: Some(public::location(&trip.origin)),
                    destination: Some(public::location(&trip.destination)),
                    node: node.who.name.clone(),
                    trace_id: Trace::id(trip.trace.as_ref()),
                    began_unix_millis: trip.began_at.cast_signed(),
                }
            }));
        }
        let place = |it: &v1::Teleport| format!("{:020}.{}", it.began_unix_millis, it.entity_id);
        all.retain(|teleport| Some(place(teleport)) > after);
        all.sort_by_cached_key(place);
        let next_page_token =
            if all.len() > size { format!("teleports:{}", place(&all[size - 1])) } else { String::new() };
        all.truncate(size);
        Ok(v1::ListRecentTeleportsResponse { teleports: all, next_page_token })
    }

    async fn load(&self, region: v1::Region) -> v1::RegionLoad {
        let listed =
            self.services.mirror.read().regions().get(&marchland_shared::model::RegionId(region.id)).cloned();
        let section = listed.and_then(|it| it.any_section());
        let asked = async { Some(self.services.router.send_if_owned(section?, None, Measure).await) };
        let Some(Some(Answer::Measured(load))) = self.services.env.timeout(ANSWER_LIMIT, asked).await else {
            return v1::RegionLoad { region: Some(region), ..Default::default() };
        };
        v1::RegionLoad {
            region: Some(region),
            last_15_seconds: window(load.recent),
            last_minute: window(load.minute),
            center: load.center.as_ref().map(public::location),
            chunks: load.chunks,
            entities: load.entities,
            entities_set_aside: load.set_aside,
            players: load.players,
        }
    }
}
