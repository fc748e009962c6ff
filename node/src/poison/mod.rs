//! Finding what made a region hang, or panic beyond undoing, so that it can restart without that one thing.
//!
//! An actor shows each hook in its [`CurrentHook`]. When a turn panics or hangs, the runner has the node's
//! [`Suspects`] blame what is shown, and the region's next actor looks there before it runs anything.
//! Suspects are not stored: on another node, or after a restart, a culprit gets another try.

mod current_hook;
mod held;
mod suspects;

use marchland_shared::model::{EntityId, HandoffId, Recipient, RequestId};

pub use self::{current_hook::CurrentHook, held::HeldBack, suspects::Suspects};

/// What a region can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Culprit {
    /// A letter or a caller's message by its id, or a task by its digest.
    Message(RequestId),
    Entity(EntityId),
    /// The search for a portal's exit.
    Exit(HandoffId),
    /// The game's `start`, or its `global_tick`.
    GlobalTick,
}

/// One run of a hook.
#[derive(Clone, Debug, PartialEq)]
pub struct HookRun {
    pub culprit: Culprit,
    pub hook: &'static str,
    pub whom: Recipient,
    /// The kind of the hook's message, if it has one.
    pub kind: String,
}
