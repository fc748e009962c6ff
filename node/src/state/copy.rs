//! The terrain of a region that is about to move to this node, generated while the region still ticks on its source.

use std::collections::BTreeMap;

use marchland_shared::model::{ChunkPos, Level, SectionPos, SectionSize, WorldName};

use super::{
    ChunkGrid, Edits, NoteKey, SectionTransfer, Terrain, TerrainOrder,
    notes::{stamp, terrain_notes},
};

pub struct TerrainCopy {
    size: SectionSize,
    /// The sections as the store had them when the move began. Their terrain is filled in as it is generated.
    sections: BTreeMap<SectionPos, SectionTransfer>,
}

impl TerrainCopy {
    pub fn new(size: SectionSize, sections: Vec<SectionTransfer>) -> Self {
        Self { size, sections: sections.into_iter().map(|section| (section.pos, section)).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.sections.is_empty()
    }

    /// An order for each chunk that the region's tickets need. `spread` is how far a ticking ticket loads beyond itself.
    pub fn orders(&self, world: WorldName, spread: u32) -> Vec<TerrainOrder> {
        let (mut ordered, mut orders) = (ChunkGrid::<u32>::default(), Vec::new());
        for section in self.sections.values() {
            let of_entities = section.entities.iter().filter_map(|it| Some((it.ticket()?, Level::Ticking)));
            let others = section.tickets.iter().map(|it| (it.stored.ticket.rect, it.stored.ticket.level));
            for (rect, level) in of_entities.chain(others) {
                let middle =
                    ChunkPos { x: rect.min.x.midpoint(rect.max.x), z: rect.min.z.midpoint(rect.max.z) };
                ordered.edit_rect(
                    rect.grown(if level == Level::Ticking { spread } else { 0 }),
                    |chunk, times| {
                        *times += 1;
                        if *times == 1
                            && let Some(home) = self.sections.get(&self.size.of_chunk(chunk))
                        {
                            let (number, edits) =
                                (orders.len() as u64, Edits::of(terrain_notes(&home.notes, chunk)));
                            // No ticket on this node awaits it yet, so it goes after all that regions here have ordered.
                            let (awaited, distance) = (0, chunk.distance(middle));
                            orders.push(TerrainOrder { number, world, chunk, awaited, distance, edits });
                        }
                    },
                );
            }
        }
        orders
    }

    /// Keeps a chunk, unless it has entities that have yet to be spawned. Only an actor can do that.
    pub fn receive(&mut self, chunk: ChunkPos, terrain: Terrain, has_spawns: bool) {
        if let Some(home) = self.sections.get_mut(&self.size.of_chunk(chunk))
            && (!has_spawns || home.notes.contains_key(&NoteKey::Populated(chunk)))
        {
            home.terrain.push((chunk, terrain));
        }
    }

    /// Gives a section that has just been loaded those of its chunks that have not been edited since the copy.
    pub fn hand_to(&mut self, loaded: &mut SectionTransfer) {
        let Some(SectionTransfer { notes, mut terrain, .. }) = self.sections.remove(&loaded.pos) else {
            return;
        };
        if !notes.is_empty() || !loaded.notes.is_empty() {
            terrain.retain(|(chunk, _)| {
                stamp(terrain_notes(&notes, *chunk)) == stamp(terrain_notes(&loaded.notes, *chunk))
            });
        }
        loaded.terrain = terrain;
    }
}
