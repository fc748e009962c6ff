//! The rows that have been fetched from a database, and those that a rule has asked for in vain.
//!
//! A rule runs on what is here. A row that has not been fetched reads as absent, and is noted. If any was, the rule's
//! result is thrown away, those rows are fetched together, and the rule runs again.

use std::{borrow::Cow, cell::RefCell, collections::BTreeMap, ops::Bound};

use itertools::Itertools;
use marchland_shared::model::limits::PART_BYTES;

use super::engine::{Answer, RANGE_ROWS, Value, Wanted};
use crate::disk::{Key, Read, Result, RowIter, Rows, Write, Writes};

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
    range_fetches: u32,
}

#[derive(Default)]
struct Missed {
    keys: Vec<Key>,
    ranges: Vec<(Key, Key)>,
    /// With their sizes, in the order that the rule has met them.
    large: Vec<(Key, usize)>,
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

    /// What the last run of a rule has lacked, as one answer of bounded size after another. A read may need only the first.
    pub fn take_wanted(&mut self) -> impl Iterator<Item = Wanted> + use<> {
        let Missed { mut keys, ranges, large } = self.missed.take();
        keys.sort_unstable();
        keys.dedup();
        let rows_per_range = (FIRST_RANGE_ROWS << (2 * self.range_fetches.min(2))).min(RANGE_ROWS);
        self.range_fetches += u32::from(!ranges.is_empty());
        let (mut ranges, mut large) =
            (ranges.into_iter().unique().collect(), large.into_iter().unique().peekable());
        std::iter::from_fn(move || {
            let mut bytes = 0;
            let whole = std::iter::from_fn(|| {
                large.next_if(|_| bytes < LARGE_BYTES).inspect(|(_, size)| bytes += size)
            });
            let (keys, ranges) = (std::mem::take(&mut keys), std::mem::take(&mut ranges));
            Some(Wanted { keys, whole: whole.map(|(key, _)| key).collect(), ranges, rows_per_range })
                .filter(|it| !it.is_empty())
        })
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
    pub fn is_so(&self, (key, value): &Write) -> bool {
        match (self.rows.get(key), value) {
            (Some(None), None) => true,
            (Some(Some(Value::Whole(old))), Some(new)) => old == new,
            _ => false,
        }
    }

    /// Takes in what a transaction has committed, so that these rows serve the next.
    pub fn apply(&mut self, writes: Writes) {
        writes.into_iter().for_each(|(key, value)| self.put(key, value.map(Value::Whole)));
        self.range_fetches = 0;
    }
}

impl Read for Fetched {
    fn bytes(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>> {
        match self.rows.get(key) {
            Some(Some(Value::Whole(value))) => return Ok(Some(value.into())),
            Some(Some(Value::Large(bytes))) => self.missed.borrow_mut().large.push((key.into(), *bytes)),
            None if self.complete_until(key).is_none() => self.missed.borrow_mut().keys.push(key.into()),
            _ => {}
        }
        Ok(None)
    }

    fn lacks_rows(&self) -> bool {
        let Missed { keys, ranges, large } = &*self.missed.borrow();
        !(keys.is_empty() && ranges.is_empty() && large.is_empty())
    }
}

impl Rows for Fetched {
    fn scan_within<'a>(&'a self, prefix: &'a [u8], from: Bound<&[u8]>) -> RowIter<'a> {
        let first = match from {
            Bound::Included(key) => Key::from_slice(key),
            Bound::Excluded(key) => successor(key),
            Bound::Unbounded => Key::new(),
        };
        let end = end_of(prefix).max(first.clone());
        let complete = self.complete_until(&first).unwrap_or(&first).min(&end).clone();
        let known =
            self.rows.range(first..complete.clone()).filter_map(|(key, value)| match value.as_ref()? {
                Value::Whole(value) => Some(Ok((key.to_vec(), value.clone()))),
                Value::Large(bytes) => {
                    self.missed.borrow_mut().large.push((key.clone(), *bytes));
                    None
                }
            });
        let mut rest = (complete < end).then_some((complete, end));
        Box::new(known.chain(std::iter::from_fn(move || {
            self.missed.borrow_mut().ranges.extend(rest.take());
            None
        })))
    }
}
