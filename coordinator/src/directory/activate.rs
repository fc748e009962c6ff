//! Sections becoming active, and the merges that this causes.
//!
//! A claim *links* the regions that it comes too near. If they are all on one node and none is
//! moving, one entry merges them and grants the claim. Otherwise the claim waits in a plan while
//! they gather on the plan's target.

use std::{cmp::Reverse, collections::BTreeSet};

use marchland_shared::{
    atlas::{BUFFER_RADIUS, Cause, Grant, Grants, LINK, Region},
    model::{Epoch, NodeId, RegionId, Section, SectionPos, WorldName},
    wire::Shared,
};
use minicbor::{Decode, Encode};

use super::{Directory, bound_for, split::components};

/// Claims that link the same regions, and so must agree on where those go.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(super) struct Plan {
    #[n(0)]
    world: WorldName,
    #[n(1)]
    sections: BTreeSet<SectionPos>,
    /// The node that the regions gather on. It changes only if that node stops taking regions, so that two claims
    /// never pull a region back and forth.
    #[n(2)]
    target: Option<NodeId>,
}

impl Directory {
    pub(super) fn activate(&mut self, world: WorldName, sections: Vec<SectionPos>) {
        let new = sections.into_iter().filter(|&pos| !self.atlas.is_active(Section { world, pos })).collect();
        self.bookkeeping.plans.extend(components(new).into_iter().map(|sections| Plan {
            world,
            sections,
            target: None,
        }));
    }

    pub(super) fn drop_instance(&mut self, world: WorldName) {
        self.bookkeeping.plans.retain(|plan| plan.world != world);
        self.atlas.regions_in(world).into_iter().for_each(|id| self.remove(id, Cause::Release));
    }

    /// The regions that pending claims are gathering. No other move may take them.
    pub(super) fn planned_regions(&self) -> BTreeSet<RegionId> {
        self.bookkeeping
            .plans
            .iter()
            .flat_map(|plan| self.atlas.linked_by_all(plan.world, &plan.sections))
            .collect()
    }

    pub(super) fn advance_plans(&mut self) {
        // A grant can link regions to the plans that remain, so those are looked at again.
        while self.grant_ready_claims() {}
        self.join_overlapping_plans();
        for at in 0..self.bookkeeping.plans.len() {
            let plan = &self.bookkeeping.plans[at];
            let linked = self.regions(&self.atlas.linked_by_all(plan.world, &plan.sections));
            let target =
                plan.target.filter(|node| self.takes_regions(*node)).or_else(|| self.choose_target(&linked));
            self.bookkeeping.plans[at].target = target;
            let Some(target) = target else { continue };
            for region in
                linked.iter().filter(|region| region.moving.is_none() && region.node_id() != Some(target))
            {
                self.begin_move(region.id, target);
            }
        }
    }

    fn grant_ready_claims(&mut self) -> bool {
        let mut granted = false;
        for mut plan in std::mem::take(&mut self.bookkeeping.plans) {
            // A quarantined region never merges, or it would take its neighbours down with it.
            if self
                .regions(&self.atlas.linked_by_all(plan.world, &plan.sections))
                .iter()
                .any(|it| it.quarantined)
            {
                plan.sections.retain(|&pos| {
                    !self.atlas.linked_by(Section { world: plan.world, pos }).any(|it| it.quarantined)
                });
            }
            for claim in components(plan.sections.clone()) {
                let linked = self.regions(&self.atlas.linked_by_all(plan.world, &claim));
                if linked.iter().all(|region| region.moving.is_none() && region.node == linked[0].node) {
                    claim.iter().for_each(|pos| _ = plan.sections.remove(pos));
                    self.grant(plan.world, &claim, linked);
                    granted = true;
                }
            }
            self.bookkeeping.plans.extend(Some(plan).filter(|plan| !plan.sections.is_empty()));
        }
        granted
    }

    fn join_overlapping_plans(&mut self) {
        let mut joined: Vec<(Plan, BTreeSet<RegionId>)> = Vec::new();
        for mut plan in std::mem::take(&mut self.bookkeeping.plans) {
            let mut linked = self.atlas.linked_by_all(plan.world, &plan.sections);
            let overlapping: Vec<_> =
                joined.extract_if(.., |(_, theirs)| !theirs.is_disjoint(&linked)).collect();
            for (older, theirs) in overlapping.into_iter().rev() {
                plan.sections.extend(older.sections);
                plan.target = older.target.or(plan.target);
                linked.extend(theirs);
            }
            joined.push((plan, linked));
        }
        self.bookkeeping.plans = joined.into_iter().map(|(plan, _)| plan).collect();
    }

    /// Heaviest first.
    fn regions(&self, ids: &BTreeSet<RegionId>) -> Vec<Shared<Region>> {
        let mut regions: Vec<_> = ids.iter().filter_map(|id| self.region(*id)).collect();
        regions.sort_by_key(|region| Reverse(region.sections.len()));
        regions
    }

    fn choose_target(&self, linked: &[Shared<Region>]) -> Option<NodeId> {
        let mut nodes = linked.iter().filter_map(|region| bound_for(region));
        nodes.find(|node| self.takes_regions(*node)).or_else(|| self.least_loaded())
    }

    /// The heaviest of `linked` takes in the others and the claim. Sections keep their tokens.
    fn grant(&mut self, world: WorldName, claim: &BTreeSet<SectionPos>, linked: Vec<Shared<Region>>) {
        if claim.iter().all(|&pos| self.atlas.is_active(Section { world, pos })) {
            return;
        }
        let mut region = linked.first().map(|heaviest| Region::clone(heaviest)).unwrap_or_else(|| Region {
            id: self.new_region_id(),
            world,
            node: self.least_loaded().and_then(|node| self.node(node)),
            epoch: Epoch(0),
            moving: None,
            sections: Grants::default(),
            quarantined: false,
        });
        // A region that is linked through a dead section alone is not connected to the claim.
        let apart = |other: &Shared<Region>| {
            self.bookkeeping.may_split.contains(&other.id)
                || !claim.iter().flat_map(|pos| pos.within(LINK)).any(|pos| other.is_active(pos))
        };
        if linked.iter().any(apart) {
            self.bookkeeping.may_split.insert(region.id);
        }
        for absorbed in linked.iter().skip(1) {
            absorbed.sections.iter().for_each(|(pos, grant)| region.sections.set(pos, Some(grant)));
            region.epoch = region.epoch.max(absorbed.epoch);
            self.remove(absorbed.id, Cause::Merge);
        }
        let buffer = if world.is_placeless() { 0 } else { BUFFER_RADIUS };
        for &claimed in claim {
            for pos in claimed.within(buffer) {
                let grant = region.sections.get(pos).unwrap_or(Grant { token: self.token(), active: false });
                region.sections.set(pos, Some(Grant { active: grant.active || pos == claimed, ..grant }));
            }
        }
        region.epoch.0 += 1;
        self.put(region, Cause::Activate);
    }
}
