//! Changes to attributes that can be taken back.

use marchland_shared::model::Value;

use super::{
    AttrType, ErrorKind, Field, MapAttr, MapView, Number, Result,
    attr::sealed::{AttrType as _, Number as _},
    error_of,
};
use crate::state::{AttrsDraft, EntityKey, Path, RegionState};

/// One entity's attributes, inside [`Cx::together`](super::Cx::together) or [`Cx::edit`](super::Cx::edit).
pub struct Edit(AttrsDraft);

pub(super) fn sum<F: Field<Type: Number>>(field: F, value: F::Type, amount: F::Type) -> Result<F::Type> {
    value.plus(amount).ok_or_else(|| {
        ErrorKind::OverLimit.because(format!("attribute {:?} would overflow", field.path().name.text))
    })
}

impl Edit {
    pub(super) fn begin(state: &mut RegionState, key: EntityKey) -> Self {
        Self(state.begin_draft(key))
    }

    /// Keeps the changes only if the game's closure has neither failed nor panicked.
    pub(super) fn end<T>(self, state: &mut RegionState, result: &std::thread::Result<Result<T>>) {
        state.end_draft(self.0, matches!(result, Ok(Ok(_))));
    }

    /// As [`Cx::get`](super::Cx::get).
    pub fn get<F: Field>(&self, field: F) -> F::Type {
        F::Type::read(self.0.get(field.path()))
    }

    /// As [`Cx::map`](super::Cx::map).
    pub fn map<T: AttrType>(&self, map: MapAttr<T>) -> MapView<'_, T> {
        MapView::of(self.0.get(map.whole()))
    }

    /// As [`Cx::set`](super::Cx::set).
    pub fn set<F: Field>(&mut self, field: F, value: F::Type) -> Result {
        self.replace(field.path(), Some(value.write()?))
    }

    /// As [`Cx::add`](super::Cx::add).
    pub fn add<F: Field<Type: Number>>(&mut self, field: F, amount: F::Type) -> Result {
        self.set(field, sum(field, self.get(field), amount)?)
    }

    /// As [`Cx::clear`](super::Cx::clear).
    pub fn clear(&mut self, field: impl Field) -> Result {
        self.replace(field.path(), None)
    }

    fn replace(&mut self, path: Path, value: Option<Value>) -> Result {
        self.0.set(path, value).map_err(error_of)
    }
}
