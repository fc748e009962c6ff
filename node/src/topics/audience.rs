//! Which other nodes are sent this node's publications.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use marchland_shared::net::Address;

/// Far longer than a restart of the coordinators takes.
const FORMER_FOR: Duration = Duration::from_secs(120);

/// The members of the cluster, and former ones that still answer. A node that stands down keeps its players, and other
/// nodes publish both after it has left and before it is back.
#[derive(Default)]
pub struct Audience {
    members: BTreeSet<Address>,
    /// When each left.
    former: BTreeMap<Address, Instant>,
}

impl Audience {
    pub fn set_members(&mut self, members: BTreeSet<Address>, now: Instant) {
        self.former.extend(self.members.iter().map(|node| (node.clone(), now)));
        self.former.retain(|node, left| !members.contains(node) && now - *left < FORMER_FOR);
        self.members = members;
    }

    /// A member is tried again, and a former one is not.
    pub fn note_silence(&mut self, node: &Address) {
        self.former.remove(node);
    }

    pub fn nodes(&self) -> Vec<Address> {
        self.members.iter().chain(self.former.keys()).cloned().collect()
    }
}
