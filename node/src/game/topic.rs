//! Typed names for topics.

use std::marker::PhantomData;

/// A topic on which `T`s are published to players. Make it a `const`, and [declare](super::Schema::topic) it.
#[derive(Debug)]
pub struct Topic<'a, T> {
    pub(super) name: &'static str,
    pub(super) key: Option<&'a str>,
    notice: PhantomData<fn(T)>,
}

impl<T> Topic<'_, T> {
    /// A name is 1 to 32 letters, digits, `_` and `-`.
    pub const fn new(name: &'static str) -> Self {
        Self { name, key: None, notice: PhantomData }
    }

    /// A topic of its own under this name, such as one guild's. A key is 1 to 64 bytes, and needs no declaring.
    pub const fn key(self, key: &str) -> Topic<'_, T> {
        Topic { name: self.name, key: Some(key), notice: PhantomData }
    }
}

impl<T> Clone for Topic<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Topic<'_, T> {}
