//! Letters. One for this region is handed over directly, and any other is posted to a mailbox in the store.

use marchland_shared::{
    model::{
        Addressee, ChunkPos, ChunkRect, ClusterVersion, Content, Letter, Location, Mailbox, Reason,
        Recipient, RequestId, Route, Section, SectionPos, Task,
    },
    protocol::{
        node::{Answer, Deliver, HeldKind},
        store::Change,
    },
};

use super::{
    Actor, Caller, Now,
    parts::{Failure, Pending, UNKNOWN_SUBJECT, Verdict},
};
use crate::{
    game::{Hook, Subject, error_of},
    poison::Culprit,
    state::Job,
};

/// How many letters that are sent in answer to letters are handed over in one turn. More are posted, so that two
/// entities that answer each other forever hold up no tick.
const CHAIN: usize = 4096;

/// Whether a recipient can be given something now.
pub(super) enum Presence {
    /// The subject of a thing that has yet to be made is its place.
    Here(Subject),
    /// The entity's tree is pinned, the location's surroundings are loading, or the game's `start` has yet to succeed.
    Soon,
    /// A character whose letters are kept in the store until it logs in.
    Offline(Subject),
    Elsewhere,
}

/// Sending.
impl Actor {
    /// Call before every commit, so that each letter commits with whatever sent it.
    pub(super) fn empty_outbox(&mut self, now: Now) {
        let mut budget = self.scene.state.outbox().count() + CHAIN;
        while let Some(letter) = self.scene.state.take_letter() {
            budget = budget.saturating_sub(1);
            match self.presence_for(&letter) {
                Presence::Here(subject) if budget > 0 && self.may_hand_over(subject, &letter) => {
                    self.open(subject, letter, now)
                }
                _ => self.post(letter),
            }
        }
    }

    fn post(&mut self, letter: Letter) {
        let size = self.scene.state.size();
        if let Some(route) = letter.route(size) {
            self.keep_order_on(route, Some(letter.id));
        }
        self.scene.state.log_anywhere(Change::Post(Mailbox::of(letter.to, size), letter));
        self.commits.hurry();
    }

    /// Has later letters on a route posted too. Before cluster version 2 the store cannot say when that may stop.
    pub(super) fn keep_order_on(&mut self, route: Route, last_letter: Option<RequestId>) {
        if self.triage.allows(ClusterVersion::SECOND) {
            self.commits.routes().add(route, last_letter);
        }
    }

    /// Whether a letter whose recipient is here can do without the store.
    fn may_hand_over(&mut self, subject: Subject, letter: &Letter) -> bool {
        // The task of an entity that has been deleted may have been written by another version of the game.
        let readable = match &letter.content {
            Content::Retired(_, json) => self.hooks.rules().logic.check(json).is_ok(),
            // Only a coordinator can answer it.
            Content::Find(..) => return false,
            _ => true,
        };
        // Posting for these two reasons is worth it only in a cluster that can keep the letters in order.
        let cautious = self.triage.allows(ClusterVersion::SECOND)
            && (self.triage.is_wary() || self.scene.has_too_much_unsent(subject));
        let overtakes =
            letter.route(self.scene.state.size()).is_some_and(|route| self.commits.routes().contains(route));
        readable
            && !cautious
            && !overtakes
            && !self.quarantined
            && self.knows_thing(letter.to)
            && self.hooks.knows(&self.scene.state, subject)
    }
}

/// Receiving.
impl Actor {
    /// `surrounded` is whether a location needs everything within reach of it. If so, this starts to load that.
    pub(super) fn presence(&mut self, to: Recipient, surrounded: bool) -> Presence {
        let (state, reach) = (&mut self.scene.state, self.scene.declared.manifest.reach.into());
        let owns = |section: Section| section.world == state.world().name && state.owns(section.pos);
        match to.into() {
            Addressee::Entity(id) => match state.key(id) {
                Some(key) if state[key].is_pinned() => Presence::Soon,
                Some(key) if state[key].is_offline() => Presence::Offline(Subject::Entity(key)),
                key => key.map_or(Presence::Elsewhere, |key| Presence::Here(Subject::Entity(key))),
            },
            Addressee::Global if owns(Section::GLOBAL) && !state.globals().started => Presence::Soon,
            Addressee::Global if owns(Section::GLOBAL) => Presence::Here(Subject::Global),
            Addressee::Location(at) if owns(state.size().of_location(&at)) => {
                if surrounded && !state.is_loaded_around(&at, reach) {
                    state.keep_loaded(ChunkRect::reaching(at.position(), reach));
                    return Presence::Soon;
                }
                Presence::Here(Subject::Place(at))
            }
            Addressee::Thing(thing)
                if state.has_things() && owns(state.size().of_location(&thing.location())) =>
            {
                state.keep_thing_loaded(ChunkPos::of(thing.location().position()));
                Presence::Here(
                    state.key(thing.id()).map_or(Subject::Place(thing.location()), Subject::Entity),
                )
            }
            Addressee::Global | Addressee::Location(_) | Addressee::Thing(_) => Presence::Elsewhere,
        }
    }

    pub(super) fn presence_for(&mut self, letter: &Letter) -> Presence {
        // A cancellation waits for the surroundings as its task did, so that it cannot come first.
        self.presence(letter.to, !matches!(letter.content, Content::Retired(..)))
    }

    /// Takes letters from a mailbox, in order, up to the first that cannot be handled now.
    pub(super) fn deliver(&mut self, section: SectionPos, deliver: Deliver, caller: Caller, now: Now) {
        let (mut took_any, mut held_back) = (false, false);
        for (number, letter) in deliver.letters {
            let Presence::Here(subject) = self.presence_for(&letter) else { break };
            let (applied, since) = (self.commits.applied(), self.since(subject));
            if !applied.is_current(deliver.checked_at, since) || self.scene.has_too_much_unsent(subject) {
                break;
            }
            if !applied.is_new(letter.id, deliver.checked_at, since) {
                continue;
            }
            let verdict = match &letter.content {
                content if !self.knows_thing(letter.to) => {
                    let json = content.message().unwrap_or_default();
                    let pending = Pending { kind: HeldKind::Letter, id: letter.id, to: letter.to, json };
                    self.triage.decide(pending, || Some(UNKNOWN_SUBJECT.into()), now.instant)
                }
                Content::Message(json)
                | Content::Retired(_, json)
                | Content::JobFailed(json, _)
                | Content::IfOnline(json, _)
                | Content::Find(json, _)
                | Content::Found(json, _) => {
                    let pending = Pending { kind: HeldKind::Letter, id: letter.id, to: letter.to, json };
                    self.driver(now).decide(subject, pending)
                }
                // These are only stored now, and are looked at when they are due.
                Content::Schedule(_) | Content::Cancel(_) | Content::Job(_) => Verdict::Handle,
            };
            if let Verdict::Wait = verdict {
                held_back = true;
                break;
            }
            if let Some(route) = letter.route(self.scene.state.size()) {
                self.commits.routes().delivered(route, letter.id);
            }
            self.commits.note_applied(letter.id);
            self.scene.state.log(self.scene.home(subject), Change::Delivered(deliver.mailbox, number));
            took_any = true;
            match verdict {
                Verdict::SetAside(reason) => self.driver(now).set_aside(letter, reason),
                _ => self.open(subject, letter, now),
            }
        }
        if took_any {
            self.claims.keep_active(section, now.instant);
            self.answer_after_commit(caller, Answer::Done(None));
        } else if held_back {
            self.claims.keep_active(section, now.instant);
            caller.refuse(Reason::Refused.because("the first letter is held back"));
        }
    }

    /// Sets aside a letter whose hook has panicked. Before cluster version 2 the store cannot do that, so the letter
    /// is blamed, and waits in its mailbox.
    fn set_aside_after_panic(&mut self, letter: Letter, reason: String, now: Now) {
        if self.triage.allows(ClusterVersion::SECOND) {
            return self.driver(now).set_aside(letter, reason);
        }
        let letter = Letter { id: RequestId::from_bytes(self.scene.uuid()), ..letter };
        self.triage.blame(Culprit::Message(letter.id), reason, now.instant);
        self.post(letter);
    }

    /// Runs a letter's hook, or stores the task or the job that it holds.
    fn open(&mut self, subject: Subject, letter: Letter, now: Now) {
        let Letter { id, to, from, .. } = letter;
        // There is nothing to cancel in a thing that does not exist.
        let made = (!matches!(letter.content, Content::Cancel(_)))
            .then(|| self.make_if_absent(to, subject))
            .flatten();
        let subject = made.map_or(subject, Subject::Entity);
        let hook = match &letter.content {
            Content::Message(json) => Hook::Message(id, json),
            Content::Retired(entity, json) => Hook::Retired(id, *entity, json),
            Content::IfOnline(json, stay) => {
                let avatar =
                    if let Subject::Entity(key) = subject { self.scene.state[key].avatar() } else { None };
                if avatar.is_none_or(|avatar| stay.is_some() && avatar.secret != *stay) {
                    return;
                }
                Hook::Message(id, json)
            }
            Content::Find(..) => return self.post(letter),
            Content::Found(json, characters) => Hook::Found(id, json, characters),
            Content::JobFailed(json, error) => Hook::JobFailed(id, json, error),
            Content::Schedule(task) => return self.store_task(subject, Task::clone(task), from, now),
            Content::Cancel(name) => return self.cancel_task(subject, name),
            Content::Job(message) => {
                let job = Job { not_before: 0, message: message.clone(), to };
                if let Err(refusal) = self.scene.state.add_job(self.scene.home(subject), job) {
                    self.hooks.log_error(to, &error_of(refusal), now.instant);
                }
                return;
            }
        };
        // What comes back to a thing that has been deleted must not bring the thing back.
        let is_answer = !matches!(hook, Hook::Message(..));
        let outcome = self.driver(now).run(subject, Some(from), hook);
        if is_answer || outcome.is_err() {
            self.unmake_if_blank(made, now);
        }
        let Err(failure) = outcome else { return };
        match failure {
            Failure::Returned(error) => self.hooks.log_error(to, &error, now.instant),
            Failure::Panicked(reason) => self.set_aside_after_panic(letter, reason, now),
        }
    }

    /// The location whose tasks a subject has. The global region's are those of one location in its section.
    fn place_of(&self, subject: Subject) -> Location {
        if let Subject::Place(at) = subject {
            at
        } else {
            self.scene.state.world().name.at(glam::DVec3::ZERO)
        }
    }

    fn cancel_task(&mut self, subject: Subject, name: &str) {
        match subject {
            Subject::Entity(key) => self.scene.state.cancel(key, name),
            _ => self.scene.state.cancel_at(self.place_of(subject), name),
        }
    }

    fn store_task(&mut self, subject: Subject, task: Task, from: Recipient, now: Now) {
        let stored = match subject {
            Subject::Entity(key) => self.scene.state.schedule(key, task).map_err(|message| {
                self.scene.send(from, from, Content::Retired(self.scene.state[key].id, message));
                Reason::OverLimit
                    .because("the entity's tasks would take more than 256 KiB, so the new one is retired")
            }),
            _ => self.scene.state.schedule_at(self.place_of(subject), task),
        };
        if let Err(refusal) = stored {
            self.hooks.log_error(self.scene.recipient(subject), &error_of(refusal), now.instant);
        }
    }
}
