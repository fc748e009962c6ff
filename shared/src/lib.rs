//! What coordinators and nodes both need. Internal to Marchland: games depend on `marchland`.
//!
//! - [`model`]: coordinates, ids, entities and the game's manifest.
//! - [`atlas`], [`mirror`]: who owns what, and a process's live copy of that.
//! - [`protocol`], [`wire`]: the calls between processes, and their encoding.
//! - [`mod@env`], [`net`]: the clock, randomness, tasks and network that every process is given.
//! - [`system`], [`simulation`]: those on a real machine, and on simulated ones.
//! - [`platform`]: what differs between operating systems.
//! - [`router`]: getting work to whichever node owns a section.
//! - [`player`]: a client of the player protocol.
//! - [`trace`], [`telemetry`], [`metrics`], [`log`]: spans across processes, their export, counts and lines.

pub mod atlas;
pub mod attempts;
mod collector;
pub mod env;
pub mod log;
pub mod metrics;
pub mod mirror;
pub mod model;
pub mod net;
pub mod platform;
pub mod player;
pub mod protocol;
pub mod public;
pub mod rate_limit;
pub mod router;
pub mod simulation;
pub mod system;
pub mod tally;
pub mod telemetry;
pub mod trace;
pub mod wire;
