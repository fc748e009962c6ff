//! Upgrading an entity that an earlier version of a game stored.

use marchland_shared::model::{Attributes, Class, Value};

use super::{Field, spawn::assign};

/// An entity's attributes as they were stored, with defaults for those that are new.
///
/// An attribute that is left here and no longer declared is kept as it is. One that is left with the
/// wrong type is kept as `NAME@VERSION`, and the entity gets the default.
pub struct Migration<'a> {
    version: u32,
    class: &'a Class,
    attributes: Attributes,
}

impl Migration<'_> {
    /// The version of the game that stored it, which may be several behind.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// Whether it is of this class, or of one that extends it.
    pub fn is(&self, class: &str) -> bool {
        self.class.is(class)
    }

    /// Removes an attribute, whatever its type.
    pub fn take(&mut self, name: &str) -> Option<Value> {
        self.attributes.remove(name)
    }

    /// Gives an attribute, or one key of a map, a value.
    pub fn set<F: Field>(&mut self, field: F, value: F::Type) {
        assign(&mut self.attributes, field, value);
    }
}

impl<'a> Migration<'a> {
    pub(super) fn new(version: u32, class: &'a Class, attributes: Attributes) -> Self {
        Self { version, class, attributes }
    }

    pub(super) fn finish(self) -> Attributes {
        let Self { version, class, attributes } = self;
        let fitted = |(name, value): (String, Value)| match class.attributes.get(&name) {
            Some(declared) if declared.check(&name, &value).is_err() => (format!("{name}@{version}"), value),
            _ => (name, value),
        };
        attributes.into_iter().map(fitted).collect()
    }
}
