//! What a game has declared, in the forms that hooks look it up in.

use marchland_shared::{
    model::{Class, EntityId, EntityRecord, Extras, Manifest, Refusal, Visibility},
    wire::Shared,
};

use super::{local::Locals, spawn::Spawn};
use crate::state::{ClassLayout, Classes};

pub(crate) struct Declared {
    pub manifest: Manifest,
    pub classes: Classes,
    pub globals: ClassLayout,
    pub locals: Locals,
}

impl Declared {
    pub fn new(manifest: Manifest, locals: Locals, layout_of: impl Fn(&Class) -> ClassLayout) -> Self {
        Self {
            classes: Classes::new(&manifest, layout_of),
            globals: ClassLayout::new(manifest.globals.clone()),
            manifest,
            locals,
        }
    }

    /// A new entity, if the declaration allows it.
    pub fn create(&self, id: EntityId, spawn: Spawn) -> Result<EntityRecord, Refusal> {
        let Spawn { class, location, attributes, load_radius, facing, visibility } = spawn;
        visibility.check()?;
        let visibility = (visibility != Visibility::default()).then(|| Shared::new(visibility));
        Ok(EntityRecord {
            facing: facing.checked()?.unless_default(),
            extras: visibility.is_some().then(|| Extras { visibility, ..Extras::default() }.into()),
            ..self.manifest.create(id, &class, location, attributes, load_radius)?
        })
    }
}
