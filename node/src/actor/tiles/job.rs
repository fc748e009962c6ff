//! One job of a pass: it owns some windows, ticks the entities in their cores, and returns what has changed.

use marchland_shared::{atlas::Region, model::SoftArrival, wire::Shared};

use crate::{
    actor::{
        driver::{Driver, Errand, Errands},
        messages::Now,
        parts::{HookRunner, Triage},
    },
    game::Scene,
    state::{Footprint, ForkResult, Window},
};

pub struct TileJob {
    pub scene: Scene,
    pub windows: Vec<Window>,
    pub hooks: HookRunner,
}

/// What all the jobs of a pass read.
pub struct Setting {
    pub triage: Triage,
    pub region: Shared<Region>,
    pub arrival: SoftArrival,
    pub now: Now,
}

pub struct Outcome {
    pub state: ForkResult,
    pub hooks: HookRunner,
    pub errands: Vec<Errand>,
    /// How many entities have had their tick.
    pub ticked: u32,
}

impl TileJob {
    /// It stops early if `is_abandoned`, and its outcome is then of no use.
    pub fn run(self, setting: &Setting, is_abandoned: impl Fn() -> bool) -> (Outcome, Footprint) {
        let (Self { mut scene, mut windows, mut hooks }, Setting { triage, region, .. }) = (self, setting);
        let (mut errands, mut keys, mut ticked) = (Vec::new(), Vec::new(), 0);
        let mut driver = Driver {
            scene: &mut scene,
            hooks: &mut hooks,
            triage,
            region,
            arrival: setting.arrival,
            now: setting.now,
            errands: Errands::AfterThePass(&mut errands),
        };
        for window in &mut windows {
            driver.scene.state.open_window(window);
            let entities = driver.scene.state.entities();
            keys.extend(entities.in_core().inspect(|key| entities.warm_one(key.slot())));
            for key in keys.drain(..).take_while(|_| !is_abandoned()) {
                if driver.scene.state.begin_tick(key) {
                    driver.tick_entity(key);
                    ticked += 1;
                }
            }
            driver.scene.state.close_window(window);
        }
        let (state, footprint) = scene.state.finish(windows);
        (Outcome { state, hooks, errands, ticked }, footprint)
    }
}
