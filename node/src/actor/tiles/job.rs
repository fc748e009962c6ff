//! One job of a pass: it owns some windows, runs hooks of the entities in their cores, and returns what has changed.

use marchland_shared::{
    atlas::Region,
    model::{EntityId, SoftArrival},
    wire::Shared,
};

use crate::{
    actor::{
        driver::{Driver, Errand, Errands},
        messages::Now,
        parts::{HookRunner, Requests, Triage},
    },
    game::{Random, Scene},
    state::{Footprint, ForkResult, Window},
};

pub struct TileJob {
    pub scene: Scene,
    pub windows: Vec<Window>,
    pub work: Work,
    pub hooks: HookRunner,
}

pub enum Work {
    Ticks,
    /// For each window in turn.
    Inputs(Vec<Vec<Asker>>),
}

/// A character whose player has asked for something.
pub struct Asker {
    pub id: EntityId,
    pub requests: Requests,
    /// The random numbers that its next input had, if the job has had to undo that.
    pub undone: Option<Random>,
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
    /// With the requests that are left.
    pub askers: Vec<Asker>,
}

impl TileJob {
    /// It stops early if `is_abandoned`, and its outcome is then of no use.
    pub fn run(self, setting: &Setting, is_abandoned: impl Fn() -> bool) -> (Outcome, Footprint) {
        let (Self { mut scene, mut windows, mut work, mut hooks }, Setting { triage, region, .. }) =
            (self, setting);
        let (mut errands, mut keys, mut askers, mut ticked) = (Vec::new(), Vec::new(), Vec::new(), 0);
        let mut driver = Driver {
            scene: &mut scene,
            hooks: &mut hooks,
            triage,
            region,
            arrival: setting.arrival,
            now: setting.now,
            errands: Errands::AfterThePass(&mut errands),
        };
        for (number, window) in windows.iter_mut().enumerate() {
            driver.scene.state.open_window(window);
            if let Work::Inputs(by_window) = &mut work {
                for mut asker in by_window[number].drain(..).take_while(|_| !is_abandoned()) {
                    asker.undone = driver.take_requests(asker.id, &mut asker.requests);
                    askers.push(asker);
                }
            } else {
                let entities = driver.scene.state.entities();
                keys.extend(entities.in_core().inspect(|key| entities.warm_one(key.slot())));
                for key in keys.drain(..).take_while(|_| !is_abandoned()) {
                    if driver.scene.state.begin_tick(key) {
                        driver.tick_entity(key);
                        ticked += 1;
                    }
                }
            }
            driver.scene.state.close_window(window);
        }
        let (state, footprint) = scene.state.finish(windows);
        (Outcome { state, hooks, errands, ticked, askers }, footprint)
    }
}
