//! Deciding whether a stored message is handled, waits, or is set aside.

use std::time::Duration;

use marchland_shared::{
    atlas::Roster,
    model::{
        Aside, ClusterVersion, Content, EntityId, Letter, Recipient, RequestId, Task, digest, message_kind,
    },
    protocol::{
        node::{Held, HeldKind},
        store::Change,
    },
    wire,
};

use super::{Actor, Now, hooks::brief};
use crate::{
    game::{Hook, Subject},
    land::Key,
    poison::Culprit,
};

/// Before an unreadable message is set aside, in case a node that can read it has only just joined.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(3);
pub(super) const UNKNOWN_SUBJECT: &str =
    "this node's version of the game does not have its class or its world";

/// What the cluster's versions allow a node.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    version: ClusterVersion,
    /// No other version of the game may run.
    sole_game: bool,
}

impl Terms {
    pub fn new(roster: &Roster, game: u32) -> Self {
        Self { version: roster.version(), sole_game: roster.games().all(|known| known.version == game) }
    }

    pub fn allow(self, version: ClusterVersion) -> bool {
        self.version >= version
    }
}

pub(super) enum Triage {
    Handle,
    /// And so does everything behind it.
    Wait,
    SetAside(String),
}

/// The same after a restart, when the task may be due at another tick.
pub(super) fn task_id(to: Recipient, task: &Task) -> RequestId {
    RequestId::from_bytes(digest(&wire::encode(&(to, &task.name, &task.message))))
}

impl Actor {
    pub(super) fn triage(
        &self,
        subject: Option<Subject>,
        what: HeldKind,
        id: RequestId,
        whom: Recipient,
        json: &str,
        now: Now,
    ) -> Triage {
        let charge = self.outside.suspects.charge(Culprit::Message(id));
        let unreadable = || match subject.is_none_or(|subject| self.knows(subject)) {
            true => self.rules.logic.check(json).err().map(|error| brief(error.to_string())),
            false => Some(UNKNOWN_SUBJECT.into()),
        };
        let Some(reason) = charge.clone().or_else(unreadable) else { return Triage::Handle };
        let can_store = self.terms.allow(ClusterVersion::SECOND);
        if charge.is_some() && can_store {
            return Triage::SetAside(reason);
        }
        let held = Held { id, what, whom, kind: message_kind(json).into(), reason: reason.clone() };
        let waited = self.outside.held.note(held, now.instant);
        match can_store && self.terms.sole_game && waited >= Some(BENEFIT_OF_DOUBT) {
            true => Triage::SetAside(reason),
            false => Triage::Wait,
        }
    }

    /// Has the next commit keep it for an operator. `id` is the one that it was triaged under.
    pub(super) fn set_aside(
        &mut self,
        id: RequestId,
        to: Recipient,
        from: Recipient,
        content: Content,
        reason: String,
    ) {
        let letter = Letter { id: RequestId::from_bytes(self.scene.uuid()), to, from, content };
        let kind = message_kind(letter.content.message().unwrap_or_default());
        tracing::error!(letter = %letter.id, message_kind = kind, "a message for {to} is set aside: {reason}");
        self.rules.report(|| format!("a message for {to} is set aside: {reason}"));
        self.outside.held.forget(id);
        self.next.acquitted.push(Culprit::Message(id));
        self.next.urgent = true;
        self.scene.land.log_anywhere(Change::SetAside(Aside { letter, reason }));
    }

    /// Runs an entity's tasks that are due. False if it is no longer here afterwards.
    pub(super) fn run_tasks(&mut self, key: Key, now: Now) -> bool {
        let (entity, subject) = (self.scene.land[key].id, Subject::Entity(key));
        while let Some(task) = self.scene.land.due_task(key).filter(|_| !self.is_swamped(subject)) {
            let id = task_id(entity.into(), task);
            match self.triage(Some(subject), HeldKind::Task, id, entity.into(), &task.message, now) {
                Triage::Wait => break,
                Triage::SetAside(reason) => {
                    let task = self.scene.land.remove_next_task(key);
                    self.set_aside(id, entity.into(), task.from, task.into_content(), reason);
                }
                Triage::Handle => {
                    let task = self.scene.land.take_next_task(key);
                    self.run_unheard(subject, Some(task.from), Hook::Message(id, &task.message), now);
                }
            }
            if !self.is_here(key, entity) {
                return false;
            }
        }
        true
    }

    /// Runs the tasks of locations, or of the global region, that are due.
    pub(super) fn run_timers(&mut self, now: Now) {
        let (global, mut blocked) = (self.is_global(), Vec::new());
        for (pos, name) in
            self.scene.land.due_timers(if global { 0.0 } else { self.rules.manifest.reach.into() })
        {
            let Some((at, task)) = self.scene.land.timer(pos, &name).filter(|(at, _)| !blocked.contains(at))
            else {
                continue;
            };
            let subject = if global { Subject::Global } else { Subject::Place(at) };
            let to = self.scene.recipient(subject);
            let id = task_id(to, task);
            match self.triage(Some(subject), HeldKind::Task, id, to, &task.message, now) {
                Triage::Wait => blocked.push(at),
                Triage::SetAside(reason) => {
                    let task = task.clone();
                    self.scene.land.put_note(pos, name, None);
                    self.set_aside(id, to, task.from, task.into_content(), reason);
                }
                Triage::Handle => {
                    let Some(task) = self.scene.land.take_timer(pos, name) else { continue };
                    self.run_unheard(subject, Some(task.from), Hook::Message(id, &task.message), now);
                }
            }
        }
    }

    /// Stops an entity that has just come, if it was blamed for a crash. A player is kicked instead.
    pub(super) fn suspend_if_suspected(&mut self, key: Key) {
        let culprit = Culprit::Entity(self.scene.land[key].id);
        let Some(charge) = self.outside.suspects.charge(culprit) else { return };
        if self.scene.land[key].avatar().is_some() {
            self.scene.land.retire(key, Some(charge));
            self.next.acquitted.push(culprit);
        } else {
            self.scene.land.suspend(key, charge);
        }
    }

    pub(super) fn report_suspended(&self, key: Key, now: Now) {
        let entity = &self.scene.land[key];
        let (id, reason) =
            (RequestId::from_bytes(*entity.id.as_bytes()), entity.failure().unwrap_or_default().into());
        let held = Held { id, what: HeldKind::Entity, whom: entity.id.into(), kind: String::new(), reason };
        self.outside.held.note(held, now.instant);
    }

    /// An operator has changed or deleted the entity, which may have mended it.
    pub(super) fn pardon(&mut self, entity: EntityId) {
        self.outside.suspects.acquit(Culprit::Entity(entity));
        self.outside.held.forget(RequestId::from_bytes(*entity.as_bytes()));
    }
}
