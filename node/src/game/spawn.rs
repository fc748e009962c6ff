//! Describing an entity that does not exist yet.

use glam::DVec3;
use marchland_shared::model::{Attributes, Audience, Facing, Location, Value, Visibility};

use super::Field;
use crate::state::Path;

/// An entity to be created. It is checked when it is used.
#[derive(Clone, Debug)]
#[must_use]
pub struct Spawn {
    pub(crate) class: String,
    pub(crate) location: Location,
    pub(crate) attributes: Attributes,
    pub(crate) load_radius: u32,
    pub(crate) velocity: DVec3,
    pub(crate) facing: Facing,
    pub(crate) visibility: Visibility,
}

impl Spawn {
    /// An entity of a class, with the default of each attribute.
    pub fn new(class: &str, location: Location) -> Self {
        let (attributes, velocity, facing, visibility) = Default::default();
        Self { class: class.into(), location, attributes, load_radius: 0, velocity, facing, visibility }
    }

    /// Gives an attribute, or one key of a map, a value.
    pub fn with<F: Field>(mut self, field: F, value: F::Type) -> Self {
        assign(&mut self.attributes, field, value);
        self
    }

    /// Has it move by this many blocks a second.
    pub fn velocity(mut self, velocity: DVec3) -> Self {
        self.velocity = velocity;
        self
    }

    /// Has it look this way.
    pub fn facing(mut self, facing: Facing) -> Self {
        self.facing = facing;
        self
    }

    /// Shows it to these players alone, from its first tick. See [`Cx::set_audience`](super::Cx::set_audience).
    pub fn audience(mut self, audience: Audience) -> Self {
        self.visibility.entity = audience;
        self
    }

    /// Has it keep the chunks within this many of its own loaded. At most 32.
    pub fn load_radius(mut self, chunks: u32) -> Self {
        self.load_radius = chunks;
        self
    }
}

pub(super) fn assign<F: Field>(attributes: &mut Attributes, field: F, value: F::Type) {
    put(attributes, field.path(), value.into());
}

fn put(attributes: &mut Attributes, path: Path, value: Value) {
    match (attributes.entry(path.name.text.into()).or_insert(Value::Map(Attributes::new())), path.key) {
        (Value::Map(map), Some(key)) => drop(map.insert(key.into(), value)),
        (slot, Some(key)) => *slot = Value::Map([(key.into(), value)].into()),
        (slot, None) => *slot = value,
    }
}
