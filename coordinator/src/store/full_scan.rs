//! Reading the whole store at one cut, for an audit or a backup.
//!
//! Entities are taken section by section, so that each checkpoint is read once. Their own rows are only counted, which shows
//! whether a section has left one out. If so, a second pass finds it.

use std::ops::Bound;

use marchland_shared::{
    model::{EntityId, Fingerprint, Handoff, Section, SectionSize, limits::PART_BYTES},
    protocol::store::{Home, Record, Turnover, row_owner},
    wire,
};

use super::{
    counters::Counters,
    events::EventLog,
    read::Reader,
    rows::{self, EntityHome, EntityRow, LetterRow, TicketRow},
};
use crate::disk::{DiskError, ReadExt, Result, Rows};

/// Each row takes a look-up or two, and commits wait while a page is read.
const PAGE_ROWS: usize = 2000;

/// One page of a scan of the whole store.
#[derive(Debug, Default, PartialEq)]
pub struct ScanPage {
    pub records: Vec<Record>,
    /// Where rows disagree with each other.
    pub problems: Vec<String>,
    /// An estimate, which is 1 on the last page alone.
    pub progress: f64,
    /// How many entities have been created and deleted. Only the last page has this, and only if the store keeps
    /// count.
    pub turnover: Option<Turnover>,
}

/// How far a scan has got. The default is its beginning.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScanCursor {
    after: Vec<u8>,
    /// How many entities' rows name a section, and how many of those their sections list.
    in_sections: u64,
    listed: u64,
    is_second_pass: bool,
}

impl ScanCursor {
    /// Entities are most of a store. Counting their rows is about a fifth of the work.
    fn progress(&self, entities: u64) -> f64 {
        match self.after[..] {
            _ if self.is_second_pass => 0.99,
            [0..=rows::ENTITY, ..] | [] => 0.2 * (self.in_sections as f64 / entities.max(1) as f64).min(1.0),
            _ => 0.2 + 0.79 * self.listed as f64 / self.in_sections.max(1) as f64,
        }
    }
}

/// The next page, and where to go on unless it is the last.
pub fn page(rows: &dyn Rows, size: SectionSize, from: &ScanCursor) -> Result<(ScanPage, Option<ScanCursor>)> {
    let (reader, page, cursor) = (Reader::new(rows), ScanPage::default(), from.clone());
    let mut scan = FullScan { rows, size, reader, page, cursor, bytes: 0, row_owner: None };
    let prefix: &[u8] = if from.is_second_pass { &[rows::ENTITY] } else { &[] };
    for (count, row) in rows.scan_within(prefix, Bound::Excluded(&from.after)).enumerate() {
        let (key, value) = row?;
        scan.bytes += value.len();
        if from.is_second_pass {
            scan.take_if_unlisted(&key, wire::decode(&value)?)?;
        } else {
            scan.row(&key, &value)?;
        }
        if count + 1 == PAGE_ROWS || scan.bytes >= PART_BYTES {
            return scan.pause(key);
        }
    }
    if !from.is_second_pass && scan.cursor.listed < scan.cursor.in_sections {
        scan.cursor.is_second_pass = true;
        return scan.pause(vec![rows::ENTITY]);
    }
    let turnover = Counters::complete(rows)?.map(|counters| counters.turnover);
    Ok((ScanPage { progress: 1.0, turnover, ..scan.page }, None))
}

struct FullScan<'a> {
    rows: &'a dyn Rows,
    size: SectionSize,
    reader: Reader<'a>,
    page: ScanPage,
    cursor: ScanCursor,
    bytes: usize,
    /// The thing whose rows are being read.
    row_owner: Option<EntityId>,
}

impl FullScan<'_> {
    fn pause(self, after: Vec<u8>) -> Result<(ScanPage, Option<ScanCursor>)> {
        let cursor = ScanCursor { after, ..self.cursor };
        let Turnover { created, deleted } = Counters::read(self.rows)?.unwrap_or_default().turnover;
        Ok((
            ScanPage { progress: cursor.progress(created.saturating_sub(deleted)), ..self.page },
            Some(cursor),
        ))
    }

    fn row(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let damaged = || DiskError(format!("the key {key:?} is damaged"));
        let record = match key.first().copied() {
            Some(rows::CLOCK) => {
                Record::Clock(rows::split_section(key).ok_or_else(damaged)?.0, wire::decode(value)?)
            }
            Some(rows::ENTITY) if matches!(wire::decode(value)?, EntityHome { home: Home::Section(_) }) => {
                self.cursor.in_sections += 1;
                return Ok(());
            }
            Some(rows::ENTITY) => return self.take_entity(wire::decode(value)?),
            Some(rows::HANDOFF) => self.handoff(wire::decode(value)?)?,
            Some(rows::LETTER) => {
                let LetterRow { mailbox, letter, .. } = wire::decode(value)?;
                Record::Letter(mailbox, letter)
            }
            Some(rows::INSTANCE) => Record::Instance(wire::decode(value)?),
            Some(rows::BAN) => Record::Ban(wire::decode(value)?),
            Some(rows::ASIDE) => Record::Aside(wire::decode(value)?),
            Some(rows::GENERATIONS) => {
                let account = key.last_chunk().ok_or_else(damaged)?;
                Record::Generations(Fingerprint::from_bytes(*account), wire::decode(value)?)
            }
            Some(rows::EVENTS) => Record::Events(wire::decode(value)?),
            Some(rows::EVENT_LOG) => Record::LastEvent(wire::decode::<EventLog>(value)?.last),
            Some(rows::ONLINE) => {
                let id = wire::decode(value)?;
                let row = self.rows.get::<EntityRow>(&rows::entity(id))?;
                self.expect(row.is_some_and(|row| !row.record.is_offline()), || {
                    format!("character {id} is listed as online, and is not")
                });
                return Ok(());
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
            Some(rows::CONTENT) => match rows::split_section(key).ok_or_else(damaged)? {
                (section, [rows::NOTE, name @ ..]) => {
                    if let Some(owner) = row_owner(name).filter(|id| self.row_owner.replace(*id) != Some(*id))
                    {
                        let is_there = self.home_of(owner)? == Some(Home::Section(section));
                        self.expect(is_there, || {
                            format!("section {section} has rows of thing {owner}, which is not in it")
                        });
                    }
                    Record::Note(section, name.to_vec().into(), wire::decode(value)?)
                }
                (section, listed) => return self.take_listed(section, listed),
            },
            // Fences and staged parts belong to this cluster's owners, motion is folded into the entities,
            // and a restore builds the counters anew.
            _ => return Ok(()),
        };
        self.page.records.push(record);
        Ok(())
    }

    /// Checks that the entity or ticket with this key is in a section that lists it.
    fn take_listed(&mut self, section: Section, key: &[u8]) -> Result<()> {
        let is_there = if key.first() == Some(&rows::TICKET) {
            self.rows.get::<TicketRow>(key)?.is_some_and(|row| row.held.home == section)
        } else if let Some(row) =
            self.rows.get::<EntityRow>(key)?.filter(|it| it.home == Home::Section(section))
        {
            self.cursor.listed += 1;
            self.bytes += row.record.size();
            return self.take_entity(row);
        } else {
            false
        };
        self.expect(is_there, || {
            format!("section {section} lists {}, which is not in it", rows::describe(key))
        });
        Ok(())
    }

    fn take_if_unlisted(&mut self, key: &[u8], row: EntityRow) -> Result<()> {
        if let Home::Section(section) = row.home
            && !self.rows.has(&rows::content(section, key))?
        {
            self.page.problems.push(format!("section {section} does not list its entity {}", row.record.id));
            self.take_entity(row)?;
        }
        Ok(())
    }

    fn take_entity(&mut self, mut row: EntityRow) -> Result<()> {
        self.reader.overlay(&mut row)?;
        let EntityRow { home, record, .. } = row;
        let (id, location) = (record.id, record.location);
        match home {
            Home::Section(section) => {
                let inside = self.size.of_location(&location) == section;
                self.expect(inside, || {
                    format!("entity {id} is at {location}, outside its section {section}")
                });
                let exists = !section.world.is_instance()
                    || self.rows.has(&rows::world(rows::INSTANCE, section.world))?;
                self.expect(exists, || {
                    format!("entity {id} is in the instance {}, which does not exist", section.world)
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
        self.page.records.push(Record::Entity(home, record));
        Ok(())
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
