//! State that each region has its own value of.

use std::{collections::BTreeMap, marker::PhantomData};

use marchland_shared::model::Value;

use super::AttrType;
use crate::state::LocalHooks;

/// The name of a value that each region has one of. Make it a `const`, and
/// [declare](super::Schema::local) how it merges and splits.
#[derive(Debug)]
pub struct Local<T> {
    pub(super) name: &'static str,
    value: PhantomData<fn() -> T>,
}

impl<T: AttrType> Local<T> {
    /// A name is 1 to 32 letters, digits, `_` and `-`.
    pub const fn new(name: &'static str) -> Self {
        Self { name, value: PhantomData }
    }
}

impl<T> Clone for Local<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Local<T> {}

pub(crate) type Locals = BTreeMap<&'static str, Box<dyn LocalHooks>>;

pub(super) struct Typed<T>(pub fn(T, T) -> T, pub fn(T, f64) -> (T, T));

impl<T> std::fmt::Debug for Typed<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(std::any::type_name::<T>())
    }
}

impl<T: AttrType> LocalHooks for Typed<T> {
    fn merge(&self, a: &Value, b: &Value) -> Value {
        self.0(T::read(Some(a)), T::read(Some(b))).into()
    }

    fn split(&self, whole: &Value, share: f64) -> (Value, Value) {
        let (kept, given) = self.1(T::read(Some(whole)), share);
        (kept.into(), given.into())
    }
}
