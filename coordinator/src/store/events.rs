//! The log of events: pages in order of offset, each of which names the offset before it.

use marchland_shared::{
    model::{Event, EventOffset, EventPage, Reason, Refusal, digest, limits::ByteBudget},
    protocol::store::{EventRetention, Reply},
    wire,
};
use minicbor::{Decode, Encode};

use super::rows;
use crate::disk::{Read, ReadExt, Result, Rows, Txn, scan};

/// What a page aims to hold.
const PAGE_BYTES: usize = 64 << 10;
/// How many pages one read or one log entry goes through, at most.
const PAGES_AT_ONCE: usize = 400;

#[derive(Clone, Copy, Default, Encode, Decode)]
pub struct EventLog {
    #[n(0)]
    pub last: EventOffset,
    #[n(1)]
    bytes: u64,
    /// False in a new store and after a restore, until the next event.
    #[n(2)]
    is_continuous: bool,
}

impl EventLog {
    pub fn read(rows: &(impl Read + ?Sized)) -> Result<Self> {
        Ok(rows.get(&[rows::EVENT_LOG])?.unwrap_or_default())
    }

    fn add(&mut self, txn: &mut Txn, page: &EventPage) {
        (self.last, self.bytes) = (page.last, self.bytes + page.size() as u64);
        txn.put(rows::events(page.last), page);
        txn.put([rows::EVENT_LOG], self);
    }
}

pub fn append(txn: &mut Txn, events: Vec<Event>) -> Result<()> {
    let Some(first) = events.first() else { return Ok(()) };
    let mut log = EventLog::read(txn)?;
    // Consumers may hold offsets from another world, or from after the backup. A far leap that differs with each
    // event's time keeps those from being given again.
    let mut leap = match std::mem::replace(&mut log.is_continuous, true) {
        true => 0,
        false => (1 << 40) + u128::from_le_bytes(digest(&wire::encode(first))) as u64 % (1 << 44),
    };
    let mut events = events.into_iter().peekable();
    while events.peek().is_some() {
        let mut bytes = 0;
        let events = std::iter::from_fn(|| {
            events.next_if(|_| bytes < PAGE_BYTES).inspect(|event| bytes += event.size())
        });
        let events: Vec<_> = events.collect();
        let last = EventOffset(log.last.0.saturating_add(std::mem::take(&mut leap) + events.len() as u64));
        log.add(txn, &EventPage { previous: log.last, last, events });
    }
    Ok(())
}

pub fn restore_page(txn: &mut Txn, page: &EventPage) -> Result<()> {
    EventLog::read(txn).map(|mut log| log.add(txn, page))
}

/// A backup names the last offset apart from its pages, since none may be left.
pub fn restore_last(txn: &mut Txn, last: EventOffset) -> Result<()> {
    EventLog::read(txn).map(|log| txn.put([rows::EVENT_LOG], &EventLog { last, ..log }))
}

pub fn has_expired(rows: &dyn Rows, retention: EventRetention) -> Result<bool> {
    Ok(!expired(rows, retention, 1)?.is_empty())
}

/// The oldest pages that are past their retention, up to `most`.
fn expired(rows: &dyn Rows, retention: EventRetention, most: usize) -> Result<Vec<EventPage>> {
    let (mut bytes, mut room, mut pages) = (EventLog::read(rows)?.bytes, ByteBudget::default(), Vec::new());
    for row in scan(rows, &[rows::EVENTS], None).take(most) {
        let page: EventPage = wire::decode(&row?.1)?;
        let is_old = page.events.iter().all(|event| event.emitted_at < retention.since);
        if !(is_old || bytes > retention.bytes) || !room.take(page.size()) {
            break;
        }
        bytes = bytes.saturating_sub(pages.push_mut(page).size() as u64);
    }
    Ok(pages)
}

pub fn forget(rows: &dyn Rows, txn: &mut Txn, retention: EventRetention) -> Result<Reply> {
    let mut log = EventLog::read(rows)?;
    for page in expired(rows, retention, PAGES_AT_ONCE)? {
        log.bytes = log.bytes.saturating_sub(page.size() as u64);
        txn.remove(rows::events(page.last));
        txn.put([rows::EVENT_LOG], &log);
    }
    Ok(Reply::Done)
}

/// What one read of the log has found.
#[derive(Debug, Default, PartialEq)]
pub struct EventsRead {
    pub events: Vec<(EventOffset, Event)>,
    /// Where the next read begins.
    pub through: EventOffset,
    pub is_caught_up: bool,
}

/// The next events, or with no offset the oldest that are kept.
pub fn read(rows: &dyn Rows, after: Option<EventOffset>) -> Result<Result<EventsRead, Refusal>> {
    let (last, from) = (EventLog::read(rows)?.last, after.map(rows::events));
    let (mut found, mut room) =
        (EventsRead { through: last, ..EventsRead::default() }, ByteBudget::default());
    let mut is_followed = after.is_none_or(|after| after == last);
    for row in scan(rows, &[rows::EVENTS], from.as_deref()).take(PAGES_AT_ONCE) {
        let page: EventPage = wire::decode(&row?.1)?;
        is_followed |= after.is_some_and(|after| after == page.previous || after >= page.first());
        if !is_followed {
            return Ok(Err(cannot_follow(after.unwrap_or_default(), page.previous)));
        } else if !room.take(page.size()) {
            break;
        }
        let numbered = (page.first().0..=page.last.0).map(EventOffset).zip(page.events);
        found.events.extend(numbered.filter(|(offset, _)| Some(*offset) > after));
        found.through = page.last;
    }
    found.is_caught_up = found.through == last;
    Ok(is_followed.then_some(found).ok_or_else(|| cannot_follow(after.unwrap_or_default(), last)))
}

/// `before` is the offset that the next event which is kept follows.
fn cannot_follow(offset: EventOffset, before: EventOffset) -> Refusal {
    if offset < before {
        Reason::OffsetTooOld.because(format!(
            "the events after offset {offset} are no longer kept, up to {before}; see --event-retention"
        ))
    } else {
        Reason::OffsetUnknown.because(format!(
            "offset {offset} is from another world, or from after the backup that this one was restored from; the \
             last event before it is {before}"
        ))
    }
}
