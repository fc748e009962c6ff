//! Counting what each of many has open, such as an address's connections.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;

/// Its clones share their counts. A key with nothing open takes no memory.
#[derive(Clone)]
pub struct Tally<K>(Arc<Mutex<BTreeMap<K, usize>>>);

/// Counts against its key until it is dropped.
pub struct Counted<K: Copy + Ord>(Tally<K>, K);

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Copy + Ord> Tally<K> {
    pub fn add(&self, key: K) -> Counted<K> {
        *self.0.lock().entry(key).or_default() += 1;
        Counted(self.clone(), key)
    }

    /// `None` if the key has `limit` already.
    pub fn add_within(&self, key: K, limit: usize) -> Option<Counted<K>> {
        let mut counts = self.0.lock();
        let count = counts.get(&key).copied().unwrap_or(0);
        (count < limit).then(|| {
            counts.insert(key, count + 1);
            Counted(self.clone(), key)
        })
    }

    pub fn count(&self, key: K) -> usize {
        self.0.lock().get(&key).copied().unwrap_or(0)
    }
}

impl<K: Copy + Ord> Drop for Counted<K> {
    fn drop(&mut self) {
        let mut counts = self.0.0.lock();
        if let Some(count @ 2..) = counts.remove(&self.1) {
            counts.insert(self.1, count - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_takes_no_place_and_a_key_is_forgotten_with_its_last() {
        let tally = Tally::default();
        let held = ["a", "a", "a", "b"].map(|key| tally.add_within(key, 2));
        assert_eq!(held.each_ref().map(Option::is_some), [true, true, false, true]);
        assert_eq!(tally.count("a"), 2);
        drop(held);
        assert!(tally.0.lock().is_empty());
    }
}
