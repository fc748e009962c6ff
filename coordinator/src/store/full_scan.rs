//! Reading the whole store at one cut, for an audit or a backup.

use std::ops::Bound;

use marchland_shared::{
    model::{EntityId, Fingerprint, Handoff, SectionSize, limits::ByteBudget},
    protocol::store::{Home, Record},
    wire,
};

use super::{
    ScanPage,
    counters::Counters,
    read::Reader,
    rows::{self, EntityHome, EntityRow, LetterRow, TicketRow},
};
use crate::disk::{DiskError, ReadExt, Result, Rows};

/// Each row takes a few look-ups, and commits wait while a page is read.
const PAGE_ROWS: usize = 500;

/// The page after the key `after`, and the key of its last row unless it is the last page.
pub fn page(rows: &dyn Rows, size: SectionSize, after: &[u8]) -> Result<(ScanPage, Option<Vec<u8>>)> {
    let mut full_scan = FullScan { rows, size, reader: Reader::new(rows), page: ScanPage::default() };
    let (mut room, mut last) = (ByteBudget::default(), None::<Vec<u8>>);
    for (count, row) in rows.scan(Bound::Excluded(after)).enumerate() {
        let (key, value) = row?;
        if count == PAGE_ROWS || !room.take(value.len()) {
            return Ok((ScanPage { progress: progress(&key), ..full_scan.page }, last));
        }
        full_scan.row(&key, &value)?;
        last = Some(key);
    }
    let turnover = Counters::complete(rows)?.map(|counters| counters.turnover);
    Ok((ScanPage { progress: 1.0, turnover, ..full_scan.page }, None))
}

/// Entities and outcomes are most of a store, and their ids are spread evenly.
fn progress(key: &[u8]) -> f64 {
    match *key {
        [rows::ENTITY, first, ..] => 0.8 * f64::from(first) / 256.0,
        [rows::OUTCOME, first, ..] => 0.8 + 0.1 * f64::from(first) / 256.0,
        [0..rows::ENTITY, ..] | [] => 0.0,
        [rows::ENTITY..rows::OUTCOME, ..] => 0.8,
        _ => 0.9,
    }
}

struct FullScan<'a> {
    rows: &'a dyn Rows,
    size: SectionSize,
    reader: Reader<'a>,
    page: ScanPage,
}

impl FullScan<'_> {
    fn row(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let section =
            || rows::split_section(key).ok_or_else(|| DiskError(format!("the key {key:?} is damaged")));
        let record = match key.first().copied() {
            Some(rows::CLOCK) => Record::Clock(section()?.0, wire::decode(value)?),
            Some(rows::ENTITY) => self.entity(key, wire::decode(value)?)?,
            Some(rows::HANDOFF) => self.handoff(wire::decode(value)?)?,
            Some(rows::LETTER) => {
                let LetterRow { mailbox, letter, .. } = wire::decode(value)?;
                Record::Letter(mailbox, letter)
            }
            Some(rows::ASIDE) => Record::Aside(wire::decode(value)?),
            Some(rows::GENERATIONS) => {
                let account =
                    key.last_chunk().ok_or_else(|| DiskError(format!("the key {key:?} is damaged")))?;
                Record::Generations(Fingerprint::from_bytes(*account), wire::decode(value)?)
            }
            Some(rows::OUTCOME) => Record::Outcome(wire::decode(value)?),
            Some(rows::TICKET) => {
                let held = wire::decode::<TicketRow>(value)?.held;
                let listed = self.rows.has(&rows::content(held.home, key))?;
                self.expect(listed, || {
                    format!("section {} does not list its ticket {:?}", held.home, held.ticket.id.0)
                });
                Record::Ticket(held)
            }
            Some(rows::CONTENT) => {
                let (section, row) = section()?;
                if let [rows::NOTE, name @ ..] = row {
                    self.page.records.push(Record::Note(section, name.to_vec().into(), wire::decode(value)?));
                    return Ok(());
                }
                let home = match row.first() {
                    Some(&rows::TICKET) => {
                        self.rows.get::<TicketRow>(row)?.map(|row| Home::Section(row.held.home))
                    }
                    _ => self.rows.get::<EntityHome>(row)?.map(|row| row.home),
                };
                self.expect(home == Some(Home::Section(section)), || {
                    format!("section {section} lists {}, which is not in it", rows::describe(row))
                });
                return Ok(());
            }
            // Fences and staged parts belong to this cluster's owners, motion is folded into the entities,
            // and a restore builds the counters anew.
            _ => return Ok(()),
        };
        self.page.records.push(record);
        Ok(())
    }

    fn entity(&mut self, key: &[u8], mut row: EntityRow) -> Result<Record> {
        self.reader.overlay(&mut row)?;
        let EntityRow { home, record, .. } = row;
        let (id, location) = (record.id, record.location);
        match home {
            Home::Section(section) => {
                let listed = self.rows.has(&rows::content(section, key))?;
                self.expect(listed, || format!("section {section} does not list its entity {id}"));
                let inside = self.size.of_location(&location) == section;
                self.expect(inside, || {
                    format!("entity {id} is at {location}, outside its section {section}")
                });
            }
            Home::Handoff(handoff) => {
                let carried = self
                    .rows
                    .get::<Handoff>(&rows::handoff(handoff))?
                    .is_some_and(|it| it.entities.contains(&id));
                self.expect(carried, || {
                    format!("entity {id} is in handoff {handoff}, which does not carry it")
                });
            }
        }
        if let Some(vehicle) = record.vehicle {
            let together = self.home_of(vehicle)? == Some(home);
            self.expect(together, || format!("entity {id} rides {vehicle}, which is not with it"));
        }
        Ok(Record::Entity(home, record))
    }

    fn handoff(&mut self, handoff: Handoff) -> Result<Record> {
        for &entity in &handoff.entities {
            let aboard = self.home_of(entity)? == Some(Home::Handoff(handoff.id));
            self.expect(aboard, || {
                format!("handoff {} carries entity {entity}, which is not in it", handoff.id)
            });
        }
        Ok(Record::Handoff(handoff))
    }

    fn home_of(&self, entity: EntityId) -> Result<Option<Home>> {
        Ok(self.rows.get::<EntityHome>(&rows::entity(entity))?.map(|row| row.home))
    }

    fn expect(&mut self, holds: bool, problem: impl FnOnce() -> String) {
        self.page.problems.extend((!holds).then(problem));
    }
}
