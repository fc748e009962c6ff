//! Turning the journal into a commit, and checkpointing motion.

use std::collections::BTreeMap;

use marchland_shared::{
    model::{PackedMotion, Publication, SectionPos},
    protocol::store::{Change, Commit, Home, Offer, Touched},
    wire,
};

use super::{RegionState, write_entities::Save};
use crate::state::{entity::Saved, journal::Entries, notes::NoteKey};

impl RegionState {
    /// Whether any durable change is in no commit yet.
    pub fn has_changes(&self) -> bool {
        !self.journal.is_empty()
    }

    /// Whether backends wait for an event among those, or players for a publication.
    pub fn has_awaited_changes(&self) -> bool {
        self.journal.is_awaited()
    }

    /// Grows with each durable change, until the next commit is built.
    pub fn change_count(&self) -> u64 {
        self.journal.writes() + self.fork.as_ref().map_or(0, |fork| fork.writes())
    }

    /// Whether a checkpoint would store anything, after ticks that only advance the clocks.
    pub fn awaits_checkpoint(&self) -> bool {
        self.entities().iter().any(|(_, entity)| matches!(entity.saved, Saved::Moved | Saved::Stale))
            || self.sections.positions().any(|pos| self.has_deadlines(pos))
    }

    fn has_deadlines(&self, pos: SectionPos) -> bool {
        self.sections.get(pos).is_some_and(|section| {
            section.tickets.values().any(|ticket| ticket.stored.expires.is_some())
                || section.notes.range(NoteKey::TIMERS).next().is_some()
                || section.entities.values().any(|key| !self[*key].tasks().is_empty())
        })
    }

    /// Has the next commit hold a section's soft changes, and its clock if a deadline depends on that.
    pub fn checkpoint(&mut self, pos: SectionPos) {
        let Some(section) = self.sections.get(pos) else { return };
        let keys: Vec<_> = section.entities.values().copied().collect();
        let has_deadlines = self.clock(pos) != section.saved_clock && self.has_deadlines(pos);
        for &key in &keys {
            if self[key].saved == Saved::Stale {
                self.save(key, Save::Durably);
            }
        }
        if keys.iter().any(|key| self[*key].saved == Saved::Moved) {
            let (mut volatile, mut facings) = (BTreeMap::new(), BTreeMap::new());
            let packed = PackedMotion::pack(keys.into_iter().filter_map(|key| {
                let entity = &mut self.entities[key];
                matches!(entity.saved, Saved::Moved | Saved::Checkpointed).then(|| {
                    entity.saved = Saved::Checkpointed;
                    volatile.extend(
                        (entity.class.volatile != 0)
                            .then(|| (entity.id, entity.attrs.volatile(&entity.class))),
                    );
                    facings.extend(entity.facing.unless_default().map(|facing| (entity.id, facing)));
                    (entity.id, entity.motion())
                })
            }));
            let facings = (!facings.is_empty()).then_some(facings);
            self.journal.add_change(pos, Change::Motion(self.section(pos), packed, volatile, facings));
        } else if has_deadlines {
            self.journal.touch(pos);
        }
    }

    /// Takes every durable change so far. A commit of only some of them would not be a consistent cut. Also returns what
    /// is to be published once it has applied.
    pub fn take_commit(&mut self, offers: Vec<Offer>) -> (Commit, Vec<Publication>) {
        self.undo.assert_closed();
        let Entries { entities, notes, mut changes, publications, sections, turnover } = self.journal.take();
        changes.extend(notes.into_iter().map(|(pos, key)| {
            let value = self.note(pos, &key).map(|note| wire::encode(note).into());
            Change::Note(self.section(pos), wire::encode(&key).into(), value)
        }));
        for id in entities {
            // An entity that has left since is among `changes` already.
            let Some(key) = self.key(id).filter(|key| self[*key].saved == Saved::Changed) else { continue };
            self.entities[key].saved = Saved::Whole;
            changes.push(Change::Put(
                Home::Section(self.section(self.home(key))),
                self[key].record(self.world.name),
            ));
        }
        let touched = |pos| {
            let (token, clock) = self.sections.save_clock(pos);
            Touched { section: self.section(pos), token, clock }
        };
        let sections = sections.into_iter().map(touched).collect();
        (Commit { sections, changes, offers, turnover: Some(turnover), ..Commit::default() }, publications)
    }
}
