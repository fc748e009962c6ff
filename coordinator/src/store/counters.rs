//! The counts that the store keeps from cluster version 2 on.

use marchland_shared::{
    model::{ClusterVersion, SectionSize},
    protocol::store::Turnover,
};
use minicbor::{Decode, Encode, bytes::ByteVec};

use super::rows;
use crate::disk::{Read, ReadExt, Result, Txn};

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Counters {
    #[n(0)]
    pub version: ClusterVersion,
    #[n(1)]
    pub section_size: SectionSize,
    /// While the census runs: the last key that it has counted.
    #[n(2)]
    pub census: Option<ByteVec>,
    /// Creations and deletions of entities. Those that the census or a restore found count as created.
    #[n(3)]
    pub turnover: Turnover,
    #[n(4)]
    pub letters_waiting: u64,
    #[n(5)]
    pub letters_aside: u64,
    #[n(6)]
    pub full_mailboxes: u64,
}

impl Counters {
    /// The counters, or `None` before the cluster's upgrade is finalized.
    pub fn read(rows: &(impl Read + ?Sized)) -> Result<Option<Self>> {
        rows.get(&[rows::COUNTERS])
    }

    /// The counters, or `None` until the census is over.
    pub fn complete(rows: &(impl Read + ?Sized)) -> Result<Option<Self>> {
        Ok(Self::read(rows)?.filter(|counters| counters.census.is_none()))
    }

    /// The counters, if the census has passed this row. Otherwise the census will count the row when it gets there.
    pub fn covering(rows: &(impl Read + ?Sized), key: &[u8]) -> Result<Option<Self>> {
        Ok(Self::read(rows)?.filter(|counters| counters.census.as_ref().is_none_or(|last| *key <= last[..])))
    }

    pub fn save(&self, txn: &mut Txn) {
        txn.put([rows::COUNTERS], self);
    }

    /// Changes the counters, if the census has passed the row with this key.
    pub fn note(txn: &mut Txn, key: &[u8], change: impl FnOnce(&mut Self)) -> Result<()> {
        if let Some(mut counters) = Self::covering(txn, key)? {
            change(&mut counters);
            counters.save(txn);
        }
        Ok(())
    }
}
