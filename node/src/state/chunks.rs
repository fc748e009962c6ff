//! For each chunk: how many tickets reach it, and whether its terrain is there.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use marchland_shared::model::{ChunkPos, ChunkRect, Level, SectionPos, SectionSize};

use super::grid::{ChunkGrid, GridCell};

/// How long chunks stay loaded after work that waits for them last asked.
const KEEP_TICKS: u32 = 100;
/// Chunks share this many epochs. In a crowd some chunk falls asleep on every tick, so one epoch would never last.
const EPOCHS: usize = 256;

#[inline]
fn epoch_index(pos: ChunkPos) -> usize {
    (pos.x.rem_euclid(16) * 16 + pos.z.rem_euclid(16)) as usize
}

#[derive(Default)]
enum Generation {
    #[default]
    Absent,
    /// With the number of the order, so that the answer to an older order is not taken for this one's.
    Ordered(u64),
    Ready,
}

#[derive(Default)]
struct Chunk {
    ticking_tickets: u32,
    /// Counts tickets of either level, and ticking tickets that spread here from a neighbour.
    tickets: u32,
    /// From the middle of the ticket that first needed this chunk, in chunks.
    distance: u32,
    terrain: Generation,
    /// The value of [`Chunks::losses`] when this chunk was last found to tick, or 0 if it has slept since.
    found_ticking: AtomicU64,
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
        self.tickets == 0 && matches!(self.terrain, Generation::Absent)
    }
}

/// A chunk whose terrain is to be generated.
pub struct Needed {
    pub order: u64,
    pub chunk: ChunkPos,
    pub tickets: u32,
    pub distance: u32,
}

/// What [`Chunks::review`] has found.
#[derive(Default)]
pub struct Review {
    pub needed: Vec<Needed>,
    /// The numbers of orders.
    pub cancelled: Vec<u64>,
    /// The chunks whose terrain is to be dropped.
    pub unneeded: Vec<ChunkPos>,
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
    /// Counts the times that a chunk which was found to tick has fallen asleep, by [`epoch_index`].
    sleeps: Box<[u64; EPOCHS]>,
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
        let (all, wanted, to_review, kept) = Default::default();
        Self {
            size,
            spread,
            all,
            wanted,
            wanted_changes: Vec::new(),
            losses: 1,
            sleeps: Box::new([0; EPOCHS]),
            to_review,
            last_order: 0,
            abandoned: Vec::new(),
            kept,
        }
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
        if chunk.found_ticking.load(Relaxed) != self.losses {
            return self
                .is_surrounded(pos)
                .then(|| chunk.found_ticking.store(self.losses, Relaxed))
                .is_some();
        }
        true
    }

    /// Whether the terrain of every chunk that a chunk's entities can reach is there.
    pub(super) fn is_surrounded(&self, pos: ChunkPos) -> bool {
        self.spread
            .is_none_or(|spread| ChunkRect::around(pos, spread).chunks().all(|near| self.is_ready(near)))
    }

    /// A chunk that was [found to tick](Self::is_ticking) goes on ticking for as long as this stays the same. It is never 0.
    #[inline]
    pub(super) fn epoch(&self, pos: ChunkPos) -> u64 {
        self.losses + self.sleeps[epoch_index(pos)]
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

    /// Keeps chunks loaded for a few seconds, and `longer` ticks more.
    pub(super) fn keep_loaded(&mut self, rect: ChunkRect, longer: u32) {
        let left = self.kept.entry((rect.min, rect.max)).or_default();
        if std::mem::replace(left, (KEEP_TICKS + longer).max(*left)) == 0 {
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
                this.all.edit_rect(strip, |pos, chunk| {
                    add(&mut chunk.ticking_tickets);
                    if chunk.ticking_tickets == 0 && std::mem::take(chunk.found_ticking.get_mut()) != 0 {
                        this.sleeps[epoch_index(pos)] += 1;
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

    /// Whether a chunk's terrain has been generated, and is in memory.
    pub fn is_ready(&self, pos: ChunkPos) -> bool {
        self.all.get(pos).is_some_and(|chunk| matches!(chunk.terrain, Generation::Ready))
    }

    /// Looks at the chunks whose tickets have changed, for terrain to order or to drop.
    pub(super) fn review(&mut self, is_owned: impl Fn(ChunkPos) -> bool) -> Review {
        let mut review = Review { cancelled: std::mem::take(&mut self.abandoned), ..Review::default() };
        let mut last_order = self.last_order;
        for rect in std::mem::take(&mut self.to_review) {
            self.all.edit_used(rect, |pos, chunk| {
                // Only a section that is here has terrain or orders, since it takes them along when it leaves.
                if chunk.is_settled() {
                    return;
                }
                if chunk.tickets == 0 || !is_owned(pos) {
                    match std::mem::take(&mut chunk.terrain) {
                        Generation::Ordered(order) => review.cancelled.push(order),
                        Generation::Ready => review.unneeded.push(pos),
                        Generation::Absent => {}
                    }
                } else if let Generation::Absent = chunk.terrain {
                    last_order += 1;
                    chunk.terrain = Generation::Ordered(last_order);
                    review.needed.push(Needed {
                        order: last_order,
                        chunk: pos,
                        tickets: chunk.tickets,
                        distance: chunk.distance,
                    });
                }
            });
        }
        self.last_order = last_order;
        review
    }

    pub(super) fn awaits(&self, pos: ChunkPos, order: u64) -> bool {
        self.all
            .get(pos)
            .is_some_and(|it| matches!(it.terrain, Generation::Ordered(number) if number == order))
    }

    pub(super) fn set_ready(&mut self, pos: ChunkPos) {
        self.all.edit(pos, |chunk| chunk.terrain = Generation::Ready);
    }

    pub(super) fn add_section(&mut self, section: SectionPos) {
        self.to_review.extend(self.has_terrain().then(|| self.size.rect(section)));
    }

    /// Forgets the terrain of a section that is leaving. Returns the chunks that had any.
    pub(super) fn remove_section(&mut self, section: SectionPos) -> Vec<ChunkPos> {
        let (mut taken, mut was_needed) = (Vec::new(), false);
        self.all.edit_used(self.size.rect(section), |pos, chunk| match std::mem::take(&mut chunk.terrain) {
            Generation::Ready => {
                was_needed |= chunk.tickets > 0;
                taken.push(pos);
            }
            Generation::Ordered(order) => self.abandoned.push(order),
            Generation::Absent => {}
        });
        self.losses += u64::from(was_needed);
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
        assert_eq!(chunks.review(|_| true).needed.len(), 19 * 19);

        chunks.move_ticket(Some(from), Some(to));
        assert_eq!(chunks.to_review.iter().flat_map(|rect| rect.chunks()).count(), 2 * 19);
        let Review { needed, cancelled, .. } = chunks.review(|_| true);
        assert_eq!((needed.len(), cancelled.len()), (19, 19));
        assert!(needed.iter().all(|it| it.chunk.x == 10));
    }

    #[test]
    fn a_walk_ends_the_epoch_of_the_chunk_that_it_leaves_asleep_and_not_the_walkers_own() {
        let mut chunks = Chunks::new(SectionSize::default(), None);
        let [behind, from, to] = [-8, 0, 1].map(|x| ChunkPos { x, z: 0 });
        chunks.move_ticket(None, Some(ChunkRect::around(from, 8)));
        assert!(chunks.is_ticking(behind) && chunks.is_ticking(to));
        let before = [behind, to].map(|pos| chunks.epoch(pos));

        chunks.move_ticket(Some(ChunkRect::around(from, 8)), Some(ChunkRect::around(to, 8)));
        assert!(!chunks.is_ticking(behind));
        assert_ne!(chunks.epoch(behind), before[0]);
        assert_eq!(chunks.epoch(to), before[1]);
    }
}
