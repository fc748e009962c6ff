//! The writes that hooks make to the parts that forks share. A region applies each at once, and a fork defers it.

use marchland_shared::{
    model::{ChunkPos, ChunkRect, EntityId, Level, SectionPos},
    protocol::store::HeldTicket,
};

use crate::state::notes::Job;

pub(super) enum SharedWrite {
    /// An entity has come into a section.
    Enter(SectionPos, EntityId),
    Leave(SectionPos, EntityId),
    /// An entity's ticket was over the first chunks, and is now over the second.
    MoveTicket(Option<ChunkRect>, Option<ChunkRect>),
    /// With how many ticks longer than usual.
    KeepLoaded(ChunkRect, u32),
    CreateTicket(Box<HeldTicket>),
    AddJob(SectionPos, Box<Job>),
    /// Stores an edit to a column of a chunk, or to all of it.
    StoreEdit(ChunkPos, Option<u8>, Vec<u8>),
}

impl SharedWrite {
    /// The chunks that it has tick.
    pub fn has_tick(&self) -> Option<ChunkRect> {
        match self {
            Self::MoveTicket(_, to) => *to,
            Self::CreateTicket(held) if held.ticket.level == Level::Ticking => Some(held.ticket.rect),
            _ => None,
        }
    }
}
