//! A node's copy of the chunks that its players see in one region.
//!
//! Time passes in *rounds*. A round takes in one batch, or several if the node has fallen behind, and ends once every
//! viewer has had its turn. The picture lists what the round has changed, so that a viewer need look at nothing else.

use std::sync::Arc;

use marchland_shared::model::{ChunkPos, ChunkRect, EntityId, Progress};
use rustc_hash::{FxHashMap, FxHashSet};

use super::pictured::Pictured;
use crate::{
    line::{Batch, ChunkEdit, Pose},
    state::{ChunkGrid, GridCell, PagePos},
};

#[derive(Default)]
pub struct Cell {
    /// By slot.
    pub entities: Vec<u32>,
    /// The last round in which one of its entities came, went or changed.
    pub changed_in: u64,
    stamp: u64,
    terrain: Option<Arc<str>>,
    /// The region has been asked for the terrain, and has yet to answer.
    is_asked: bool,
}

impl GridCell for Cell {
    fn is_blank(&self) -> bool {
        self.entities.is_empty()
            && self.changed_in == 0
            && self.stamp == 0
            && self.terrain.is_none()
            && !self.is_asked
    }
}

/// What the round has changed in one page of chunks.
#[derive(Default)]
pub struct PageNews {
    /// The chunks in which an entity has come, gone, moved or changed.
    pub chunks: Vec<ChunkPos>,
    /// The entities that have come, gone, or done anything but go on by their velocity. Some are here twice.
    pub slots: Vec<u32>,
    /// The entities that have only drifted into another chunk, each with the chunks that it came from and went to.
    pub crossings: Vec<(u32, ChunkPos, ChunkPos)>,
    /// The entities that every player could see in a chunk when the round began, and that are no longer so.
    pub departed: Vec<(ChunkPos, EntityId)>,
    /// In order, each with the stamp that its chunk had before.
    pub edits: Vec<(u64, ChunkEdit)>,
}

pub struct Picture {
    /// By slot.
    entities: Vec<Option<Box<Pictured>>>,
    cells: ChunkGrid<Cell>,
    /// It is only looked up, so its order affects nothing.
    news: FxHashMap<PagePos, PageNews>,
    wanted: Vec<ChunkPos>,
    /// How many of the entities are of a class that is seen only nearby.
    short_ranged: usize,
    round: u64,
    tick: u64,
    saved_by: Progress,
    is_incomplete: bool,
    /// Whether a chunk counts as changed when an entity only drifts within it.
    notes_drift: bool,
}

impl Picture {
    pub fn new() -> Self {
        let (entities, cells, news, wanted, saved_by) = Default::default();
        Self {
            entities,
            cells,
            news,
            wanted,
            short_ranged: 0,
            round: 1,
            tick: 0,
            saved_by,
            is_incomplete: true,
            notes_drift: false,
        }
    }

    /// Call before a viewer of version 1 or 2 looks at it. Those send every step, and so need to hear of each.
    pub fn note_drift(&mut self) {
        self.notes_drift = true;
    }

    pub fn round(&self) -> u64 {
        self.round
    }

    pub fn tick(&self) -> u64 {
        self.tick
    }

    /// As of the last batch.
    pub fn saved_by(&self) -> Progress {
        self.saved_by
    }

    /// Whether some entities that players should see have yet to come.
    pub fn is_incomplete(&self) -> bool {
        self.is_incomplete
    }

    /// Whether any entity is of a class that is seen only nearby.
    pub fn has_short_ranges(&self) -> bool {
        self.short_ranged > 0
    }

    #[inline]
    pub fn entity(&self, slot: u32) -> Option<&Pictured> {
        self.entities.get(slot as usize)?.as_deref()
    }

    pub fn entities_in(&self, chunk: ChunkPos) -> impl Iterator<Item = (u32, &Pictured)> {
        let slots = self.cells.get(chunk).into_iter().flat_map(|cell| &cell.entities);
        slots.filter_map(|slot| Some((*slot, self.entity(*slot)?)))
    }

    /// The chunks of a rectangle that hold anything, or have lately.
    pub fn cells_in(&self, rect: ChunkRect) -> impl Iterator<Item = (ChunkPos, &Cell)> {
        self.cells.used_in(rect)
    }

    /// What the round has changed in a rectangle, and near it.
    pub fn news_near(&self, rect: ChunkRect) -> impl Iterator<Item = &PageNews> {
        PagePos::covering(rect).filter_map(|page| self.news.get(&page))
    }

    pub fn stamp(&self, chunk: ChunkPos) -> u64 {
        self.cells.get(chunk).map_or(0, |cell| cell.stamp)
    }

    /// A chunk's stamp and its JSON. If the picture lacks that, it is asked for when the round ends.
    pub fn terrain(&mut self, chunk: ChunkPos) -> Option<(u64, Arc<str>)> {
        match self.cells.get(chunk) {
            Some(Cell { stamp, terrain: Some(json), .. }) => return Some((*stamp, json.clone())),
            Some(cell) if cell.is_asked => {}
            _ => {
                self.cells.edit(chunk, |cell| cell.is_asked = true);
                self.wanted.push(chunk);
            }
        }
        None
    }

    /// Returns the chunks whose terrain the region is to be asked for.
    pub fn end_round(&mut self) -> Vec<ChunkPos> {
        self.round += 1;
        self.news.clear();
        std::mem::take(&mut self.wanted)
    }

    /// Forgets the terrain of chunks that are far from all of these rectangles. The region removes their entities.
    pub fn keep_only(&mut self, views: impl Iterator<Item = ChunkRect>) {
        let kept: FxHashSet<_> = views.flat_map(PagePos::covering).collect();
        for page in self.cells.pages().filter(|page| !kept.contains(page)).collect::<Vec<_>>() {
            self.cells.edit_used(page.rect(), |_, cell| {
                *cell = Cell { entities: std::mem::take(&mut cell.entities), ..Cell::default() }
            });
        }
    }

    pub fn apply(&mut self, batch: Batch) {
        let Batch { tick, saved_by, incomplete, left, arrived, steered, changed, edits, terrain, .. } = batch;
        (self.tick, self.saved_by, self.is_incomplete) = (tick, saved_by, incomplete);
        left.into_iter().for_each(|slot| self.remove(slot));
        for (slot, sighting) in arrived {
            self.remove(slot);
            let entity = Pictured::new(sighting, self.round, tick);
            self.short_ranged += usize::from(entity.sight.within.is_some());
            self.enter(slot, entity.chunk(), true);
            self.entities.resize_with(self.entities.len().max(slot as usize + 1), || None);
            self.entities[slot as usize] = Some(entity.into());
        }
        for (slot, pose) in steered {
            self.pose(slot, pose, true);
        }
        for slot in 0..self.entities.len() as u32 {
            if let Some(pose) = self.entity(slot).and_then(|entity| entity.drifted(tick)) {
                self.pose(slot, pose, false);
            }
        }
        for (slot, details) in changed {
            self.change(slot, true, |entity, round| entity.apply(&details, round, saved_by.checkpoints));
        }
        edits.into_iter().for_each(|edit| self.edit(edit));
        for (chunk, terrain) in terrain {
            terrain.iter().for_each(|it| self.edit(ChunkEdit { chunk, stamp: it.stamp, tiles: Vec::new() }));
            self.cells.edit(chunk, |cell| {
                (cell.terrain, cell.is_asked) = (terrain.map(|it| it.json.into()), false)
            });
        }
    }

    fn pose(&mut self, slot: u32, pose: Pose, is_steered: bool) {
        let (tick, checkpoint) = (self.tick, self.saved_by.checkpoints);
        self.change(slot, is_steered, |entity, round| entity.set_pose(pose, round, tick, checkpoint));
    }

    /// Changes an entity, and notes that in the round's news. One that has only drifted is not `is_notable`.
    fn change(&mut self, slot: u32, is_notable: bool, change: impl FnOnce(&mut Pictured, u64)) {
        let Some(Some(entity)) = self.entities.get_mut(slot as usize) else { return };
        let (id, from, was_restricted) = (entity.id, entity.chunk(), entity.is_restricted());
        change(entity, self.round);
        let chunk = entity.chunk();
        if (chunk, entity.is_restricted()) == (from, was_restricted) {
            if is_notable || self.notes_drift {
                self.note(chunk, is_notable.then_some(slot));
            }
            return;
        }
        let was_common = entity.place_anew(self.round) && !was_restricted;
        let is_notable = is_notable || entity.sight.within.is_some();
        self.leave(slot, from, was_common.then_some(id), is_notable);
        self.enter(slot, chunk, is_notable);
        if !is_notable {
            let pages =
                [Some(PagePos::of(from)), Some(PagePos::of(chunk)).filter(|page| *page != PagePos::of(from))];
            pages
                .into_iter()
                .flatten()
                .for_each(|page| self.news.entry(page).or_default().crossings.push((slot, from, chunk)));
        }
    }

    fn remove(&mut self, slot: u32) {
        if let Some(mut entity) = self.entities.get_mut(slot as usize).and_then(Option::take) {
            let was_common = entity.place_anew(self.round) && !entity.is_restricted();
            self.short_ranged -= usize::from(entity.sight.within.is_some());
            self.leave(slot, entity.chunk(), was_common.then_some(entity.id), true);
        }
    }

    fn enter(&mut self, slot: u32, chunk: ChunkPos, is_notable: bool) {
        self.cells.edit(chunk, |cell| cell.entities.push(slot));
        self.note(chunk, is_notable.then_some(slot));
    }

    fn leave(&mut self, slot: u32, chunk: ChunkPos, departed: Option<EntityId>, is_notable: bool) {
        self.note(chunk, is_notable.then_some(slot));
        self.cells.edit(chunk, |cell| cell.entities.retain(|other| *other != slot));
        self.news.entry(PagePos::of(chunk)).or_default().departed.extend(departed.map(|id| (chunk, id)));
    }

    fn note(&mut self, chunk: ChunkPos, slot: Option<u32>) {
        let is_first =
            self.cells.edit(chunk, |cell| std::mem::replace(&mut cell.changed_in, self.round) < self.round);
        if is_first || slot.is_some() {
            let news = self.news.entry(PagePos::of(chunk)).or_default();
            news.chunks.extend(is_first.then_some(chunk));
            news.slots.extend(slot);
        }
    }

    fn edit(&mut self, edit: ChunkEdit) {
        let before = self.stamp(edit.chunk);
        if before != edit.stamp {
            self.cells.edit(edit.chunk, |cell| (cell.stamp, cell.terrain) = (edit.stamp, None));
            self.news.entry(PagePos::of(edit.chunk)).or_default().edits.push((before, edit));
        }
    }
}
