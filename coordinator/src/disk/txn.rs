//! Writes that are held back, so that they apply together or not at all.

use std::{borrow::Cow, collections::BTreeMap, ops::Bound};

use itertools::{EitherOrBoth, Itertools};

use marchland_shared::wire::{self, Wire};
use rustc_hash::FxHashMap;

use super::{DiskError, Result, RowIter, Rows};

/// A row's key. Most fit inline, so that making one allocates nothing and a search follows no pointers.
pub type Key = smallvec::SmallVec<[u8; 40]>;

/// `None` removes the key.
pub type Write = (Key, Option<Vec<u8>>);
/// Each key is there once, so their order changes nothing.
pub type Writes = Vec<Write>;
/// Writes in the order of their keys, so that they can be scanned. `None` removes the key.
pub type Overlay = BTreeMap<Key, Option<Vec<u8>>>;

/// The value of a key in `under`, as it would be after `writes`.
pub fn overlaid_value<'a>(
    writes: &'a Overlay,
    key: &[u8],
    under: &'a (impl Read + ?Sized),
) -> Result<Option<Cow<'a, [u8]>>> {
    writes.get(key).map_or_else(|| under.bytes(key), |written| Ok(written.as_deref().map(Cow::from)))
}

/// A scan of `under`, as it would be after `writes`.
pub fn overlaid<'a>(
    writes: &'a Overlay,
    prefix: &'a [u8],
    from: Bound<&[u8]>,
    under: &'a dyn Rows,
) -> RowIter<'a> {
    let over =
        writes.range::<[u8], _>((from, Bound::Unbounded)).take_while(|(key, _)| key.starts_with(prefix));
    let rows = under.scan_within(prefix, from).merge_join_by(over, |row, (key, _)| {
        row.as_ref().map_or(std::cmp::Ordering::Less, |row| row.0[..].cmp(key))
    });
    Box::new(rows.filter_map(|row| match row {
        EitherOrBoth::Left(row) => Some(row),
        EitherOrBoth::Right((key, value)) | EitherOrBoth::Both(_, (key, value)) => {
            Some(Ok((key.to_vec(), value.clone()?)))
        }
    }))
}

/// Rows as they would be after some writes.
pub struct Overlaid<'a> {
    pub writes: &'a Overlay,
    pub under: &'a dyn Rows,
}

impl Read for Overlaid<'_> {
    fn bytes(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>> {
        overlaid_value(self.writes, key, self.under)
    }

    fn lacks_rows(&self) -> bool {
        self.under.lacks_rows()
    }
}

impl Rows for Overlaid<'_> {
    fn scan_within<'a>(&'a self, prefix: &'a [u8], from: Bound<&[u8]>) -> RowIter<'a> {
        overlaid(self.writes, prefix, from, self.under)
    }
}

pub trait Read {
    fn bytes(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>>;

    /// Whether some row has read as absent only because it has yet to be fetched. The caller is then run again.
    fn lacks_rows(&self) -> bool {
        false
    }
}

pub trait ReadExt: Read {
    fn get<T: Wire>(&self, key: &[u8]) -> Result<Option<T>> {
        Ok(self.bytes(key)?.map(|bytes| wire::decode(&bytes)).transpose()?)
    }

    /// A row that another names, and so must be there. It is `None` only if [some rows are lacking](Read::lacks_rows).
    /// The caller should then go on, so that all that it needs is fetched together.
    fn named(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>> {
        match self.bytes(key)? {
            None if !self.lacks_rows() => {
                Err(DiskError(format!("a row names {}, which is missing", key.escape_ascii())))
            }
            found => Ok(found),
        }
    }

    fn get_named<T: Wire>(&self, key: &[u8]) -> Result<Option<T>> {
        Ok(self.named(key)?.map(|bytes| wire::decode(&bytes)).transpose()?)
    }

    fn has(&self, key: &[u8]) -> Result<bool> {
        Ok(self.bytes(key)?.is_some())
    }
}

impl<R: Read + ?Sized> ReadExt for R {}

/// The writes of one log entry, which are kept in memory until it has applied. Reads through it see those writes.
pub struct Txn<'a> {
    base: &'a dyn Read,
    writes: FxHashMap<Key, Option<Vec<u8>>>,
}

impl<'a> Txn<'a> {
    pub fn new(base: &'a dyn Read) -> Self {
        Self { base, writes: FxHashMap::default() }
    }

    pub fn put(&mut self, key: impl AsRef<[u8]>, value: &impl minicbor::Encode<()>) {
        self.writes.insert(Key::from_slice(key.as_ref()), Some(wire::encode(value)));
    }

    pub fn remove(&mut self, key: impl AsRef<[u8]>) {
        self.writes.insert(Key::from_slice(key.as_ref()), None);
    }

    pub fn extend(&mut self, writes: Writes) {
        self.writes.extend(writes);
    }

    pub fn finish(self) -> Writes {
        self.writes.into_iter().collect()
    }
}

impl Read for Txn<'_> {
    fn bytes(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>> {
        self.writes
            .get(key)
            .map_or_else(|| self.base.bytes(key), |written| Ok(written.as_deref().map(Cow::from)))
    }

    fn lacks_rows(&self) -> bool {
        self.base.lacks_rows()
    }
}
