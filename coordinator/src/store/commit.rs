//! Opening sections and committing to them.

use std::collections::BTreeMap;

use marchland_shared::{
    model::{EntityId, EntityRecord, Event, RequestId, Section, StoreIndex, Tick, Token},
    protocol::store::{
        Change, Commit, HeldTicket, Home, Outcome, Part, Receipt, Rejection, Reply, Turnover, Verdict,
    },
};

use super::{
    aside, characters,
    counters::Counters,
    events, instances, letters, mailboxes,
    rows::{self, EntityHome, EntityRow, Fence, KeptReceipt, MotionRow, TicketRow},
};
use crate::disk::{DiskError, Read, ReadExt, Result, Txn};

fn fence(txn: &Txn, section: Section) -> Result<Fence> {
    Ok(txn.get(&rows::section(rows::FENCE, section))?.unwrap_or_default())
}

/// All of the sections are in one world, as are a commit's.
pub fn open(txn: &mut Txn, sections: &[(Section, Token)]) -> Result<Reply> {
    if let Some((first, _)) = sections.first()
        && instances::is_gone(txn, first.world)?
    {
        return Ok(Reply::NoInstance);
    }
    let fences = sections.iter().map(|(section, _)| fence(txn, *section)).collect::<Result<Vec<_>>>()?;
    if sections.iter().zip(&fences).any(|((_, token), fence)| *token < fence.token) {
        return Ok(Reply::Fenced);
    }
    let mut clocks = Vec::new();
    for (&(section, token), fence) in sections.iter().zip(fences) {
        if token > fence.token {
            drop_staged(txn, section, &fence);
            if fence.token == Token(0) {
                txn.remove(rows::section(rows::WAKE, section));
            }
            txn.put(rows::section(rows::FENCE, section), &Fence { token, ..Fence::default() });
        }
        clocks.push(txn.get(&rows::section(rows::CLOCK, section))?.unwrap_or_default());
    }
    Ok(Reply::Opened(clocks))
}

/// Keeps one part of a large commit. A node sends each part only after the one before was acknowledged.
pub fn stage(txn: &mut Txn, part: &Part) -> Result<Reply> {
    let section = part.section.section;
    let mut fence = fence(txn, section)?;
    if fence.token != part.section.token || instances::is_gone(txn, section.world)? {
        return Ok(Reply::Fenced);
    }
    if part.sequence > fence.sequence
        && fence.staged.unwrap_or((part.sequence, 0)) == (part.sequence, part.number)
    {
        fence.staged = Some((part.sequence, part.number + 1));
        txn.put(rows::staged(section, part.number), &part.changes);
        txn.put(rows::section(rows::FENCE, section), &fence);
    }
    Ok(Reply::Done)
}

fn drop_staged(txn: &mut Txn, section: Section, fence: &Fence) {
    (0..fence.staged.map_or(0, |(_, parts)| parts)).for_each(|part| txn.remove(rows::staged(section, part)));
}

/// Checks the fence of each section that a commit names, and then applies all of the commit or none of it.
pub fn commit(txn: &mut Txn, index: StoreIndex, commit: Commit) -> Result<Result<Receipt, Rejection>> {
    let fences =
        commit.sections.iter().map(|touched| fence(txn, touched.section)).collect::<Result<Vec<_>>>()?;
    if fences.is_empty() {
        return Ok(Err(Rejection::Invalid("it names no section".into())));
    }
    if commit.sections.iter().zip(&fences).any(|(touched, fence)| touched.token != fence.token)
        || instances::is_gone(txn, commit.sections[0].section.world)?
    {
        return Ok(Err(Rejection::Fenced));
    }
    if fences.iter().all(|fence| fence.sequence == commit.sequence) {
        let receipt = fences[0].receipt.as_ref().map(|kept| repeat(txn, kept)).transpose()?;
        return Ok(receipt.ok_or(Rejection::Fenced));
    }
    // A later commit has applied, so this is a late copy that nobody waits for.
    if fences.iter().any(|fence| fence.sequence >= commit.sequence) {
        return Ok(Err(Rejection::Fenced));
    }

    let sections = commit.sections.iter().map(|touched| (touched.section, touched.clock)).collect();
    let mut writer = Writer {
        txn: Txn::new(txn),
        index,
        sections,
        requests: Vec::new(),
        events: Vec::new(),
        reports_turnover: false,
    };
    match writer.apply(commit, &fences[0]) {
        Ok(receipt) => {
            let writes = writer.txn.finish();
            txn.extend(writes);
            Ok(Ok(receipt))
        }
        Err(Stop::Invalid(why)) => Ok(Err(Rejection::Invalid(why))),
        Err(Stop::Disk(error)) => Err(error),
    }
}

fn repeat(txn: &Txn, kept: &KeptReceipt) -> Result<Receipt> {
    let record = |id: &EntityId| entity_row(txn, *id).map(|row| row.map(|row| row.record)).transpose();
    let records = |ids: &Vec<EntityId>| ids.iter().filter_map(record).collect::<Result<_>>();
    let verdicts = kept
        .taken
        .iter()
        .map(|taken| taken.as_ref().map_or(Ok(Verdict::Declined), |ids| records(ids).map(Verdict::Taken)));
    Ok(Receipt { index: kept.index, verdicts: verdicts.collect::<Result<_>>()?, outstanding: None })
}

/// The row of an entity that another row [names](ReadExt::named).
pub fn entity_row(rows: &(impl Read + ?Sized), id: EntityId) -> Result<Option<EntityRow>> {
    rows.get_named(&rows::entity(id))
}

pub enum Stop {
    /// The text says what is wrong with the commit.
    Invalid(String),
    Disk(DiskError),
}

impl From<DiskError> for Stop {
    fn from(error: DiskError) -> Self {
        Self::Disk(error)
    }
}

/// Applies one commit to a transaction of its own.
pub struct Writer<'a> {
    pub txn: Txn<'a>,
    pub index: StoreIndex,
    /// The sections that the commit names, each with its clock.
    pub sections: BTreeMap<Section, Tick>,
    requests: Vec<RequestId>,
    events: Vec<Event>,
    /// Whether the commit brings its own count of creations and deletions. With that, the audit shows a creation that
    /// the node did not mean.
    reports_turnover: bool,
}

impl Writer<'_> {
    fn apply(&mut self, commit: Commit, first: &Fence) -> Result<Receipt, Stop> {
        let (home, incomplete) =
            (commit.sections[0].section, || Stop::Invalid("a part of it is missing".into()));
        if commit.parts > 0 && first.staged != Some((commit.sequence, commit.parts)) {
            return Err(incomplete());
        }
        // All are asked for before any applies, so that a database fetches them together.
        let are_there = (0..commit.parts).map(|part| self.txn.has(&rows::staged(home, part)));
        if are_there.collect::<Result<Vec<_>>>()?.contains(&false) {
            return Err(incomplete());
        }
        if let Some((reported, mut counters)) = commit.turnover.zip(Counters::complete(&self.txn)?) {
            self.reports_turnover = true;
            if reported != Turnover::default() {
                counters.turnover.created += reported.created;
                counters.turnover.deleted += reported.deleted;
                counters.save(&mut self.txn);
            }
        }
        for part in 0..commit.parts {
            let changes: Vec<Change> = self.txn.get(&rows::staged(home, part))?.ok_or_else(incomplete)?;
            changes.into_iter().try_for_each(|change| self.change(change))?;
        }
        drop_staged(&mut self.txn, home, first);
        commit.changes.into_iter().try_for_each(|change| self.change(change))?;
        events::append(&mut self.txn, std::mem::take(&mut self.events))?;
        let verdicts =
            commit.offers.into_iter().map(|offer| self.decide(offer)).collect::<Result<Vec<_>, _>>()?;

        let ids = |verdict: &Verdict| match verdict {
            Verdict::Taken(records) => Some(records.iter().map(|record| record.id).collect()),
            Verdict::Declined => None,
        };
        let mut receipt = Some(KeptReceipt { index: self.index, taken: verdicts.iter().map(ids).collect() });
        for touched in &commit.sections {
            let fence = Fence {
                token: touched.token,
                sequence: commit.sequence,
                receipt: receipt.take(),
                staged: None,
            };
            self.txn.put(rows::section(rows::FENCE, touched.section), &fence);
            if touched.clock > Tick(0) {
                self.txn.put(rows::section(rows::CLOCK, touched.section), &touched.clock);
            }
        }
        if let Some(first) = self.requests.first() {
            self.txn.put(rows::expiry(self.index, first.as_bytes()), &self.requests);
        }
        Ok(Receipt { index: self.index, verdicts, outstanding: None })
    }

    fn change(&mut self, change: Change) -> Result<(), Stop> {
        match change {
            Change::Put(home, record) => {
                let old = self.home_of(record.id)?;
                if old.is_none() && !self.reports_turnover {
                    Counters::note(&mut self.txn, &rows::entity(record.id), |counters| {
                        counters.turnover.created += 1
                    })?;
                }
                self.put_entity(old, home, record)?;
            }
            Change::Remove(id) => {
                if let Some(section) = self.home_of(id)?
                    && let Some(EntityRow { record, .. }) = entity_row(&self.txn, id)?
                {
                    characters::retire(&mut self.txn, &record)?;
                    instances::note_character(&mut self.txn, self.index, section.world, id, None)?;
                    if !self.reports_turnover {
                        Counters::note(&mut self.txn, &rows::entity(id), |counters| {
                            counters.turnover.deleted += 1
                        })?;
                    }
                    self.txn.remove(rows::content(section, &rows::entity(id)));
                    self.txn.remove(rows::entity(id));
                }
            }
            Change::Depart(handoff) => self.txn.put(rows::handoff(handoff.id), &handoff),
            Change::Motion(section, packed, volatile, facings) => {
                self.txn.put(
                    rows::section(rows::MOTION, self.own(section)?),
                    &MotionRow { written: self.index, packed, volatile, facings },
                );
            }
            Change::RemoveTicket(id) => {
                if let Some(row) = self.txn.get::<TicketRow>(&rows::ticket(&id))? {
                    self.txn.remove(rows::content(self.own(row.held.home)?, &rows::ticket(&id)));
                    self.txn.remove(rows::ticket(&id));
                }
            }
            Change::Outcome(outcome) => self.record(&outcome)?,
            Change::PutTicket(held) => self.put_ticket(held)?,
            Change::Note(section, key, Some(value)) => {
                self.txn.put(rows::note(self.own(section)?, &key), &value)
            }
            Change::Note(section, key, None) => self.txn.remove(rows::note(self.own(section)?, &key)),
            Change::Post(mailbox, letter) => letters::post(&mut self.txn, mailbox, letter)?,
            Change::Delivered(mailbox, number) => drop(letters::remove(&mut self.txn, mailbox, number)?),
            Change::CreateInstance(instance) => instances::put(&mut self.txn, &instance),
            Change::Emit(event) => self.events.push(event),
            Change::SetAside(letter) => aside::put(&mut self.txn, &letter)?,
        }
        Ok(())
    }

    pub fn own(&self, section: Section) -> Result<Section, Stop> {
        let outside = || {
            Stop::Invalid(format!(
                "it writes to section {} of {}, which it does not name",
                section.pos, section.world
            ))
        };
        self.sections.contains_key(&section).then_some(section).ok_or_else(outside)
    }

    pub fn put_ticket(&mut self, held: HeldTicket) -> Result<(), Stop> {
        let key = rows::ticket(&held.ticket.id);
        self.txn.put(rows::content(self.own(held.home)?, &key), &());
        self.txn.put(key, &TicketRow { written: self.index, held });
        Ok(())
    }

    /// Where an entity is now, which must be in one of the commit's sections.
    fn home_of(&self, id: EntityId) -> Result<Option<Section>, Stop> {
        match self.txn.get::<EntityHome>(&rows::entity(id))?.map(|row| row.home) {
            Some(Home::Section(section)) => self.own(section).map(Some),
            Some(Home::Handoff(_)) => {
                Err(Stop::Invalid(format!("it writes entity {id}, which is in transit")))
            }
            None => Ok(None),
        }
    }

    pub fn put_entity(
        &mut self,
        from: Option<Section>,
        home: Home,
        record: EntityRecord,
    ) -> Result<(), Stop> {
        let key = rows::entity(record.id);
        if from.map(Home::Section) != Some(home) {
            if let Some(from) = from {
                self.txn.remove(rows::content(from, &key));
            }
            if let Home::Section(section) = home {
                self.txn.put(rows::content(self.own(section)?, &key), &());
            }
        }
        if record.avatar().is_some() {
            mailboxes::update_due(&mut self.txn, record.id, Some(&record))?;
            if Counters::read(&self.txn)?.is_some() {
                characters::index_presence(&mut self.txn, &record)?;
            }
            let (section, is_online) = match home {
                Home::Section(section) => (Some(section), Some(!record.is_offline())),
                Home::Handoff(_) => (from, None),
            };
            if let Some(Section { world, .. }) = section {
                instances::note_character(&mut self.txn, self.index, world, record.id, is_online)?;
            }
        }
        self.txn.put(key, &EntityRow { home, written: self.index, record });
        Ok(())
    }

    /// The first outcome under a request id stands.
    pub fn record(&mut self, outcome: &Outcome) -> Result<()> {
        let key = rows::outcome(outcome.request.id);
        if !self.txn.has(&key)? {
            self.txn.put(key, outcome);
            self.requests.push(outcome.request.id);
        }
        Ok(())
    }
}
