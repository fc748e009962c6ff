//! Writes that are held back, so that they apply together or not at all.

use std::collections::BTreeMap;

use marchland_shared::wire::{self, Wire};

use super::Result;

/// `None` removes the key.
pub type Writes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

pub trait Read {
    fn bytes(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;
}

pub trait ReadExt: Read {
    fn get<T: Wire>(&self, key: &[u8]) -> Result<Option<T>> {
        Ok(self.bytes(key)?.map(|bytes| wire::decode(&bytes)).transpose()?)
    }

    fn has(&self, key: &[u8]) -> Result<bool> {
        Ok(self.bytes(key)?.is_some())
    }
}

impl<R: Read + ?Sized> ReadExt for R {}

/// Reads see its own writes.
pub struct Txn<'a> {
    base: &'a dyn Read,
    writes: Writes,
}

impl<'a> Txn<'a> {
    pub fn new(base: &'a dyn Read) -> Self {
        Self { base, writes: Writes::new() }
    }

    pub fn put(&mut self, key: impl Into<Vec<u8>>, value: &impl minicbor::Encode<()>) {
        self.writes.insert(key.into(), Some(wire::encode(value)));
    }

    pub fn remove(&mut self, key: impl Into<Vec<u8>>) {
        self.writes.insert(key.into(), None);
    }

    pub fn extend(&mut self, writes: Writes) {
        self.writes.extend(writes);
    }

    pub fn finish(self) -> Writes {
        self.writes
    }
}

impl Read for Txn<'_> {
    fn bytes(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.writes.get(key).map_or_else(|| self.base.bytes(key), |written| Ok(written.clone()))
    }
}
