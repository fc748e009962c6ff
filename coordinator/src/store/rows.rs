//! The store's rows. A key's first byte says what it is.
//!
//! | Key | Value |
//! | --- | --- |
//! | `B` the digest of an account | `Ban` |
//! | `E` | when an account was last erased |
//! | `a` letter | `Aside` |
//! | `b` mailbox | how many letters it holds, and their bytes |
//! | `c` section | the section's clock |
//! | `d` mailbox | the mailbox: it has letters, and is not an offline character's |
//! | `e` entity | [`EntityRow`] |
//! | `f` section | [`Fence`] |
//! | `g` section, number | one staged part of a commit |
//! | `h` handoff | `Handoff` |
//! | `i` the digest of a name, a character | the character's id: an index of names |
//! | `j` world | `Instance` |
//! | `k` | `Marks`. With it there is no other row, since the world is in a database |
//! | `l` mailbox, number | a letter |
//! | `m` section | [`MotionRow`] |
//! | `n` | the number of the last letter |
//! | `o` request | `Outcome` |
//! | `p` a sender's mailbox, another | that other, and how many letters of the sender's wait in it |
//! | `q` character | the character's id: an index of who is online |
//! | `r` | how far a restore has come |
//! | `s` section, the key of an `e` or `t` row | nothing: an index of what is in each section |
//! | `s` section, `n`, a note's key | the note's value |
//! | `t` ticket | [`TicketRow`] |
//! | `u` the digest of an account | `Generations` |
//! | `v` | `Counters`. Without it there are no `B`, `E`, `a`, `b`, `d`, `i`, `j`, `p`, `q` or `u` rows |
//! | `w` section | the section: it was restored with a ticket in it, and has not been opened since |
//! | `x` index, first request | the requests done by one commit, to be forgotten in order |
//! | `y` the offset of its last event | `EventPage` |
//! | `z` | `EventLog` |

use std::collections::BTreeMap;

use marchland_shared::{
    model::{
        Attributes, EntityId, EntityRecord, EventOffset, Facing, Fingerprint, HandoffId, Letter, Mailbox,
        PackedMotion, RequestId, Section, SectionPos, Sequence, StoreIndex, TicketId, Token, WorldName,
        digest,
    },
    protocol::store::{HeldTicket, Home},
};
use minicbor::{Decode, Encode};

use crate::disk::Key;

pub const BAN: u8 = b'B';
pub const ERASED: u8 = b'E';
pub const ASIDE: u8 = b'a';
pub const TALLY: u8 = b'b';
pub const CLOCK: u8 = b'c';
pub const DUE: u8 = b'd';
pub const ENTITY: u8 = b'e';
pub const FENCE: u8 = b'f';
pub const STAGED: u8 = b'g';
pub const HANDOFF: u8 = b'h';
pub const NAME: u8 = b'i';
pub const INSTANCE: u8 = b'j';
pub const MARKS: u8 = b'k';
pub const LETTER: u8 = b'l';
pub const LAST_LETTER: u8 = b'n';
/// The kind of a note's row, within a section's content.
pub const NOTE: u8 = b'n';
pub const MOTION: u8 = b'm';
pub const OUTCOME: u8 = b'o';
pub const ROUTE_COUNT: u8 = b'p';
pub const ONLINE: u8 = b'q';
pub const RESTORE: u8 = b'r';
pub const CONTENT: u8 = b's';
pub const TICKET: u8 = b't';
pub const GENERATIONS: u8 = b'u';
pub const COUNTERS: u8 = b'v';
pub const WAKE: u8 = b'w';
pub const EXPIRY: u8 = b'x';
pub const EVENTS: u8 = b'y';
pub const EVENT_LOG: u8 = b'z';

fn joined<const N: usize>(parts: [&[u8]; N]) -> Key {
    let mut key = Key::new();
    parts.into_iter().for_each(|part| key.extend_from_slice(part));
    key
}

fn key(kind: u8, rest: &[u8]) -> Key {
    joined([&[kind], rest])
}

/// No world's name holds a zero byte, so no section's key is the start of another's.
pub fn section(kind: u8, section: Section) -> Key {
    let (world, pos) = (section.world.as_str().as_bytes(), section.pos);
    joined([&[kind], world, &[0], &pos.x.to_be_bytes(), &pos.z.to_be_bytes()])
}

/// What the keys of one kind begin with, for all of a world's sections.
pub fn world(kind: u8, world: WorldName) -> Key {
    joined([&[kind], world.as_str().as_bytes(), &[0]])
}

/// What the keys of the letters for all of a world's locations begin with.
pub fn letters_in(of: WorldName) -> Key {
    key(LETTER, &world(CONTENT, of))
}

/// The section that a key starts with, and the rest of the key.
pub fn split_section(key: &[u8]) -> Option<(Section, &[u8])> {
    let (world, rest) = key.get(1..)?.split_at(key.iter().skip(1).position(|byte| *byte == 0)?);
    let (x, rest) = rest[1..].split_first_chunk()?;
    let (z, rest) = rest.split_first_chunk()?;
    let pos = SectionPos { x: i32::from_be_bytes(*x), z: i32::from_be_bytes(*z) };
    Some((Section { world: WorldName::new(str::from_utf8(world).ok()?), pos }, rest))
}

/// What an `e` or `t` key stands for.
pub fn describe(key: &[u8]) -> String {
    match (key.first(), key.last_chunk()) {
        (Some(&ENTITY), Some(id)) => format!("entity {}", EntityId::from_bytes(*id)),
        _ => format!("ticket \"{}\"", key.get(1..).unwrap_or_default().escape_ascii()),
    }
}

pub fn entity(id: EntityId) -> Key {
    key(ENTITY, id.as_bytes())
}

pub fn ticket(id: &TicketId) -> Key {
    key(TICKET, id.0.as_bytes())
}

pub fn handoff(id: HandoffId) -> Key {
    key(HANDOFF, id.as_bytes())
}

pub fn outcome(id: RequestId) -> Key {
    key(OUTCOME, id.as_bytes())
}

pub fn content(of: Section, row: &[u8]) -> Key {
    joined([&section(CONTENT, of), row])
}

pub fn note(of: Section, name: &[u8]) -> Key {
    content(of, &key(NOTE, name))
}

pub fn mailbox(kind: u8, of: Mailbox) -> Key {
    match of {
        Mailbox::Entity(id) => key(kind, &entity(id)),
        Mailbox::Section(at) => key(kind, &section(CONTENT, at)),
    }
}

pub fn sent(from: Mailbox, to: Mailbox) -> Key {
    joined([&mailbox(ROUTE_COUNT, from), &mailbox(LETTER, to)])
}

pub fn aside(letter: RequestId) -> Key {
    key(ASIDE, letter.as_bytes())
}

pub fn ban(account: Fingerprint) -> Key {
    key(BAN, account.as_bytes())
}

pub fn online(character: EntityId) -> Key {
    key(ONLINE, character.as_bytes())
}

pub fn generations(account: &[u8; 16]) -> Key {
    key(GENERATIONS, account)
}

/// What the keys of the characters with a name begin with. Only ASCII is folded, since Unicode's tables differ between builds.
pub fn names(name: &str) -> Key {
    key(NAME, &digest(name.to_ascii_lowercase().as_bytes()))
}

pub fn name(name: &str, character: EntityId) -> Key {
    joined([&names(name), character.as_bytes()])
}

pub fn letter(to: Mailbox, number: u64) -> Key {
    joined([&mailbox(LETTER, to), &number.to_be_bytes()])
}

pub fn staged(of: Section, part: u32) -> Key {
    joined([&section(STAGED, of), &part.to_be_bytes()])
}

pub fn expiry(index: StoreIndex, first: &[u8]) -> Key {
    joined([&[EXPIRY], &index.0.to_be_bytes(), first])
}

pub fn events(last: EventOffset) -> Key {
    key(EVENTS, &last.0.to_be_bytes())
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct EntityRow {
    #[n(0)]
    pub home: Home,
    #[n(1)]
    pub written: StoreIndex,
    #[n(2)]
    pub record: EntityRecord,
}

/// Reads an [`EntityRow`] without building its record.
#[derive(Encode, Decode)]
pub struct EntityHome {
    #[n(0)]
    pub home: Home,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct TicketRow {
    #[n(0)]
    pub written: StoreIndex,
    #[n(1)]
    pub held: HeldTicket,
}

/// A section's checkpoint.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct MotionRow {
    #[n(0)]
    pub written: StoreIndex,
    #[n(1)]
    pub packed: PackedMotion,
    #[cbor(n(2), default)]
    pub volatile: BTreeMap<EntityId, Attributes>,
    #[n(3)]
    pub facings: Option<BTreeMap<EntityId, Facing>>,
}

impl MotionRow {
    /// Brings an entity's motion up to date, and says whether it had to. A durable write includes
    /// the motion, so it voids every checkpoint from before it.
    pub fn overlay(&self, row: &mut EntityRow) -> bool {
        let motion = self.packed.get(row.record.id).filter(|_| self.written > row.written);
        let Some(motion) = motion else { return false };
        row.record.set_motion(motion);
        row.record.facing = self.facings.as_ref().and_then(|facings| facings.get(&row.record.id)).copied();
        row.record.attributes.extend(self.volatile.get(&row.record.id).cloned().unwrap_or_default());
        true
    }
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Fence {
    #[n(0)]
    pub token: Token,
    /// The sequence number of the last commit under this token.
    #[n(1)]
    pub sequence: Sequence,
    /// The receipt of that commit, if this was the first section that it named.
    #[n(2)]
    pub receipt: Option<KeptReceipt>,
    /// Which commit has parts staged here, and how many.
    #[n(3)]
    pub staged: Option<(Sequence, u32)>,
}

/// A receipt that has ids in place of entities' records. It is given again only while those rows cannot have changed.
#[derive(Clone, Debug, Encode, Decode)]
pub struct KeptReceipt {
    #[n(0)]
    pub index: StoreIndex,
    #[n(1)]
    pub taken: Vec<Option<Vec<EntityId>>>,
}

#[derive(Encode, Decode)]
pub struct LetterRow {
    #[n(0)]
    pub mailbox: Mailbox,
    #[n(1)]
    pub number: u64,
    #[n(2)]
    pub letter: Letter,
}
