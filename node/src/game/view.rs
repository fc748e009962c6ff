//! Reading another entity.

use marchland_shared::model::{Class, EntityId, Facing, LastKnown, Location, Value};

use super::{AttrType, Field, MapAttr, MapView, attr::sealed::AttrType as _};
use crate::state::{Entity, Path};

/// Another entity, as it is or as it was last known.
#[derive(Clone, Copy)]
pub struct View<'a> {
    id: EntityId,
    location: Location,
    source: Source<'a>,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Present(&'a Entity),
    Remembered(&'a LastKnown, Option<&'a Class>),
}

impl<'a> View<'a> {
    pub(super) fn present(entity: &'a Entity, location: Location) -> Self {
        Self { id: entity.id, location, source: Source::Present(entity) }
    }

    pub(super) fn remembered(id: EntityId, last_seen: &'a LastKnown, class: Option<&'a Class>) -> Self {
        Self { id, location: last_seen.location, source: Source::Remembered(last_seen, class) }
    }

    /// Its id.
    pub fn id(&self) -> EntityId {
        self.id
    }

    /// Where it is, or was.
    pub fn location(&self) -> Location {
        self.location
    }

    /// Which way it looks. `None` for an entity that is only remembered.
    pub fn facing(&self) -> Option<Facing> {
        if let Source::Present(entity) = self.source { Some(entity.facing) } else { None }
    }

    /// Whether it is of this class, or of one that extends it.
    pub fn is(&self, class: &str) -> bool {
        match self.source {
            Source::Present(entity) => entity.class.is(class),
            Source::Remembered(_, its) => its.is_some_and(|its| its.is(class)),
        }
    }

    /// An attribute, or one key of a map. Zero, false or empty if it has none, or none that is known.
    pub fn get<F: Field>(&self, field: F) -> F::Type {
        F::Type::read(self.value(field.path()))
    }

    /// A whole map, to count or to go through. It is empty if the entity has none, or none that is known.
    pub fn map<T: AttrType>(&self, map: MapAttr<T>) -> MapView<'a, T> {
        MapView::of(self.value(map.whole()))
    }

    fn value(&self, path: Path) -> Option<&'a Value> {
        match self.source {
            Source::Present(entity) => entity.attrs.get(&entity.class, path),
            Source::Remembered(last_seen, _) => path.within(last_seen.attributes.get(path.name.text)),
        }
    }
}
