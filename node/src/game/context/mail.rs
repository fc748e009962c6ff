//! Messages, tasks and jobs.

use std::time::Duration;

use marchland_shared::model::{
    Content, EntityId, Letter, Location, Recipient, RequestId, Task, Tick, Who, limits,
};
use serde::Serialize;

use super::{Cx, EntityCx};
use crate::{
    game::{
        Error, ErrorKind, Game, Result, Scene, Subject, error_of,
        json::{encode, json, within_limit},
    },
    state::Job,
};

const TASK_BYTES: usize = 64 << 10;

pub(super) fn sent_too_much() -> Error {
    ErrorKind::OverLimit.because("this region has sent 64 MiB in one tick")
}

/// When a task runs, in ticks of 50 ms. Time stands still for a task whose land is not loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Timing {
    delay: u32,
    period: u32,
}

impl Timing {
    /// Once, after this many ticks. 0 counts as 1.
    pub const fn after(ticks: u32) -> Self {
        Self { delay: ticks, period: 0 }
    }

    /// At a fixed rate, the first time after one period.
    pub const fn every(ticks: u32) -> Self {
        Self::after(ticks).then_every(ticks)
    }

    /// At a fixed rate after the first time. 0 counts as 1.
    pub const fn then_every(self, ticks: u32) -> Self {
        Self { period: if ticks == 0 { 1 } else { ticks }, ..self }
    }
}

/// Messages and tasks. Each takes effect exactly once, whatever moves or crashes. Within a region that
/// is at the end of this tick, in the order of the calls. Elsewhere it is after the next commit.
impl<G: Game, S> Cx<'_, G, S> {
    pub(super) fn recipient(&self) -> Recipient {
        self.scene.recipient(self.call.subject)
    }

    pub(super) fn post(&mut self, to: Recipient, content: Content) -> Result {
        self.scene.post(self.call.subject, to, content)
    }

    /// Sends a message of at most 1 MiB. It follows an entity that has moved, waits for one in transit,
    /// loads a location that is cold, and makes a thing that does not exist.
    pub fn send(&mut self, to: impl Into<Recipient>, message: G::Message) -> Result {
        self.post(to.into(), Content::Message(encode(&message)?))
    }

    /// Sends a message to a character only if that is online, and drops it otherwise. It is never kept for a later login.
    pub fn send_if_online(&mut self, character: EntityId, message: G::Message) -> Result {
        self.scene.check_finalized("`send_if_online` works").map_err(error_of)?;
        self.post(character.into(), Content::IfOnline(encode(&message)?, None))
    }

    /// Has a recipient get a message of at most 64 KiB later. This replaces its task of the same name,
    /// unless the name is empty. An entity's tasks follow it, and may take 256 KiB in all.
    pub fn schedule(
        &mut self,
        to: impl Into<Recipient>,
        name: &str,
        when: Timing,
        message: G::Message,
    ) -> Result {
        let (due, message) = (Tick(when.delay.max(1).into()), encode(&message)?);
        let task = Task { name: name.into(), due, period: when.period, message, from: self.recipient() };
        if name.len() > limits::ID_BYTES || task.message.len() > TASK_BYTES {
            return Err(
                ErrorKind::OverLimit.because("a task's name may take 128 bytes, and its message 64 KiB")
            );
        }
        self.post(to.into(), Content::Schedule(task.into()))
    }

    /// Cancels a recipient's task of this name, if it has one.
    pub fn cancel(&mut self, to: impl Into<Recipient>, name: &str) -> Result {
        if !(1..=limits::ID_BYTES).contains(&name.len()) {
            return Err(ErrorKind::InvalidArgument
                .because("only a task with a name of 1 to 128 bytes can be cancelled"));
        }
        self.post(to.into(), Content::Cancel(name.into()))
    }

    /// Has [`Game::job`] run off the tick once this much wall-clock time has passed, and its result come
    /// back here as a message. The land here stays loaded until then.
    pub fn job(&mut self, after: Duration, message: G::Message) -> Result {
        let not_before =
            self.scene.wall_clock.saturating_add(after.as_millis().try_into().unwrap_or(u64::MAX));
        let job = Job { not_before, message: encode(&message)?, to: self.recipient() };
        self.scene.state.add_job(self.scene.home(self.call.subject), job).map_err(error_of)
    }

    /// Who sent or scheduled the message that is being handled. `None` if it came through the API.
    pub fn sender(&self) -> Option<Recipient> {
        self.call.sender
    }

    /// Answers the API call that sent the message being handled, once the handler's changes are committed.
    pub fn reply(&mut self, reply: impl Serialize) -> Result {
        within_limit(json(&reply)?).map(|json| self.call.reply = Some(json))
    }
}

/// Presence.
impl<G: Game> EntityCx<'_, G> {
    /// Asks whether and where some characters are. [`Game::found`] then runs for this entity, exactly once, with the
    /// message and the answer.
    pub fn find(&mut self, who: impl Into<Who>, message: G::Message) -> Result {
        let who = who.into();
        if matches!(&who, Who::Account(text) | Who::Name(text) if text.len() > limits::ID_BYTES) {
            return Err(ErrorKind::OverLimit.because("an account or a name takes at most 128 bytes"));
        }
        self.scene.check_finalized("`find` works").map_err(error_of)?;
        self.post(self.recipient(), Content::Find(encode(&message)?, who.into()))
    }
}

// Not generic, so that these are compiled once and not at each edit of a game.
impl Scene {
    pub(super) fn check_location(&self, at: &Location) -> Result {
        let manifest = &self.declared.manifest;
        let world =
            manifest.check_location(at).and_then(|()| manifest.world(at.world())).map_err(error_of)?;
        match self.state.globals().narrow(world) {
            world if world.contains(at) => Ok(()),
            world => Err(ErrorKind::OutsideBorder
                .because(format!("{at} is outside the border, which is at {} blocks", world.border))),
        }
    }

    fn post(&mut self, from: Subject, to: Recipient, content: Content) -> Result {
        match &to {
            Recipient::Location(at) => self.check_location(at)?,
            Recipient::Thing(thing) => {
                self.check_finalized("there are things").map_err(error_of)?;
                self.declared.class_of(thing).map_err(error_of)?;
            }
            _ => {}
        }
        let letter =
            Letter { id: RequestId::from_bytes(self.uuid()), to, from: self.recipient(from), content };
        self.state.send_within_limit(letter).then_some(()).ok_or_else(sent_too_much)
    }
}
