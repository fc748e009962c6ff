//! `ProfileRegion`.

use std::{ops::RangeInclusive, time::Duration};

use marchland_proto::v1;
use marchland_shared::{
    model::{ChunkRect, Reason, Refusal, RegionId},
    protocol::{
        node::Answer,
        profile::{Profile, TakeProfile, Tally},
    },
};

use super::{Api, present};

const DEFAULT_SECONDS: f64 = 3.0;
/// A node answers within 9 s or not at all, and a slow region may be seconds late at either end.
const SECONDS: RangeInclusive<f64> = 0.1..=5.0;

impl Api {
    pub(super) async fn profile(
        &self,
        v1::ProfileRegionRequest { region_id, seconds }: v1::ProfileRegionRequest,
    ) -> Result<v1::ProfileRegionResponse, Refusal> {
        let (id, seconds) = (RegionId(region_id), if seconds == 0.0 { DEFAULT_SECONDS } else { seconds });
        if !SECONDS.contains(&seconds) {
            return Err(Reason::OverLimit.because("a profile lasts from 0.1 to 5 seconds"));
        }
        self.catch_up().await?;
        self.check_second_version("a region can be profiled once `marchland upgrade finalize` has run")?;
        let region = self.services.mirror.read().regions().get(&id).cloned();
        let region = region.ok_or_else(|| Refusal::no_region(id))?;
        if region.quarantined {
            return Err(Reason::Quarantined.because(format!("region {id} is quarantined, and does not tick")));
        }
        let section = region.any_section().ok_or_else(|| Refusal::no_region(id))?;
        match self
            .services
            .router
            .send_if_owned(section, None, TakeProfile(Duration::from_secs_f64(seconds)))
            .await
        {
            Answer::Profiled(profile) => Ok(response(present::region(&region, false), *profile)),
            _ => Err(Reason::Interrupted.because(format!(
                "region {id} is not running, or it moved, merged or restarted meanwhile; try again"
            ))),
        }
    }
}

fn response(region: v1::Region, profile: Profile) -> v1::ProfileRegionResponse {
    let Profile { duration, ticks, work, span, jobs, hooks, phases, tiles, serial } = profile;
    let hook = |((hook, class), Tally { count, time })| v1::HookTime {
        hook,
        class,
        calls: count,
        seconds: time.as_secs_f64(),
    };
    let phase = |(phase, time): (_, Duration)| v1::PhaseTime { phase, seconds: time.as_secs_f64() };
    let tile = |(ChunkRect { min, max }, Tally { count, time })| v1::TileTime {
        min_chunk: Some(v1::ChunkPos { x: min.x, z: min.z }),
        max_chunk: Some(v1::ChunkPos { x: max.x, z: max.z }),
        calls: count,
        seconds: time.as_secs_f64(),
    };
    let cause = |((cause, class), Tally { count, time })| v1::SerialCause {
        cause,
        class,
        count,
        waited_seconds: time.as_secs_f64(),
    };
    v1::ProfileRegionResponse {
        region: Some(region),
        seconds: duration.as_secs_f64(),
        ticks,
        tile_jobs: jobs,
        work_seconds: work.as_secs_f64(),
        span_seconds: span.as_secs_f64(),
        hooks: hooks.into_iter().map(hook).collect(),
        phases: phases.into_iter().map(phase).collect(),
        hottest_tiles: tiles.into_iter().map(tile).collect(),
        serial_causes: serial.into_iter().map(cause).collect(),
    }
}
