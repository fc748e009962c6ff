//! Applied state that does not fit in memory: large rows in sled, and small ones in [`Pages`].
//!
//! Once sled's cache is full, each read or write of a small row costs it many times what the row does.

use std::{borrow::Cow, collections::BTreeSet, ops::Bound, path::PathBuf};

use itertools::Itertools;

use super::{
    Key, Kv, Read, Result, RowIter, Rows, Writes, at,
    pages::{Pages, ROW_BYTES},
    within,
};

pub struct Spilled {
    small: Pages,
    /// The keys that `db` has.
    large: BTreeSet<Key>,
    db: sled::Db,
    path: PathBuf,
}

impl Spilled {
    /// Creates an empty folder, which is deleted when this is dropped.
    pub fn create(path: PathBuf, cache_bytes: u64) -> Result<Self> {
        let config = sled::Config::new().path(&path).temporary(true).cache_capacity(cache_bytes);
        let db = config.flush_every_ms(Some(1000)).open().map_err(at(&path))?;
        Ok(Self { small: Pages::create(path.join("pages"))?, large: BTreeSet::new(), db, path })
    }

    fn large_value(&self, key: &[u8]) -> Result<Vec<u8>> {
        let value = self.db.get(key).map_err(at(&self.path))?;
        Ok(value.ok_or("a row is missing").map_err(at(&self.path))?.to_vec())
    }
}

impl Read for Spilled {
    fn bytes(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>> {
        let value =
            if self.large.contains(key) { Some(self.large_value(key)?) } else { self.small.get(key)? };
        Ok(value.map(Cow::from))
    }
}

impl Rows for Spilled {
    fn scan_within<'a>(&'a self, prefix: &'a [u8], from: Bound<&[u8]>) -> RowIter<'a> {
        let large =
            self.large.range::<[u8], _>((from, Bound::Unbounded)).take_while(|key| key.starts_with(prefix));
        let rows = self
            .small
            .scan(prefix, from)
            .merge_join_by(large, |small, large| small.as_ref().map_or(true, |(key, _)| key[..] < large[..]));
        within(prefix, rows.map(|row| row.left_or_else(|key| Ok((key.to_vec(), self.large_value(key)?)))))
    }
}

impl Kv for Spilled {
    /// No reader can see half of the writes, because the one thread that writes is the only one that reads.
    fn write(&mut self, mut writes: Writes) -> Result<()> {
        for (key, value) in &mut writes {
            if let Some(value) = value.take_if(|value| key.len() + value.len() > ROW_BYTES) {
                self.large.insert(key.clone());
                self.db.insert(&key, value).map_err(at(&self.path))?;
            } else if self.large.remove(&key[..]) {
                self.db.remove(&key).map_err(at(&self.path))?;
            }
        }
        writes.sort_unstable_by(|a, b| a.0[..].cmp(&b.0));
        self.small.write(&writes)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        collection::{btree_map, vec},
        option,
        prelude::*,
    };

    use super::*;
    use crate::disk::MemoryKv;

    fn key() -> impl Strategy<Value = Vec<u8>> {
        vec(0..6u8, 0..4)
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(48))]

        #[test]
        fn it_reads_as_a_map_does_while_rows_come_go_and_change_size(
            rounds in vec(
                btree_map(key(), option::of(prop_oneof![4 => 0..400usize, 1 => 2030..2060usize, 1 => Just(9000)]), 0..90),
                8,
            ),
            keys in vec(key(), 12),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let (mut plain, mut spilled) = (MemoryKv::default(), Spilled::create(folder.path().join("0"), 1 << 20).unwrap());
            let seen = |rows: &dyn Rows, key: &[u8]| {
                let scans = [Bound::Unbounded, Bound::Included(key), Bound::Excluded(key)]
                    .map(|from| rows.scan(from).map(Result::unwrap).collect::<Vec<_>>());
                let under: Vec<_> = crate::disk::scan(rows, key, None).map(Result::unwrap).collect();
                (scans, under, rows.bytes(key).unwrap().map(Cow::into_owned))
            };
            for (round, sizes) in (0u8..).zip(rounds) {
                let writes: Writes =
                    sizes.into_iter().rev().map(|(key, size)| (key.into(), size.map(|size| vec![round; size]))).collect();
                plain.write(writes.clone()).unwrap();
                spilled.write(writes).unwrap();
                prop_assert!(keys.iter().all(|key| seen(&plain, key) == seen(&spilled, key)));
            }
        }
    }
}
