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
//!
//! What is documented here keeps working in later releases. The `minicbor` traits that some types have are
//! for Marchland's own storage, and are no part of that.
#![warn(missing_docs)]

mod cli;
mod commands;
mod dev;
mod program;
mod security;
mod serve;
mod studio;
mod testing;

pub use marchland_node::game::{
    Attr, AttrType, BlockPos, BotMove, Class, ClassSchema, Cx, DVec3, Edit, EntityCx, Error, ErrorKind,
    Field, Game, Generate, GlobalCx, Hit, Index, Json, Local, Login, MapAttr, MapKey, MapView, Migration,
    Number, Ownable, PlaceCx, RULES, Result, Schema, Spawn, Table, Tiles, Timing, Topic, View, WEATHER,
    scope,
};
pub use marchland_shared::model::{
    Audience, Character, EntityId, Facing, Level, Location, NotAUuid, Recipient, Thing, Value, Who,
};

pub use self::{program::run, testing::TestWorld};

/// The system's allocator took a fifth of a cluster's time under load.
#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A player's client, which resumes by itself when its gateway goes.
///
/// ```no_run
/// use marchland::client::{Event, Join, PlayError};
///
/// async fn watch() -> Result<(), PlayError> {
///     let mut player = Join::new("127.0.0.1:7406", "ada").enter().await?;
///     player.send(&serde_json::json!({ "walk": { "x": 1, "z": 0 } }))?;
///     while player.next().await? != Event::Arrived {
///         println!("{} in view", player.surroundings().entities().count());
///     }
///     player.log_out().await
/// }
/// ```
pub mod client {
    pub use marchland_shared::player::{Event, Join, PlayError, Player, Sighted, Surroundings};
}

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
