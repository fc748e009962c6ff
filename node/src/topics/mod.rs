//! Carrying what regions publish to the players who listen, at whichever gateway.
//!
//! A region hands its publications to its node's [`broadcaster`] once their causes are committed. That numbers them, and
//! sends them to every node, in order, until each has them. A node keeps the last half minute of them in its [`backlog`],
//! from which each player's [`listener`] takes its own. A change of a character's topics travels the same way. In case that was
//! lost, a region sends a character's topics again whenever a viewer is seated, as after a crash, a partition or a teleport.
//!
//! A sender's order lasts through a teleport or a move because its old node first waits for its publications to arrive. If
//! that takes too long, a node drops what comes after a later publication of the same sender. Nodes may each
//! have missed something else, so a client's [`bookmark`] tells the next one whom it has heard.

mod audience;
mod backlog;
mod bookmark;
mod broadcaster;
mod listener;

pub use self::{
    backlog::{Backlog, Broadcast},
    broadcaster::Broadcaster,
    listener::Listener,
};
