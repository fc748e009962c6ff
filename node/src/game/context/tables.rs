//! A thing's name and its tables.

use std::ops::{Bound, RangeBounds};

use marchland_shared::model::{Thing, limits};
use serde::{Serialize, de::DeserializeOwned};

use super::EntityCx;
use crate::{
    game::{
        ErrorKind, Game, Index, Result, Table, error_of,
        json::lasting_json,
        table::{key_bytes, read_row},
    },
    state::rows::{self, Row, Span},
};

/// Things. Each call on a table fails unless the entity is a thing whose class declares that table.
impl<G: Game> EntityCx<'_, G> {
    /// Its class and its name, if it is a thing.
    pub fn thing(&self) -> Option<Thing> {
        self.this().thing().copied()
    }

    /// What the names of the table's rows begin with, or the index's entries.
    fn prefix(&self, table: &str, index: Option<&str>) -> Result<Vec<u8>> {
        let (this, declared) = (self.this(), &self.scene.declared);
        declared.check_table(&this.class, table, index).map_err(error_of)?;
        match this.thing() {
            Some(_) => Ok(rows::prefix(this.id, table, index)),
            None => {
                Err(ErrorKind::Undeclared.because("only a thing has tables, and this entity has a place"))
            }
        }
    }

    /// The row with this key, if there is one.
    pub fn row<R: DeserializeOwned, K: Serialize>(&self, table: Table<R, K>, key: &K) -> Result<Option<R>> {
        let (name, state) = ([self.prefix(table.name, None)?, key_bytes(key)?].concat(), &self.scene.state);
        state.row(state.home(self.key()), name).map(|row| read_row(table.name, &row.json)).transpose()
    }

    /// Adds a row of at most 64 KiB as JSON, or replaces the one that has its key. Only this row is stored.
    pub fn put_row<R: Serialize + DeserializeOwned, K: Serialize>(
        &mut self,
        table: Table<R, K>,
        row: &R,
    ) -> Result {
        let (prefix, key, json) =
            (self.prefix(table.name, None)?, key_bytes(&(table.key)(row))?, lasting_json(row)?);
        if json.len() > limits::ROW_BYTES {
            let why = format!("the row takes {} bytes, and the limit is 64 KiB", json.len());
            return Err(ErrorKind::OverLimit.because(why));
        }
        let entries = self.scene.declared.indexes.entries(self.id(), table.name, &key, &json)?;
        let home = self.scene.state.home(self.key());
        self.scene.state.put_row(home, [prefix, key].concat(), Row { json, entries }).map_err(error_of)
    }

    /// Removes the row with this key, and says whether there was one.
    pub fn remove_row<R, K: Serialize>(&mut self, table: Table<R, K>, key: &K) -> Result<bool> {
        let name = [self.prefix(table.name, None)?, key_bytes(key)?].concat();
        let (home, state) = (self.scene.state.home(self.key()), &mut self.scene.state);
        Ok(state.row(home, name.clone()).is_some().then(|| state.remove_row(home, name)).is_some())
    }

    /// How many rows a table has.
    pub fn row_count<R, K>(&self, table: Table<R, K>) -> Result<usize> {
        let state = &self.scene.state;
        self.prefix(table.name, None).map(|_| state.row_count(state.home(self.key()), self.id(), table.name))
    }

    /// The rows whose keys in a table or an index are in a range, lowest first. It costs only the rows that are taken, so
    /// `.rev().take(10)` gives the top ten at once. A row that is not of the type is an error.
    pub fn rows<'a, R: DeserializeOwned, K: Serialize, O: Into<Index<R, K>>, B: RangeBounds<K>>(
        &'a self,
        order: O,
        keys: B,
    ) -> Result<impl DoubleEndedIterator<Item = Result<R>> + use<'a, G, R, K, O, B>> {
        let (Index { table, name, .. }, state) = (order.into(), &self.scene.state);
        let bytes = |bound: Bound<&K>| match bound {
            Bound::Included(key) => key_bytes(key).map(Bound::Included),
            Bound::Excluded(key) => key_bytes(key).map(Bound::Excluded),
            Bound::Unbounded => Ok(Bound::Unbounded),
        };
        let span =
            Span::new(&self.prefix(table, name)?, bytes(keys.start_bound())?, bytes(keys.end_bound())?);
        let rows = state.rows(state.home(self.key()), self.id(), table, name.is_some(), span);
        Ok(rows.map(move |(_, row)| read_row(table, &row.json)))
    }
}
