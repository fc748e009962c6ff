//! Reading rows. Every read is bounded, because commits wait while it runs.

use std::{collections::BTreeMap, ops::Bound};

use marchland_shared::{
    model::{EntityId, Section, StoreIndex, limits::PART_BYTES},
    protocol::store::{Home, Item, Load, Page},
    wire::{self, Wire},
};

use super::{
    Found, Listed, Query, Stored, Whereabouts, letters,
    rows::{self, EntityRow, Fence, MotionRow, TicketRow},
};
use crate::disk::{DiskError, Key, ReadExt, Result, Row, Rows};

/// What reading a row costs beyond its bytes.
const ROW_BYTES: usize = 256;

/// The rows whose keys start with `prefix` and come after `after`.
pub fn scan<'a>(
    rows: &'a dyn Rows,
    prefix: &'a [u8],
    after: Option<&[u8]>,
) -> impl Iterator<Item = Result<Row>> + use<'a> {
    let from = after.map_or(Bound::Included(prefix), Bound::Excluded);
    rows.scan(from).take_while(move |row| row.as_ref().map_or(true, |(key, _)| key.starts_with(prefix)))
}

pub struct Reader<'a> {
    pub rows: &'a dyn Rows,
    checkpoints: BTreeMap<Section, MotionRow>,
}

impl<'a> Reader<'a> {
    pub fn new(rows: &'a dyn Rows) -> Self {
        Self { rows, checkpoints: BTreeMap::new() }
    }

    /// `None` if a section is no longer the caller's, as its pages might then not agree.
    pub fn load(&mut self, load: &Load) -> Result<Option<Page>> {
        let (mut page, mut bytes) = (Page::default(), 0);
        let mut after = load.after.as_ref().map(|key| &key[..]);
        for &(section, token) in &load.sections {
            if self
                .rows
                .get::<Fence>(&rows::section(rows::FENCE, section))?
                .is_none_or(|fence| fence.token != token)
            {
                return Ok(None);
            }
            let prefix = rows::section(rows::CONTENT, section);
            for row in scan(self.rows, &prefix, after.take()) {
                let (key, value) = row?;
                let (written, item, size) = self.item(&key[prefix.len()..], &value)?;
                page.items.push((section, written, item));
                bytes += ROW_BYTES + size;
                if bytes >= PART_BYTES {
                    return Ok(Some(Page { after: Some(key.into()), ..page }));
                }
            }
            page.complete += 1;
            bytes += ROW_BYTES;
            if bytes >= PART_BYTES {
                break;
            }
        }
        Ok(Some(page))
    }

    fn item(&mut self, key: &[u8], value: &[u8]) -> Result<(StoreIndex, Item, usize)> {
        if let [rows::NOTE, name @ ..] = key {
            return Ok((StoreIndex(0), Item::Note(name.to_vec().into(), wire::decode(value)?), value.len()));
        }
        let bytes =
            self.rows.bytes(key)?.ok_or_else(|| DiskError("a section lists a row that is missing".into()))?;
        if key.first() == Some(&rows::TICKET) {
            let row: TicketRow = wire::decode(&bytes)?;
            return Ok((row.written, Item::Ticket(row.held), bytes.len()));
        }
        let mut row: EntityRow = wire::decode(&bytes)?;
        let drifted = self.overlay(&mut row)?;
        Ok((row.written, Item::Entity { record: row.record, drifted }, bytes.len()))
    }

    pub fn overlay(&mut self, row: &mut EntityRow) -> Result<bool> {
        let Home::Section(section) = row.home else { return Ok(false) };
        if !self.checkpoints.contains_key(&section) {
            let checkpoint = self.rows.get(&rows::section(rows::MOTION, section))?;
            self.checkpoints.insert(section, checkpoint.unwrap_or_default());
        }
        Ok(self.checkpoints[&section].overlay(row))
    }

    pub fn stored(&mut self, mut row: EntityRow) -> Result<Stored> {
        self.overlay(&mut row)?;
        let place = match row.home {
            Home::Section(section) => Whereabouts::Section(section),
            Home::Handoff(id) => {
                let missing =
                    || DiskError(format!("entity {} is in handoff {id}, which is missing", row.record.id));
                Whereabouts::InTransit(self.rows.get(&rows::handoff(id))?.ok_or_else(missing)?)
            }
        };
        Ok(Stored { record: row.record, place })
    }

    fn entity(&mut self, id: Option<EntityId>) -> Result<Option<Stored>> {
        self.find(id.map(rows::entity))?.map(|row| self.stored(row)).transpose()
    }

    fn find<T: Wire>(&self, key: Option<Key>) -> Result<Option<T>> {
        key.map_or(Ok(None), |key| self.rows.get(&key))
    }

    pub fn look_up(&mut self, index: StoreIndex, query: &Query) -> Result<Found> {
        Ok(Found {
            index,
            outcome: self.find(query.request.map(rows::outcome))?,
            entity: self.entity(query.entity)?,
            other: self.entity(query.other)?,
            ticket: self.find::<TicketRow>(query.ticket.as_ref().map(rows::ticket))?.map(|row| row.held),
            letters: query.mailbox.map_or(Ok(Vec::new()), |mailbox| letters::oldest(self.rows, mailbox))?,
        })
    }

    pub fn list<R: Wire, T>(
        &mut self,
        kind: u8,
        after: Option<Key>,
        limit: usize,
        item: impl Fn(&mut Self, R) -> Result<T>,
    ) -> Result<Listed<T>> {
        let (mut items, mut bytes, prefix) = (Vec::new(), 0, [kind]);
        for row in scan(self.rows, &prefix, after.as_deref()) {
            if items.len() == limit || bytes >= PART_BYTES {
                return Ok(Listed { items, more: true });
            }
            let (_, value) = row?;
            bytes += value.len();
            items.push(item(self, wire::decode(&value)?)?);
        }
        Ok(Listed { items, more: false })
    }
}
