//! Changes to attributes that can be taken back.

use std::sync::Arc;

use marchland_shared::model::Value;

use super::{
    Error, Field, Number, Result,
    attr::sealed::{AttrType as _, Number as _},
};
use crate::{
    class::{Baked, Name},
    land::{Attrs, Key, Land, Path},
};

/// One entity's attributes, inside [`Cx::together`](super::Cx::together) or [`Cx::edit`](super::Cx::edit).
pub struct Edit {
    class: Arc<Baked>,
    attrs: Attrs,
    undo: Vec<(Name, Option<String>, Option<Value>)>,
}

pub(super) fn sum<F: Field<Type: Number>>(field: F, value: F::Type, amount: F::Type) -> Result<F::Type> {
    value
        .plus(amount)
        .ok_or_else(|| Error::refuse(format!("attribute {:?} would overflow", field.path().name.text)))
}

impl Edit {
    pub(super) fn begin(land: &mut Land, key: Key) -> Self {
        Self { class: land[key].class.clone(), attrs: std::mem::take(land.attrs_mut(key)), undo: Vec::new() }
    }

    /// A panic takes the changes back too, since a player's leaves its region running.
    pub(super) fn end<T>(mut self, land: &mut Land, key: Key, result: &std::thread::Result<Result<T>>) {
        let keep = matches!(result, Ok(Ok(_)));
        if keep && !self.undo.is_empty() {
            land.change(key);
        }
        for (name, entry, old) in self.undo.into_iter().rev().filter(|_| !keep) {
            // It passed the same checks when it was first set.
            let _ = self.attrs.replace(&self.class, Path { name, key: entry.as_deref() }, old);
        }
        *land.attrs_mut(key) = self.attrs;
    }

    /// As [`Cx::get`](super::Cx::get).
    pub fn get<F: Field>(&self, field: F) -> F::Type {
        F::Type::read(self.attrs.get(&self.class, field.path()))
    }

    /// As [`Cx::set`](super::Cx::set).
    pub fn set<F: Field>(&mut self, field: F, value: F::Type) -> Result {
        self.replace(field.path(), Some(value.into()))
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
        let old = self.attrs.replace(&self.class, path, value).map_err(Error::from_refusal)?;
        self.undo.push((path.name, path.key.map(Into::into), old));
        Ok(())
    }
}
