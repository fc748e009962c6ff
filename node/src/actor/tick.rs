//! One tick.

use marchland_shared::model::{ChunkRect, Content, Section, SectionPos};
use tracing::Span;

use super::{
    Actor, BEAT, Now, State, TICK,
    commits::{Phase, Waiter},
};
use crate::{
    game::{Hook, Result, Subject},
    land::{Key, Name, Note},
};

/// Off-tick jobs that one region runs at a time: a small share of the node's threads for them.
const JOBS: usize = 8;
/// The longest that a region waits for its terrain before its first tick.
const WARM_UP: std::time::Duration = std::time::Duration::from_secs(1);

impl Actor {
    /// Call when it is [due](Self::due). Without `leased`, time passes and the world stands still.
    /// Returns whether it ticked.
    pub fn tick(&mut self, now: Now, leased: bool) -> bool {
        // Otherwise its clocks would run, after each move, while its entities could not.
        // And a runner can get to a new actor before the mail that brings its sections.
        let land = &self.scene.land;
        self.warming.take_if(|since| {
            land.sections().len() > 0 && (now.instant - *since >= WARM_UP || !land.grid.awaits_terrain())
        });
        // Missed ticks are skipped.
        let step = if self.warming.is_some() { BEAT } else { TICK };
        let missed = now.instant.saturating_duration_since(self.due).as_nanos() / step.as_nanos();
        self.due += step * (u32::try_from(missed).unwrap_or(u32::MAX - 1) + 1);
        if self.warming.is_some()
            || self.state != State::Ready
            || !leased
            || self.is_too_far_ahead(now.instant)
        {
            return false;
        }
        // What was sent between ticks counts its delay from before this one.
        self.scene.wall_clock = now.wall_clock;
        self.empty_outbox(now);
        self.state = State::Ticking;
        self.scene.tick += 1;
        self.scene.land.advance_clocks();
        let global = self.scene.land.world.name == Section::GLOBAL.world;
        for (at, task) in
            self.scene.land.take_timers(if global { 0.0 } else { self.rules.manifest.reach.into() })
        {
            let subject = if global { Subject::Global } else { Subject::Place(at) };
            self.run_unheard(subject, Some(task.from), Hook::Message(&task.message), now);
        }
        if global {
            self.tick_globals(now);
        }
        self.take_inputs(now);
        let lineup = self.scene.land.line_up();
        lineup.iter().for_each(|key| self.tick_entity(*key, now));
        self.scene.land.lineup = lineup;
        self.start_jobs(now);
        self.empty_outbox(now);
        self.audience.show(&mut self.scene, now.instant);
        self.state = State::Ready;
        true
    }

    fn tick_entity(&mut self, key: Key, now: Now) {
        let Some(id) = self.scene.land.get(key).filter(|entity| !entity.is_pinned()).map(|entity| entity.id)
        else {
            return;
        };
        if self.scene.land[key].is_offline()
            || (self.scene.land[key].stay().is_some() && !self.goes_on_playing(key, now))
        {
            return;
        }
        let here = |actor: &Self| {
            actor.scene.land.get(key).is_some_and(|entity| entity.id == id && !entity.is_offline())
        };
        let ticking = self.scene.land.is_ticking(key);
        if !ticking && self.scene.land.is_live(key) {
            // Its terrain is on the way.
            return;
        }
        while self.scene.land[key].extras.is_some()
            && let Some(task) = self.scene.land.take_task(key)
        {
            self.run_unheard(Subject::Entity(key), Some(task.from), Hook::Message(&task.message), now);
            if !here(self) {
                return;
            }
        }
        if !ticking || self.scene.land.sits_out(key) {
            return;
        }
        let position = self.scene.land[key].position();
        match self.run(Subject::Entity(key), None, Hook::Tick, now) {
            Err(error) => self.fail(id, &error, now),
            // One that was teleported has moved enough.
            Ok(_) if here(self) && self.scene.land[key].position() == position => {
                self.scene.land.step(key, TICK.as_secs_f64())
            }
            Ok(_) => {}
        }
    }

    /// Each starts after the next commit, so that nothing is done for a tick that a crash undoes.
    fn start_jobs(&mut self, now: Now) {
        let (land, mut waiting) = (&self.scene.land, Vec::new());
        for (pos, number, job) in land.jobs() {
            waiting.extend(Some(pos).filter(|pos| waiting.last() != Some(pos)));
            if job.not_before <= now.wall_clock && self.jobs.len() < JOBS && self.jobs.insert((pos, number)) {
                self.next
                    .waiters
                    .push((Waiter::Job(pos, number, job.message.clone()), Phase::committing(Span::none())));
            }
        }
        for pos in waiting {
            self.scene.land.hold(ChunkRect::around(self.scene.land.size.rect(pos).min, 0));
        }
    }

    pub(super) fn finish_job(&mut self, pos: SectionPos, number: u64, result: Result<String>, now: Now) {
        if self.jobs.remove(&(pos, number))
            && self.scene.land.holds(pos)
            && let Some(Note::Job(job)) = self.scene.land.put_note(pos, Name::Job(number), None)
        {
            match result {
                Ok(message) => self.enqueue(job.to, job.to, Content::Message(message)),
                Err(error) => self.complain(job.to, &error, now),
            }
        }
    }
}
