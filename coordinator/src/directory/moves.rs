//! A region changing node: a planned move waits for the source to yield, and a failover does not.

use marchland_shared::{
    atlas::{Cause, Move, NodeState, Region},
    model::{Epoch, MoveId, NodeId, RegionId},
};

use super::Directory;

impl Directory {
    pub(super) fn begin_move(&mut self, region: RegionId, target: NodeId) -> MoveId {
        let id = MoveId(self.applying.index.0);
        self.set_moving(region, Some(Move { id, target }));
        id
    }

    /// The source keeps its tokens, and resumes when it sees this.
    pub(super) fn cancel_move(&mut self, region: RegionId, id: MoveId) {
        if self.is_moving(region, id) {
            self.set_moving(region, None);
            self.forget_move_order(region, id);
        }
    }

    /// A yield for another move, or for a shape that has changed since, vouches for nothing.
    pub(super) fn complete_move(&mut self, region: RegionId, id: MoveId, epoch: Epoch) {
        let Some(current) = self.region(region).filter(|current| current.epoch == epoch) else { return };
        if let Some(moving) = current.moving.filter(|moving| moving.id == id) {
            self.assign(region, Some(moving.target), Cause::Move);
        }
    }

    pub(super) fn is_moving(&self, region: RegionId, id: MoveId) -> bool {
        self.region(region).and_then(|region| region.moving).is_some_and(|moving| moving.id == id)
    }

    fn set_moving(&mut self, id: RegionId, moving: Option<Move>) {
        if let Some(region) = self.region(id) {
            self.put(Region { moving, ..Region::clone(&region) }, Cause::Move);
        }
    }

    pub(super) fn assign(&mut self, region: RegionId, node: Option<NodeId>, cause: Cause) {
        let (node, token) = (node.and_then(|node| self.node(node)), self.token());
        self.edit(region, cause, |region| {
            (region.node, region.moving) = (node, None);
            region.sections.set_every_token(token);
        });
    }

    /// Finds a node for each region that has none, and cancels moves to nodes that take no regions.
    pub(super) fn follow_roster(&mut self) {
        for region in self.atlas.regions().values().cloned().collect::<Vec<_>>() {
            let housed = region.node_id().is_some_and(|node| self.leases.contains_key(&node));
            let bound_for =
                region.moving.map(|moving| moving.target).filter(|node| self.takes_regions(*node));
            if let Some(moving) = region.moving.filter(|_| bound_for.is_none()) {
                self.cancel_move(region.id, moving.id);
            }
            if !housed {
                let target = bound_for.or_else(|| self.least_loaded());
                if target.is_some() || region.node.is_some() {
                    self.assign(region.id, target, Cause::Failover);
                }
            }
        }
    }

    /// Starts moving whatever is left on draining nodes.
    pub(super) fn evacuate(&mut self) {
        let roster = &self.atlas.roster;
        if !roster.any(NodeState::Draining) {
            return;
        }
        let planned = self.planned_regions();
        let stranded = self.atlas.regions().values().filter(|region| {
            let draining = region.node_id().and_then(|node| roster.state(node)) == Some(NodeState::Draining);
            draining && region.moving.is_none() && !planned.contains(&region.id)
        });
        for region in stranded.map(|region| region.id).collect::<Vec<_>>() {
            let Some(target) = self.least_loaded() else { return };
            self.begin_move(region, target);
        }
    }
}
