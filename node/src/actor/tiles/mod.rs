//! Ticking a large region's entities on several threads.
//!
//! The tick goes in four [`pass`]es, one for each parity of the corners of tiles. Each [`job`] of a pass has a fork of
//! the region's state. The forks then join in order, and the jobs' errands run in order. Which jobs there are, and their
//! seeds, follow from the region's state alone, so the result is the same whichever threads run them.

mod job;
mod pass;
mod turns;

use std::{cmp::Reverse, panic::resume_unwind, sync::Arc, time::Duration};

pub use self::pass::{Crew, Pass};
use self::{
    job::{Outcome, Setting, TileJob},
    turns::Turns,
};
use super::{
    Actor, Now, TICK,
    driver::Errand,
    parts::{Serial, Stage},
};
use crate::state::{Corner, WaitForTurn};

/// A job takes windows until it has this many entities, so that its own cost is small beside theirs.
const JOB_ENTITIES: usize = 64;
/// A region with too few entities for that has about this many jobs.
const FEWEST_JOBS: usize = 16;

/// Groups the corners of one parity into jobs, with how many entities each has. The largest come first, so that no
/// thread is left to begin one when the others are done.
fn plan(populations: impl Iterator<Item = (Corner, u32)>, entities: usize) -> Vec<(Vec<Corner>, u32)> {
    let (enough, mut jobs) = ((entities / FEWEST_JOBS).clamp(1, JOB_ENTITIES) as u32, Vec::new());
    for (corner, population) in populations {
        let (corners, total) = match jobs.last_mut() {
            Some(job @ &mut (_, total)) if total < enough => job,
            _ => jobs.push_mut((Vec::new(), 0)),
        };
        corners.push(corner);
        *total += population;
    }
    jobs.sort_by_key(|(_, total)| Reverse(*total));
    jobs
}

impl Actor {
    pub(super) fn tick_in_passes(&mut self, now: Now, crew: &dyn Crew) {
        self.scene.state.begin_round();
        let populations = (0..4).flat_map(|parity| self.scene.state.entities().populations(parity));
        let listed: u32 = populations.map(|(_, population)| population).sum();
        let is_helped = self.tiles.wants_helpers(now.instant);
        let ticked: u32 = (0..4).map(|parity| self.run_pass(parity, is_helped, now, crew)).sum();
        if ticked < listed {
            self.profiled(Stage::Errands, |this| this.tick_the_rest(now));
        }
    }

    /// Returns how many entities have ticked.
    fn run_pass(&mut self, parity: usize, is_helped: bool, now: Now, crew: &dyn Crew) -> u32 {
        let Some(pass) = self.profiled(Stage::Forking, |this| this.fork(parity, now)) else { return 0 };
        let (clock, deadline) = (self.triage.node().clock.clone(), now.instant + TICK);
        let began = clock.now();
        crew.begin_pass(&pass, is_helped.then_some(deadline));
        let outcomes = pass.finish().unwrap_or_else(|culprit| {
            // The runner catches this, and blames the hook as if it had panicked on this thread.
            self.hooks.current().set(culprit);
            resume_unwind(Box::new(()))
        });
        let elapsed = clock.now() - began;
        let (errands, ticked) = self.profiled(Stage::Joining, |this| this.join(outcomes, elapsed));
        self.profiled(Stage::Errands, |this| this.run_errands(errands, now));
        ticked
    }

    fn fork(&mut self, parity: usize, now: Now) -> Option<Arc<Pass>> {
        let entities = self.scene.state.entities();
        entities.populations(parity).next()?;
        let (plan, turns) = (plan(entities.populations(parity), entities.count()), Arc::<Turns>::default());
        let setting = Setting {
            triage: self.triage.clone(),
            region: self.claims.region().clone(),
            arrival: self.feeds.arrival(),
            now,
            clock: self.triage.node().clock.clone(),
        };
        let jobs = plan.iter().enumerate().map(|(number, (corners, _))| {
            let (turns, node) = (turns.clone(), self.triage.node().clone());
            let wait_for_turn: WaitForTurn = Box::new(move || {
                let began = node.clock.now();
                (turns.wait(number).unwrap_or_default(), node.clock.now() - began)
            });
            let (state, windows) = self.scene.state.fork(corners, plan.len(), wait_for_turn);
            TileJob { scene: self.scene.fork(state), windows, hooks: self.hooks.fork() }
        });
        Some(Pass::new(setting, jobs, turns.clone()))
    }

    /// Returns the jobs' errands, and how many entities have ticked. The pass has taken `elapsed`.
    fn join(&mut self, outcomes: impl Iterator<Item = Outcome>, elapsed: Duration) -> (Vec<Errand>, u32) {
        let (mut errands, mut ticked, mut took, mut cpu_times) = (Vec::new(), 0, Duration::ZERO, Vec::new());
        for mut outcome in outcomes {
            self.scene.state.join(outcome.state);
            if let (Some(profiler), Some(timer)) = (&mut self.profiler, outcome.hooks.timer()) {
                profiler.add(Stage::Entities, outcome.took.saturating_sub(timer.take_elapsed()));
                cpu_times.push(outcome.cpu_time);
            }
            self.hooks.join(outcome.hooks);
            errands.append(&mut outcome.errands);
            (ticked, took) = (ticked + outcome.ticked, took + outcome.took);
        }
        self.tiles.add_work(took);
        self.meter.add_help(took.saturating_sub(elapsed));
        self.profiler.iter_mut().for_each(|profiler| profiler.add_pass(&cpu_times));
        (errands, ticked)
    }

    fn run_errands(&mut self, errands: Vec<Errand>, now: Now) {
        let mut driver = self.driver(now);
        for errand in errands {
            let serial = match &errand {
                Errand::Travel(id, ..) => Some((Serial::FarTeleport, *id)),
                Errand::Step(id) => Some((Serial::LongStep, *id)),
                Errand::FinishTick(id) => Some((Serial::Moved, *id)),
                Errand::RepeatHook(id, _) => Some((Serial::ChainOfMounts, *id)),
                _ => None,
            };
            if let (Some(timer), Some((cause, id))) = (driver.hooks.timer(), serial) {
                let state = &driver.scene.state;
                state.key(id).into_iter().for_each(|key| timer.count_serial(cause, &state[key]));
            }
            driver.run_errand(errand);
        }
    }

    /// Ticks the riders that were carried from the core of a later pass to that of an earlier one.
    fn tick_the_rest(&mut self, now: Now) {
        let mut driver = self.driver(now);
        for key in driver.scene.state.entities().unticked() {
            if driver.scene.state.begin_tick(key) {
                let entity = &driver.scene.state[key];
                driver.hooks.timer().into_iter().for_each(|timer| timer.count_serial(Serial::Moved, entity));
                driver.tick_entity(key);
            }
        }
    }
}
