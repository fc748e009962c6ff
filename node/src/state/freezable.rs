//! A part of a region that its forks read while nobody changes it.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

#[derive(Default)]
pub(super) struct Freezable<T>(Arc<T>);

impl<T> Freezable<T> {
    pub fn new(value: T) -> Self {
        Self(value.into())
    }

    /// Until the result is dropped, a write through it or through `self` panics.
    pub fn freeze(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Freezable<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Freezable<T> {
    fn deref_mut(&mut self) -> &mut T {
        Arc::get_mut(&mut self.0).expect("what forks share is written only between passes")
    }
}
