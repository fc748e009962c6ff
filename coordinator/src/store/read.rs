//! Reading rows. Every read is bounded, because commits wait while it runs.

use std::collections::BTreeMap;

use itertools::Itertools;

use marchland_shared::{
    model::{Character, EntityId, Handoff, Mailbox, Section, StoreIndex, Who, limits::PART_BYTES},
    protocol::store::{Home, Item, Load, Page},
    wire::{self, Wire},
};

use super::{
    Found, Listed, Query, Stored, Whereabouts, accounts, characters,
    commit::entity_row,
    counters::Counters,
    letters, mailboxes,
    rows::{self, EntityRow, Fence, MotionRow, TicketRow},
};
use crate::disk::{DiskError, Key, ReadExt, Result, Rows, scan};

/// What reading a row costs beyond its bytes.
const ROW_BYTES: usize = 256;

pub struct Reader<'a> {
    pub rows: &'a dyn Rows,
    checkpoints: BTreeMap<Section, MotionRow>,
}

impl<'a> Reader<'a> {
    pub fn new(rows: &'a dyn Rows) -> Self {
        Self { rows, checkpoints: BTreeMap::new() }
    }

    /// Reads a page of some sections. `None` if one is no longer the caller's, since its pages might then not agree.
    pub fn load(&mut self, load: &Load) -> Result<Option<Page>> {
        let (mut page, mut bytes) = (Page::default(), 0);
        let any_due = scan(self.rows, &[rows::DUE], None).next().is_some();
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
            page.routes.extend(mailboxes::routes_from(self.rows, Mailbox::Section(section))?);
            for row in scan(self.rows, &prefix, after.take()) {
                let (key, value) = row?;
                if let Some((written, item, size)) = self.item(&key[prefix.len()..], &value)? {
                    if let (Item::Entity { record, .. }, true) = (&item, any_due) {
                        page.routes.extend(mailboxes::routes_of(self.rows, record)?);
                    }
                    page.items.push((section, written, item));
                    bytes += size;
                }
                bytes += ROW_BYTES;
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

    fn item(&mut self, key: &[u8], value: &[u8]) -> Result<Option<(StoreIndex, Item, usize)>> {
        if let [rows::NOTE, name @ ..] = key {
            return Ok(Some((
                StoreIndex(0),
                Item::Note(name.to_vec().into(), wire::decode(value)?),
                value.len(),
            )));
        }
        let Some(bytes) = self.rows.named(key)? else { return Ok(None) };
        if key.first() == Some(&rows::TICKET) {
            let row: TicketRow = wire::decode(&bytes)?;
            return Ok(Some((row.written, Item::Ticket(row.held), bytes.len())));
        }
        let mut row: EntityRow = wire::decode(&bytes)?;
        let drifted = self.overlay(&mut row)?;
        Ok(Some((row.written, Item::Entity { record: row.record, drifted }, bytes.len())))
    }

    pub fn overlay(&mut self, row: &mut EntityRow) -> Result<bool> {
        let Home::Section(section) = row.home else { return Ok(false) };
        if !self.checkpoints.contains_key(&section) {
            let checkpoint = self.rows.get(&rows::section(rows::MOTION, section))?;
            self.checkpoints.insert(section, checkpoint.unwrap_or_default());
        }
        Ok(self.checkpoints[&section].overlay(row))
    }

    /// `None` only as for [`ReadExt::named`].
    pub fn stored(&mut self, mut row: EntityRow) -> Result<Option<Stored>> {
        self.overlay(&mut row)?;
        let place = match row.home {
            Home::Section(section) => Some(Whereabouts::Section(section)),
            Home::Handoff(id) => self.rows.get_named(&rows::handoff(id))?.map(Whereabouts::InTransit),
        };
        Ok(place.map(|place| Stored { record: row.record, place }))
    }

    fn entity(&mut self, id: Option<EntityId>) -> Result<Option<Stored>> {
        self.find(id.map(rows::entity))?.map_or(Ok(None), |row| self.stored(row))
    }

    fn find<T: Wire>(&self, key: Option<Key>) -> Result<Option<T>> {
        key.map_or(Ok(None), |key| self.rows.get(&key))
    }

    pub fn look_up(&mut self, index: StoreIndex, query: &Query) -> Result<Found> {
        let entity = self.entity(query.entity)?;
        let owner =
            entity.as_ref().filter(|_| query.owners_ban).and_then(|it| Some(&it.record.avatar()?.account));
        let ban = query
            .account
            .as_ref()
            .or(owner)
            .map_or(Ok(None), |account| accounts::ban_of(self.rows, account))?;
        Ok(Found {
            index,
            outcome: self.find(query.request.map(rows::outcome))?,
            entity,
            ban,
            other: self.entity(query.other)?,
            ticket: self.find::<TicketRow>(query.ticket.as_ref().map(rows::ticket))?.map(|row| row.held),
            letters: query.mailbox.map_or(Ok(Vec::new()), |mailbox| letters::oldest(self.rows, mailbox))?,
            is_full: query.room_in.map_or(Ok(false), |mailbox| mailboxes::is_full(self.rows, mailbox))?,
            generations: query
                .account
                .as_ref()
                .map(|account| characters::generations(self.rows, account))
                .transpose()?,
        })
    }

    /// The answers to the first of the queries: as many as one part holds, and at least one.
    pub fn look_up_some(&mut self, index: StoreIndex, queries: &[Query]) -> Result<Vec<Found>> {
        let (mut answers, mut bytes) = (Vec::new(), 0);
        for query in queries {
            bytes += answers.push_mut(self.look_up(index, query)?).size();
            if bytes >= PART_BYTES {
                break;
            }
        }
        Ok(answers)
    }

    /// The entities in some sections, and those in transit, in order of id.
    pub fn entities_in(
        &mut self,
        sections: &[Section],
        after: Option<EntityId>,
        limit: usize,
    ) -> Result<Listed<Stored>> {
        let rows = self.rows;
        let mut travellers = Vec::new();
        for row in scan(rows, &[rows::HANDOFF], None) {
            travellers.extend(
                wire::decode::<Handoff>(&row?.1)?.entities.into_iter().filter(|id| Some(*id) > after),
            );
        }
        travellers.sort_unstable();
        let prefixes: Vec<_> =
            sections.iter().map(|section| rows::content(*section, &[rows::ENTITY])).collect();
        let residents = sections.iter().zip(&prefixes).map(|(section, prefix)| {
            let after = after.map(|id| rows::content(*section, &rows::entity(id)));
            scan(rows, prefix, after.as_deref()).map(|row| {
                let id = row?.0.last_chunk().copied().map(EntityId::from_bytes);
                id.ok_or_else(|| DiskError("a section's index is damaged".into()))
            })
        });
        // An error sorts first, and so ends the read at once.
        let before = |a: &Result<EntityId>, b: &Result<EntityId>| a.as_ref().ok() < b.as_ref().ok();
        let ids = residents.kmerge_by(before).merge_by(travellers.into_iter().map(Ok), before);
        let (mut items, mut bytes) = (Vec::new(), 0);
        for id in ids {
            if items.len() == limit || bytes >= PART_BYTES {
                return Ok(Listed { items, more: true });
            }
            let stored = entity_row(rows, id?)?.map_or(Ok(None), |row| self.stored(row))?;
            bytes += stored.map_or(ROW_BYTES, |stored| items.push_mut(stored).record.size());
        }
        Ok(Listed { items, more: false })
    }

    pub fn characters(
        &mut self,
        who: &Who,
        after: Option<EntityId>,
        limit: usize,
    ) -> Result<Listed<Character>> {
        self.those_characters(characters::ids(self.rows, who, after, limit + 1)?, limit)
    }

    pub fn online(&mut self, after: Option<EntityId>, limit: usize) -> Result<Listed<Character>> {
        self.those_characters(characters::online(self.rows, after, limit + 1)?, limit)
    }

    fn those_characters(&mut self, ids: Vec<EntityId>, limit: usize) -> Result<Listed<Character>> {
        let (mut items, mut bytes) = (Vec::new(), 0);
        for id in ids {
            if items.len() == limit || bytes >= 16 * PART_BYTES {
                return Ok(Listed { items, more: true });
            }
            let Some(Stored { record, place }) = self.entity(Some(id))? else { continue };
            let location = if let Whereabouts::InTransit(handoff) = place {
                handoff.destination
            } else {
                record.location
            };
            bytes += record.size();
            items.extend(record.avatar().map(|avatar| Character::of(id, avatar, location)));
        }
        Ok(Listed { items, more: false })
    }

    /// The mailboxes that a sweep has to look at.
    pub fn due_mailboxes(&mut self, after: Option<Mailbox>, limit: usize) -> Result<Listed<Mailbox>> {
        match Counters::complete(self.rows)? {
            Some(_) => self
                .list(rows::DUE, after.map(|it| rows::mailbox(rows::DUE, it)), limit, |_, row| Ok(Some(row))),
            None => letters::waiting(self.rows, after, limit),
        }
    }

    pub fn list<R: Wire, T>(
        &mut self,
        kind: u8,
        after: Option<Key>,
        limit: usize,
        item: impl Fn(&mut Self, R) -> Result<Option<T>>,
    ) -> Result<Listed<T>> {
        let (mut items, mut bytes, prefix) = (Vec::new(), 0, [kind]);
        for row in scan(self.rows, &prefix, after.as_deref()) {
            if items.len() == limit || bytes >= PART_BYTES {
                return Ok(Listed { items, more: true });
            }
            let (_, value) = row?;
            bytes += value.len();
            items.extend(item(self, wire::decode(&value)?)?);
        }
        Ok(Listed { items, more: false })
    }
}
