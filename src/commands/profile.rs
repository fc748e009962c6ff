//! `profile`.

use anyhow::Result;
use marchland_proto::v1;

use super::session::{Session, table};
use crate::cli::ProfileArgs;

impl Session {
    pub async fn profile(&self, ProfileArgs { region, seconds }: ProfileArgs) -> Result<()> {
        let request = v1::ProfileRegionRequest { region_id: region, seconds };
        self.print(&self.client.profile_region(request).await?, text)
    }
}

fn text(profile: &v1::ProfileRegionResponse) -> String {
    let (region, ticks) = (profile.region.clone().unwrap_or_default(), f64::from(profile.ticks));
    let title = format!(
        "Region {} on node {} ticked {ticks} times in {:.1} s.",
        region.id, region.node, profile.seconds
    );
    if profile.ticks == 0 {
        return title;
    }
    let times = profile.hooks.iter().map(|it| it.seconds).chain(profile.phases.iter().map(|it| it.seconds));
    let total = times.sum::<f64>().max(f64::MIN_POSITIVE);
    let millis = |seconds: f64| format!("{:.2}", seconds * 1e3 / ticks);
    let share = |seconds: f64| format!("{:.1}", seconds * 100.0 / total);
    let each_tick = |count: u64| format!("{:.1}", count as f64 / ticks);
    let class = |name: &str| if name.is_empty() { "-".into() } else { name.to_owned() };
    let threads = match profile.tile_jobs {
        0 => "It has no tiles, so its hooks use one core.".into(),
        jobs => format!(
            "Its tiles make {} jobs, which could keep at most {:.1} cores busy.",
            each_tick(jobs),
            profile.work_seconds / profile.span_seconds
        ),
    };
    let hooks = profile.hooks.iter().map(|it| {
        let each = format!("{:.2}", it.seconds * 1e6 / it.calls as f64);
        [it.hook.clone(), class(&it.class), millis(it.seconds), share(it.seconds), each_tick(it.calls), each]
    });
    let phases = profile.phases.iter().map(|it| [it.phase.clone(), millis(it.seconds), share(it.seconds)]);
    // Where entities are far apart no tile is hot, and the list would be noise.
    let tiles = profile.hottest_tiles.iter().filter(|it| it.seconds >= total / 1000.0).collect::<Vec<_>>();
    let tiles = tiles.into_iter().map(|it| {
        let (min, max) = (it.min_chunk.unwrap_or_default(), it.max_chunk.unwrap_or_default());
        let blocks = format!("{}, {} to {}, {}", min.x * 16, min.z * 16, max.x * 16 + 15, max.z * 16 + 15);
        [blocks, millis(it.seconds), share(it.seconds), each_tick(it.calls)]
    });
    let serial = profile.serial_causes.iter();
    let serial =
        serial.map(|it| [it.cause.clone(), class(&it.class), millis(it.waited_seconds), each_tick(it.count)]);
    let sections = [
        Some(format!(
            "{title} A tick takes {} ms of CPU time.\n{threads} Figures are for one tick.",
            millis(profile.work_seconds)
        )),
        (hooks.len() > 0).then(|| table(["HOOK", "CLASS", "ms", "%", "CALLS", "µs EACH"], hooks)),
        Some(table(["RUNTIME", "ms", "%"], phases)),
        (tiles.len() > 0).then(|| table(["HOTTEST TILES (x, z)", "ms", "%", "CALLS"], tiles)),
        (serial.len() > 0).then(|| table(["ONE AT A TIME", "CLASS", "WAITED ms", "TIMES"], serial)),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}
