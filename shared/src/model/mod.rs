//! The things that a world is made of.

mod entity;
mod ids;
pub mod limits;
mod manifest;
mod motion;
mod refusal;
mod space;
mod value;

pub use entity::{Attributes, EntityRecord, Handoff, Ticket, Way};
pub use ids::*;
pub use manifest::{Attribute, Class, Manifest, World};
pub use motion::{Motion, PackedMotion};
pub use refusal::{Reason, Refusal};
pub use space::{ChunkPos, ChunkRect, Location, Section, SectionPos, SectionSize, WorldName};
pub use value::{Kind, Value, size_of_entry};
