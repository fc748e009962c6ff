//! Letters: handed over at once within the region, and posted through the store to anywhere else.

use marchland_shared::{
    model::{Addressee, ChunkRect, Content, Letter, Mailbox, Recipient, Section, SectionPos},
    protocol::{
        node::{Answer, Deliver},
        store::Change,
    },
};

use super::{Actor, Now, teleport::Caller};
use crate::game::{Error, Hook, Subject};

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
            match self.presence_for(&letter) {
                Presence::Here(subject) if budget > 0 => self.open(subject, letter, now),
                _ => {
                    let land = &mut self.scene.land;
                    let Some(any) = land.sections().next() else { break };
                    land.log(any, Change::Post(Mailbox::of(letter.to, land.size), letter));
                    self.next.urgent = true;
                }
            }
        }
        self.scene.outbox_bytes = 0;
        self.scene.outbox.shrink_to(16);
    }

    pub(super) fn deliver(&mut self, section: SectionPos, deliver: Deliver, caller: Caller, now: Now) {
        let mut home = None;
        for (number, letter) in deliver.letters {
            let Presence::Here(subject) = self.presence_for(&letter) else { break };
            if !self.ledger.is_current(deliver.checked_at, self.since(subject)) {
                break;
            }
            if self.ledger.is_new(letter.id, deliver.checked_at, self.since(subject)) {
                self.ledger.apply(letter.id);
                self.next.requests.push(letter.id);
                self.scene
                    .land
                    .log(*home.insert(self.scene.home(subject)), Change::Delivered(deliver.mailbox, number));
                self.open(subject, letter, now);
            }
        }
        if home.is_some() {
            self.shape.keep_active(section);
            self.answer_after_commit(caller, Answer::Done(None));
        }
    }

    fn open(&mut self, subject: Subject, Letter { to, from, content, .. }: Letter, now: Now) {
        let land = &mut self.scene.land;
        // The global region's tasks are those of one location in its section.
        let place = if let Subject::Place(at) = subject { at } else { land.world.name.at(glam::DVec3::ZERO) };
        match (content, subject) {
            (Content::Message(json), _) => self.run_unheard(subject, Some(from), Hook::Message(&json), now),
            (Content::Retired(entity, json), _) => {
                self.run_unheard(subject, Some(from), Hook::Retired(entity, &json), now)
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
