//! Sections coming into and leaving a region's hands, with their tickets and clocks.

use std::collections::BTreeMap;

use marchland_shared::{
    model::{EntityId, SectionPos, StoreIndex, Tick, TicketId, Token},
    protocol::store::{Change, HeldTicket},
};

use super::{Entity, Key, Land};

pub(super) struct Plot {
    pub token: Token,
    /// Runs only while the section ticks, so deadlines against it survive merges, moves and cold spells.
    pub clock: Tick,
    /// Its reading in the last commit.
    pub saved_clock: Tick,
    pub members: BTreeMap<EntityId, Key>,
    pub tickets: BTreeMap<TicketId, Held>,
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
}

impl Land {
    pub fn sections(&self) -> impl ExactSizeIterator<Item = SectionPos> {
        self.plots.keys().copied()
    }

    pub fn adopt(&mut self, Parcel { pos, token, clock, entities, tickets }: Parcel) {
        let plot =
            Plot { token, clock, saved_clock: clock, members: BTreeMap::new(), tickets: BTreeMap::new() };
        assert!(self.plots.insert(pos, plot).is_none(), "section {pos} is here twice");
        self.admit(entities);
        tickets.into_iter().for_each(|ticket| self.add_ticket(ticket));
    }

    /// Everything that this region has done to the section is committed by `since`, or is about to be.
    pub fn give_up(&mut self, pos: SectionPos, since: StoreIndex) -> Option<Parcel> {
        let Plot { token, clock, members, tickets, .. } = self.plots.remove(&pos)?;
        let entity = |key| {
            let entity = self.extract(key);
            Entity { since: entity.since.max(since), riders: Vec::new(), ..entity }
        };
        let entities = members.into_values().map(entity).collect();
        let tickets: Vec<_> =
            tickets.into_values().map(|held| Held { since: held.since.max(since), ..held }).collect();
        tickets.iter().for_each(|held| self.grid.uncover(held.stored.ticket.rect));
        Some(Parcel { pos, token, clock, entities, tickets })
    }

    pub fn clock(&self, pos: SectionPos) -> Tick {
        self.plots.get(&pos).map_or(Tick(0), |plot| plot.clock)
    }

    pub fn ticket(&self, home: SectionPos, id: &TicketId) -> Option<&Held> {
        self.plots.get(&home)?.tickets.get(id)
    }

    /// Takes in a ticket that is in the store already.
    pub fn add_ticket(&mut self, held: Held) {
        self.grid.cover(held.stored.ticket.rect);
        let plot = self.plots.get_mut(&held.stored.home.pos).expect("a ticket is only put on held land");
        plot.tickets.insert(held.stored.ticket.id.clone(), held);
    }

    pub fn remove_ticket(&mut self, home: SectionPos, id: &TicketId) {
        if let Some(held) = self.plots.get_mut(&home).and_then(|plot| plot.tickets.remove(id)) {
            self.grid.uncover(held.stored.ticket.rect);
            self.log(home, Change::RemoveTicket(held.stored.ticket.id));
        }
    }

    /// Advances every section's clock, and removes the tickets whose time is up.
    pub fn advance_clocks(&mut self) {
        let mut expired = Vec::new();
        for (pos, plot) in &mut self.plots {
            plot.clock.0 += 1;
            let due = plot
                .tickets
                .iter()
                .filter(|(_, held)| held.stored.expires.is_some_and(|at| at <= plot.clock));
            expired.extend(due.map(|(id, _)| (*pos, id.clone())));
        }
        expired.iter().for_each(|(home, id)| self.remove_ticket(*home, id));
    }
}
