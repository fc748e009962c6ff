//! Taking in what the store already has, and giving sections up. None of this is a change, so none is journaled.

use std::collections::BTreeMap;

use marchland_shared::model::{ChunkPos, Route, SectionPos, StoreIndex, Tick, Token};

use super::RegionState;
use crate::state::{
    entities::EntityKey,
    entity::Entity,
    notes::{Note, NoteKey, Notes},
    sections::{LoadedTicket, SectionState},
    terrains::Terrain,
};

/// A section on its way from the store to an actor, or from one actor to another. Everything in it is committed.
#[derive(Debug)]
pub struct SectionTransfer {
    pub pos: SectionPos,
    pub token: Token,
    pub clock: Tick,
    pub entities: Vec<Entity>,
    pub tickets: Vec<LoadedTicket>,
    pub notes: BTreeMap<NoteKey, Note>,
    /// Every request that has been applied to the section is committed by this index.
    pub since: StoreIndex,
    /// Whatever terrain was loaded, so that a merge or a split generates nothing again.
    pub terrain: Vec<(ChunkPos, Terrain)>,
    /// The routes on which senders in the section's region may still have letters in the store.
    pub routes: Vec<Route>,
}

impl SectionTransfer {
    pub fn empty(pos: SectionPos, token: Token, clock: Tick) -> Self {
        let (entities, tickets, notes, since, terrain, routes) = Default::default();
        Self { pos, token, clock, entities, tickets, notes, since, terrain, routes }
    }

    /// Notes that everything that the last region did to the section is committed by `index`.
    pub fn committed_by(&mut self, index: StoreIndex) {
        let of_entities = self.entities.iter_mut().map(|entity| &mut entity.since);
        let of_tickets = self.tickets.iter_mut().map(|ticket| &mut ticket.since);
        of_entities.chain(of_tickets).chain([&mut self.since]).for_each(|since| *since = index.max(*since));
    }
}

impl RegionState {
    pub fn adopt(&mut self, section: SectionTransfer) {
        let SectionTransfer { pos, token, clock, entities, tickets, notes, since, terrain, .. } = section;
        // A gateway that has been watching these chunks takes them for unedited.
        for chunk in notes.keys().filter_map(NoteKey::edited_chunk) {
            self.unshown_terrain.entry(chunk).or_default().insert(None);
        }
        self.sections.insert(pos, token, clock, since, Notes::new(notes));
        terrain.into_iter().for_each(|(chunk, terrain)| self.receive_terrain(chunk, terrain));
        self.chunks.add_section(pos);
        self.admit(entities);
        tickets.into_iter().for_each(|ticket| self.admit_ticket(ticket));
    }

    /// Takes in entities that are in the store already. Each must come with its whole passenger tree.
    pub fn admit(&mut self, entities: Vec<Entity>) {
        self.undo.assert_closed();
        let keys: Vec<EntityKey> = entities.into_iter().map(|entity| self.insert(entity)).collect();
        self.seat_arrivals(&keys);
    }

    /// Takes in a ticket that is in the store already.
    pub fn admit_ticket(&mut self, ticket: LoadedTicket) {
        self.undo.assert_closed();
        self.swap_ticket(ticket.stored.home.pos, ticket.stored.ticket.id.clone(), Some(ticket));
    }

    /// Everything that this region has done to the section must be in a commit. Once that has applied, call
    /// [`SectionTransfer::committed_by`].
    pub fn give_up(&mut self, pos: SectionPos) -> Option<SectionTransfer> {
        self.undo.assert_closed();
        let clock = self.clock(pos);
        let SectionState { token, entities, tickets, notes, since, .. } = self.sections.remove(pos)?;
        let extract = |key| Entity { riders: Default::default(), ..self.extract(key) };
        let entities = entities.into_values().map(extract).collect();
        let tickets: Vec<_> = tickets.into_values().collect();
        tickets
            .iter()
            .for_each(|it| self.chunks.remove_ticket(it.stored.ticket.rect, it.stored.ticket.level));
        let loaded = self.chunks.remove_section(pos).into_iter();
        let terrain = loaded.filter_map(|chunk| Some((chunk, self.terrains.remove(chunk)?))).collect();
        Some(SectionTransfer {
            pos,
            token,
            clock,
            entities,
            tickets,
            notes: notes.into_map(),
            since,
            terrain,
            routes: Vec::new(),
        })
    }
}
