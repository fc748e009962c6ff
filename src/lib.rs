//! One seamless game world on many machines, where nothing is lost or duplicated.
//!
//! Implement [`Game`] and call [`run`]. The resulting program has every command of the `marchland`
//! binary, so `cargo run -- dev` starts a cluster that runs your game.
//!
//! ```no_run
//! use marchland::prelude::*;
//!
//! const AGE: Attr<i64> = Attr::new("age");
//!
//! struct Pasture;
//!
//! impl Game for Pasture {
//!     type Chunk = ();
//!     type Input = ();
//!     type Message = ();
//!
//!     fn declare(&self, schema: &mut Schema) {
//!         schema.game("pasture", 1).world("overworld");
//!         schema.class("sheep").attr(AGE, 0);
//!     }
//!
//!     fn tick(&self, me: &mut EntityCx<Self>) -> Result {
//!         if me.every(20) { me.add(AGE, 1) } else { Ok(()) }
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     marchland::run(Pasture)
//! }
//! ```
#![warn(missing_docs)]

mod cli;
mod client;
mod dev;
mod program;
mod serve;
mod testing;

pub use marchland_node::game::{
    Attr, AttrType, BlockPos, ClassSchema, Cx, DVec3, Edit, EntityCx, Error, Field, Game, Generate, GlobalCx,
    Local, MapAttr, MapKey, Migration, Number, Ownable, PlaceCx, RULES, Result, Schema, Spawn, Tiles, Timing,
    View, WEATHER, scope,
};
pub use marchland_shared::model::{EntityId, Level, Location, NotAUuid, Recipient, Value};

pub use self::{program::run, testing::TestWorld};

/// What most games need.
pub mod prelude {
    pub use crate::{
        Attr, BlockPos, Cx, DVec3, EntityCx, EntityId, Error, Game, Generate, GlobalCx, Location, MapAttr,
        PlaceCx, Recipient, Result, Schema, Spawn, Tiles, Timing, Value,
    };
}

/// Has the guide's code compiled and run with the tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/writing-a-game.md")]
struct Guide;
