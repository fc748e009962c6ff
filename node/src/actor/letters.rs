//! Letters: handed over at once within the region, and posted through the store to anywhere else.

use marchland_shared::{
    model::{
        Addressee, ChunkRect, ClusterVersion, Content, Letter, Mailbox, Reason, Recipient, Section,
        SectionPos,
    },
    protocol::{
        node::{Answer, Deliver, HeldKind},
        store::Change,
    },
};

use super::{Actor, Now, teleport::Caller, triage::Triage};
use crate::{
    game::{Error, Hook, Subject},
    land::OffTick,
};

/// Letters that are sent in answer to letters, in one turn. More go by post, so that two entities
/// that answer each other forever hold up no tick.
const CHAIN: usize = 4096;

/// Whether a recipient can be given something now.
pub(super) enum Presence {
    Here(Subject),
    /// Its tree is pinned, or its surroundings are loading.
    Soon,
    /// Its letters are kept in the store until it is back.
    Offline(Subject),
    Elsewhere,
}

impl Actor {
    /// `surrounded` is whether a location needs everything within reach of it. That is then loaded.
    pub(super) fn presence(&mut self, to: Recipient, surrounded: bool) -> Presence {
        let (land, reach) = (&mut self.scene.land, self.rules.manifest.reach.into());
        let holds = |section: Section| section.world == land.world.name && land.holds(section.pos);
        match to.into() {
            Addressee::Entity(id) => match land.key(id) {
                Some(key) if land[key].is_pinned() => Presence::Soon,
                Some(key) if land[key].is_offline() => Presence::Offline(Subject::Entity(key)),
                key => key.map_or(Presence::Elsewhere, |key| Presence::Here(Subject::Entity(key))),
            },
            Addressee::Global if holds(Section::GLOBAL) => Presence::Here(Subject::Global),
            Addressee::Location(at) if holds(land.size.of_location(&at)) => {
                if surrounded && !land.is_loaded_around(&at, reach) {
                    land.hold(ChunkRect::reaching(at.position(), reach));
                    return Presence::Soon;
                }
                Presence::Here(Subject::Place(at))
            }
            Addressee::Global | Addressee::Location(_) => Presence::Elsewhere,
        }
    }

    pub(super) fn presence_for(&mut self, letter: &Letter) -> Presence {
        // A cancellation waits like the task that it follows, so that it cannot come first.
        self.presence(letter.to, !matches!(letter.content, Content::Retired(..)))
    }

    /// Called before every commit, so that a letter commits with whatever sent it.
    pub(super) fn empty_outbox(&mut self, now: Now) {
        let mut budget = self.scene.outbox.len() + CHAIN;
        while let Some(letter) = self.scene.outbox.pop_front() {
            budget = budget.saturating_sub(1);
            let mailbox = Mailbox::of(letter.to, self.scene.land.size);
            match self.presence_for(&letter) {
                Presence::Here(subject) if budget > 0 && self.may_skip_post(subject, &letter) => {
                    self.open(subject, letter, now)
                }
                _ => {
                    if let Some(route) = letter.route(self.scene.land.size) {
                        self.mind_order(route, Some(letter.id));
                    }
                    self.scene.land.log_anywhere(Change::Post(mailbox, letter));
                    self.next.urgent = true;
                }
            }
        }
        self.scene.outbox_bytes = 0;
        self.scene.outbox.shrink_to(16);
    }

    /// Whether a player has to be sent its notices before a hook may give it more.
    pub(super) fn is_swamped(&self, subject: Subject) -> bool {
        matches!(subject, Subject::Entity(key) if self.scene.land[key].stay().is_some_and(|stay| stay.is_swamped()))
    }

    fn may_skip_post(&self, subject: Subject, letter: &Letter) -> bool {
        // The task of an entity that is deleted may have been written by another version of the game.
        let readable = match &letter.content {
            Content::Retired(_, json) => self.rules.logic.check(json).is_ok(),
            _ => true,
        };
        // These are worth the post only where it keeps the order.
        let cautious =
            self.terms.allow(ClusterVersion::SECOND) && (self.wary > 0 || self.is_swamped(subject));
        let overtakes = letter.route(self.scene.land.size).is_some_and(|route| self.posted.holds(route));
        readable && !cautious && !overtakes && !self.frozen && self.knows(subject)
    }

    pub(super) fn deliver(&mut self, section: SectionPos, deliver: Deliver, caller: Caller, now: Now) {
        let (mut home, mut held) = (None, false);
        for (number, letter) in deliver.letters {
            let Presence::Here(subject) = self.presence_for(&letter) else { break };
            if !self.ledger.is_current(deliver.checked_at, self.since(subject)) || self.is_swamped(subject) {
                break;
            }
            if self.ledger.is_new(letter.id, deliver.checked_at, self.since(subject)) {
                let triage = match &letter.content {
                    Content::Message(json) | Content::Retired(_, json) | Content::JobFailed(json, _) => {
                        self.triage(Some(subject), HeldKind::Letter, letter.id, letter.to, json, now)
                    }
                    // These are only stored, and are triaged when they are due.
                    Content::Schedule(_) | Content::Cancel(_) | Content::Job(_) => Triage::Handle,
                };
                if let Triage::Wait = triage {
                    held = true;
                    break;
                }
                if let Some(route) = letter.route(self.scene.land.size) {
                    self.posted.delivered(route, letter.id);
                }
                self.ledger.apply(letter.id);
                self.next.requests.push(letter.id);
                self.scene
                    .land
                    .log(*home.insert(self.scene.home(subject)), Change::Delivered(deliver.mailbox, number));
                match triage {
                    Triage::SetAside(reason) => {
                        self.set_aside(letter.id, letter.to, letter.from, letter.content, reason)
                    }
                    _ => self.open(subject, letter, now),
                }
            }
        }
        if home.is_some() {
            self.shape.keep_active(section);
            self.answer_after_commit(caller, Answer::Done(None));
        } else if held {
            self.shape.keep_active(section);
            caller.refuse(Reason::Refused.because("the first letter is held back"));
        }
    }

    fn open(&mut self, subject: Subject, Letter { id, to, from, content }: Letter, now: Now) {
        let land = &mut self.scene.land;
        // The global region's tasks are those of one location in its section.
        let place = if let Subject::Place(at) = subject { at } else { land.world.name.at(glam::DVec3::ZERO) };
        match (content, subject) {
            (Content::Message(json), _) => {
                self.run_unheard(subject, Some(from), Hook::Message(id, &json), now)
            }
            (Content::Retired(entity, json), _) => {
                self.run_unheard(subject, Some(from), Hook::Retired(id, entity, &json), now)
            }
            (Content::JobFailed(json, error), _) => {
                self.run_unheard(subject, Some(from), Hook::JobFailed(id, &json, &error), now)
            }
            (Content::Job(message), _) => {
                let (home, job) = (self.scene.home(subject), OffTick { not_before: 0, message, to });
                if let Err(refusal) = self.scene.land.add_job(home, job) {
                    self.complain(to, &Error::from_refusal(refusal), now);
                }
            }
            (Content::Cancel(name), Subject::Entity(key)) => land.cancel(key, &name),
            (Content::Cancel(name), _) => land.cancel_at(place, &name),
            (Content::Schedule(task), Subject::Entity(key)) => {
                if let Err(message) = land.schedule(key, *task) {
                    let retired = Content::Retired(land[key].id, message);
                    self.enqueue(from, from, retired);
                    self.complain(
                        to,
                        &Error::refuse("its tasks would take more than 256 KiB, so one is retired"),
                        now,
                    );
                }
            }
            (Content::Schedule(task), _) => {
                if let Err(refusal) = land.schedule_at(place, *task) {
                    self.complain(to, &Error::from_refusal(refusal), now);
                }
            }
        }
    }
}
