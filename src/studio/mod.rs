//! Tools for writing a game, which need no cluster.

mod new_game;
mod typescript;

pub use self::{new_game::new_game, typescript::typescript};
