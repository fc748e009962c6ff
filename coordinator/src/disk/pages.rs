//! Small rows, packed in order into the pages of a scratch file.
//!
//! Memory holds only each page's first key, and the system caches the file. So a read is one system call and a write two,
//! however many rows there are. The keys of a page all have the same first byte, which is their kind, so a look for a
//! kind that has no rows reads nothing.

use std::{
    collections::BTreeMap,
    fs::File,
    hash::BuildHasher,
    ops::{Bound, RangeBounds},
    path::PathBuf,
};

use itertools::{EitherOrBoth, Itertools};
use marchland_shared::platform::{read_exact_at, write_all_at};
use rustc_hash::FxBuildHasher;

use super::{Key, Result, Row, Writes, at};

const PAGE_BYTES: usize = 4096;
/// Each row begins with the lengths of its key and of its value.
const HEADER_BYTES: usize = 4;
/// The most that a row's key and value may take together.
pub const ROW_BYTES: usize = PAGE_BYTES / 2 - HEADER_BYTES;

#[derive(Clone, Copy)]
struct Page {
    number: u32,
    used: u16,
    /// Has the [`filter_bits`] of each key, so that most looks for an absent one read nothing.
    filter: [u64; 2],
}

impl Page {
    fn offset(self) -> u64 {
        u64::from(self.number) * PAGE_BYTES as u64
    }
}

pub struct Pages {
    file: File,
    path: PathBuf,
    /// By first key. No page is empty.
    index: BTreeMap<Key, Page>,
    /// These hold only zeros, between writes.
    free: Vec<u32>,
}

fn filter_bits(key: &[u8]) -> [u64; 2] {
    let hash = FxBuildHasher.hash_one(key);
    [hash >> 58, hash >> 52 & 63].map(|bit| 1 << bit)
}

fn rows_in(mut page: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> + Clone {
    std::iter::from_fn(move || {
        let (&[a, b, c, d], rest) = page.split_first_chunk()?;
        let (key, rest) = rest.split_at_checked(u16::from_le_bytes([a, b]).into())?;
        let (value, rest) = rest.split_at_checked(u16::from_le_bytes([c, d]).into())?;
        page = rest;
        Some((key, value))
    })
}

impl Pages {
    pub fn create(path: PathBuf) -> Result<Self> {
        let file = File::create_new(&path).map_err(at(&path))?;
        Ok(Self { file, path, index: BTreeMap::new(), free: Vec::new() })
    }

    /// The page that would hold a key, unless that comes before all of its kind.
    fn find(&self, key: &[u8]) -> Option<(&Key, &Page)> {
        let found = self.index.range::<[u8], _>((Bound::Unbounded, Bound::Included(key))).next_back();
        found.filter(|(first, _)| first.first() == key.first())
    }

    fn read<'a>(&self, page: Page, buffer: &'a mut [u8]) -> Result<&'a [u8]> {
        let used = &mut buffer[..page.used.into()];
        read_exact_at(&self.file, used, page.offset()).map_err(at(&self.path))?;
        Ok(used)
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let may_have = |(_, page): &(_, &Page)| {
            filter_bits(key).iter().zip(page.filter).all(|(bit, all)| all & bit != 0)
        };
        let Some((_, &page)) = self.find(key).filter(may_have) else { return Ok(None) };
        let mut buffer = [0; PAGE_BYTES];
        Ok(rows_in(self.read(page, &mut buffer)?).find(|row| row.0 == key).map(|(_, value)| value.into()))
    }

    /// It reads no page that begins past `prefix`, but may give some rows that are.
    pub fn scan<'a>(
        &'a self,
        prefix: &'a [u8],
        from: Bound<&[u8]>,
    ) -> impl Iterator<Item = Result<Row>> + use<'a> {
        let first = match from {
            Bound::Included(key) | Bound::Excluded(key) => {
                Bound::Included(self.find(key).map_or(key, |it| it.0))
            }
            Bound::Unbounded => Bound::Unbounded,
        };
        let pages = self.index.range::<[u8], _>((first, Bound::Unbounded));
        let mut pages = pages.take_while(move |(first, _)| first[..] < *prefix || first.starts_with(prefix));
        let (from, mut buffer, mut unread) = (from.map(Key::from_slice), Vec::new(), 0..0);
        std::iter::from_fn(move || {
            loop {
                let Some((key, value)) = rows_in(&buffer[unread.clone()]).next() else {
                    buffer.resize(PAGE_BYTES, 0);
                    match self.read(*pages.next()?.1, &mut buffer) {
                        Ok(page) => unread = 0..page.len(),
                        Err(error) => return Some(Err(error)),
                    }
                    continue;
                };
                unread.start += HEADER_BYTES + key.len() + value.len();
                if RangeBounds::<[u8]>::contains(
                    &(from.as_ref().map(|from| &from[..]), Bound::Unbounded),
                    key,
                ) {
                    return Some(Ok((key.to_vec(), value.to_vec())));
                }
            }
        })
    }

    /// `writes` must be in order of key, and none may be over [`ROW_BYTES`].
    pub fn write(&mut self, writes: &Writes) -> Result<()> {
        let (mut rest, mut buffer) = (&writes[..], [0; PAGE_BYTES]);
        while let Some((key, _)) = rest.first() {
            let after =
                |key: &[u8]| self.index.range::<[u8], _>((Bound::Excluded(key), Bound::Unbounded)).next();
            let found =
                self.find(key).or_else(|| after(key).filter(|(first, _)| first.first() == key.first()));
            let (found, next) =
                (found.map(|(first, page)| (first.clone(), *page)), after(found.map_or(key, |it| it.0)));
            let belongs =
                |other: &Key| other.first() == key.first() && next.is_none_or(|(next, _)| other < next);
            let count = rest.iter().take_while(|(key, _)| belongs(key)).count();
            let own;
            (own, rest) = rest.split_at(count);
            let was_a_page = found.is_some();
            let old = match found {
                Some((first, page)) => {
                    self.index.remove(&first);
                    self.free.push(page.number);
                    self.read(page, &mut buffer)?
                }
                None => &[],
            };
            let merged = rows_in(old).merge_join_by(own, |old, new| old.0.cmp(&new.0));
            let rows = merged.filter_map(|row| match row {
                EitherOrBoth::Left(old) => Some(old),
                EitherOrBoth::Right((key, new)) | EitherOrBoth::Both(_, (key, new)) => {
                    Some((&key[..], new.as_deref()?))
                }
            });
            let free = self.free.len();
            self.pack(&rows.collect::<Vec<_>>())?;
            // A page that has lost its last row was not written again.
            if let Some(number) = self.free.last().filter(|_| was_a_page && self.free.len() == free) {
                write_all_at(&self.file, &[0; PAGE_BYTES], u64::from(*number) * PAGE_BYTES as u64)
                    .map_err(at(&self.path))?;
            }
        }
        Ok(())
    }

    /// Puts rows into new pages that are about equally full, so that the next row does not split one again.
    fn pack(&mut self, rows: &[(&[u8], &[u8])]) -> Result<()> {
        let size = |(key, value): &(&[u8], &[u8])| HEADER_BYTES + key.len() + value.len();
        let total: usize = rows.iter().map(size).sum();
        let (enough, mut rows) = (total.div_ceil(total.div_ceil(PAGE_BYTES).max(1)), rows.iter().peekable());
        let mut bytes = Vec::with_capacity(PAGE_BYTES);
        while let Some((first, _)) = rows.peek() {
            let (first, mut filter) = (Key::from_slice(first), [0; 2]);
            while let Some((key, value)) =
                rows.next_if(|row| bytes.len() < enough && bytes.len() + size(row) <= PAGE_BYTES)
            {
                bytes.extend_from_slice(&(key.len() as u16).to_le_bytes());
                bytes.extend_from_slice(&(value.len() as u16).to_le_bytes());
                bytes.extend_from_slice(key);
                bytes.extend_from_slice(value);
                filter.iter_mut().zip(filter_bits(key)).for_each(|(all, bit)| *all |= bit);
            }
            let number = self.free.pop().unwrap_or(self.index.len() as u32);
            let page = Page { number, used: bytes.len() as u16, filter };
            // A write of a whole page spares the system from reading the old one.
            bytes.resize(PAGE_BYTES, 0);
            write_all_at(&self.file, &bytes, page.offset()).map_err(at(&self.path))?;
            self.index.insert(first, page);
            bytes.clear();
        }
        Ok(())
    }
}
