//! The conditional items of a commit. Each gets a verdict of its own, and none fails the commit.

use marchland_shared::{
    model::{Direction, EntityRecord, Handoff, Mailbox, Request, Tick},
    protocol::store::{Home, Offer, Outcome, Verdict},
};

use super::{
    characters,
    commit::{Stop, Writer, entity_row},
    counters::Counters,
    mailboxes,
    rows::{self, EntityRow},
};
use crate::disk::{ReadExt, Result};

impl Writer<'_> {
    pub fn decide(&mut self, offer: Offer) -> Result<Verdict, Stop> {
        match offer {
            Offer::Accept(section, id, way, exit) => {
                let Some(handoff) = self.txn.get::<Handoff>(&rows::handoff(id))? else {
                    return Ok(Verdict::Declined);
                };
                self.txn.remove(rows::handoff(id));
                if let (Direction::Back, Some(key)) = (way, handoff.request.map(rows::outcome))
                    && let Some(outcome) = self.txn.get(&key)?
                {
                    self.txn.put(key, &Outcome { returned: true, ..outcome });
                }
                let (mut records, location) = (Vec::new(), exit.unwrap_or(handoff.end(way)));
                let clock = self.sections[&self.own(section)?];
                for entity in handoff.entities {
                    let Some(EntityRow { mut record, .. }) = entity_row(&self.txn, entity)? else { continue };
                    record.location = location;
                    let extras = record.extras.get_or_insert_default();
                    extras.arrived_from = Some(handoff.origin);
                    extras.tasks.iter_mut().for_each(|task| task.rebase(Tick(0), clock));
                    self.put_entity(None, Home::Section(section), record.clone())?;
                    records.push(record);
                }
                Ok(Verdict::Taken(records))
            }
            Offer::Entity(section, request, record) if self.may_create(request, &record)? => {
                Counters::note(&mut self.txn, &rows::entity(record.id), |counters| {
                    counters.turnover.created += 1
                })?;
                if record.avatar().is_some() && Counters::read(&self.txn)?.is_some() {
                    characters::index_name(&mut self.txn, &record);
                }
                self.record(&Outcome::of(request, Some(&record)))?;
                self.put_entity(None, Home::Section(section), record.clone())?;
                Ok(Verdict::Taken(vec![record]))
            }
            Offer::Ticket(request, held) if self.is_new(request, &rows::ticket(&held.ticket.id))? => {
                self.record(&Outcome::of(request, None))?;
                self.put_ticket(held)?;
                Ok(Verdict::Taken(Vec::new()))
            }
            Offer::Entity(..) | Offer::Ticket(..) => Ok(Verdict::Declined),
        }
    }

    /// Whether an entity may be created now. Letters to an earlier entity with its id must first go back to their
    /// senders.
    fn may_create(&self, request: Request, record: &EntityRecord) -> Result<bool> {
        Ok(self.is_new(request, &rows::entity(record.id))?
            && !mailboxes::has_letters(&self.txn, Mailbox::Entity(record.id))?
            && characters::has_current_id(&self.txn, record)?)
    }

    /// Whether neither the row nor the request's outcome exists. The outcome keeps a late copy from bringing back
    /// what has since been deleted.
    fn is_new(&self, request: Request, key: &[u8]) -> Result<bool> {
        Ok(!self.txn.has(&rows::outcome(request.id))? && !self.txn.has(key)?)
    }
}
