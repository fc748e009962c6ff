//! Ticking a large region's entities on several threads.
//!
//! The tick goes in four [`pass`]es, one for each parity of the corners of tiles. Each [`job`] of a pass has a fork of
//! the region's state. The forks then join in order, and the jobs' errands run in order. Which jobs there are, and their
//! seeds, follow from the region's state alone, so the result is the same whichever threads run them. Many players'
//! [`inputs`] have four such passes before. Two more afterwards find the [`changes`] that players must be shown, and
//! encode [`terrain`].

mod changes;
mod inputs;
mod job;
mod pass;
mod sharing;
mod terrain;
mod turns;

use std::{cmp::Reverse, sync::Arc, time::Duration};

pub use self::pass::{Crew, Pass};
use self::{
    job::{Asker, Outcome, Setting, TileJob, Work},
    turns::Turns,
};
use super::{
    Actor, Now,
    driver::Errand,
    parts::{Serial, Stage},
};
use crate::state::{Corner, WaitForTurn};

/// A job takes windows until it has this many entities, so that its own cost is small beside theirs.
const JOB_ENTITIES: usize = 64;
/// A region with too few entities for that has about this many jobs.
const FEWEST_JOBS: usize = 16;

/// Groups the corners of one parity into jobs. The largest come first, so that no thread is left to begin one when the
/// others are done.
fn plan(populations: impl Iterator<Item = (Corner, u32)>, entities: usize) -> Vec<Vec<Corner>> {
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
    jobs.into_iter().map(|(corners, _)| corners).collect()
}

/// What the jobs of a pass have done.
#[derive(Default)]
struct Done {
    /// How many entities have had their tick.
    ticked: u32,
    askers: Vec<Asker>,
}

impl Actor {
    pub(super) fn tick_in_passes(&mut self, now: Now, crew: &dyn Crew) {
        self.scene.state.begin_round();
        let populations = (0..4).flat_map(|parity| self.scene.state.entities().populations(parity));
        let listed: u32 = populations.map(|(_, population)| population).sum();
        let mut ticked = 0;
        for parity in 0..4 {
            let jobs = self.profiled(Stage::Forking, |this| {
                let entities = this.scene.state.entities();
                let jobs = plan(entities.populations(parity), entities.count());
                jobs.into_iter().map(|corners| (corners, Work::Ticks)).collect()
            });
            ticked += self.run_pass(jobs, Stage::Entities, now, crew).ticked;
        }
        if ticked < listed {
            self.profiled(Stage::Errands, |this| this.tick_the_rest(now));
        }
    }

    /// Each job is given the windows of its corners. Their time outside hooks counts for `stage`.
    fn run_pass(&mut self, jobs: Vec<(Vec<Corner>, Work)>, stage: Stage, now: Now, crew: &dyn Crew) -> Done {
        if jobs.is_empty() {
            return Done::default();
        }
        self.profiler.iter_mut().for_each(|profiler| profiler.count_jobs(jobs.len()));
        let (turns, region) = (Arc::<Turns>::default(), self.claims.region().clone());
        let setting =
            Arc::new(Setting { triage: self.triage.clone(), region, arrival: self.feeds.arrival(), now });
        let jobs = self.profiled(Stage::Forking, |this| {
            let share = |job: TileJob| {
                let (current_hook, setting) = (job.hooks.current().clone(), setting.clone());
                (current_hook, move |pass: &Pass| job.run(&setting, || pass.is_abandoned()))
            };
            this.fork(jobs, &turns).into_iter().map(share).collect()
        });
        let outcomes = self.share(jobs, turns, now, crew);
        let (errands, done) = self.profiled(Stage::Joining, |this| this.join(outcomes, stage));
        self.profiled(Stage::Errands, |this| this.run_errands(errands, now));
        done
    }

    fn fork(&mut self, jobs: Vec<(Vec<Corner>, Work)>, turns: &Arc<Turns>) -> Vec<TileJob> {
        let count = jobs.len();
        let jobs = jobs.into_iter().enumerate().map(|(number, (corners, work))| {
            let (turns, node) = (turns.clone(), self.triage.node().clone());
            let wait_for_turn: WaitForTurn = Box::new(move || {
                let began = node.clock.now();
                (turns.wait(number).unwrap_or_default(), node.clock.now() - began)
            });
            let (state, windows) = self.scene.state.fork(&corners, count, wait_for_turn);
            TileJob { scene: self.scene.fork(state), windows, work, hooks: self.hooks.fork() }
        });
        jobs.collect()
    }

    fn join(&mut self, outcomes: Vec<(Outcome, Duration)>, stage: Stage) -> (Vec<Errand>, Done) {
        let (mut errands, mut done) = (Vec::new(), Done::default());
        for (mut outcome, took) in outcomes {
            self.scene.state.join(outcome.state);
            if let (Some(profiler), Some(timer)) = (&mut self.profiler, outcome.hooks.timer()) {
                profiler.add(stage, took.saturating_sub(timer.take_elapsed()));
            }
            self.hooks.join(outcome.hooks);
            errands.append(&mut outcome.errands);
            done.ticked += outcome.ticked;
            done.askers.append(&mut outcome.askers);
        }
        (errands, done)
    }

    fn run_errands(&mut self, mut errands: Vec<Errand>, now: Now) {
        // Every lifted tree is put down before any other errand can run a hook of one of its riders.
        errands.sort_by_key(|errand| !matches!(errand, Errand::Travel(..)));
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
