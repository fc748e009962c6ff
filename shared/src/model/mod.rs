//! The things that a world is made of.

mod addition;
mod address;
mod avatar;
mod entity;
mod globals;
mod ids;
pub mod limits;
mod mail;
mod manifest;
mod motion;
mod owner;
mod progress;
mod refusal;
mod sight;
mod space;
mod value;
mod version;
mod visibility;

pub use addition::{Addition, Amount};
pub use address::Address;
pub use avatar::{Avatar, CHARACTERS, Continuity, Generations, PlayerMessage, Stay};
pub use entity::{Attributes, Direction, EntityRecord, Extras, Handoff, LastKnown, Level, Ticket};
pub use globals::Globals;
pub use ids::*;
pub use mail::{Addressee, Aside, Content, Letter, Mailbox, Recipient, Route, Task, message_kind};
pub use manifest::{Attribute, Class, Manifest, World};
pub use motion::{Facing, Motion, PackedMotion};
pub use owner::{End, Owner};
pub use progress::Progress;
pub use refusal::{Reason, Refusal};
pub use sight::{SoftArrival, ViewRamp};
pub use space::{ChunkPos, ChunkRect, Location, Section, SectionPos, SectionSize, WorldName};
pub use value::{Kind, Value, size_of_entry, size_of_map};
pub use version::ClusterVersion;
pub use visibility::{Audience, ClassSight, Visibility};
