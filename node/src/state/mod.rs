//! What one region holds: its sections, and the entities, terrain, tickets and notes in them.
//!
//! Nothing here does I/O or reads a clock. There are three layers:
//!
//! - The parts: [`entities`], [`sections`], [`chunks`], [`terrains`], [`notes`], [`outbox`] and [`journal`].
//!   Each is a type with private fields that knows nothing of the others.
//! - [`region`] holds the parts, and alone can change them. Each of its writes also journals the change,
//!   marks it for players, and keeps what is needed to undo it.
//! - [`operations`], such as mounting or scheduling, are made of those writes.
//!
//! A [`grid`] holds a value for each chunk, and a [`copy`] is the terrain of a region that is about to move here.
//! [`tiling`] cuts the land up for forks, which tick it on several threads.

mod attrs;
mod chunks;
mod class;
mod copy;
mod entities;
mod entity;
mod freezable;
mod grid;
mod journal;
mod names;
mod notes;
mod operations;
mod outbox;
mod region;
pub mod rows;
mod sections;
mod terrains;
mod tiling;
mod walls;

pub use self::{
    attrs::{Attrs, Path},
    class::{ClassLayout, Classes},
    copy::TerrainCopy,
    entities::{Entities, EntityKey, Slot, Window},
    entity::{Entity, Saved},
    grid::{ChunkGrid, GridCell, PagePos},
    names::{AttrName, Names, hash},
    notes::{Job, Note, NoteKey},
    operations::LocalHooks,
    region::{
        AttrsDraft, EditedColumns, Edits, Footprint, ForkResult, RegionState, Save, Savepoint,
        SectionTransfer, TerrainEdit, TerrainOrder, TurnFor, WaitForTurn,
    },
    sections::LoadedTicket,
    terrains::Terrain,
    tiling::{Corner, Tiling},
    walls::{Walls, cast_ray},
};
