//! Recent writes, kept in memory in front of the applied state.
//!
//! Most rows are soon written again or removed, such as a traveller's and its handoff's, and so never
//! reach the disk. Applied state is rebuilt at each start, so holding writes back risks nothing.

use std::{borrow::Cow, ops::Bound};

use super::{
    Key, Kv, Overlay, Read, Result, RowIter, Rows, Writes,
    txn::{overlaid, overlaid_value},
};

/// What a row takes in memory beyond its bytes.
const ROW_BYTES: usize = 192;

pub struct Buffered<K> {
    under: K,
    recent: Overlay,
    bytes: usize,
    limit: usize,
    /// The key at which passing rows on to `under` resumes. Rows go in order of key, which suits a tree.
    hand: Key,
}

fn weight(key: usize, value: &Option<Vec<u8>>) -> usize {
    ROW_BYTES + key + value.as_ref().map_or(0, Vec::len)
}

impl<K> Buffered<K> {
    pub fn new(under: K, limit: usize) -> Self {
        Self { under, recent: Overlay::new(), bytes: 0, limit, hand: Key::new() }
    }
}

impl<K: Kv> Read for Buffered<K> {
    fn bytes(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>> {
        overlaid_value(&self.recent, key, &self.under)
    }
}

impl<K: Kv> Rows for Buffered<K> {
    fn scan_within<'a>(&'a self, prefix: &'a [u8], from: Bound<&[u8]>) -> RowIter<'a> {
        overlaid(&self.recent, prefix, from, &self.under)
    }
}

impl<K: Kv> Kv for Buffered<K> {
    /// Each write passes on to `under` only as many bytes as it brings, so that no write stalls for long.
    fn write(&mut self, writes: Writes) -> Result<()> {
        // So much at once, as from a snapshot or a restore, would only push out the rows that are in use.
        if writes.iter().map(|(key, value)| weight(key.len(), value)).sum::<usize>() > self.limit / 8 {
            for (key, _) in &writes {
                self.bytes -= self.recent.remove(&key[..]).map_or(0, |old| weight(key.len(), &old));
            }
            return self.under.write(writes);
        }
        for (key, value) in writes {
            let length = key.len();
            if value.is_none() && self.under.bytes(&key)?.is_none() {
                self.bytes -= self.recent.remove(&key[..]).map_or(0, |old| weight(length, &old));
            } else {
                self.bytes += weight(length, &value);
                self.bytes -= self.recent.insert(key, value).map_or(0, |old| weight(length, &old));
            }
        }
        while self.bytes > self.limit {
            let mut onward = self.recent.extract_if(std::mem::take(&mut self.hand).., |_, _| true);
            let mut passed = Vec::new();
            while self.bytes > self.limit
                && let Some((key, value)) = onward.next()
            {
                self.bytes -= weight(key.len(), &value);
                passed.push((key, value));
            }
            if let Some((last, _)) = passed.last().filter(|_| self.bytes <= self.limit) {
                self.hand.clone_from(last);
            }
            self.under.write(passed)?;
        }
        Ok(())
    }

    fn begin_scrub(&mut self) -> Result<()> {
        self.bytes = 0;
        self.under.write(std::mem::take(&mut self.recent).into_iter().collect())?;
        self.under.begin_scrub()
    }

    fn scrub_some(&mut self) -> Result<bool> {
        self.under.scrub_some()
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

    proptest! {
        #[test]
        fn it_reads_as_if_nothing_were_held_back_and_keeps_within_its_limit(
            rounds in vec(btree_map(vec(0..24u8, 1), option::of(vec(any::<u8>(), 0..300)), 0..4), 40),
            from in vec(0..24u8, 1),
        ) {
            let (mut plain, mut buffered) = (MemoryKv::default(), Buffered::new(MemoryKv::default(), 6000));
            let seen = |rows: &dyn Rows| {
                let after: Vec<_> = rows.scan(Bound::Excluded(&from)).map(Result::unwrap).collect();
                (after, rows.bytes(&from).unwrap().map(Cow::into_owned))
            };
            for writes in rounds {
                let writes: Writes = writes.into_iter().map(|(key, value)| (key.into(), value)).collect();
                plain.write(writes.clone()).unwrap();
                buffered.write(writes).unwrap();
                prop_assert_eq!(seen(&plain), seen(&buffered));
                prop_assert!(buffered.recent.iter().map(|(key, value)| weight(key.len(), value)).sum::<usize>() <= 6000);
            }
        }
    }
}
