//! What can be done to a region, by subject. These files see no field of it: they read it, and call its writes.

mod avatars;
mod failures;
mod idleness;
mod locals;
mod motion;
mod search;
mod tasks;
mod terrain;
mod things;
mod tracking;
mod trees;
#[cfg(unjournaled)]
mod unjournaled;

pub use self::locals::LocalHooks;
