//! Writes that are held back, so that they apply together or not at all.

use std::{borrow::Borrow, collections::BTreeMap, ops::Bound};

use itertools::{EitherOrBoth, Itertools};

use marchland_shared::wire::{self, Wire};

use super::{Result, Row};

/// `None` removes the key.
pub type Writes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

/// A scan of `under` that began at `from`, as it would be after `writes`.
pub fn overlaid<'a, K: Borrow<[u8]> + Ord>(
    writes: &'a BTreeMap<K, Option<Vec<u8>>>,
    from: Bound<&[u8]>,
    under: impl Iterator<Item = Result<Row>> + 'a,
) -> Box<dyn Iterator<Item = Result<Row>> + 'a> {
    let over = writes.range::<[u8], _>((from, Bound::Unbounded));
    let rows = under.merge_join_by(over, |row, (key, _)| {
        row.as_ref().map_or(std::cmp::Ordering::Less, |row| row.0[..].cmp((*key).borrow()))
    });
    Box::new(rows.filter_map(|row| match row {
        EitherOrBoth::Left(row) => Some(row),
        EitherOrBoth::Right((key, value)) | EitherOrBoth::Both(_, (key, value)) => {
            Some(Ok((key.borrow().into(), value.clone()?)))
        }
    }))
}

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
        if self.writes.is_empty() { self.writes = writes } else { self.writes.extend(writes) }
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
