//! One region of 100,000 entities whose hooks take about 5 µs: its ticks a second on two threads, over those on one.
//! A player watches, so that the region also finds what has changed. `ROUNDS` is how often each side runs.

use std::{process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use marchland_proto::v1::{self, send_message_request::To};
use marchland_tests::{
    bench::{self, Target, race},
    process::{Cluster, Program, Setup, usage},
    requests::at,
};

const ENTITIES: u32 = 100_000;
/// In chunks.
const SIDE: i32 = 128;
/// A region's load covers the last 15 s.
const RUN: Duration = Duration::from_secs(16);

#[derive(Clone, Copy)]
enum Layout {
    Even,
    /// 20 squares of 160 blocks.
    Towns,
}

struct World {
    _player: Program,
    cluster: Cluster,
    region: u64,
}

impl World {
    async fn new(class: &str, layout: Layout, runners: u32, tiles: &str) -> Result<Self> {
        let setup = Setup::new(env!("CARGO_BIN_EXE_race")).sized(1, 1);
        let cluster = setup.with("MARCHLAND_RUNNERS", runners).with("MARCHLAND_TILES", tiles).start().await?;
        let api = &cluster.api;
        race::field(api, 0, SIDE, "", 0).await?;
        let squares = match layout {
            Layout::Even => vec![(at(32, 32), f64::from(SIDE * 16 - 64))],
            Layout::Towns => {
                (0..20).map(|town| (at(50 + town % 5 * 410, 90 + town / 5 * 470), 160.0)).collect()
            }
        };
        for (corner, side) in &squares {
            for _ in (0..ENTITIES / squares.len() as u32).step_by(5000) {
                api.send(To::Location(corner.clone()), race::Msg::Fill(class.into(), 5000, *side)).await?;
            }
        }
        api.eventually(|| race::count(api, ENTITIES.into())).await?;
        let loads = api.list_region_loads(Default::default()).await?.loads;
        let load = loads.into_iter().find(|load| load.entities == u64::from(ENTITIES));
        let region = load.and_then(|load| load.region).context("the entities are not in one region")?.id;
        let mut command = Command::new(env!("CARGO_BIN_EXE_race"));
        command.args(["bots", "--count", "1", "--seconds", "600", "--gateways", &cluster.play_address("a")]);
        let _player = Program::start(command, cluster.path("player"))?;
        api.eventually(|| race::count(api, u64::from(ENTITIES) + 1)).await?;
        Ok(Self { _player, cluster, region })
    }

    /// Ticks a second, and the node's CPU time for each.
    async fn measure(&self) -> Result<(f64, f64)> {
        let (api, node) = (&self.cluster.api, self.cluster.pid("a"));
        let before = usage::cpu(node)?;
        api.env.sleep(RUN).await;
        let cores = (usage::cpu(node)? - before).div_duration_f64(RUN);
        let loads = api.list_region_loads(Default::default()).await?.loads;
        let load = loads.iter().find(|load| load.region.as_ref().is_some_and(|it| it.id == self.region));
        ensure!(load.is_some_and(|load| load.players == 1), "nobody watches");
        let ticks = load.and_then(|load| load.last_15_seconds).context("it did not answer")?.ticks_per_second;
        let report = api.audit().await?;
        ensure!(report.totals.get("gold") == Some(&0), "{report:?}");
        Ok((ticks, cores / ticks))
    }

    /// Prints a profile, and returns its work over its span.
    async fn profile(&self, name: &str) -> Result<f64> {
        let request = v1::ProfileRegionRequest { region_id: self.region, seconds: 5.0 };
        let profile = self.cluster.api.profile_region(request).await?;
        let tick = profile.hooks.iter().find(|it| it.hook == "tick").context("nothing ticked")?;
        ensure!(tick.calls == u64::from(ENTITIES * profile.ticks), "{} ticks of entities", tick.calls);
        let millis = |seconds: f64| seconds * 1e3 / f64::from(profile.ticks);
        let phases: Vec<_> = profile
            .phases
            .iter()
            .take(7)
            .map(|it| format!("{} {:.1}", it.phase, millis(it.seconds)))
            .collect();
        println!(
            "{name}: {:.1} µs a hook; in ms a tick, work {:.0}, span {:.1}, {}",
            tick.seconds * 1e6 / tick.calls as f64,
            millis(profile.work_seconds),
            millis(profile.span_seconds),
            phases.join(", ")
        );
        Ok(profile.work_seconds / profile.span_seconds)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let [mut two_over_one, mut over_off, mut cheap_over_off, mut even, mut towns] = [const { Vec::new() }; 5];
    for _ in 0..bench::rounds(3)? {
        let measure = async |class, runners, tiles| {
            let world = World::new(class, Layout::Even, runners, tiles).await?;
            let (ticks, cpu) = world.measure().await?;
            println!(
                "{class}s, {runners} runners, tiles {tiles}: {ticks:.2} ticks a second, {:.0} ms of CPU each",
                cpu * 1e3
            );
            anyhow::Ok((world, ticks, cpu))
        };
        let (_, _, off) = measure("trader", 1, "off").await?;
        let (world, one, on) = measure("trader", 1, "on").await?;
        even.push(world.profile("even").await?);
        drop(world);
        let (_, two, _) = measure("trader", 2, "on").await?;
        towns.push(World::new("trader", Layout::Towns, 1, "on").await?.profile("towns").await?);
        let (_, _, cheap_off) = measure("stroller", 1, "off").await?;
        let (_, _, cheap_on) = measure("stroller", 1, "on").await?;
        two_over_one.push(two / one);
        over_off.push(on / off);
        cheap_over_off.push(cheap_on / cheap_off);
    }
    bench::median("work over span, an upper bound on the speed-up", even);
    bench::median("the same in 20 towns", towns);
    bench::median("CPU time with tiles on one thread, over off", over_off);
    bench::median("the same with hooks that only turn", cheap_over_off);
    bench::conclude("tiles", bench::median("two threads over one", two_over_one), Target::AtLeast(1.75));
    Ok(())
}
