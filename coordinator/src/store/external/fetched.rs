//! The rows that have been fetched from a database, and those that a rule has asked for in vain.
//!
//! A rule runs on what is here. A row that has not been fetched reads as absent, and is noted. If any was, the rule's
//! result is thrown away, those rows are fetched together, and the rule runs again.

use std::{
    borrow::Cow,
    cell::RefCell,
    collections::{BTreeMap, VecDeque},
    ops::Bound,
};

use itertools::Itertools;
use marchland_shared::model::limits::PART_BYTES;

use super::engine::{Answer, RANGE_ROWS, Value, Wanted};
use crate::{
    disk::{DiskError, Key, Read, Result, Row, Rows, Writes},
    store::rows,
};

/// How many rows of a range the first fetch asks for. Each later one asks for four times as many.
const FIRST_RANGE_ROWS: usize = 512;
/// The bytes of large values that one fetch asks for, about.
const LARGE_BYTES: usize = 2 * PART_BYTES;
/// What a row takes in memory beyond its value.
const ROW_BYTES: usize = 128;

#[derive(Default)]
pub struct Fetched {
    /// `None` if the row is known to be absent.
    rows: BTreeMap<Key, Option<Value>>,
    /// From each first key to one past the last, `rows` has every row. These do not overlap.
    ranges: BTreeMap<Key, Key>,
    bytes: usize,
    missed: RefCell<Missed>,
    /// Rows whose [references](rows::references) have not been asked for, in the order that they came.
    unfollowed: VecDeque<Key>,
    range_fetches: u32,
}

#[derive(Default)]
struct Missed {
    wanted: Wanted,
    large_bytes: usize,
}

impl Missed {
    /// Returns false if enough is wanted for one fetch.
    fn want_whole(&mut self, key: &[u8], bytes: usize) -> bool {
        let has_room = self.large_bytes < LARGE_BYTES;
        self.wanted.whole.extend(has_room.then(|| Key::from_slice(key)));
        self.large_bytes += bytes;
        has_room
    }
}

/// The least key after this one.
fn successor(key: &[u8]) -> Key {
    key.iter().copied().chain([0]).collect()
}

/// The least key after all that start with `prefix`. No row's key starts with 255.
fn end_of(prefix: &[u8]) -> Key {
    let Some(last) = prefix.iter().rposition(|byte| *byte < u8::MAX) else {
        return Key::from_slice(&[u8::MAX]);
    };
    prefix[..last].iter().copied().chain([prefix[last] + 1]).collect()
}

impl Fetched {
    pub fn bytes_held(&self) -> usize {
        self.bytes
    }

    /// The end of the complete range that a key is in, if any.
    fn complete_until(&self, key: &[u8]) -> Option<&Key> {
        let (_, end) = self.ranges.range::<[u8], _>((Bound::Unbounded, Bound::Included(key))).next_back()?;
        (*key < **end).then_some(end)
    }

    /// What the last run of a rule has lacked. `has_failed` is whether it stopped at an error, as it does when a row that
    /// another names is missing. The others like that one are then wanted too, since it has not got to them.
    pub fn take_wanted(&mut self, has_failed: bool) -> Wanted {
        if has_failed && !self.missed.get_mut().wanted.is_empty() {
            for key in self.unfollowed.drain(..RANGE_ROWS.min(self.unfollowed.len())).collect::<Vec<_>>() {
                match self.rows.get(&key) {
                    Some(Some(Value::Whole(value))) => {
                        rows::references(&key, value).iter().for_each(|named| drop(self.bytes(named)))
                    }
                    Some(Some(Value::Large(_))) => drop(self.bytes(&key)),
                    _ => {}
                }
            }
        }
        let Wanted { mut keys, whole, ranges, .. } = self.missed.take().wanted;
        keys.sort_unstable();
        keys.dedup();
        let rows_per_range = (FIRST_RANGE_ROWS << (2 * self.range_fetches.min(2))).min(RANGE_ROWS);
        self.range_fetches += u32::from(!ranges.is_empty());
        Wanted { keys, whole, ranges: ranges.into_iter().unique().collect(), rows_per_range }
    }

    pub fn add(&mut self, wanted: Wanted, answer: Answer) {
        let Wanted { keys, whole, ranges, rows_per_range } = wanted;
        keys.into_iter().chain(whole).for_each(|key| self.put(key, None));
        let is_cut_short = answer.in_ranges.len() == RANGE_ROWS;
        let mut in_ranges = answer.in_ranges.into_iter().peekable();
        for (number, (first, mut end)) in ranges.into_iter().enumerate() {
            let (mut count, mut last) = (0, None);
            while let Some((_, key, value)) = in_ranges.next_if(|(range, ..)| *range == number) {
                (count, last) = (count + 1, Some(key.clone()));
                self.take_in(key, value);
            }
            let is_the_last = is_cut_short && in_ranges.peek().is_none();
            if let Some(last) = last.filter(|_| count == rows_per_range || is_the_last) {
                end = successor(&last);
            }
            self.add_range(first, end);
            if is_the_last {
                break;
            }
        }
        answer.rows.into_iter().for_each(|(key, value)| self.take_in(key, value));
    }

    fn take_in(&mut self, key: Key, value: Value) {
        if !matches!((self.rows.get(&key), &value), (Some(Some(Value::Whole(_))), Value::Large(_))) {
            self.unfollowed.push_back(key.clone());
            self.put(key, Some(value));
        }
    }

    fn put(&mut self, key: Key, value: Option<Value>) {
        let weight = |value: &Option<Value>| match value {
            Some(Value::Whole(bytes)) => ROW_BYTES + bytes.capacity(),
            _ => ROW_BYTES,
        };
        self.bytes += weight(&value);
        self.bytes -= self.rows.insert(key, value).map_or(0, |old| weight(&old));
    }

    fn add_range(&mut self, mut first: Key, mut end: Key) {
        while let Some((from, to)) =
            self.ranges.range(..=end.clone()).next_back().filter(|(_, to)| **to >= first)
        {
            (first, end) = (first.min(from.clone()), end.max(to.clone()));
            self.ranges.remove(&from.clone());
        }
        self.bytes += ROW_BYTES;
        self.ranges.insert(first, end);
    }

    /// Whether a write would change nothing in the database.
    pub fn is_so(&self, (key, value): &(Key, Option<Vec<u8>>)) -> bool {
        match (self.rows.get(key), value) {
            (Some(None), None) => true,
            (Some(Some(Value::Whole(old))), Some(new)) => old == new,
            _ => false,
        }
    }

    /// Takes in what a transaction has committed, so that these rows serve the next.
    pub fn apply(&mut self, writes: Writes) {
        writes.into_iter().for_each(|(key, value)| self.put(key, value.map(Value::Whole)));
        (self.unfollowed, self.range_fetches) = Default::default();
    }
}

impl Read for Fetched {
    fn bytes(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>> {
        match self.rows.get(key) {
            Some(Some(Value::Whole(value))) => return Ok(Some(value.into())),
            Some(Some(Value::Large(bytes))) => _ = self.missed.borrow_mut().want_whole(key, *bytes),
            None if self.complete_until(key).is_none() => {
                self.missed.borrow_mut().wanted.keys.push(key.into())
            }
            _ => {}
        }
        Ok(None)
    }
}

impl Rows for Fetched {
    fn scan(&self, from: Bound<&[u8]>) -> Box<dyn Iterator<Item = Result<Row>> + '_> {
        self.scan_within(&[], from)
    }

    fn scan_within<'a>(
        &'a self,
        prefix: &'a [u8],
        from: Bound<&[u8]>,
    ) -> Box<dyn Iterator<Item = Result<Row>> + 'a> {
        let first = match from {
            Bound::Included(key) => Key::from_slice(key),
            Bound::Excluded(key) => successor(key),
            Bound::Unbounded => Key::new(),
        };
        let end = end_of(prefix).max(first.clone());
        let complete = self.complete_until(&first).unwrap_or(&first).min(&end).clone();
        let mut known =
            self.rows.range(first..complete.clone()).filter_map(|(key, it)| Some((key, it.as_ref()?)));
        let mut rest = (complete < end).then_some((complete, end));
        Box::new(std::iter::from_fn(move || match known.next() {
            Some((key, Value::Whole(value))) => Some(Ok((key.to_vec(), value.clone()))),
            Some(large) => {
                let missed = &mut *self.missed.borrow_mut();
                _ = std::iter::once(large).chain(known.clone()).all(|(key, value)| match value {
                    Value::Large(bytes) => missed.want_whole(key, *bytes),
                    Value::Whole(_) => true,
                });
                Some(Err(DiskError("a large row has yet to be fetched".into())))
            }
            None => {
                self.missed.borrow_mut().wanted.ranges.extend(rest.take());
                None
            }
        }))
    }
}
