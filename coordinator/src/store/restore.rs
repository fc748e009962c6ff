//! Filling an empty store from a backup. Nothing can be opened or read until the last part is in.

use std::ops::Bound;

use marchland_shared::{
    model::{BackupId, Ban, Reason, Section, StoreIndex, Token},
    protocol::store::{Home, Record, Reply, Restore, is_job},
};
use minicbor::{Decode, Encode};

use super::{
    aside, characters,
    counters::Counters,
    events, instances, letters, mailboxes,
    rows::{self, EntityRow, Fence, TicketRow},
};
use crate::disk::{ReadExt, Result, Rows, Txn};

#[derive(Clone, Copy, Debug, Encode, Decode)]
struct Progress {
    #[n(0)]
    backup: BackupId,
    #[n(1)]
    parts: u32,
    #[n(2)]
    finished: bool,
}

pub fn is_under_way(rows: &dyn Rows) -> Result<bool> {
    Ok(rows.get::<Progress>(&[rows::RESTORE])?.is_some_and(|progress| !progress.finished))
}

/// Whether the store is empty but for the global region, which runs as soon as there is a node, and its events.
/// If so, those are wiped and the region's owner fenced, so that it loads again.
fn clear(rows: &dyn Rows, txn: &mut Txn) -> Result<bool> {
    let mut wiped = Vec::new();
    for row in
        rows.scan(Bound::Unbounded).filter(|row| !matches!(row, Ok((key, _)) if *key == [rows::COUNTERS]))
    {
        match wiped.push_mut(row?.0) {
            key if rows::split_section(key).is_some_and(|(section, _)| section == Section::GLOBAL) => {}
            key if matches!(key[..], [rows::EVENTS | rows::EVENT_LOG, ..]) => {}
            _ => return Ok(false),
        }
    }
    wiped.into_iter().for_each(|key| txn.remove(key));
    let key = rows::section(rows::FENCE, Section::GLOBAL);
    if let Some(fence) = rows.get::<Fence>(&key)? {
        txn.put(key, &Fence { token: Token(fence.token.0 + 1), ..Fence::default() });
    }
    Ok(true)
}

pub fn apply(rows: &dyn Rows, txn: &mut Txn, index: StoreIndex, part: Restore) -> Result<Reply> {
    let refuse = |why: String| Ok(Reply::Refused(Reason::CannotRestore.because(why)));
    let progress = txn.get::<Progress>(&[rows::RESTORE])?;
    let parts = match progress.filter(|progress| progress.backup == part.backup) {
        Some(Progress { finished: true, .. }) if part.last => return Ok(Reply::Done),
        Some(Progress { finished: false, parts, .. }) => parts,
        _ if part.number == 0 && clear(rows, txn)? => 0,
        _ => {
            return refuse(
                "this cluster holds data already; restore into a new one, with empty --data".into(),
            );
        }
    };
    if part.number < parts {
        return Ok(Reply::Done);
    }
    if part.number > parts {
        return refuse(format!("this is part {} of the backup, and part {parts} comes next", part.number));
    }
    txn.put([rows::RESTORE], &Progress { backup: part.backup, parts: parts + 1, finished: part.last });
    let mut requests = Vec::new();
    for record in part.records {
        match record {
            Record::Clock(section, clock) => txn.put(rows::section(rows::CLOCK, section), &clock),
            Record::Note(section, name, value) => {
                if is_job(&name) {
                    txn.put(rows::section(rows::WAKE, section), &section);
                }
                txn.put(rows::note(section, &name), &value);
            }
            Record::Ban(ban) => txn.put(rows::ban(Ban::key_of(&ban.account)), &ban),
            Record::Aside(letter) => aside::put(txn, &letter)?,
            Record::Generations(account, generations) => {
                txn.put(rows::generations(account.as_bytes()), &generations)
            }
            Record::Letter(mailbox, letter) => letters::post(txn, mailbox, letter)?,
            Record::Events(page) => events::restore_page(txn, &page)?,
            Record::LastEvent(last) => events::restore_last(txn, last)?,
            Record::Instance(instance) => instances::put(txn, &instance),
            Record::Handoff(handoff) => txn.put(rows::handoff(handoff.id), &handoff),
            Record::Entity(home, record) => {
                let key = rows::entity(record.id);
                Counters::note(txn, &key, |counters| counters.turnover.created += 1)?;
                if let Home::Section(section) = home {
                    txn.put(rows::content(section, &key), &());
                    if record.has_ticket() {
                        txn.put(rows::section(rows::WAKE, section), &section);
                    }
                }
                if record.avatar().is_some() {
                    mailboxes::update_due(txn, record.id, Some(&record))?;
                    if Counters::read(txn)?.is_some() {
                        characters::index_name(txn, &record);
                        characters::index_presence(txn, &record)?;
                    }
                }
                txn.put(key, &EntityRow { home, written: index, record });
            }
            Record::Ticket(held) => {
                let key = rows::ticket(&held.ticket.id);
                txn.put(rows::content(held.home, &key), &());
                txn.put(rows::section(rows::WAKE, held.home), &held.home);
                txn.put(key, &TicketRow { written: index, held });
            }
            Record::Outcome(outcome) => {
                requests.push(outcome.request.id);
                txn.put(rows::outcome(outcome.request.id), &outcome);
            }
        }
    }
    if let Some(first) = requests.first() {
        txn.put(rows::expiry(index, first.as_bytes()), &requests);
    }
    Ok(Reply::Done)
}
