//! Deleting an instance that is empty, a step at a time.

use marchland_shared::{
    model::{
        Content, EntityId, EntityRecord, Handoff, HandoffId, Instance, Letter, Mailbox, Owner, Recipient,
        RegionId, RequestId, Section, StoreIndex, Tick, WorldName, digest, limits::ByteBudget,
    },
    protocol::store::{AwaitedNote, Deletion, Home, Reply},
    wire,
};

use minicbor::bytes::ByteVec;

use super::{
    commit::entity_row,
    counters::Counters,
    letters,
    read::Reader,
    rows::{self, EntityRow, LetterRow},
};
use crate::disk::{DiskError, ReadExt, Result, Rows, Txn, scan};

/// What deleting a row counts for, beside its bytes. One command so deletes about 2,000.
const ROW_BYTES: usize = 1024;

/// The reply is `NoInstance` once nothing is left, and `Fenced` if the instance is in use.
pub fn step(
    rows: &dyn Rows,
    txn: &mut Txn,
    index: StoreIndex,
    world: WorldName,
    step: Deletion,
) -> Result<Reply> {
    let key = rows::world(rows::INSTANCE, world);
    let Some(instance) = txn.get::<Instance>(&key)? else { return Ok(Reply::NoInstance) };
    let now = match step {
        Deletion::Sweep(now) if instance.is_closed => now,
        Deletion::Close(changed)
            if changed == instance.changed && instance.players() == 0 && !has_travellers(rows, world)? =>
        {
            txn.put(key, &Instance { is_closed: true, ..instance });
            return Ok(Reply::Done);
        }
        _ => return Ok(Reply::Fenced),
    };
    let mut sweep =
        Sweep { reader: Reader::new(rows), txn, index, instance, now, room: ByteBudget::default() };
    if sweep.contents()? && sweep.letters()? && sweep.sections()? {
        txn.remove(key);
        return Ok(Reply::NoInstance);
    }
    Ok(Reply::Done)
}

/// One that is on its way out may yet be turned back.
fn has_travellers(rows: &dyn Rows, world: WorldName) -> Result<bool> {
    for row in scan(rows, &[rows::HANDOFF], None) {
        let Handoff { origin, destination, .. } = wire::decode(&row?.1)?;
        if [origin, destination].iter().any(|end| WorldName::of(end) == world) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Each of its steps returns whether it has finished.
struct Sweep<'a, 'b> {
    reader: Reader<'a>,
    txn: &'a mut Txn<'b>,
    index: StoreIndex,
    instance: Instance,
    now: u64,
    room: ByteBudget,
}

impl Sweep<'_, '_> {
    fn contents(&mut self) -> Result<bool> {
        let (prefix, mut last) = (rows::world(rows::CONTENT, self.instance.world), None);
        for row in scan(self.reader.rows, &prefix, None) {
            let (key, value) = row?;
            let (section, listed) =
                rows::split_section(&key).ok_or_else(|| DiskError(format!("the key {key:?} is damaged")))?;
            // A section's entities go together, so that no audit finds a rider without its vehicle.
            let is_among_entities =
                last.replace(section) == Some(section) && listed.first() == Some(&rows::ENTITY);
            if !self.room.take(ROW_BYTES + value.len()) && !is_among_entities {
                return Ok(false);
            }
            match (listed.first(), listed.last_chunk()) {
                (Some(&rows::ENTITY), Some(id)) => self.entity(section, EntityId::from_bytes(*id))?,
                (Some(&rows::NOTE), _) => self.note(&key, &wire::decode::<ByteVec>(&value)?)?,
                (Some(&rows::TICKET), _) => self.txn.remove(listed),
                _ => {}
            }
            self.txn.remove(&key);
        }
        Ok(true)
    }

    fn entity(&mut self, section: Section, id: EntityId) -> Result<()> {
        let Some(mut row) = entity_row(self.txn, id)? else { return Ok(()) };
        self.room.take(row.record.size());
        if row.record.avatar().is_some() {
            self.reader.overlay(&mut row)?;
            return self.evict(section, row.record);
        }
        self.txn.remove(rows::entity(id));
        Counters::note(self.txn, &rows::entity(id), |counters| counters.turnover.deleted += 1)?;
        // What it had scheduled for itself goes with it. Anyone else is told, as after a despawn.
        let tasks =
            row.record.extras.into_iter().flat_map(|extras| extras.tasks).filter(|it| it.from != id.into());
        for (number, task) in tasks.enumerate() {
            let letter = Letter {
                id: RequestId::from_bytes(digest(&wire::encode(&(self.instance.world, id, number)))),
                to: task.from,
                from: task.from,
                content: Content::Retired(id, task.message),
            };
            self.post(letter)?;
        }
        Ok(())
    }

    /// Tells whoever waits for a location's task or for a job, unless that is a place in the instance.
    fn note(&mut self, key: &[u8], note: &[u8]) -> Result<()> {
        let (to, content) = match wire::decode(note) {
            Ok(AwaitedNote::Timer(_, task)) => {
                (task.from, Content::Retired(EntityId::from_bytes([0; 16]), task.message))
            }
            Ok(AwaitedNote::Job(job)) => {
                (job.to, Content::JobFailed(job.message, "its instance has been deleted".into()))
            }
            Err(_of_another_kind) => return Ok(()),
        };
        if matches!(to, Recipient::Location(at) if WorldName::of(&at) == self.instance.world) {
            return Ok(());
        }
        self.post(Letter { id: RequestId::from_bytes(digest(key)), to, from: to, content })
    }

    /// The exit's section may be loaded, so a character goes there as any traveller does. A sweep finishes the handoff.
    fn evict(&mut self, section: Section, mut record: EntityRecord) -> Result<()> {
        let clock: Tick = self.txn.get(&rows::section(rows::CLOCK, section))?.unwrap_or_default();
        record
            .extras
            .iter_mut()
            .flat_map(|extras| &mut extras.tasks)
            .for_each(|task| task.rebase(clock, Tick(0)));
        record.version += 1;
        let handoff = Handoff {
            id: HandoffId::from_bytes(digest(&wire::encode(&(self.instance.world, record.id)))),
            entities: vec![record.id],
            origin: record.location,
            destination: self.instance.exit,
            size: record.size(),
            trace: None,
            source: Owner { region: RegionId(0), node: String::new() },
            began_at: self.now,
            request: None,
            portal: false,
            preload: None,
        };
        self.txn.put(rows::handoff(handoff.id), &handoff);
        self.txn.put(
            rows::entity(record.id),
            &EntityRow { home: Home::Handoff(handoff.id), written: self.index, record },
        );
        Ok(())
    }

    fn post(&mut self, letter: Letter) -> Result<()> {
        let size = Counters::read(self.txn)?.unwrap_or_default().section_size;
        letters::post(self.txn, Mailbox::of(letter.to, size), letter)
    }

    fn letters(&mut self) -> Result<bool> {
        for row in scan(self.reader.rows, &rows::letters_in(self.instance.world), None) {
            let LetterRow { mailbox, number, letter } = wire::decode(&row?.1)?;
            if !self.room.take(ROW_BYTES + letter.size()) {
                return Ok(false);
            }
            letters::remove(self.txn, mailbox, number)?;
            // Its instance is closed, so this sends it back.
            self.post(letter)?;
        }
        Ok(true)
    }

    fn sections(&mut self) -> Result<bool> {
        for kind in [rows::CLOCK, rows::MOTION, rows::STAGED, rows::FENCE, rows::WAKE] {
            for row in scan(self.reader.rows, &rows::world(kind, self.instance.world), None) {
                let (key, value) = row?;
                if !self.room.take(ROW_BYTES + value.len()) {
                    return Ok(false);
                }
                self.txn.remove(key);
            }
        }
        Ok(true)
    }
}
