//! Typed names for a thing's tables and their indexes.

use std::{collections::BTreeMap, panic::catch_unwind};

use marchland_shared::model::{EntityId, limits};
use serde::{Serialize, de::DeserializeOwned};

use super::{ErrorKind, Result};
use crate::state::rows::{self, Row};

/// A table of rows of the type `R`, each of which has a key of the type `K` that no other has. Make it a `const`, and
/// [declare](super::ClassSchema::table) it for a class of things.
///
/// A key is a number, text, an id, or a tuple of such. Keys sort as their JSON does: numbers by value, text by its
/// bytes, and tuples part by part. So an enum sorts by the names of its variants.
#[derive(Debug)]
pub struct Table<R, K> {
    pub(super) name: &'static str,
    pub(super) key: fn(&R) -> K,
}

/// An order of a table's rows, by a key that several may share. Those follow the order of the table itself. Make it a
/// `const`, and [declare](super::ClassSchema::index) it.
#[derive(Debug)]
pub struct Index<R, K> {
    pub(super) table: &'static str,
    /// `None` for the table's own order.
    pub(super) name: Option<&'static str>,
    key: fn(&R) -> K,
}

impl<R, K> Table<R, K> {
    /// A name is 1 to 32 letters, digits, `_` and `-`. Rows are stored by their keys, so `key` must never change.
    pub const fn new(name: &'static str, key: fn(&R) -> K) -> Self {
        Self { name, key }
    }

    /// An index of this table. A later version of the game may add indexes, or change their keys.
    pub const fn index<I>(&self, name: &'static str, key: fn(&R) -> I) -> Index<R, I> {
        Index { table: self.name, name: Some(name), key }
    }
}

impl<R, K> From<Table<R, K>> for Index<R, K> {
    fn from(Table { name, key }: Table<R, K>) -> Self {
        Self { table: name, name: None, key }
    }
}

/// Deriving these would ask for `R: Copy`.
macro_rules! copy {
    ($($type:ident),*) => {$(
        impl<R, K> Clone for $type<R, K> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<R, K> Copy for $type<R, K> {}
    )*};
}

copy!(Table, Index);

pub(super) fn key_bytes(key: &impl Serialize) -> Result<Vec<u8>> {
    let key = serde_json::to_value(key)
        .map_err(|error| ErrorKind::Json.because(format!("a key has no JSON form: {error}")))?;
    match rows::key_bytes(&key) {
        bytes if bytes.len() <= limits::KEY_BYTES => Ok(bytes),
        bytes => {
            Err(ErrorKind::OverLimit
                .because(format!("a key takes {} bytes, and the limit is 512", bytes.len())))
        }
    }
}

pub(super) fn read_row<R: DeserializeOwned>(table: &str, json: &str) -> Result<R> {
    serde_json::from_str(json)
        .map_err(|error| ErrorKind::Json.because(format!("a row of {table:?} is of another type: {error}")))
}

/// Gives a row's key in one index, from its JSON.
type Indexer = Box<dyn Fn(&str) -> Result<Vec<u8>> + Send + Sync + std::panic::RefUnwindSafe>;

/// The indexes that a game has declared, by table and by name.
#[derive(Default)]
pub(crate) struct Indexes(BTreeMap<&'static str, BTreeMap<&'static str, Indexer>>);

impl std::fmt::Debug for Indexes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}

impl Indexes {
    pub(super) fn add<R: DeserializeOwned + 'static, K: Serialize + 'static>(&mut self, index: Index<R, K>) {
        let indexer = Box::new(move |json: &str| key_bytes(&(index.key)(&read_row(index.table, json)?)));
        index.name.map(|name| self.0.entry(index.table).or_default().insert(name, indexer));
    }

    pub(super) fn append(&mut self, other: &mut Self) {
        std::mem::take(&mut other.0)
            .into_iter()
            .for_each(|(table, all)| self.0.entry(table).or_default().extend(all));
    }

    /// Each index's table and name.
    pub fn names(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.0.iter().flat_map(|(table, indexes)| indexes.keys().map(|name| (*table, *name)))
    }

    /// A row's entries in its table's indexes.
    pub(super) fn entries(
        &self,
        thing: EntityId,
        table: &str,
        key: &[u8],
        json: &str,
    ) -> Result<Vec<Box<[u8]>>> {
        let entry = |(name, indexer): (&&str, &Indexer)| {
            Ok(rows::entry(rows::prefix(thing, table, Some(name)), &indexer(json)?, key))
        };
        self.0.get(table).into_iter().flatten().map(entry).collect()
    }

    /// Gives a row that has been loaded its entries. Returns false if this version of the game cannot, and the row is
    /// then in no index.
    pub fn restore(&self, name: &[u8], row: &mut Row) -> bool {
        let Some((thing, table, key)) = rows::split_name(name) else { return false };
        let entries = catch_unwind(|| self.entries(thing, table, key, &row.json));
        entries.ok().and_then(Result::ok).map(|entries| row.entries = entries).is_some()
    }
}
