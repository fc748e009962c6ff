//! Characters' ids, which follow from their account and are never given twice.

use marchland_shared::model::{EntityRecord, Generations, digest};

use super::{counters::Counters, mailboxes, rows};
use crate::disk::{Read, ReadExt, Result, Txn};

pub fn generations(rows: &(impl Read + ?Sized), account: &str) -> Result<Generations> {
    Ok(rows.get(&rows::generations(&digest(account.as_bytes())))?.unwrap_or_default())
}

/// False for a new character under an id that a deleted one had.
pub fn has_current_id(txn: &Txn, record: &EntityRecord) -> Result<bool> {
    let Some(avatar) = record.avatar() else { return Ok(true) };
    Ok(generations(txn, &avatar.account)?.ids(&avatar.account).any(|id| id == record.id))
}

/// Call with each entity that is deleted.
pub fn retire(txn: &mut Txn, record: &EntityRecord) -> Result<()> {
    let (Some(avatar), Some(_)) = (record.avatar(), Counters::read(txn)?) else { return Ok(()) };
    let mut generations = generations(txn, &avatar.account)?;
    generations.retire(&avatar.account, record.id);
    txn.put(rows::generations(&digest(avatar.account.as_bytes())), &generations);
    mailboxes::update_due(txn, record.id, None)
}
