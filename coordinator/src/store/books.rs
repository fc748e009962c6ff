//! The counts that the store keeps from cluster version 2 on, and the census that starts them off.

use std::ops::Bound;

use marchland_shared::{
    model::{ClusterVersion, SectionSize, limits::Room},
    protocol::store::{Reply, Turnover},
    wire,
};
use minicbor::{Decode, Encode, bytes::ByteVec};

use super::{mailboxes, rows};
use crate::disk::{Read, ReadExt, Result, Rows, Txn};

/// Rows that one entry counts, so that it holds up no commit for long.
const CENSUS_ROWS: usize = 2048;

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Books {
    #[n(0)]
    pub version: ClusterVersion,
    #[n(1)]
    pub section_size: SectionSize,
    /// While the census runs: the last key that it has counted.
    #[n(2)]
    census: Option<ByteVec>,
    /// What the census or a restore found counts as created.
    #[n(3)]
    pub turnover: Turnover,
    #[n(4)]
    pub letters_waiting: u64,
    #[n(5)]
    pub letters_aside: u64,
    #[n(6)]
    pub full_mailboxes: u64,
}

impl Books {
    /// `None` before the upgrade.
    pub fn read(rows: &(impl Read + ?Sized)) -> Result<Option<Self>> {
        rows.get(&[rows::BOOKS])
    }

    /// `None` until the census is over.
    pub fn complete(rows: &(impl Read + ?Sized)) -> Result<Option<Self>> {
        Ok(Self::read(rows)?.filter(|books| books.census.is_none()))
    }

    /// The books, if a change to this row is for them to note. Otherwise the census will find it.
    pub fn covering(rows: &(impl Read + ?Sized), key: &[u8]) -> Result<Option<Self>> {
        Ok(Self::read(rows)?.filter(|books| books.census.as_ref().is_none_or(|last| *key <= last[..])))
    }

    pub fn save(&self, txn: &mut Txn) {
        txn.put([rows::BOOKS], self);
    }

    /// Changes the books, if they cover a row.
    pub fn note(txn: &mut Txn, key: &[u8], change: impl FnOnce(&mut Self)) -> Result<()> {
        if let Some(mut books) = Self::covering(txn, key)? {
            change(&mut books);
            books.save(txn);
        }
        Ok(())
    }
}

/// One step of the census, which goes through the rows in order, up to the last letter.
pub fn upgrade(
    rows: &dyn Rows,
    txn: &mut Txn,
    version: ClusterVersion,
    section_size: SectionSize,
) -> Result<Reply> {
    let begun = || Books { version, section_size, census: Some(Vec::new().into()), ..Books::default() };
    let mut books = Books::read(rows)?.unwrap_or_else(begun);
    let (Some(after), mut room) = (books.census.take(), Room::default()) else { return Ok(Reply::Done) };
    for (count, row) in rows.scan(Bound::Excluded(&after)).enumerate() {
        let (key, value) = row?;
        match key.first() {
            Some(&rows::ASIDE) => books.letters_aside += 1,
            Some(&rows::ENTITY) => books.turnover.created += 1,
            Some(&rows::LETTER) => mailboxes::add(txn, &mut books, &wire::decode(&value)?)?,
            Some(..rows::LETTER) => {}
            _ => break,
        }
        if count == CENSUS_ROWS || !room.take(value.len()) {
            books.census = Some(key.into());
            break;
        }
    }
    books.save(txn);
    Ok(Reply::Done)
}
