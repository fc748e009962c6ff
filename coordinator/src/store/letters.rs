//! Mailboxes: the letters that have left one region and not yet taken effect in another.

use std::ops::Bound;

use marchland_shared::{
    model::{Content, EntityId, Letter, Mailbox, SectionSize, limits::ByteBudget},
    protocol::store::Reply,
    wire,
};

use super::{
    Listed,
    counters::Counters,
    instances, mailboxes,
    rows::{self, EntityRow, LetterRow},
};
use crate::disk::{ReadExt, Result, Rows, Txn, scan};

/// Letters that are handled in one turn of their region.
const BATCH: usize = 256;

pub fn post(txn: &mut Txn, mailbox: Mailbox, mut letter: Letter) -> Result<()> {
    if let (Content::IfOnline(_, stay @ None), Mailbox::Entity(id)) = (&mut letter.content, mailbox) {
        let row = txn.get::<EntityRow>(&rows::entity(id))?;
        *stay = row.and_then(|row| row.record.avatar().filter(|avatar| avatar.stay.is_some())?.secret);
        if stay.is_none() {
            return Ok(());
        }
    }
    if let Mailbox::Section(section) = mailbox
        && instances::is_gone(txn, section.world)?
    {
        let size = Counters::read(txn)?.unwrap_or_default().section_size;
        let back = letter.bounced(EntityId::from_bytes([0; 16]));
        return back.map_or(Ok(()), |letter| post(txn, Mailbox::of(letter.to, size), letter));
    }
    let number = txn.get::<u64>(&[rows::LAST_LETTER])?.unwrap_or_default() + 1;
    txn.put([rows::LAST_LETTER], &number);
    let (key, row) = (rows::letter(mailbox, number), LetterRow { mailbox, number, letter });
    txn.put(&key, &row);
    if let Some(mut counters) = Counters::covering(txn, &key)? {
        mailboxes::add(txn, &mut counters, &row)?;
        counters.save(txn);
    }
    Ok(())
}

/// Takes a letter out of its mailbox. Returns false if it is not there.
pub fn remove(txn: &mut Txn, mailbox: Mailbox, number: u64) -> Result<bool> {
    let key = rows::letter(mailbox, number);
    let Some(row) = txn.get::<LetterRow>(&key)? else { return Ok(false) };
    txn.remove(&key);
    if let Some(mut counters) = Counters::covering(txn, &key)? {
        mailboxes::subtract(txn, &mut counters, &row)?;
        counters.save(txn);
    }
    Ok(true)
}

/// The oldest letters of a mailbox, with no gaps.
pub fn oldest(rows: &dyn Rows, mailbox: Mailbox) -> Result<Vec<(u64, Letter)>> {
    let (prefix, mut room, mut letters) =
        (rows::mailbox(rows::LETTER, mailbox), ByteBudget::default(), Vec::new());
    for row in scan(rows, &prefix, None).take(BATCH) {
        let LetterRow { number, letter, .. } = wire::decode(&row?.1)?;
        if !room.take(letter.size()) {
            break;
        }
        letters.push((number, letter));
    }
    Ok(letters)
}

/// Sends an entity's oldest letters back, if it does not exist.
pub fn bounce(rows: &dyn Rows, txn: &mut Txn, entity: EntityId, size: SectionSize) -> Result<Reply> {
    let (mailbox, mut senders) = (Mailbox::Entity(entity), Vec::new());
    let letters = if rows.has(&rows::entity(entity))? { Vec::new() } else { oldest(rows, mailbox)? };
    for (number, letter) in letters {
        remove(txn, mailbox, number)?;
        if let Some(letter) = letter.bounced(entity) {
            post(txn, *senders.push_mut(Mailbox::of(letter.to, size)), letter)?;
        }
    }
    Ok(Reply::Bounced(senders))
}

/// The mailboxes that are not empty, for a store that does not yet know which are due.
pub fn waiting(rows: &dyn Rows, mut after: Option<Mailbox>, limit: usize) -> Result<Listed<Mailbox>> {
    let mut items = Vec::new();
    while items.len() < limit {
        let from = after.map_or([rows::LETTER][..].into(), |mailbox| rows::letter(mailbox, u64::MAX));
        match rows.scan(Bound::Excluded(&from)).next().transpose()? {
            Some((key, value)) if key.first() == Some(&rows::LETTER) => {
                after = Some(*items.push_mut(wire::decode::<LetterRow>(&value)?.mailbox));
            }
            _ => return Ok(Listed { items, more: false }),
        }
    }
    Ok(Listed { items, more: true })
}
