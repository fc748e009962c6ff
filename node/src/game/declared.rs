//! What a game has declared, in the forms that hooks look it up in.

use std::sync::Arc;

use marchland_shared::{
    model::{Class, EntityId, EntityRecord, Extras, Manifest, Reason, Refusal, Visibility},
    wire::Shared,
};

use super::{local::Locals, spawn::Spawn};
use crate::state::{ClassLayout, Classes, Names, Walls};

pub(crate) struct Declared {
    pub manifest: Manifest,
    pub classes: Classes,
    pub globals: ClassLayout,
    pub locals: Locals,
    pub names: Arc<Names>,
    pub walls: Option<Walls>,
}

impl Declared {
    pub fn new(manifest: Manifest, locals: Locals, layout_of: impl Fn(&Class) -> ClassLayout) -> Self {
        let names = Arc::new(Names::new(&manifest));
        Self {
            classes: Classes::new(&manifest, &names, layout_of),
            names,
            walls: None,
            globals: ClassLayout::new(manifest.globals.clone()),
            manifest,
            locals,
        }
    }

    /// A new entity, if the declaration allows it.
    pub fn create(&self, id: EntityId, spawn: Spawn) -> Result<EntityRecord, Refusal> {
        let Spawn { class, location, attributes, load_radius, velocity, facing, visibility } = spawn;
        if !velocity.is_finite() {
            return Err(Reason::NotFinite.because(format!("the velocity {velocity} is not finite")));
        }
        visibility.check()?;
        let visibility = (visibility != Visibility::default()).then(|| Shared::new(visibility));
        Ok(EntityRecord {
            velocity: velocity.into(),
            facing: facing.checked()?.unless_default(),
            extras: visibility.is_some().then(|| Extras { visibility, ..Extras::default() }.into()),
            ..self.manifest.create(id, &class, location, attributes, load_radius)?
        })
    }
}
