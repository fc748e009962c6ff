//! Applied state that does not fit in memory: large rows in sled, and small ones in [`Pages`].
//!
//! Once sled's cache is full, each read or write of a small row costs it many times what the row does.

use std::{borrow::Cow, collections::BTreeMap, fs, ops::Bound, path::Path};

use itertools::Itertools;
use tempfile::TempDir;

use super::{
    Key, Kv, Read, Result, RowIter, Rows, Writes, at,
    pages::{Pages, ROW_BYTES},
    within,
};

/// How many bytes of large rows one step of a scrub copies.
const SCRUB_BYTES: usize = 1 << 20;

pub struct Spilled {
    small: Pages,
    /// The keys of the large rows, each with the number of the sled that has it.
    large: BTreeMap<Key, u32>,
    db: sled::Db,
    number: u32,
    /// sled keeps old values for as long as it likes, so a scrub copies the rest to a new one. This is the old one,
    /// and the last key that has been copied.
    old: Option<(sled::Db, Key)>,
    cache_bytes: u64,
    folder: TempDir,
}

fn open_sled(folder: &Path, number: u32, cache_bytes: u64) -> Result<sled::Db> {
    let config = sled::Config::new().path(folder.join(format!("sled.{number}"))).temporary(true);
    config.cache_capacity(cache_bytes).flush_every_ms(Some(1000)).open().map_err(at(folder))
}

impl Spilled {
    /// Creates an empty folder within `parent`, which is deleted when this is dropped.
    pub fn create(parent: &Path, cache_bytes: u64) -> Result<Self> {
        let folder =
            fs::create_dir_all(parent).and_then(|()| tempfile::tempdir_in(parent)).map_err(at(parent))?;
        let (small, db) =
            (Pages::create(folder.path().join("pages"))?, open_sled(folder.path(), 0, cache_bytes)?);
        Ok(Self { small, large: BTreeMap::new(), db, number: 0, old: None, cache_bytes, folder })
    }

    fn large_value(&self, key: &[u8], number: u32) -> Result<Vec<u8>> {
        let db = self.old.as_ref().filter(|_| number != self.number).map_or(&self.db, |(old, _)| old);
        let value = db.get(key).map_err(at(self.folder.path()))?;
        Ok(value.ok_or("a row is missing").map_err(at(self.folder.path()))?.to_vec())
    }

    fn put_large(&mut self, key: Key, value: Vec<u8>) -> Result<()> {
        self.db.insert(&key, value).map_err(at(self.folder.path()))?;
        self.large.insert(key, self.number);
        Ok(())
    }
}

impl Read for Spilled {
    fn bytes(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>> {
        let value = match self.large.get(key) {
            Some(number) => Some(self.large_value(key, *number)?),
            None => self.small.get(key)?,
        };
        Ok(value.map(Cow::from))
    }
}

impl Rows for Spilled {
    fn scan_within<'a>(&'a self, prefix: &'a [u8], from: Bound<&[u8]>) -> RowIter<'a> {
        let large = self
            .large
            .range::<[u8], _>((from, Bound::Unbounded))
            .take_while(|(key, _)| key.starts_with(prefix));
        let rows = self.small.scan(prefix, from).merge_join_by(large, |small, (large, _)| {
            small.as_ref().map_or(true, |(key, _)| key[..] < large[..])
        });
        within(
            prefix,
            rows.map(|row| {
                row.left_or_else(|(key, number)| Ok((key.to_vec(), self.large_value(key, *number)?)))
            }),
        )
    }
}

impl Kv for Spilled {
    /// No reader can see half of the writes, because the one thread that writes is the only one that reads.
    fn write(&mut self, mut writes: Writes) -> Result<()> {
        for (key, value) in &mut writes {
            if let Some(value) = value.take_if(|value| key.len() + value.len() > ROW_BYTES) {
                self.put_large(key.clone(), value)?;
            } else if self.large.remove(&key[..]) == Some(self.number) {
                self.db.remove(&key).map_err(at(self.folder.path()))?;
            }
        }
        writes.sort_unstable_by(|a, b| a.0[..].cmp(&b.0));
        self.small.write(&writes)
    }

    /// A page is written whole, so the small rows need no scrub.
    fn begin_scrub(&mut self) -> Result<()> {
        self.number += 1;
        let new = open_sled(self.folder.path(), self.number, self.cache_bytes)?;
        self.old = Some((std::mem::replace(&mut self.db, new), Key::new()));
        Ok(())
    }

    fn scrub_some(&mut self) -> Result<bool> {
        let mut bytes = 0;
        while let Some((_, after)) = &mut self.old
            && bytes < SCRUB_BYTES
        {
            let Some((key, &number)) =
                self.large.range::<[u8], _>((Bound::Excluded(&after[..]), Bound::Unbounded)).next()
            else {
                self.old = None;
                break;
            };
            after.clone_from(key);
            bytes += key.len();
            if number != self.number {
                let value = self.large_value(key, number)?;
                bytes += value.len();
                self.put_large(key.clone(), value)?;
            }
        }
        Ok(self.old.is_none())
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
            let (mut plain, mut spilled) = (MemoryKv::default(), Spilled::create(folder.path(), 1 << 20).unwrap());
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
                if round % 3 == 0 {
                    spilled.begin_scrub().unwrap();
                } else if round % 3 == 2 {
                    while !spilled.scrub_some().unwrap() {}
                }
                prop_assert!(keys.iter().all(|key| seen(&plain, key) == seen(&spilled, key)));
            }
        }
    }
}
