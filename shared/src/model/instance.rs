//! Instances: private copies of a declared world, which the store deletes once they have been empty for a while.
//!
//! An instance is a world of its own, named `WORLD#` and 12 random letters. It exists while the store has its record.

use std::{collections::BTreeMap, time::Duration};

use minicbor::{Decode, Encode};

use super::{EntityId, Location, Reason, Refusal, StoreIndex, WorldName, limits};

const SUFFIX: usize = 12;
const LETTERS: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz234567";

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Instance {
    #[n(0)]
    pub world: WorldName,
    /// Where the characters go that are offline in it when it is deleted.
    #[n(1)]
    pub exit: Location,
    /// How long it lasts with no player online in it.
    #[n(2)]
    pub linger: Duration,
    /// The characters in it, each with whether it is online.
    #[n(3)]
    pub characters: BTreeMap<EntityId, bool>,
    /// When one of those last came, left, or logged in or out.
    #[n(4)]
    pub changed: StoreIndex,
    /// It is being deleted, and takes no commit.
    #[n(5)]
    pub is_closed: bool,
}

impl Instance {
    pub fn players(&self) -> usize {
        self.characters.values().filter(|is_online| **is_online).count()
    }
}

/// The declared world that a name is an instance of, or else the name itself.
pub fn declared_world(name: &str) -> &str {
    let is_suffix = |suffix: &str| suffix.len() == SUFFIX && suffix.bytes().all(|it| LETTERS.contains(&it));
    name.split_once('#').filter(|(_, suffix)| is_suffix(suffix)).map_or(name, |(world, _)| world)
}

impl WorldName {
    pub fn is_instance(self) -> bool {
        declared_world(self.as_str()) != self.as_str()
    }

    /// See [`declared_world`].
    pub fn declared(self) -> Self {
        Self::new(declared_world(self.as_str()))
    }

    /// A name for a new instance of the same declared world.
    pub fn new_instance(self, random: u64) -> Result<Self, Refusal> {
        let suffix = (0..SUFFIX).map(|at| char::from(LETTERS[(random >> (5 * at)) as usize % LETTERS.len()]));
        match format!("{}#{}", self.declared(), String::from_iter(suffix)) {
            name if name.len() <= limits::NAME_BYTES => Ok(Self::new(&name)),
            _ => {
                Err(Reason::OverLimit
                    .because("a world that has instances needs a name of at most 19 letters"))
            }
        }
    }
}

impl Location {
    /// The name of its world as the game declares it. In an instance, that is the world which it is a copy of.
    pub fn declared_world(&self) -> &str {
        declared_world(self.world())
    }
}
