//! Characters: their ids, which follow from their account and are never given twice, and the indexes of their names and of
//! who is online.

use marchland_shared::{
    model::{EntityId, EntityRecord, Generations, Who, digest},
    wire,
};

use super::{counters::Counters, mailboxes, rows};
use crate::disk::{Read, ReadExt, Result, Rows, Txn, scan};

pub fn generations(rows: &(impl Read + ?Sized), account: &str) -> Result<Generations> {
    Ok(rows.get(&rows::generations(&digest(account.as_bytes())))?.unwrap_or_default())
}

/// False for a new character under an id that a deleted one had.
pub fn has_current_id(txn: &Txn, record: &EntityRecord) -> Result<bool> {
    let Some(avatar) = record.avatar() else { return Ok(true) };
    Ok(generations(txn, &avatar.account)?.ids(&avatar.account).any(|id| id == record.id))
}

/// Call with each entity that is created, restored or counted by the census.
pub fn index_name(txn: &mut Txn, record: &EntityRecord) {
    if let Some(avatar) = record.avatar() {
        txn.put(rows::name(&avatar.name, record.id), &record.id);
    }
}

/// Call with each entity that is written, restored or counted by the census.
pub fn index_presence(txn: &mut Txn, record: &EntityRecord) -> Result<()> {
    let Some(is_online) = record.avatar().map(|avatar| avatar.stay.is_some()) else { return Ok(()) };
    let key = rows::online(record.id);
    match (txn.has(&key)?, is_online) {
        (false, true) => txn.put(key, &record.id),
        (true, false) => txn.remove(key),
        _ => {}
    }
    Ok(())
}

/// The characters that are online, in order.
pub fn online(rows: &dyn Rows, after: Option<EntityId>, limit: usize) -> Result<Vec<EntityId>> {
    scan(rows, &[rows::ONLINE], after.map(rows::online).as_deref())
        .take(limit)
        .map(|row| Ok(wire::decode(&row?.1)?))
        .collect()
}

/// The ids that may be of these characters, in order.
pub fn ids(rows: &dyn Rows, who: &Who, after: Option<EntityId>, limit: usize) -> Result<Vec<EntityId>> {
    let mut ids = match who {
        Who::Id(id) => vec![*id],
        Who::Account(account) => generations(rows, account)?.ids(account).collect(),
        Who::Name(name) => {
            let (prefix, after) = (rows::names(name), after.map(|id| rows::name(name, id)));
            return scan(rows, &prefix, after.as_deref())
                .take(limit)
                .map(|row| Ok(wire::decode(&row?.1)?))
                .collect();
        }
        _ => Vec::new(),
    };
    ids.retain(|id| Some(*id) > after);
    ids.sort_unstable();
    Ok(ids)
}

/// Call with each entity that is deleted.
pub fn retire(txn: &mut Txn, record: &EntityRecord) -> Result<()> {
    let (Some(avatar), Some(_)) = (record.avatar(), Counters::read(txn)?) else { return Ok(()) };
    let mut generations = generations(txn, &avatar.account)?;
    generations.retire(&avatar.account, record.id);
    txn.remove(rows::name(&avatar.name, record.id));
    txn.remove(rows::online(record.id));
    txn.put(rows::generations(&digest(avatar.account.as_bytes())), &generations);
    mailboxes::update_due(txn, record.id, None)
}
