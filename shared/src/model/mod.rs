//! The things that a world is made of.

mod avatar;
mod entity;
mod globals;
mod ids;
pub mod limits;
mod mail;
mod manifest;
mod motion;
mod refusal;
mod sight;
mod space;
mod value;
mod version;

pub use avatar::{Avatar, CHARACTERS, Continuity, Generations, Stay, Word};
pub use entity::{Attributes, EntityRecord, Extras, Glimpse, Handoff, Level, Ticket, Way};
pub use globals::Globals;
pub use ids::*;
pub use mail::{Addressee, Aside, Content, Letter, Mailbox, Recipient, Route, Task, message_kind};
pub use manifest::{Attribute, Class, Manifest, World};
pub use motion::{Motion, PackedMotion};
pub use refusal::{Reason, Refusal};
pub use sight::{Sight, SoftArrival};
pub use space::{ChunkPos, ChunkRect, Location, Section, SectionPos, SectionSize, WorldName};
pub use value::{Kind, Value, size_of_entry, size_of_map};
pub use version::ClusterVersion;
