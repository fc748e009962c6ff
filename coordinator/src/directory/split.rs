//! Regions coming apart into the connected components of their active sections.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use marchland_shared::{
    atlas::{BUFFER_RADIUS, Cause, Grants, LINK, Region},
    model::{Epoch, RegionId, SectionPos},
};

use super::Directory;

impl Directory {
    /// The region has lost an active section. It is recalculated now if a sixth of it is dead, and
    /// otherwise when the leader's timer says so.
    pub(super) fn consider_split(&mut self, id: RegionId) {
        let Some(region) = self.region(id) else { return };
        self.bookkeeping.may_split.insert(id);
        if region.sections.positions().filter(|pos| region.is_dead(*pos)).count() * 6 >= region.sections.len()
        {
            self.recalculate(id);
        }
    }

    /// A region that is moving is left as it is, and is tried again once it has arrived.
    pub(super) fn recalculate(&mut self, id: RegionId) {
        let Some(region) = self.region(id).filter(|region| region.moving.is_none()) else { return };
        if !self.bookkeeping.may_split.remove(&id) {
            return;
        }
        let mut parts = components(region.active().collect());
        if parts.len() < 2 {
            return;
        }
        parts.sort_by_key(|part| Reverse(part.len()));
        let active: BTreeMap<SectionPos, usize> = parts
            .iter()
            .enumerate()
            .flat_map(|(part, sections)| sections.iter().map(move |pos| (*pos, part)))
            .collect();

        // The largest part keeps the columns that it has, so that what follows costs only what leaves.
        let mut shares = vec![Grants::default(); parts.len()];
        shares[0] = region.sections.clone();
        for (pos, grant) in region.sections.iter() {
            let within = |radius| pos.within(radius).find_map(|near| active.get(&near));
            let nearest = || active.iter().min_by_key(|(other, _)| other.distance(pos)).map(|(_, part)| part);
            let near = active.get(&pos).or_else(|| (BUFFER_RADIUS..=2 * LINK).find_map(within));
            let part = *near.or_else(nearest).expect("there are two parts");
            if part > 0 {
                shares[0].set(pos, None);
                shares[part].set(pos, Some(grant));
            }
        }
        for (part, sections) in shares.into_iter().enumerate() {
            let id = if part == 0 { id } else { self.new_region_id() };
            let (node, epoch) = (region.node.clone(), Epoch(region.epoch.0 + 1));
            self.put(Region { id, node, epoch, sections, ..*region }, Cause::Split);
        }
    }
}

/// Groups sections that are within [`LINK`] of each other, directly or through others.
pub(super) fn components(mut sections: BTreeSet<SectionPos>) -> Vec<BTreeSet<SectionPos>> {
    let mut components = Vec::new();
    while let Some(first) = sections.pop_first() {
        let (mut component, mut frontier) = (BTreeSet::new(), vec![first]);
        while let Some(pos @ SectionPos { x, z }) = frontier.pop() {
            component.insert(pos);
            for x in x - LINK..=x + LINK {
                let column = SectionPos { x, z: z - LINK }..=SectionPos { x, z: z + LINK };
                frontier.extend(sections.extract_if(column, |_| true));
            }
        }
        components.push(component);
    }
    components
}
