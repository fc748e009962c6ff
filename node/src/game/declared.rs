//! What a game has declared, in the forms that hooks look it up in.

use std::sync::Arc;

use marchland_shared::{
    model::{Class, EntityId, EntityRecord, Extras, Manifest, Reason, Refusal, Thing, Visibility, limits},
    wire::Shared,
};

use super::{local::Locals, spawn::Spawn, table::Indexes};
use crate::state::{ClassLayout, Classes, Names, Walls};

pub(crate) struct Declared {
    pub manifest: Manifest,
    pub classes: Classes,
    pub globals: ClassLayout,
    pub locals: Locals,
    pub names: Arc<Names>,
    pub walls: Option<Walls>,
    pub indexes: Indexes,
    pub topics: Vec<&'static str>,
}

impl Declared {
    pub fn new(manifest: Manifest, locals: Locals, layout_of: impl Fn(&Class) -> ClassLayout) -> Self {
        let names = Arc::new(Names::new(&manifest));
        Self {
            classes: Classes::new(&manifest, &names, layout_of),
            names,
            walls: None,
            topics: Vec::new(),
            indexes: Indexes::default(),
            globals: ClassLayout::new(manifest.globals.clone()),
            manifest,
            locals,
        }
    }

    /// Refuses a class of things.
    pub fn check_has_place(&self, class: &str) -> Result<(), Refusal> {
        match self.classes.find(class).is_some_and(|layout| layout.tables.is_some()) {
            true => {
                Err(Reason::Malformed
                    .because(format!("a {class:?} is a thing, which its first message makes")))
            }
            false => Ok(()),
        }
    }

    /// The class of a thing, if the declaration allows that thing.
    pub fn class_of(&self, thing: &Thing) -> Result<&ClassLayout, Refusal> {
        let class = thing.check_name().and_then(|()| self.manifest.class(thing.class()))?;
        let layout = self.classes.find(&class.name).filter(|layout| layout.tables.is_some());
        layout
            .ok_or_else(|| Reason::UnknownClass.because(format!("{:?} is not a class of things", class.name)))
    }

    pub fn create_thing(&self, thing: Thing) -> Result<EntityRecord, Refusal> {
        self.class_of(&thing)?;
        Ok(EntityRecord {
            extras: Some(Extras { thing: Some(thing.into()), ..Extras::default() }.into()),
            ..self.manifest.create_anywhere(
                thing.id(),
                thing.class(),
                thing.location(),
                Default::default(),
                0,
            )?
        })
    }

    /// A topic as it is stored and sent, if the game declares it.
    pub fn topic(&self, name: &str, key: Option<&str>) -> Result<String, Refusal> {
        match key {
            _ if !self.topics.contains(&name) => Err(Reason::UnknownTopic
                .because(format!("unknown topic {name:?}; the game has {:?}", self.topics))),
            None => Ok(name.into()),
            Some(key) if (1..=limits::THING_NAME_BYTES).contains(&key.len()) => Ok(format!("{name}/{key}")),
            Some(_) => Err(Reason::Malformed.because("a topic's key is 1 to 64 bytes")),
        }
    }

    pub fn check_table(&self, class: &ClassLayout, table: &str, index: Option<&str>) -> Result<(), Refusal> {
        let unknown = |why: String| Err(Reason::UnknownTable.because(why));
        let tables = class.tables.as_deref().unwrap_or_default();
        let indexes = || self.indexes.names().filter(|(its, _)| *its == table).map(|(_, name)| name);
        match index {
            _ if !tables.contains(&table) => {
                unknown(format!("unknown table {table:?}; class {:?} has {tables:?}", class.declared.name))
            }
            Some(index) if indexes().all(|name| name != index) => unknown(format!(
                "unknown index {index:?}; table {table:?} has {:?}",
                Vec::from_iter(indexes())
            )),
            _ => Ok(()),
        }
    }

    /// A new entity, if the declaration allows it.
    pub fn create(&self, id: EntityId, spawn: Spawn) -> Result<EntityRecord, Refusal> {
        let Spawn { class, location, attributes, load_radius, velocity, facing, visibility } = spawn;
        if !velocity.is_finite() {
            return Err(Reason::NotFinite.because(format!("the velocity {velocity} is not finite")));
        }
        self.check_has_place(&class)?;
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
