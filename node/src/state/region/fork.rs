//! Forks: a region's state for one thread, with some windows of tiles to itself and the rest frozen.
//!
//! A fork takes every write that a hook can make. Those to its windows apply at once. Those to what is shared are
//! [deferred](super::shared_writes), and apply when it joins its region. The forks of a pass join in order, and the result
//! is as if they had run in that order. So a fork that asks what an earlier one may have changed first waits for its
//! *turn*, which is when all earlier ones have finished.

use std::{
    cell::{Cell, OnceCell},
    collections::BTreeMap,
    time::Duration,
};

use marchland_shared::model::{ChunkPos, ChunkRect, EntityId, SectionPos, Value};

use super::{EditedColumns, RegionState, shared_writes::SharedWrite, undo::Undo};
use crate::state::{
    entities::{EntityKey, Window},
    journal::Journal,
    outbox::Outbox,
    terrains::Terrains,
    tiling::Corner,
};

/// The forks of a pass may use this part of what is left of a limit, between them, without waiting for their turns.
/// So a region can pass such a limit by as much, and refuses nothing that one thread would take.
const FREE_PART: usize = 16;

/// What forks have done that a later one may ask about.
#[derive(Default)]
pub struct Footprint {
    locals: BTreeMap<&'static str, Value>,
    /// Entities that may have come into the world or left it, each with whether it is there.
    presences: BTreeMap<EntityId, bool>,
    /// What their tickets have tick.
    ticking: Vec<ChunkRect>,
    letter_bytes: usize,
    jobs: usize,
}

impl Footprint {
    /// Adds what a later fork has done.
    pub fn add(&mut self, later: Self) {
        self.locals.extend(later.locals);
        self.presences.extend(later.presences);
        self.ticking.extend(later.ticking);
        self.letter_bytes += later.letter_bytes;
        self.jobs += later.jobs;
    }
}

/// Waits for a fork's turn. Returns what the earlier forks have done, and how long it has waited.
pub type WaitForTurn = Box<dyn Fn() -> (Footprint, Duration) + Send>;

/// What a fork has waited for its turn for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TurnFor {
    Local,
    FarEntity,
    Ticket,
    Limit,
}

/// What only a fork has.
pub(super) struct Fork {
    deferred: Vec<SharedWrite>,
    /// What the deferred writes have tick, and how many of them add a job.
    ticking: Vec<ChunkRect>,
    jobs: usize,
    /// The values that it has set, each with the section to store it in if it is new.
    locals: BTreeMap<&'static str, (Value, SectionPos)>,
    /// How often it has set one, even if that was undone.
    locals_set: u64,
    /// As in a [`Footprint`], for the windows that it has closed.
    presences: BTreeMap<EntityId, bool>,
    forks_in_pass: usize,
    /// How many bytes of letters the region could still send when the pass began.
    letter_room: usize,
    wait_for_turn: WaitForTurn,
    earlier: OnceCell<Footprint>,
    waited: Cell<Option<(TurnFor, Duration)>>,
    has_strayed: bool,
}

impl Fork {
    pub fn defer(&mut self, write: SharedWrite) {
        self.ticking.extend(write.has_tick());
        self.jobs += usize::from(matches!(write, SharedWrite::AddJob(..)));
        self.deferred.push(write);
    }

    #[inline]
    pub fn mark(&self) -> usize {
        self.deferred.len()
    }

    /// A count that grows with each write that will reach the journal only when the fork joins.
    pub fn writes(&self) -> u64 {
        self.deferred.len() as u64 + self.locals_set
    }

    /// Forgets the writes that were deferred after the mark.
    pub fn rewind(&mut self, mark: usize) {
        for write in self.deferred.drain(mark..) {
            write.has_tick().and_then(|_| self.ticking.pop());
            self.jobs -= usize::from(matches!(write, SharedWrite::AddJob(..)));
        }
    }

    pub fn swap_local(
        &mut self,
        name: &'static str,
        value: Option<(Value, SectionPos)>,
    ) -> Option<(Value, SectionPos)> {
        match value {
            Some(value) => self.locals.insert(name, value),
            None => self.locals.remove(name),
        }
    }

    fn earlier(&self, cause: TurnFor) -> &Footprint {
        self.earlier.get_or_init(|| {
            let (earlier, waited) = (self.wait_for_turn)();
            self.waited.set(Some((cause, waited)));
            earlier
        })
    }

    /// Whether the fork may use `own` of the `room` that was left when the pass began.
    fn allows(&self, own: usize, room: usize, of_earlier: fn(&Footprint) -> usize) -> bool {
        own <= room / FREE_PART / self.forks_in_pass || own + of_earlier(self.earlier(TurnFor::Limit)) <= room
    }

    pub fn allows_letters(&self, bytes: usize) -> bool {
        self.allows(bytes, self.letter_room, |earlier| earlier.letter_bytes)
    }

    /// The jobs of a pass all count against a section's `room`, wherever they are.
    pub fn allows_another_job(&self, room: usize) -> bool {
        self.allows(self.jobs + 1, room, |earlier| earlier.jobs)
    }
}

/// A fork that has finished. It holds nothing that is frozen.
pub struct ForkResult {
    windows: Vec<Window>,
    terrains: Terrains,
    deferred: Vec<SharedWrite>,
    locals: BTreeMap<&'static str, (Value, SectionPos)>,
    outbox: Outbox,
    unshown_terrain: EditedColumns,
    journal: Journal,
}

/// In a region.
impl RegionState {
    /// Call before a tick's first pass.
    pub fn begin_round(&mut self) {
        self.entities.begin_round();
    }

    pub(in crate::state) fn take_out_of_tiles(&mut self) {
        self.entities.take_out_of_tiles();
    }

    /// Whether an entity is listed, has yet to tick in this round, and has room to. It then counts as having ticked.
    #[inline]
    pub fn begin_tick(&mut self, key: EntityKey) -> bool {
        self.has_room_for_any_hook(key) && self.entities.mark_ticked(key)
    }

    /// Lends the windows of some corners. Nothing may be done with the region until all of a pass's forks have finished.
    pub fn fork(
        &mut self,
        corners: &[Corner],
        forks_in_pass: usize,
        wait_for_turn: WaitForTurn,
    ) -> (Self, Vec<Window>) {
        let (deferred, ticking, locals, presences, earlier, waited) = Default::default();
        let fork = Fork {
            deferred,
            ticking,
            jobs: 0,
            locals,
            locals_set: 0,
            presences,
            forks_in_pass,
            letter_room: self.outbox.room(),
            wait_for_turn,
            earlier,
            waited,
            has_strayed: false,
        };
        let (outbox, unshown_terrain, journal, undo, searched) = Default::default();
        let state = Self {
            world: self.world,
            size: self.size,
            entities: self.entities.fork(),
            terrains: self.terrains.lend(corners),
            sections: self.sections.freeze(),
            chunks: self.chunks.freeze(),
            local_homes: self.local_homes.clone(),
            globals: self.globals.clone(),
            globals_changed: false,
            outbox,
            unshown_terrain,
            journal,
            undo,
            searched,
            fork: Some(fork.into()),
        };
        (state, corners.iter().map(|corner| self.entities.lend(*corner)).collect())
    }

    pub fn join(&mut self, mut result: ForkResult) {
        result.windows.iter_mut().for_each(|window| self.entities.take_back(window));
        self.terrains.take_back(result.terrains);
        self.journal.append(result.journal);
        self.outbox.append(result.outbox);
        for (chunk, columns) in result.unshown_terrain {
            self.unshown_terrain.entry(chunk).or_default().extend(columns);
        }
        result.deferred.into_iter().for_each(|write| self.write_shared(write));
        result.locals.into_iter().for_each(|(name, (value, near))| self.put_local(name, value, near));
    }
}

/// In a fork.
impl RegionState {
    pub fn open_window(&mut self, window: &mut Window) {
        self.entities.swap_window(window);
    }

    /// `window` is what was given to [`Self::open_window`].
    pub fn close_window(&mut self, window: &mut Window) {
        self.entities.swap_window(window);
        self.fork.iter_mut().for_each(|fork| fork.presences.extend(window.presences()));
    }

    /// Also returns the fork's footprint. If it has had its turn, that includes the earlier forks'.
    pub fn finish(self, windows: Vec<Window>) -> (ForkResult, Footprint) {
        let Self { fork, terrains, outbox, unshown_terrain, journal, .. } = self;
        let Fork { deferred, ticking, jobs, locals, presences, earlier, .. } =
            *fork.expect("only a fork finishes");
        let (mut footprint, letter_bytes) = (earlier.into_inner().unwrap_or_default(), outbox.bytes());
        let values = locals.iter().map(|(name, (value, _))| (*name, value.clone())).collect();
        footprint.add(Footprint { locals: values, presences, ticking, letter_bytes, jobs });
        (ForkResult { windows, terrains, deferred, locals, outbox, unshown_terrain, journal }, footprint)
    }

    /// What the fork has waited for its turn for and how long, if it has since this was last called.
    pub fn take_wait(&self) -> Option<(TurnFor, Duration)> {
        self.fork.as_ref()?.waited.take()
    }

    /// Takes an entity out of every hook's sight. Unless it `stays_in_region`, the region no longer [holds](Self::holds) it.
    pub(in crate::state) fn lift_one(&mut self, key: EntityKey, stays_in_region: bool) {
        self.undo.assert_closed();
        self.entities.set_listed(key, false);
        self.entities.reindex(self[key].id, stays_in_region);
    }

    pub(in crate::state) fn put_down_one(&mut self, key: EntityKey) {
        self.undo.assert_closed();
        self.entities.set_listed(key, true);
    }

    /// Whether an entity is listed, and may mount another without its reach leaving the window.
    #[inline]
    pub fn has_room_for_any_hook(&self, key: EntityKey) -> bool {
        self.entities.is_listed(key) && self.entities.has_room(self[key].chunk, 2)
    }

    /// Call when a hook has moved its entity. If its reach has left the window, it sees too little from then on.
    pub(in crate::state) fn check_room(&mut self, key: EntityKey) {
        let has_room = self.entities.has_room(self[key].chunk, 1);
        self.fork.iter_mut().for_each(|fork| fork.has_strayed |= !has_room);
    }

    /// Whether a hook's reach has left the window, so that the hook must be undone, and run after the pass.
    #[inline]
    pub fn has_strayed(&self) -> bool {
        self.fork.as_ref().is_some_and(|fork| fork.has_strayed)
    }

    /// [`Self::has_strayed`], which is false afterwards.
    #[inline]
    pub fn take_strayed(&mut self) -> bool {
        self.fork.as_mut().is_some_and(|fork| std::mem::take(&mut fork.has_strayed))
    }
}

/// Reads whose answers another fork can change.
impl RegionState {
    /// Whether the region holds an entity that is not an offline character.
    pub fn holds(&self, id: EntityId) -> bool {
        let of_earlier = || self.fork.as_ref()?.earlier(TurnFor::FarEntity).presences.get(&id).copied();
        self.own_presence(id).or_else(of_earlier).unwrap_or_else(|| self.entities.is_indexed_in_the_world(id))
    }

    /// [`Self::holds`] with no wait. It may miss what another fork of this pass has done.
    pub fn held_lately(&self, id: EntityId) -> bool {
        self.own_presence(id).unwrap_or_else(|| self.entities.is_indexed_in_the_world(id))
    }

    fn own_presence(&self, id: EntityId) -> Option<bool> {
        let at_hand = self.key(id).filter(|key| self.entities.is_listed(*key)).map(|_| true);
        at_hand
            .or_else(|| self.entities.presence_in_window(id))
            .or_else(|| self.fork.as_ref()?.presences.get(&id).copied())
    }

    /// One of the region's own values, if this is a fork and that has been set in this pass.
    pub(in crate::state) fn local_set_in_pass(&self, name: &str) -> Option<&Value> {
        let fork = self.fork.as_ref()?;
        fork.locals
            .get(name)
            .map(|(value, _)| value)
            .or_else(|| fork.earlier(TurnFor::Local).locals.get(name))
    }

    /// Sets one of the region's own values. One that it does not have yet is stored in the section `near`.
    pub fn set_local(&mut self, name: &'static str, value: Value, near: SectionPos) {
        let Some(fork) = &mut self.fork else { return self.put_local(name, value, near) };
        let near = fork.locals.get(name).map_or(near, |(_, first)| *first);
        let old = fork.swap_local(name, Some((value, near)));
        fork.locals_set += 1;
        self.undo.keep(|| Undo::ForkLocal(name, old.map(Box::new)));
    }

    /// Whether a chunk ticks, with all the terrain that its entities can reach. The tickets of this pass count.
    pub fn is_chunk_ticking(&self, chunk: ChunkPos) -> bool {
        let for_earlier = |fork: &Fork| {
            self.chunks.is_surrounded(chunk)
                && fork.earlier(TurnFor::Ticket).ticking.iter().any(|rect| rect.contains(chunk))
        };
        self.chunks.is_ticking(chunk)
            || self.is_ticking_for_fork(chunk)
            || self.fork.as_deref().is_some_and(for_earlier)
    }

    #[inline]
    pub(super) fn is_ticking_for_fork(&self, chunk: ChunkPos) -> bool {
        self.fork.as_ref().is_some_and(|fork| fork.ticking.iter().any(|rect| rect.contains(chunk)))
            && self.chunks.is_surrounded(chunk)
    }
}
