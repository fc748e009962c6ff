//! Sections coming into and leaving a region's hands, with their tickets and clocks.

use std::collections::BTreeMap;

use marchland_shared::{
    model::{ChunkPos, EntityId, Route, SectionPos, StoreIndex, Tick, TicketId, Token},
    protocol::store::{Change, HeldTicket},
};

use super::{Entity, Key, Land, Notes, Terrain, notes::TimerNames};

pub(super) struct Plot {
    pub token: Token,
    /// Its clock less the land's, wrapping. That runs only while the section ticks, so deadlines against
    /// it survive merges, moves and cold spells.
    lead: u64,
    /// Its reading in the last commit.
    pub saved_clock: Tick,
    pub members: BTreeMap<EntityId, Key>,
    pub tickets: BTreeMap<TicketId, Held>,
    pub notes: Notes,
    pub timer_names: TimerNames,
    /// As for an [`Entity`].
    pub since: StoreIndex,
}

#[derive(Debug)]
pub struct Held {
    pub stored: HeldTicket,
    /// As for an [`Entity`].
    pub since: StoreIndex,
}

/// A section in no actor's hands. Everything in it is committed.
#[derive(Debug)]
pub struct Parcel {
    pub pos: SectionPos,
    pub token: Token,
    pub clock: Tick,
    pub entities: Vec<Entity>,
    pub tickets: Vec<Held>,
    pub notes: Notes,
    pub since: StoreIndex,
    /// So that a merge or a split generates nothing again.
    pub terrain: Vec<(ChunkPos, Terrain)>,
    /// Those on which its region's senders may still have letters in the store.
    pub routes: Vec<Route>,
}

impl Parcel {
    pub fn empty(pos: SectionPos, token: Token, clock: Tick) -> Self {
        let (entities, tickets, notes, since, terrain, routes) = Default::default();
        Self { pos, token, clock, entities, tickets, notes, since, terrain, routes }
    }
}

impl Land {
    pub fn sections(&self) -> impl ExactSizeIterator<Item = SectionPos> {
        self.plots.keys().copied()
    }

    pub fn adopt(
        &mut self,
        Parcel { pos, token, clock, entities, tickets, notes, since, terrain, .. }: Parcel,
    ) {
        self.timed.extend((!notes.is_empty()).then_some(pos));
        let plot = Plot {
            token,
            lead: clock.0.wrapping_sub(self.ticks),
            saved_clock: clock,
            members: BTreeMap::new(),
            tickets: BTreeMap::new(),
            timer_names: TimerNames::of(&notes),
            notes,
            since,
        };
        assert!(self.plots.insert(pos, plot).is_none(), "section {pos} is here twice");
        self.lay_terrain(pos, terrain);
        self.admit(entities);
        tickets.into_iter().for_each(|ticket| self.add_ticket(ticket));
    }

    /// Everything that this region has done to the section is committed by `since`, or is about to be.
    pub fn give_up(&mut self, pos: SectionPos, since: StoreIndex) -> Option<Parcel> {
        let clock = self.clock(pos);
        self.timed.remove(&pos);
        let Plot { token, members, tickets, notes, since: before, .. } = self.plots.remove(&pos)?;
        let entity = |key| {
            let entity = self.extract(key);
            Entity { since: entity.since.max(since), riders: Default::default(), ..entity }
        };
        let entities = members.into_values().map(entity).collect();
        let tickets: Vec<_> =
            tickets.into_values().map(|held| Held { since: held.since.max(since), ..held }).collect();
        tickets.iter().for_each(|held| self.grid.uncover(held.stored.ticket.rect, held.stored.ticket.level));
        Some(Parcel {
            pos,
            token,
            clock,
            entities,
            tickets,
            notes,
            since: before.max(since),
            terrain: self.lift_terrain(pos),
            routes: Vec::new(),
        })
    }

    pub fn clock(&self, pos: SectionPos) -> Tick {
        self.plots.get(&pos).map_or(Tick(0), |plot| Tick(plot.lead.wrapping_add(self.ticks)))
    }

    pub fn since(&self, pos: SectionPos) -> StoreIndex {
        self.plots[&pos].since
    }

    /// Adds a ticket that the store has yet to hear of.
    pub fn create_ticket(&mut self, stored: HeldTicket) {
        self.log(stored.home.pos, Change::PutTicket(stored.clone()));
        self.add_ticket(Held { stored, since: StoreIndex(0) });
    }

    pub fn ticket(&self, home: SectionPos, id: &TicketId) -> Option<&Held> {
        self.plots.get(&home)?.tickets.get(id)
    }

    /// Takes in a ticket that is in the store already.
    pub fn add_ticket(&mut self, held: Held) {
        self.grid.cover(held.stored.ticket.rect, held.stored.ticket.level);
        let plot = self.plots.get_mut(&held.stored.home.pos).expect("a ticket is only put on held land");
        self.timed.extend(held.stored.expires.map(|_| held.stored.home.pos));
        plot.tickets.insert(held.stored.ticket.id.clone(), held);
    }

    pub fn remove_ticket(&mut self, home: SectionPos, id: &TicketId) {
        if let Some(held) = self.plots.get_mut(&home).and_then(|plot| plot.tickets.remove(id)) {
            self.grid.uncover(held.stored.ticket.rect, held.stored.ticket.level);
            self.log(home, Change::RemoveTicket(held.stored.ticket.id));
        }
    }

    /// Advances every section's clock, and removes the tickets whose time is up.
    pub fn advance_clocks(&mut self) {
        self.age_holds();
        let mut expired = Vec::new();
        self.ticks += 1;
        let plots = &self.plots;
        self.timed.retain(|pos| !plots[pos].notes.is_empty() || !plots[pos].tickets.is_empty());
        for pos in &self.timed {
            let clock = self.clock(*pos);
            let due = plots[pos]
                .tickets
                .iter()
                .filter(|(_, held)| held.stored.expires.is_some_and(|at| at <= clock));
            expired.extend(due.map(|(id, _)| (*pos, id.clone())));
        }
        expired.iter().for_each(|(home, id)| self.remove_ticket(*home, id));
    }
}
