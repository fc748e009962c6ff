//! Applied state in sled.

use std::{borrow::Cow, ops::Bound, path::PathBuf};

use super::{Kv, Read, Result, Row, Rows, Writes, at};

pub struct Sled {
    db: sled::Db,
    path: PathBuf,
}

impl Sled {
    /// Creates an empty database, whose files are deleted when it is dropped.
    pub fn create(path: PathBuf, cache_bytes: u64) -> Result<Self> {
        let config = sled::Config::new().path(&path).temporary(true).cache_capacity(cache_bytes);
        let db = config.flush_every_ms(Some(1000)).open().map_err(at(&path))?;
        Ok(Self { db, path })
    }
}

impl Read for Sled {
    fn bytes(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>> {
        Ok(self.db.get(key).map_err(at(&self.path))?.map(|value| value.to_vec().into()))
    }
}

impl Rows for Sled {
    fn scan(&self, from: Bound<&[u8]>) -> Box<dyn Iterator<Item = Result<Row>> + '_> {
        let rows = self.db.range::<&[u8], _>((from, Bound::Unbounded));
        Box::new(
            rows.map(|row| row.map(|(key, value)| (key.to_vec(), value.to_vec())).map_err(at(&self.path))),
        )
    }
}

impl Kv for Sled {
    /// Writes key by key. No reader can see half of the writes, because the one thread that writes is the only one
    /// that reads.
    fn write(&mut self, writes: Writes) -> Result<()> {
        for (key, value) in writes {
            value
                .map_or_else(|| self.db.remove(&key), |value| self.db.insert(&key, value))
                .map_err(at(&self.path))?;
        }
        Ok(())
    }
}
