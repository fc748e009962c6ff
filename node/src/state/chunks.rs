//! For each chunk: which entities are in it, how many tickets reach it, and its terrain.

use std::{any::Any, cell::Cell, collections::BTreeMap};

use super::{
    entities::Slot,
    grid::{ChunkGrid, GridCell},
};
use marchland_shared::model::{ChunkPos, ChunkRect, Level, SectionPos, SectionSize};

/// A game's `Chunk`.
pub type Terrain = Box<dyn Any + Send + Sync>;

/// How long chunks stay loaded after work that waits for them last asked.
const KEEP_TICKS: u32 = 100;

#[derive(Default)]
enum Generation {
    #[default]
    Absent,
    /// With the number of the order, so that the answer to an older order is not taken for this one's.
    Ordered(u64),
    Ready(Terrain),
}

#[derive(Default)]
struct Chunk {
    entities: Vec<Slot>,
    ticking_tickets: u32,
    /// Counts tickets of either level, and ticking tickets that spread here from a neighbour.
    tickets: u32,
    /// From the middle of the ticket that first needed this chunk, in chunks.
    distance: u32,
    terrain: Generation,
    /// The value of [`Chunks::losses`] when all the terrain around this chunk was last found to be there.
    surrounded: Cell<u64>,
}

impl Chunk {
    /// Whether it has terrain, or an order for that, just if a ticket needs it.
    fn is_settled(&self) -> bool {
        (self.tickets == 0) == matches!(self.terrain, Generation::Absent)
    }
}

impl GridCell for Chunk {
    #[inline]
    fn is_blank(&self) -> bool {
        self.tickets == 0 && self.entities.is_empty() && matches!(self.terrain, Generation::Absent)
    }
}

/// A chunk whose terrain is to be generated.
pub struct Needed {
    pub order: u64,
    pub chunk: ChunkPos,
    pub tickets: u32,
    pub distance: u32,
}

pub struct Chunks {
    size: SectionSize,
    /// How far a ticking ticket spreads as a loaded one, in chunks. `None` if the game has no terrain.
    spread: Option<u32>,
    all: ChunkGrid<Chunk>,
    /// How many tickets reach into each section. A ticket's spread stays within the region's buffer.
    wanted: BTreeMap<SectionPos, u32>,
    /// The sections that have come into `wanted` or left it, some of them more than once.
    wanted_changes: Vec<SectionPos>,
    /// Counts, from 1, the times that terrain has been taken from under a ticket.
    losses: u64,
    /// By slot: the entity's chunk was ticking, and has not stopped since. This saves a look-up on each tick.
    known_to_tick: Vec<bool>,
    /// Where terrain may have to be ordered or dropped.
    to_review: Vec<ChunkRect>,
    last_order: u64,
    /// Orders for chunks that have left with their sections, until they are cancelled.
    abandoned: Vec<u64>,
    /// The corners of each rectangle that is kept loaded without a ticket, and the ticks that it has left.
    kept: BTreeMap<(ChunkPos, ChunkPos), u32>,
}

impl Chunks {
    pub(super) fn new(size: SectionSize, spread: Option<u32>) -> Self {
        let (all, wanted, known_to_tick, to_review, kept) = Default::default();
        Self {
            size,
            spread,
            all,
            wanted,
            wanted_changes: Vec::new(),
            losses: 1,
            known_to_tick,
            to_review,
            last_order: 0,
            abandoned: Vec::new(),
            kept,
        }
    }
}

/// Entities.
impl Chunks {
    #[inline]
    pub fn entities(&self, pos: ChunkPos) -> &[Slot] {
        self.all.get(pos).map_or(&[], |chunk| &chunk.entities)
    }

    /// Adds an entity to the end of a chunk's list, or back at the `place` that [`Self::leave`] took it from.
    pub(super) fn enter(&mut self, pos: ChunkPos, slot: Slot, place: Option<usize>) {
        self.all.edit(pos, |chunk| {
            let last = chunk.entities.len();
            chunk.entities.push(slot);
            chunk.entities.swap(place.unwrap_or(last), last);
        });
    }

    /// Returns the place that the entity had in the chunk's list.
    pub(super) fn leave(&mut self, pos: ChunkPos, slot: Slot) -> Option<usize> {
        self.known_to_tick.get_mut(slot.index()).into_iter().for_each(|known| *known = false);
        self.all.edit(pos, |chunk| {
            let place = chunk.entities.iter().position(|other| *other == slot)?;
            chunk.entities.swap_remove(place);
            Some(place)
        })
    }
}

/// Tickets.
impl Chunks {
    /// Whether a ticket would have a chunk tick, once its terrain is there.
    pub fn is_awake(&self, pos: ChunkPos) -> bool {
        self.all.get(pos).is_some_and(|chunk| chunk.ticking_tickets > 0)
    }

    /// Whether a chunk is awake, and the terrain of every chunk that its entities can reach is there.
    pub fn is_ticking(&self, pos: ChunkPos) -> bool {
        let Some(chunk) = self.all.get(pos).filter(|chunk| chunk.ticking_tickets > 0) else { return false };
        let Some(spread) = self.spread.filter(|_| chunk.surrounded.get() != self.losses) else { return true };
        let surrounded = ChunkRect::around(pos, spread).chunks().all(|near| self.terrain(near).is_some());
        surrounded.then(|| chunk.surrounded.set(self.losses)).is_some()
    }

    /// [`Self::is_ticking`] for the chunk of the entity in `slot`, which remembers a yes.
    #[inline]
    pub(super) fn is_ticking_for(&mut self, slot: Slot, pos: ChunkPos) -> bool {
        if self.known_to_tick.len() <= slot.index() {
            self.known_to_tick.resize(slot.index() + 1, false);
        }
        if !self.known_to_tick[slot.index()] {
            self.known_to_tick[slot.index()] = self.is_ticking(pos);
        }
        self.known_to_tick[slot.index()]
    }

    pub fn loaded_count(&self) -> usize {
        self.all
            .pages()
            .flat_map(|page| self.all.used_in(page.rect()))
            .filter(|(_, it)| it.tickets > 0)
            .count()
    }

    /// The sections that should be active, each with the number of tickets that reach into it.
    pub fn wanted(&self) -> &BTreeMap<SectionPos, u32> {
        &self.wanted
    }

    pub(super) fn take_wanted_changes(&mut self) -> Vec<SectionPos> {
        std::mem::take(&mut self.wanted_changes)
    }

    pub(super) fn add_ticket(&mut self, rect: ChunkRect, level: Level) {
        self.count_ticket(rect, None, level, 1);
    }

    pub(super) fn remove_ticket(&mut self, rect: ChunkRect, level: Level) {
        self.count_ticket(rect, None, level, -1);
    }

    /// Replaces an entity's ticket. This costs only the strips of chunks in which the two differ.
    pub(super) fn move_ticket(&mut self, from: Option<ChunkRect>, to: Option<ChunkRect>) {
        to.into_iter().for_each(|rect| self.count_ticket(rect, from, Level::Ticking, 1));
        from.into_iter().for_each(|rect| self.count_ticket(rect, to, Level::Ticking, -1));
    }

    pub(super) fn keep_loaded(&mut self, rect: ChunkRect) {
        if self.kept.insert((rect.min, rect.max), KEEP_TICKS).is_none() {
            self.add_ticket(rect, Level::Loaded);
        }
    }

    /// In how many ticks [`Self::age_kept`] will next let go of something.
    pub fn kept_for(&self) -> Option<u32> {
        self.kept.values().min().copied()
    }

    /// Call as ticks pass. Lets go of what [`Self::keep_loaded`] has not been asked for lately.
    pub(super) fn age_kept(&mut self, ticks: u32) {
        self.kept.values_mut().for_each(|left| *left = left.saturating_sub(ticks));
        for ((min, max), _) in self.kept.extract_if(.., |_, left| *left == 0).collect::<Vec<_>>() {
            self.remove_ticket(ChunkRect { min, max }, Level::Loaded);
        }
    }

    /// Counts a ticket in or out, except for the chunks that a ticket over `except` would count for too.
    fn count_ticket(&mut self, rect: ChunkRect, except: Option<ChunkRect>, level: Level, by: i32) {
        let (ticks, has_terrain) = (level == Level::Ticking, self.has_terrain());
        let add = |count: &mut u32| *count = count.checked_add_signed(by).expect("a ticket is removed once");
        let spread = self.spread.filter(|_| ticks).unwrap_or(0);
        let middle = ChunkPos { x: rect.min.x.midpoint(rect.max.x), z: rect.min.z.midpoint(rect.max.z) };
        let count_ticking = |this: &mut Self| {
            for strip in rect.without(except).filter(|_| ticks) {
                this.all.edit_rect(strip, |_, chunk| {
                    add(&mut chunk.ticking_tickets);
                    if chunk.ticking_tickets == 0 {
                        // The terrain around a chunk that sleeps may go.
                        chunk.surrounded.set(0);
                        for slot in &chunk.entities {
                            this.known_to_tick
                                .get_mut(slot.index())
                                .into_iter()
                                .for_each(|known| *known = false);
                        }
                    }
                });
            }
        };
        // A chunk with no ticket is blank, and may be freed. So it counts as ticking only while it has one.
        (by < 0).then(|| count_ticking(self));
        for strip in rect.grown(spread).without(except.map(|except| except.grown(spread))) {
            let mut needs_review = false;
            self.all.edit_rect(strip, |pos, chunk| {
                let first = chunk.tickets == 0;
                if first {
                    chunk.distance = pos.distance(middle);
                }
                add(&mut chunk.tickets);
                needs_review |= first || chunk.tickets == 0;
            });
            self.to_review.extend((has_terrain && needs_review).then_some(strip));
        }
        (by > 0).then(|| count_ticking(self));
        let is_in_both =
            |section: &SectionPos| except.is_some_and(|it| it.overlap(self.size.rect(*section)).is_some());
        for section in self.size.covering(rect).filter(|section| !is_in_both(section)) {
            let tickets = self.wanted.entry(section).or_default();
            self.wanted_changes.extend((*tickets == 0).then_some(section));
            add(tickets);
            if *tickets == 0 {
                self.wanted.remove(&section);
                self.wanted_changes.push(section);
            }
        }
    }
}

/// Terrain.
impl Chunks {
    pub fn has_terrain(&self) -> bool {
        self.spread.is_some()
    }

    /// How many chunks around its own an entity needs to tick, if the game has terrain.
    pub fn spread(&self) -> Option<u32> {
        self.spread
    }

    pub fn terrain(&self, pos: ChunkPos) -> Option<&Terrain> {
        if let Generation::Ready(terrain) = &self.all.get(pos)?.terrain { Some(terrain) } else { None }
    }

    pub(super) fn terrain_mut(&mut self, pos: ChunkPos) -> Option<&mut Terrain> {
        if let Generation::Ready(terrain) = &mut self.all.get_mut(pos)?.terrain {
            Some(terrain)
        } else {
            None
        }
    }

    /// Drops the terrain that no ticket needs. Returns what to order, and the numbers of the orders to cancel.
    pub(super) fn review(&mut self, is_owned: impl Fn(ChunkPos) -> bool) -> (Vec<Needed>, Vec<u64>) {
        let (mut needed, mut cancelled, mut last_order) =
            (Vec::new(), std::mem::take(&mut self.abandoned), self.last_order);
        for rect in std::mem::take(&mut self.to_review) {
            self.all.edit_used(rect, |pos, chunk| {
                // Only a section that is here has terrain or orders, since it takes them along when it leaves.
                if chunk.is_settled() {
                    return;
                }
                if chunk.tickets == 0 || !is_owned(pos) {
                    if let Generation::Ordered(order) = std::mem::take(&mut chunk.terrain) {
                        cancelled.push(order);
                    }
                } else if let Generation::Absent = chunk.terrain {
                    last_order += 1;
                    chunk.terrain = Generation::Ordered(last_order);
                    needed.push(Needed {
                        order: last_order,
                        chunk: pos,
                        tickets: chunk.tickets,
                        distance: chunk.distance,
                    });
                }
            });
        }
        self.last_order = last_order;
        (needed, cancelled)
    }

    pub(super) fn awaits(&self, pos: ChunkPos, order: u64) -> bool {
        self.all
            .get(pos)
            .is_some_and(|it| matches!(it.terrain, Generation::Ordered(number) if number == order))
    }

    pub(super) fn receive(&mut self, pos: ChunkPos, terrain: Terrain) {
        self.all.edit(pos, |chunk| chunk.terrain = Generation::Ready(terrain));
    }

    /// Takes in whatever terrain has come with a section.
    pub(super) fn add_section(&mut self, section: SectionPos, terrain: Vec<(ChunkPos, Terrain)>) {
        for (pos, terrain) in terrain {
            self.all.edit(pos, |chunk| chunk.terrain = Generation::Ready(terrain));
        }
        self.to_review.extend(self.has_terrain().then(|| self.size.rect(section)));
    }

    /// Takes out the terrain of a section that is leaving.
    pub(super) fn remove_section(&mut self, section: SectionPos) -> Vec<(ChunkPos, Terrain)> {
        let (mut taken, mut was_needed) = (Vec::new(), false);
        self.all.edit_used(self.size.rect(section), |pos, chunk| match std::mem::take(&mut chunk.terrain) {
            Generation::Ready(terrain) => {
                was_needed |= chunk.tickets > 0;
                taken.push((pos, terrain));
            }
            Generation::Ordered(order) => self.abandoned.push(order),
            Generation::Absent => {}
        });
        if was_needed {
            self.losses += 1;
            self.known_to_tick.clear();
        }
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_into_the_next_chunk_touches_one_strip_at_either_end() {
        let mut chunks = Chunks::new(SectionSize::default(), Some(1));
        let [from, to] = [0, 1].map(|x| ChunkRect::around(ChunkPos { x, z: 0 }, 8));
        chunks.move_ticket(None, Some(from));
        assert_eq!(chunks.review(|_| true).0.len(), 19 * 19);

        chunks.move_ticket(Some(from), Some(to));
        assert_eq!(chunks.to_review.iter().flat_map(|rect| rect.chunks()).count(), 2 * 19);
        let (needed, cancelled) = chunks.review(|_| true);
        assert_eq!((needed.len(), cancelled.len()), (19, 19));
        assert!(needed.iter().all(|it| it.chunk.x == 10));
    }
}
