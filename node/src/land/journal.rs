//! The durable changes that are in no commit yet.

use std::collections::BTreeSet;

use marchland_shared::{
    model::{EntityId, PackedMotion, SectionPos},
    protocol::store::{Change, Commit, Home, Offer, Touched, Turnover},
    wire,
};

use super::{Key, Land, Name, Saved};

#[derive(Default)]
pub(super) struct Journal {
    /// Entities are written as they are when the commit is built, however often they changed.
    changed: Vec<EntityId>,
    /// Everything else, in order.
    log: Vec<Change>,
    /// Likewise as they are by then.
    notes: BTreeSet<(SectionPos, Name)>,
    touched: BTreeSet<SectionPos>,
    count: u64,
    pub turnover: Turnover,
}

impl Land {
    pub fn has_changes(&self) -> bool {
        !self.journal.touched.is_empty()
    }

    /// Grows with each durable change, until the next commit.
    pub fn change_count(&self) -> u64 {
        self.journal.count
    }

    /// Has the next commit name a section, and so be refused if the section is no longer ours.
    pub fn touch(&mut self, pos: SectionPos) {
        self.journal.touched.insert(pos);
        self.journal.count += 1;
    }

    pub fn log(&mut self, pos: SectionPos, change: Change) {
        self.touch(pos);
        self.journal.log.push(change);
    }

    /// For a change that belongs to no section. An actor that has done anything holds one.
    pub fn log_anywhere(&mut self, change: Change) {
        if let Some(&any) = self.plots.keys().next() {
            self.log(any, change);
        }
    }

    pub(super) fn noted(&mut self, pos: SectionPos, name: Name) {
        self.touch(pos);
        self.journal.notes.insert((pos, name));
    }

    /// Has the next commit write an entity whole.
    pub(super) fn rewrite(&mut self, key: Key) {
        self.touch(self.home(key));
        let entity = &mut self.entities[key.at()];
        if std::mem::replace(&mut entity.saved, Saved::Changed) != Saved::Changed {
            self.journal.changed.push(entity.id);
        }
    }

    /// Has the next commit hold a section's motion, and its clock if a deadline depends on that.
    pub fn checkpoint(&mut self, pos: SectionPos) {
        let members = self.plots.get(&pos).into_iter().flat_map(|plot| plot.members.values().copied());
        members
            .filter(|key| self[*key].saved == Saved::Stale)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|key| self.rewrite(key));
        let Some(plot) = self.plots.get(&pos) else { return };
        if plot.members.values().any(|key| self[*key].saved == Saved::Moved) {
            let mut volatile = std::collections::BTreeMap::new();
            let packed = PackedMotion::pack(plot.members.iter().filter_map(|(id, key)| {
                let entity = &mut self.entities[key.at()];
                matches!(entity.saved, Saved::Moved | Saved::Checkpointed).then(|| {
                    entity.saved = Saved::Checkpointed;
                    volatile.extend(
                        entity.class.has_volatile.then(|| (*id, entity.attrs.volatile(&entity.class))),
                    );
                    (*id, entity.motion())
                })
            }));
            self.log(pos, Change::Motion(self.section(pos), packed, volatile));
        } else if self.clock(pos) != plot.saved_clock
            && (plot.tickets.values().any(|held| held.stored.expires.is_some())
                || self.has_timers(pos)
                || plot.members.values().any(|key| !self[*key].tasks().is_empty()))
        {
            self.touch(pos);
        }
    }

    /// Takes every durable change so far. A commit of some of them would not be a consistent cut.
    pub fn take_commit(&mut self, offers: Vec<Offer>) -> Commit {
        let Journal { changed, log: mut changes, notes, touched, turnover, .. } =
            std::mem::take(&mut self.journal);
        changes.extend(notes.into_iter().map(|(pos, name)| {
            let value = self.note(pos, &name).map(|note| wire::encode(note).into());
            Change::Note(self.section(pos), wire::encode(&name).into(), value)
        }));
        for id in changed {
            // One that has left since is in the log.
            let Some(key) = self.key(id).filter(|key| self[*key].saved == Saved::Changed) else { continue };
            self.entities[key.at()].saved = Saved::Whole;
            changes.push(Change::Put(
                Home::Section(self.section(self.home(key))),
                self[key].record(self.world.name),
            ));
        }
        let name = |pos| {
            let (section, clock) = (self.section(pos), self.clock(pos));
            let plot = self.plots.get_mut(&pos).expect("only held land is touched");
            plot.saved_clock = clock;
            Touched { section, token: plot.token, clock }
        };
        Commit {
            sections: touched.into_iter().map(name).collect(),
            changes,
            offers,
            turnover: Some(turnover),
            ..Commit::default()
        }
    }
}
