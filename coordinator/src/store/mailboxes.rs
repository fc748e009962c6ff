//! Indexes over the letters: how full each mailbox is, which are due, and whom each sender waits on.

use marchland_shared::{
    model::{EntityId, EntityRecord, Mailbox, Route, limits},
    wire,
};
use minicbor::{Decode, Encode};

use super::{
    counters::Counters,
    rows::{self, EntityRow, LetterRow},
};
use crate::disk::{Read, ReadExt, Result, Rows, Txn, scan};

#[derive(Clone, Copy, Default, Encode, Decode)]
struct Tally {
    #[n(0)]
    letters: u64,
    #[n(1)]
    bytes: u64,
}

impl Tally {
    fn is_full(self) -> bool {
        self.letters >= limits::MAILBOX_LETTERS || self.bytes >= limits::MAILBOX_BYTES
    }
}

pub fn is_full(rows: &dyn Rows, mailbox: Mailbox) -> Result<bool> {
    Ok(rows.get(&rows::mailbox(rows::TALLY, mailbox))?.is_some_and(Tally::is_full))
}

pub fn has_letters(rows: &(impl Read + ?Sized), mailbox: Mailbox) -> Result<bool> {
    rows.has(&rows::mailbox(rows::TALLY, mailbox))
}

/// Whether a route has letters to deliver.
pub fn is_due(rows: &(impl Read + ?Sized), Route { from, to }: Route) -> Result<bool> {
    Ok(rows.has(&rows::mailbox(rows::DUE, to))?
        && from.map_or(Ok(true), |from| rows.has(&rows::sent(from, to)))?)
}

pub fn add(txn: &mut Txn, counters: &mut Counters, row: &LetterRow) -> Result<()> {
    if !has_letters(txn, row.mailbox)? {
        let owner: Option<EntityRow> = match row.mailbox {
            Mailbox::Entity(id) => txn.get(&rows::entity(id))?,
            Mailbox::Section(_) => None,
        };
        set_due(txn, row.mailbox, owner.is_none_or(|owner| !owner.record.is_offline()));
    }
    count(txn, counters, row, u64::saturating_add)
}

pub fn subtract(txn: &mut Txn, counters: &mut Counters, row: &LetterRow) -> Result<()> {
    count(txn, counters, row, u64::saturating_sub)
}

fn count(txn: &mut Txn, counters: &mut Counters, row: &LetterRow, step: fn(u64, u64) -> u64) -> Result<()> {
    let key = rows::mailbox(rows::TALLY, row.mailbox);
    let old: Tally = txn.get(&key)?.unwrap_or_default();
    let new = Tally { letters: step(old.letters, 1), bytes: step(old.bytes, row.letter.size() as u64) };
    counters.letters_waiting = step(counters.letters_waiting, 1);
    counters.full_mailboxes = step(counters.full_mailboxes, (old.is_full() != new.is_full()).into());
    if new.letters == 0 {
        txn.remove(key);
        set_due(txn, row.mailbox, false);
    } else {
        txn.put(key, &new);
    }
    let Some(Route { from: Some(from), to }) = row.letter.route(counters.section_size) else { return Ok(()) };
    let key = rows::sent(from, to);
    match step(txn.get::<(Mailbox, u64)>(&key)?.map_or(0, |(_, letters)| letters), 1) {
        0 => txn.remove(key),
        letters => txn.put(key, &(row.mailbox, letters)),
    }
    Ok(())
}

fn set_due(txn: &mut Txn, mailbox: Mailbox, due: bool) {
    let key = rows::mailbox(rows::DUE, mailbox);
    if due { txn.put(key, &mailbox) } else { txn.remove(key) }
}

/// Call when a character is written or deleted, since its letters are due unless it is offline.
pub fn update_due(txn: &mut Txn, id: EntityId, character: Option<&EntityRecord>) -> Result<()> {
    if has_letters(txn, Mailbox::Entity(id))? {
        set_due(txn, Mailbox::Entity(id), character.is_none_or(|it| !it.is_offline()));
    }
    Ok(())
}

/// The routes from a sender that have letters to deliver.
pub fn routes_from(rows: &dyn Rows, sender: Mailbox) -> Result<Vec<Route>> {
    let (prefix, mut due) = (rows::mailbox(rows::ROUTE_COUNT, sender), Vec::new());
    for row in scan(rows, &prefix, None) {
        let route = Route { from: Some(sender), to: wire::decode::<(Mailbox, u64)>(&row?.1)?.0 };
        due.extend(is_due(rows, route)?.then_some(route));
    }
    Ok(due)
}

/// The routes from an entity that have letters, and for a character the route to it, which senders forget while it is
/// offline.
pub fn routes_of(rows: &dyn Rows, entity: &EntityRecord) -> Result<Vec<Route>> {
    let own = Route { from: None, to: Mailbox::Entity(entity.id) };
    let mut due = routes_from(rows, own.to)?;
    due.extend((entity.avatar().is_some() && is_due(rows, own)?).then_some(own));
    Ok(due)
}
