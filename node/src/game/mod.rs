//! What a game is written against. The `marchland` crate exports it.
#![warn(missing_docs)]

mod attr;
mod context;
mod edit;
mod error;
mod rules;
mod schema;
mod spawn;

pub use glam::DVec3;
use serde::{Serialize, de::DeserializeOwned};

pub(crate) use self::context::{Fate, Scene};
pub use self::{
    attr::{Attr, AttrType, Field, MapAttr, MapKey, Number},
    context::EntityCx,
    edit::Edit,
    error::{Error, Result},
    rules::Rules,
    schema::{ClassSchema, Schema, SchemaError},
    spawn::Spawn,
};

/// A game: what exists, and what it does.
///
/// Hooks take `&self` because many regions run them at once, on many machines. Keep all state in
/// attributes, and take time and randomness from the context.
pub trait Game: Send + Sync + Sized + 'static {
    /// The terrain of one chunk. Use `()` for none.
    type Chunk: Default + Serialize + DeserializeOwned + Send + Sync + 'static;
    /// What a player's client sends. Use `()` for none.
    type Input: Serialize + DeserializeOwned + Send + 'static;
    /// What entities send each other. Use `()` for none.
    type Message: Serialize + DeserializeOwned + Send + 'static;

    /// Declares the game's name, worlds and classes. It must declare the same on every node.
    fn declare(&self, schema: &mut Schema);

    /// Runs 20 times a second for each entity whose chunk is loaded.
    ///
    /// An error is logged, and the entity ticks again next time. What it did before the error stands.
    fn tick(&self, me: &mut EntityCx<Self>) -> Result {
        let _ = me;
        Ok(())
    }

    /// The bot with this number, counting from 0, for `dev` to fill a new world with.
    fn bot(&self, number: u32) -> Option<Spawn> {
        let _ = number;
        None
    }
}
