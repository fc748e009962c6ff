//! Reading every row as it was at one index, a page at a time, while writes go on.
//!
//! Applied state has no isolation. So a write to a key that a cut has yet to read first saves the old value.

use std::{
    borrow::Cow,
    ops::Bound,
    sync::{Arc, Weak},
};

use marchland_shared::model::limits::ByteBudget;
use parking_lot::Mutex;

use super::Members;
use crate::disk::{Key, Overlaid, Overlay, Result, Row, Rows, Writes};

/// The most bytes of old values that are kept for one cut. A cut whose reader is so slow that it needs more fails.
const BEFORE_BYTES: usize = 256 << 20;

/// A view of every row as it was at one index. Dropping it frees the old values that were kept for it.
pub struct Cut {
    pub index: u64,
    pub(super) term: u64,
    pub(super) members: Members,
    pub(super) cursor: Arc<Mutex<Cursor>>,
}

#[derive(Default)]
pub(super) struct Cursor {
    /// Every key up to this one has been read.
    read: Vec<u8>,
    before: Overlay,
    before_bytes: usize,
    broken: bool,
}

pub enum CutPage {
    Rows(Vec<Row>),
    End,
    Broken,
}

#[derive(Default)]
pub(super) struct Cuts(Vec<Weak<Mutex<Cursor>>>);

impl Cuts {
    pub fn begin(&mut self) -> Arc<Mutex<Cursor>> {
        let cursor = Arc::default();
        self.0.push(Arc::downgrade(&cursor));
        cursor
    }

    pub fn before_writing(&mut self, rows: &dyn Rows, writes: &Writes) -> Result<()> {
        self.0.retain(|cursor| cursor.strong_count() > 0);
        self.0.iter().filter_map(Weak::upgrade).try_for_each(|cursor| cursor.lock().preserve(rows, writes))
    }

    /// Fails every open cut. Call before the rows are replaced by a snapshot.
    pub fn break_all(&mut self) {
        for cursor in self.0.drain(..).filter_map(|cursor| cursor.upgrade()) {
            cursor.lock().broken = true;
        }
    }
}

impl Cursor {
    fn preserve(&mut self, rows: &dyn Rows, writes: &Writes) -> Result<()> {
        for (key, _) in writes {
            if !self.broken && **key > *self.read && !self.before.contains_key(key) {
                let old = rows.bytes(key)?.map(Cow::into_owned);
                self.before_bytes += weight(key, old.as_ref());
                self.before.insert(key.clone(), old);
            }
        }
        if self.before_bytes > BEFORE_BYTES {
            *self = Self { broken: true, ..Self::default() };
        }
        Ok(())
    }

    /// The rows as they were at the cut, but for those that [`Self::next_page`] has passed. `None` if the cut has
    /// failed.
    pub fn view<'a>(&'a self, rows: &'a dyn Rows) -> Option<Overlaid<'a>> {
        (!self.broken).then_some(Overlaid { writes: &self.before, under: rows })
    }

    pub fn next_page(&mut self, rows: &dyn Rows) -> Result<CutPage> {
        let Some(view) = self.view(rows) else { return Ok(CutPage::Broken) };
        let mut room = ByteBudget::default();
        let fits =
            |row: &Result<Row>| row.as_ref().map_or(true, |(key, value)| room.take(weight(key, Some(value))));
        let page = view.scan(Bound::Excluded(&self.read)).take_while(fits).collect::<Result<Vec<_>>>()?;
        let Some((last, _)) = page.last() else { return Ok(CutPage::End) };
        self.read.clone_from(last);
        for (key, value) in self.before.extract_if(..=Key::from_slice(last), |_, _| true) {
            self.before_bytes -= weight(&key, value.as_ref());
        }
        Ok(CutPage::Rows(page))
    }
}

/// What a row counts for in a page. Each has a fixed cost too, since reading a page takes time for every row.
fn weight(key: &[u8], value: Option<&Vec<u8>>) -> usize {
    256 + key.len() + value.map_or(0, Vec::len)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::disk::{Kv, MemoryKv};
    use marchland_shared::model::limits::PART_BYTES;

    fn writes() -> impl Strategy<Value = Writes> {
        // Large enough that a cut takes several pages.
        let value = proptest::option::of(any::<u8>().prop_map(|byte| vec![byte; PART_BYTES / 3]));
        proptest::collection::btree_map((1..24u8).prop_map(|key| Key::from_slice(&[key])), value, 0..16)
            .prop_map(Writes::from_iter)
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(24))]

        #[test]
        fn a_cut_reads_the_rows_of_its_moment_whatever_is_written_meanwhile(
            first in writes(),
            later in proptest::collection::vec(writes(), 6),
        ) {
            let (mut rows, mut cuts) = (MemoryKv::default(), Cuts::default());
            rows.write(first).unwrap();
            let expected: Vec<Row> = rows.scan(Bound::Unbounded).map(Result::unwrap).collect();
            let (cursor, mut later, mut read) = (cuts.begin(), later.into_iter(), Vec::new());
            loop {
                let writes = later.next().unwrap_or_default();
                cuts.before_writing(&rows, &writes).unwrap();
                rows.write(writes).unwrap();
                let CutPage::Rows(page) = cursor.lock().next_page(&rows).unwrap() else { break };
                read.extend(page);
            }
            prop_assert!(read == expected);
        }
    }
}
