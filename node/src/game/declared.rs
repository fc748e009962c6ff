//! What a game has declared, in the forms that hooks look it up in.

use marchland_shared::model::{EntityId, EntityRecord, Manifest, Refusal};

use super::{local::Locals, spawn::Spawn};
use crate::state::{ClassLayout, Classes};

pub(crate) struct Declared {
    pub manifest: Manifest,
    pub classes: Classes,
    pub globals: ClassLayout,
    pub locals: Locals,
}

impl Declared {
    pub fn new(manifest: Manifest, locals: Locals) -> Self {
        Self {
            classes: Classes::new(&manifest),
            globals: ClassLayout::new(manifest.globals.clone()),
            manifest,
            locals,
        }
    }

    /// A new entity, if the declaration allows it.
    pub fn create(&self, id: EntityId, spawn: Spawn) -> Result<EntityRecord, Refusal> {
        self.manifest.create(id, &spawn.class, spawn.location, spawn.attributes, spawn.load_radius)
    }
}
