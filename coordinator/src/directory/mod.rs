//! The directory: nodes, leases, and the shape and place of every region.
//!
//! It is a pure state machine with no clock and no I/O. Only it decides shapes, so the order of
//! its log is what serializes merges and splits. A command makes its own change, and then
//! [`Directory::settle`] takes every long operation as far as it can go. So no operation has steps
//! that could be lost: whatever the state is, the next entry moves it on.
//!
//! These hold after every entry:
//!
//! - A section is in at most one region, and a region on at most one node, which holds a lease.
//! - An active section's neighbours are in its region, as are the active sections within 3 of it.
//! - A section's token only grows, and does whenever it is given to another node.

mod activate;
mod moves;
mod nodes;
mod orders;
mod release;
mod replica;
mod split;
#[cfg(test)]
mod tests;
mod timeouts;
mod versions;

use std::collections::{BTreeMap, BTreeSet};

use marchland_shared::{
    atlas::{Atlas, Cause, Change, Published, Region, RegionEdit},
    model::{BootId, DirectoryIndex, Epoch, NodeId, RegionId, RequestId, Token},
    protocol::directory::{Command, Reply},
    wire::Shared,
};
use minicbor::{Decode, Encode};

pub use self::{replica::Replica, timeouts::Timers};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Directory {
    atlas: Atlas,
    leases: BTreeMap<NodeId, Lease>,
    bookkeeping: Bookkeeping,
    /// The sections that each node holds or is about to. Follows from the regions.
    load: BTreeMap<NodeId, usize>,
    applying: Applying,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
struct Lease {
    #[n(0)]
    boot: BootId,
    #[n(1)]
    renewal: DirectoryIndex,
    /// Seconds since then, as far as leaders have noted them.
    #[n(2)]
    silence: u64,
}

/// What only the directory needs to know.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
struct Bookkeeping {
    #[n(0)]
    last_region: RegionId,
    /// Oldest first.
    #[n(1)]
    plans: Vec<activate::Plan>,
    /// Regions that may have come apart since they were last recalculated.
    #[n(2)]
    may_split: BTreeSet<RegionId>,
    /// The nodes that are given no new regions. They are kept by name, so that a cordon outlasts a restart.
    #[n(3)]
    cordoned: BTreeSet<String>,
    #[n(4)]
    orders: BTreeMap<RequestId, orders::AcceptedOrder>,
    /// How often each region has crashed lately.
    #[n(5)]
    crashes: BTreeMap<RegionId, u32>,
}

/// What the entry being applied has done so far.
#[derive(Clone, Debug, Default, PartialEq)]
struct Applying {
    index: DirectoryIndex,
    /// Each region that it has changed, as that was before. `None` is for a new one.
    regions: BTreeMap<RegionId, Option<Shared<Region>>>,
    cause: Option<Cause>,
    roster: bool,
    published: bool,
}

impl Directory {
    pub fn apply(&mut self, index: DirectoryIndex, command: Command) -> (Reply, Option<Change>) {
        self.applying.index = index;
        let routine = is_routine(&command);
        let reply = self.dispatch(command);
        if !routine {
            self.settle();
        }
        (reply, self.finish())
    }

    fn dispatch(&mut self, command: Command) -> Reply {
        match command {
            Command::Register(registration) => return self.register(*registration),
            Command::Renew(node) => return self.renew(node),
            Command::Order(request, order) => return self.order(request, order),
            Command::RestoreManifest(manifest) => return self.restore_manifest(manifest),
            Command::Publish(published) => self.publish(published),
            Command::Finalize(finalize) => return self.finalize(&finalize),
            Command::Found(cluster, version) => self.found(cluster, version),
            Command::Drain(node) => self.drain(node),
            Command::Leave(node) => self.remove_node(node),
            Command::Activate { world, sections } => self.activate(world, sections),
            Command::Deactivate { node, world, sections } => self.deactivate(node, world, &sections),
            Command::Release(sections) => self.release(&sections),
            Command::Regrant { sections, crashed } => self.regrant(&sections, crashed),
            Command::Yield { region, id, epoch } => self.complete_move(region, id, epoch),
            Command::DropInstance(world) => self.drop_instance(world),
            Command::Timeout(timer) => return self.time_out(timer),
            Command::SetLease(lease) => self.set_lease(lease),
            Command::BackedUp(at) => self.roster().backed_up_at = Some(at),
        }
        Reply::Done
    }

    fn publish(&mut self, published: Published) {
        if published.committed > self.atlas.published.committed {
            (self.atlas.published, self.applying.published) = (published, true);
        }
    }

    fn settle(&mut self) {
        if self.applying.roster {
            self.follow_roster();
        }
        self.advance_plans();
        self.evacuate();
    }

    fn finish(&mut self) -> Option<Change> {
        let entry = std::mem::take(&mut self.applying);
        if entry.cause.is_none() && !entry.roster && !entry.published {
            return None;
        }
        self.atlas.index = entry.index;
        self.atlas.revision.0 += u64::from(entry.cause.is_some());
        let regions = self.atlas.regions();
        let edit = |(id, old): (_, &Option<Shared<Region>>)| {
            Some(RegionEdit::between(old.as_ref()?, regions.get(id)?))
        };
        Some(Change {
            edited: Some(entry.regions.iter().filter_map(edit).collect()),
            index: entry.index,
            revision: self.atlas.revision,
            cause: entry.cause,
            upserted: entry.regions.keys().filter_map(|id| regions.get(id).cloned()).collect(),
            removed: entry.regions.keys().filter(|id| !regions.contains_key(id)).copied().collect(),
            roster: entry.roster.then(|| self.atlas.roster.clone()),
            published: entry.published.then(|| self.atlas.published.clone()),
        })
    }

    fn token(&self) -> Token {
        Token(self.applying.index.0)
    }

    fn region(&self, id: RegionId) -> Option<Shared<Region>> {
        self.atlas.regions().get(&id).cloned()
    }

    fn new_region_id(&mut self) -> RegionId {
        self.bookkeeping.last_region.0 += 1;
        self.bookkeeping.last_region
    }

    /// Changes a region's node or shape. A region with no section left is gone.
    fn edit(&mut self, id: RegionId, cause: Cause, change: impl FnOnce(&mut Region)) {
        let Some(old) = self.region(id) else { return };
        let mut region = Region { epoch: Epoch(old.epoch.0 + 1), ..Region::clone(&old) };
        change(&mut region);
        if region.sections.is_empty() { self.remove(id, cause) } else { self.put(region, cause) }
    }

    fn put(&mut self, region: Region, cause: Cause) {
        self.note_change(region.id, cause);
        self.list(Shared::new(region));
    }

    fn remove(&mut self, id: RegionId, cause: Cause) {
        self.note_change(id, cause);
        self.atlas.remove(id);
        self.bookkeeping.may_split.remove(&id);
        self.bookkeeping.crashes.remove(&id);
    }

    fn list(&mut self, region: Shared<Region>) {
        if let Some(node) = bound_for(&region).filter(|_| !region.is_global()) {
            *self.load.entry(node).or_default() += region.sections.len();
        }
        self.atlas.put(region);
    }

    /// Call before a region is replaced or removed. This also takes it off its node's load.
    fn note_change(&mut self, id: RegionId, cause: Cause) {
        let old = self.region(id);
        self.applying.regions.entry(id).or_insert(old.clone());
        self.applying.cause = self.applying.cause.max(Some(cause));
        let Some(old) = old else { return };
        if let Some(node) = bound_for(&old).filter(|_| !old.is_global())
            && let Some(load) = self.load.get_mut(&node)
        {
            *load -= old.sections.len();
            if *load == 0 {
                self.load.remove(&node);
            }
        }
    }
}

/// The node that a region is on, or is moving to.
fn bound_for(region: &Region) -> Option<NodeId> {
    region.moving.map(|moving| moving.target).or(region.node_id())
}

/// Whether a command comes all the time, and changes no node, region or plan.
fn is_routine(command: &Command) -> bool {
    matches!(command, Command::Renew(_) | Command::Publish(_))
}
