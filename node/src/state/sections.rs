//! The sections that a region owns, each with its token, its clock, and what is in it.

use std::collections::{BTreeMap, BTreeSet};

use marchland_shared::{
    model::{EntityId, SectionPos, StoreIndex, Tick, TicketId, Token},
    protocol::store::HeldTicket,
};

use super::{
    entities::EntityKey,
    notes::{Note, NoteKey, Notes},
};

#[derive(Debug)]
pub struct LoadedTicket {
    pub stored: HeldTicket,
    /// Every request that was applied to the ticket before this region took it in is committed by this index.
    pub since: StoreIndex,
}

pub struct SectionState {
    pub token: Token,
    /// Every request that was applied to the section before this region took it in is committed by this index.
    pub since: StoreIndex,
    /// The section's clock as of the last commit.
    pub saved_clock: Tick,
    pub entities: BTreeMap<EntityId, EntityKey>,
    pub tickets: BTreeMap<TicketId, LoadedTicket>,
    pub notes: Notes,
    /// Add this to the region's tick count to get the section's clock. May wrap.
    clock_offset: u64,
}

/// A section's clock runs only while a region ticks it, so deadlines against that clock survive merges, moves and
/// time spent cold.
#[derive(Default)]
pub struct Sections {
    all: BTreeMap<SectionPos, SectionState>,
    ticks: u64,
    /// Every section that has a note, or a ticket that expires. A tick looks at no other section.
    timed: BTreeSet<SectionPos>,
}

impl Sections {
    pub fn get(&self, pos: SectionPos) -> Option<&SectionState> {
        self.all.get(&pos)
    }

    pub fn positions(&self) -> impl ExactSizeIterator<Item = SectionPos> {
        self.all.keys().copied()
    }

    /// The sections that may have a task or a job.
    pub fn timed(&self) -> impl Iterator<Item = SectionPos> {
        self.timed.iter().copied()
    }

    /// How many times the region has ticked.
    pub fn ticks(&self) -> u64 {
        self.ticks
    }

    pub fn clock(&self, pos: SectionPos) -> Tick {
        self.get(pos).map_or(Tick(0), |section| Tick(section.clock_offset.wrapping_add(self.ticks)))
    }

    /// Adds a section that has no entities or tickets yet.
    pub(super) fn insert(
        &mut self,
        pos: SectionPos,
        token: Token,
        clock: Tick,
        since: StoreIndex,
        notes: Notes,
    ) {
        self.timed.extend((notes.count() > 0).then_some(pos));
        let (clock_offset, (entities, tickets)) = (clock.0.wrapping_sub(self.ticks), Default::default());
        let section =
            SectionState { token, since, saved_clock: clock, entities, tickets, notes, clock_offset };
        assert!(self.all.insert(pos, section).is_none(), "section {pos} is here twice");
    }

    pub(super) fn remove(&mut self, pos: SectionPos) -> Option<SectionState> {
        self.timed.remove(&pos);
        self.all.remove(&pos)
    }

    fn owned(&mut self, pos: SectionPos) -> &mut SectionState {
        self.all.get_mut(&pos).expect("a region writes only to sections that it owns")
    }

    pub(super) fn add_entity(&mut self, pos: SectionPos, id: EntityId, key: EntityKey) {
        self.owned(pos).entities.insert(id, key);
    }

    pub(super) fn remove_entity(&mut self, pos: SectionPos, id: EntityId) {
        self.all.get_mut(&pos).map(|section| section.entities.remove(&id));
    }

    /// Sets or removes a note, and returns the old one.
    pub(super) fn put_note(&mut self, pos: SectionPos, key: NoteKey, note: Option<Note>) -> Option<Note> {
        self.timed.insert(pos);
        self.owned(pos).notes.put(key, note)
    }

    /// Sets or removes a ticket, and returns the old one.
    pub(super) fn put_ticket(
        &mut self,
        pos: SectionPos,
        id: TicketId,
        ticket: Option<LoadedTicket>,
    ) -> Option<LoadedTicket> {
        let Some(ticket) = ticket else { return self.owned(pos).tickets.remove(&id) };
        self.timed.extend(ticket.stored.expires.map(|_| pos));
        self.owned(pos).tickets.insert(id, ticket)
    }

    /// Notes that a commit holds a section's clock, and returns the token and the clock for that commit.
    pub(super) fn save_clock(&mut self, pos: SectionPos) -> (Token, Tick) {
        let (clock, section) = (self.clock(pos), self.owned(pos));
        section.saved_clock = clock;
        (section.token, clock)
    }

    /// Advances every clock, and returns the tickets whose time is up.
    pub(super) fn advance(&mut self, ticks: u32) -> Vec<(SectionPos, TicketId)> {
        self.ticks += u64::from(ticks);
        self.timed.retain(|pos| self.all[pos].notes.count() > 0 || !self.all[pos].tickets.is_empty());
        let mut expired = Vec::new();
        for &pos in &self.timed {
            let clock = self.clock(pos);
            let due = self.all[&pos]
                .tickets
                .iter()
                .filter(|(_, it)| it.stored.expires.is_some_and(|at| at <= clock));
            expired.extend(due.map(|(id, _)| (pos, id.clone())));
        }
        expired
    }
}
