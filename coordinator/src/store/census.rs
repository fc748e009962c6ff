//! The census: counting the rows of an existing store, a little at a time, as it upgrades to cluster version 2.

use std::ops::Bound;

use marchland_shared::{
    model::{ClusterVersion, SectionSize, limits::ByteBudget},
    protocol::store::Reply,
    wire,
};

use super::{characters, counters::Counters, mailboxes, rows};
use crate::disk::{Result, Rows, Txn};

/// How many rows one log entry counts, so that the census holds up no commit for long.
const CENSUS_ROWS: usize = 2048;

/// One step of the census, which goes through the rows in order, up to the last letter.
pub fn step(
    rows: &dyn Rows,
    txn: &mut Txn,
    version: ClusterVersion,
    section_size: SectionSize,
) -> Result<Reply> {
    let begun = || Counters { version, section_size, census: Some(Vec::new().into()), ..Counters::default() };
    let mut counters = Counters::read(rows)?.unwrap_or_else(begun);
    let (Some(after), mut room) = (counters.census.take(), ByteBudget::default()) else {
        return Ok(Reply::Done);
    };
    for (count, row) in rows.scan(Bound::Excluded(&after)).enumerate() {
        let (key, value) = row?;
        match key.first() {
            Some(&rows::ASIDE) => counters.letters_aside += 1,
            Some(&rows::ENTITY) => {
                counters.turnover.created += 1;
                let rows::EntityRow { record, .. } = wire::decode(&value)?;
                characters::index_name(txn, &record);
                characters::index_presence(txn, &record)?;
            }
            Some(&rows::LETTER) => mailboxes::add(txn, &mut counters, &wire::decode(&value)?)?,
            Some(..rows::LETTER) => {}
            _ => break,
        }
        if count == CENSUS_ROWS || !room.take(value.len()) {
            counters.census = Some(key.into());
            break;
        }
    }
    counters.save(txn);
    Ok(Reply::Done)
}
