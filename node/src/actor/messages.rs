//! What goes into an actor, and what comes out.

use std::time::Instant;

use marchland_shared::{
    atlas::Region,
    model::{ChunkPos, Publication, SectionPos},
    protocol::{
        directory::Command,
        store::{Commit, Receipt, Rejection},
    },
    wire::Shared,
};

use super::{
    calls::{Departure, Rpc},
    parts::JobRun,
};
use crate::{
    game::{GeneratedChunk, Result},
    state::{SectionTransfer, TerrainOrder},
};

/// The time, which an actor is always told and never reads.
#[derive(Clone, Copy)]
pub struct Now {
    pub instant: Instant,
    /// Milliseconds since 1970.
    pub wall_clock: u64,
}

pub enum Event {
    Rpc(Box<Rpc>),
    /// The directory has changed the region's sections.
    Shape(Shared<Region>),
    /// Sections that the region starts with, has grown by, or has taken in by a merge.
    Adopt(Vec<SectionTransfer>),
    /// The store's answer to the commit in flight.
    Committed(Result<Receipt, Rejection>),
    /// Commit these sections and hand them back, and tick on with the rest. Each inner list will be one region.
    Shed(Vec<Vec<SectionPos>>),
    /// Stop and commit everything. Each inner list will be one region.
    Park(Vec<Vec<SectionPos>>),
    /// The answer to [`Report::Stopped`]: hand the sections back, and end.
    HandBack,
    /// A chunk's terrain, with the number of the order that asked for it.
    Generated(ChunkPos, u64, Result<GeneratedChunk>),
    /// A job's result.
    Finished(JobRun, Result<String>),
}

pub enum Effect {
    Commit(Commit),
    /// A command for the directory, to be tried once. The actor asks again if it has to.
    Propose(Command),
    /// A tree's removal is committed, so it can be placed at its destination.
    Depart(Box<Departure>),
    /// For every gateway. Their causes are committed.
    Publish(Vec<Publication>),
    Report(Report),
    /// Chunks to generate, and the numbers of orders to cancel.
    Generate(Vec<TerrainOrder>, Vec<u64>),
    /// A job to run, with its message.
    Run(JobRun, String),
}

/// What an actor tells the supervisor.
pub enum Report {
    /// These sections are committed, and the actor has forgotten them.
    Released(Vec<SectionPos>),
    /// These sections are committed, and the actor has handed them back.
    Shed(Vec<SectionTransfer>, TickPosition),
    /// The actor has committed everything, and will change nothing more.
    Stopped,
    /// The actor has ended after that, and these were its sections.
    Parked(Vec<SectionTransfer>, TickPosition),
    /// The actor has ended, and what it held is not to be trusted.
    Lost(Loss),
}

/// Why a region must restart from its last commit.
#[derive(Debug, derive_more::Display)]
pub enum Loss {
    #[display("its commit was refused, because {_0}")]
    Rejected(Rejection),
    /// One letter or entity has been blamed, and the next actor leaves it out.
    #[display("one of the game's hooks hung, or panicked and could not be undone")]
    Blamed,
    #[display("it crashed, and no one message or entity is to blame")]
    Crashed,
}

impl Loss {
    /// Whether the next actor is likely to end the same way. A few such losses in a row quarantine a region.
    pub fn may_repeat(&self) -> bool {
        matches!(self, Self::Crashed | Self::Rejected(Rejection::Invalid(_)))
    }
}

/// How far a region has ticked, for the actors that take over after a split or a cancelled move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TickPosition {
    pub tick: u64,
    /// When the next tick should start.
    pub due: Instant,
}
