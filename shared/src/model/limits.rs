//! What is refused when it is set, so that a save never fails for size.

use std::time::Duration;

use super::{Reason, Refusal};

/// An entity's attributes, as [`EntityRecord::size`](super::EntityRecord::size) counts them.
pub const ENTITY_BYTES: usize = 1 << 20;
/// A message or a reply, as JSON.
pub const MESSAGE_BYTES: usize = 1 << 20;
/// An event's value, as JSON.
pub const EVENT_BYTES: usize = 64 << 10;
pub const EVENT_KIND_BYTES: usize = 64;
/// A chunk, as JSON. It leaves room for the rest of a frame within gRPC's usual 4 MiB.
pub const CHUNK_BYTES: usize = (4 << 20) - 1024;
pub const TILE_BYTES: usize = 16 << 10;
/// The most that one entity's tasks, and what it knows of the entities that it tracks, may take.
pub const EXTRAS_BYTES: usize = 256 << 10;
/// All of the global region's values, which every node is sent each second.
pub const GLOBALS_BYTES: usize = 64 << 10;
/// A mailbox with this many letters, or this many bytes of them, is full: it takes none from the API.
pub const MAILBOX_LETTERS: u64 = 10_000;
pub const MAILBOX_BYTES: u64 = 64 << 20;
/// A vehicle and everything that rides it.
pub const TREE_ENTITIES: usize = 256;
/// How many players an audience may name.
pub const AUDIENCE_PLAYERS: usize = 1000;
/// The largest load radius, in chunks.
pub const LOAD_RADIUS: u32 = 32;
/// The longest side of a ticket, in chunks.
pub const TICKET_SIDE: i64 = 256;
/// Lists and maps within each other.
pub const VALUE_DEPTH: usize = 16;
/// The additions of one update. Its region waits while they are made.
pub const ADDITIONS: usize = 1000;
/// A request id or a ticket id.
pub const ID_BYTES: usize = 128;
/// The name of a world, class, attribute or game.
pub const NAME_BYTES: usize = 32;
/// A thing's name, or a topic's key.
pub const THING_NAME_BYTES: usize = 64;
/// How many topics a character may be subscribed to.
pub const SUBSCRIPTIONS: usize = 64;
/// How many characters of one name a hook is told of.
pub const FOUND_CHARACTERS: usize = 100;
/// A table's row, as JSON.
pub const ROW_BYTES: usize = 64 << 10;
/// A row's key, or its key in an index.
pub const KEY_BYTES: usize = 512;
/// All of one thing's tables. Its node holds them in memory.
pub const THING_ROWS: usize = 1 << 22;
pub const THING_ROW_BYTES: usize = 1 << 30;
/// A thing's rows go in one commit with it, and a million would hold up the store for ten seconds.
pub const DELETED_ROWS: usize = 10_000;
/// The furthest border, in blocks. Chunk arithmetic within it cannot overflow.
pub const BORDER: f64 = 1e9;
/// How long a request id is remembered, at least.
pub const REQUEST_MEMORY: Duration = Duration::from_secs(600);
/// What one page of a load, or one part of a commit, aims to hold.
pub const PART_BYTES: usize = 2 << 20;
/// What an entity counts for before its attributes.
pub const ENTITY_OVERHEAD: usize = 256;

/// The largest message from a player's client, and the largest notice to one.
pub const REQUEST_BYTES: usize = 16 << 10;
/// How many runs of chunks a client may name when it resumes.
pub const KEPT_RUNS: usize = 200;
/// A player's inputs that have yet to be applied.
pub const PENDING_INPUTS: usize = 256;
pub const PENDING_BYTES: usize = 256 << 10;

pub fn check_entity_size(size: usize) -> Result<(), Refusal> {
    if size > ENTITY_BYTES {
        return Err(
            Reason::OverLimit.because(format!("the entity would take {size} bytes, and the limit is 1 MiB"))
        );
    }
    Ok(())
}

pub fn check_message_size(size: usize) -> Result<(), Refusal> {
    if size > MESSAGE_BYTES {
        return Err(
            Reason::OverLimit.because(format!("the message takes {size} bytes, and the limit is 1 MiB"))
        );
    }
    Ok(())
}

pub fn check_notice_size(size: usize) -> Result<(), Refusal> {
    if size > REQUEST_BYTES {
        return Err(
            Reason::OverLimit.because(format!("the notice takes {size} bytes, and the limit is 16 KiB"))
        );
    }
    Ok(())
}

/// What is left of one part. The item that fills it may run over, so that any item fits in some part.
#[derive(Default)]
pub struct ByteBudget(usize);

impl ByteBudget {
    /// False if the part was full already.
    pub fn take(&mut self, bytes: usize) -> bool {
        let had_room = self.0 < PART_BYTES;
        self.0 += bytes;
        had_room
    }
}
