//! What the global region owns, and publishes to every other once it is committed.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};

use super::{Attributes, Tick, World, WorldName};

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Globals {
    /// The game's start-up hook has run.
    #[n(0)]
    pub started: bool,
    #[n(1)]
    pub time: Tick,
    /// Added to the time to give the time of day.
    #[n(2)]
    pub day_offset: u32,
    /// The borders that have been drawn in from where the game declares them.
    #[n(3)]
    pub borders: BTreeMap<WorldName, f64>,
    /// The globals that have been set. Any other has its default.
    #[n(4)]
    pub values: Attributes,
}

impl Globals {
    pub fn narrow(&self, world: World) -> World {
        if self.borders.is_empty() {
            return world;
        }
        World {
            border: self
                .borders
                .get(&world.name.declared())
                .map_or(world.border, |border| border.min(world.border)),
            ..world
        }
    }
}
