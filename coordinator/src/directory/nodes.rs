//! Nodes joining, renewing their leases, and going.

use std::{collections::BTreeMap, time::Duration};

use marchland_shared::{
    atlas::{Cluster, LostNode, Node, NodeRef, NodeState, Roster},
    model::{BootId, ClusterVersion, Manifest, NodeId, Reason, Revision, Section},
    protocol::directory::{Registration, Reply, Timer},
    wire::Shared,
};

use super::{Directory, Lease};

/// How many lost nodes are listed. Every process is sent the list.
const LOST_NODES: usize = 32;

impl Directory {
    pub(super) fn roster(&mut self) -> &mut Roster {
        self.applying.roster = true;
        &mut self.atlas.roster
    }

    pub(super) fn found(&mut self, cluster: Cluster, version: Option<ClusterVersion>) {
        if self.atlas.roster.cluster.is_none() {
            self.roster().cluster = Some(cluster);
            self.roster().version = version;
            if version.is_some() {
                // Each cluster starts at its own revision, so that a watcher's revision from another cluster is not
                // taken for one of these.
                self.atlas.revision = first_revision(cluster);
            }
        }
    }

    pub(super) fn restore_manifest(&mut self, game: Shared<Manifest>) -> Reply {
        if let Some(running) = &self.atlas.roster.manifest {
            return game.check_heir(running).map_or_else(Reply::Refused, |()| Reply::Done);
        }
        self.roster().manifest = Some(game);
        Reply::Done
    }

    pub(super) fn register(
        &mut self,
        Registration { boot, name, address, manifest, play, speaks }: Registration,
    ) -> Reply {
        let Some(cluster) = self.atlas.roster.cluster else { return Reply::Pending };
        if let Some(holder) = self.atlas.roster.named(&name).map(|node| node.who.clone()) {
            if self.leases.get(&holder.id).is_none_or(|lease| lease.boot != boot) {
                return Reply::NameTaken(holder.address, self.atlas.roster.lease);
            }
            self.renew(holder.id);
            return Reply::Registered(holder.id, cluster, self.atlas.roster.lease);
        }
        let too_old = self.atlas.roster.version().admits(speaks).err();
        let conflict = too_old.or_else(|| self.conflict(&manifest)).or_else(|| {
            let (reach, half) = (manifest.reach, cluster.section_size.blocks() / 2);
            (reach > half).then(|| format!("its reach is {reach} blocks, and half a section is {half}"))
        });
        if let Some(conflict) = conflict {
            return Reply::Refused(Reason::GameConflict.because(conflict));
        }

        let id = NodeId(self.applying.index.0);
        let state =
            if self.bookkeeping.cordoned.contains(&name) { NodeState::Cordoned } else { NodeState::Active };
        self.adopt_game(manifest);
        self.forget_lost(|lost| lost.name == name);
        self.roster().nodes.insert(id, Node { who: NodeRef { id, name, address }, state, play });
        self.leases.insert(id, Lease { boot, renewal: self.applying.index, silence: 0 });
        self.activate(Section::GLOBAL.world, vec![Section::GLOBAL.pos]);
        Reply::Registered(id, cluster, self.atlas.roster.lease)
    }

    pub fn lease_holders(&self) -> BTreeMap<NodeId, BootId> {
        self.leases.iter().map(|(node, lease)| (*node, lease.boot)).collect()
    }

    pub(super) fn renew(&mut self, node: NodeId) -> Reply {
        let Some(lease) = self.leases.get_mut(&node) else { return Reply::Expired };
        (lease.renewal, lease.silence) = (self.applying.index, 0);
        self.atlas.roster.lease.map_or(Reply::Done, Reply::Renewed)
    }

    /// Every lease begins anew, since no node has heard of the new length yet.
    pub(super) fn set_lease(&mut self, length: Duration) {
        self.roster().lease = Some(length);
        self.leases.values_mut().for_each(|lease| (lease.renewal, lease.silence) = (self.applying.index, 0));
    }

    /// Who holds a lease, and the timeout that ends it unless it is renewed first.
    pub fn lease_of(&self, node: NodeId) -> Option<(NodeRef, BootId, Timer)> {
        let Lease { boot, renewal, .. } = *self.leases.get(&node)?;
        Some((self.node(node)?, boot, Timer::Lease { node, renewal }))
    }

    /// Ends the lease of a node that has not asked for that.
    pub(super) fn expire(&mut self, node: NodeId) -> Reply {
        if let Some(who) = self.node(node).filter(|_| self.atlas.roster.version() >= ClusterVersion::SECOND) {
            let regions = self.atlas.regions_on(node).count() as u32;
            let lost = self.roster().lost.get_or_insert_default();
            lost.push(LostNode { who, regions });
            lost.drain(..lost.len().saturating_sub(LOST_NODES));
        }
        self.remove_node(node);
        Reply::Expired
    }

    /// Returns whether such a node was listed as lost.
    pub(super) fn forget_lost(&mut self, is_it: impl Fn(&NodeRef) -> bool) -> bool {
        let place = self.atlas.roster.lost().iter().position(|lost| is_it(&lost.who));
        place.and_then(|place| Some(self.roster().lost.as_mut()?.remove(place))).is_some()
    }

    pub(super) fn drain(&mut self, node: NodeId) {
        self.set_state(node, NodeState::Draining);
    }

    /// A drain is never undone: the process is on its way out.
    pub(super) fn set_state(&mut self, node: NodeId, state: NodeState) {
        if self.atlas.roster.state(node).is_some_and(|now| now != state && now != NodeState::Draining) {
            self.roster().nodes.entry(node).and_modify(|node| node.state = state);
        }
    }

    pub(super) fn remove_node(&mut self, node: NodeId) {
        if self.leases.remove(&node).is_some() {
            self.roster().nodes.remove(&node);
        }
    }

    pub(super) fn takes_regions(&self, node: NodeId) -> bool {
        self.atlas.roster.state(node) == Some(NodeState::Active)
    }

    pub(super) fn node(&self, id: NodeId) -> Option<NodeRef> {
        self.atlas.roster.nodes.get(&id).map(|node| node.who.clone())
    }

    /// Of the nodes that take regions, the one with the fewest sections, counting those on their way to it.
    pub(super) fn least_loaded(&self) -> Option<NodeId> {
        let nodes = self.atlas.roster.nodes.keys().filter(|id| self.takes_regions(**id));
        nodes.min_by_key(|id| self.load.get(id)).copied()
    }
}

/// The revision that a cluster starts at. It is below 2^52, so that JavaScript counts on from it exactly.
fn first_revision(cluster: Cluster) -> Revision {
    Revision(u128::from_be_bytes(*cluster.id.as_bytes()) as u64 % (1 << 52))
}
