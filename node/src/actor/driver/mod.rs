//! Running a game's hooks on a scene, and doing what follows from them.
//!
//! A [`Driver`] works on an actor's own scene, or on a fork of it in a job of a pass. It does the same in both, but for
//! [errands](Errand), which a job leaves until its pass is over.

mod hooks;
mod inputs;
mod tasks;
mod teleport;
mod tick;

use marchland_shared::{
    atlas::Region,
    model::{Disconnection, EntityId, Location, Recipient, SoftArrival},
};
use tracing::Span;

pub use self::teleport::{place_span, remove_span};
use super::{
    calls::Departure,
    messages::Now,
    parts::{Commits, Failure, Feeds, HookRunner, Triage, Waiter},
};
use crate::{
    game::{Error, Random, Scene},
    poison::Culprit,
};

pub struct Driver<'a> {
    pub scene: &'a mut Scene,
    pub hooks: &'a mut HookRunner,
    pub triage: &'a Triage,
    pub region: &'a Region,
    pub arrival: SoftArrival,
    pub now: Now,
    pub errands: Errands<'a>,
}

/// What becomes of a driver's errands.
pub enum Errands<'a> {
    AtOnce(&'a mut Feeds, &'a mut Commits),
    AfterThePass(&'a mut Vec<Errand>),
}

/// What needs the actor's own parts, or the whole region.
pub enum Errand {
    /// Sends a character's viewer away.
    Dismiss(EntityId),
    HurryCommit,
    /// Tells the game that a character's client is gone.
    Disconnect(EntityId),
    AcquitOnceCommitted(Culprit),
    /// With the span of the teleport's first phase.
    Depart(Box<Departure>, Span),
    LogError(Recipient, Error),
    /// Puts down a tree that has been lifted, and teleports it. The flag is whether by a portal.
    Travel(EntityId, Location, bool),
    /// Deals with the failure of a hook whose entity has been lifted.
    Fail(EntityId, Failure),
    /// Takes a step that is too long for a window.
    Step(EntityId),
    /// Runs the rest of the tasks of an entity that one has moved, and its tick.
    FinishTick(EntityId),
    /// The same, after a hook that strayed from its window has been undone. It gets the same random numbers again.
    RepeatHook(EntityId, Random),
}

impl Driver<'_> {
    pub fn run_errand(&mut self, errand: Errand) {
        let (feeds, commits) = match &mut self.errands {
            Errands::AtOnce(feeds, commits) => (feeds, commits),
            Errands::AfterThePass(errands) => return errands.push(errand),
        };
        match errand {
            Errand::Dismiss(id) => feeds.dismiss(id),
            Errand::HurryCommit => commits.hurry(),
            Errand::Disconnect(id) => self
                .scene
                .state
                .key(id)
                .into_iter()
                .for_each(|key| self.disconnect(key, Disconnection::Presumed)),
            Errand::AcquitOnceCommitted(culprit) => commits.acquit_once_committed(culprit),
            Errand::Depart(departure, span) => commits.wait(Waiter::Depart(departure), span),
            Errand::LogError(whom, error) => self.hooks.log_error(whom, &error, self.now.instant),
            Errand::Travel(id, to, portal) => self.put_down_and_travel(id, to, portal),
            Errand::Fail(id, failure) => {
                if let Some(key) = self.scene.state.key(id) {
                    self.fail(key, id, failure);
                }
            }
            Errand::Step(id) => self.scene.state.key(id).into_iter().for_each(|key| self.step(key)),
            Errand::FinishTick(id) => self.resume_tick(id),
            Errand::RepeatHook(id, random) => {
                let own = self.scene.replace_random(random);
                self.resume_tick(id);
                self.scene.replace_random(own);
            }
        }
    }

    fn is_in_a_job(&self) -> bool {
        matches!(self.errands, Errands::AfterThePass(_))
    }
}
