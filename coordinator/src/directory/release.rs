//! Sections ceasing to be active, going cold, and being granted again.

use std::collections::BTreeMap;

use marchland_shared::{
    atlas::{Cause, Region},
    model::{NodeId, RegionId, Section, SectionPos, Token, WorldName},
};

use super::Directory;

/// A region is quarantined at this many crashes, each within a minute of the one before.
const CRASHES: u32 = 3;

impl Directory {
    pub(super) fn deactivate(&mut self, node: NodeId, world: WorldName, sections: &[SectionPos]) {
        let named = sections.iter().map(|&pos| (Section { world, pos }, ()));
        let ours = |region: &Region, pos, ()| region.node_id() == Some(node) && region.is_active(pos);
        for (id, sections) in self.by_region(named, ours) {
            self.edit(id, Cause::Deactivate, |region| {
                for pos in sections {
                    region.sections.edit(pos, |grant| grant.active = false);
                }
            });
            self.consider_split(id);
        }
    }

    /// Only the owner makes a section cold, since only it knows that the section is committed.
    /// One that has come back into use meanwhile is granted again: the owner has let go of it.
    pub(super) fn release(&mut self, sections: &[(Section, Token)]) {
        let token = self.token();
        for (id, sections) in self.by_region(sections.iter().copied(), has_token) {
            self.edit(id, Cause::Release, |region| {
                for pos in sections {
                    if region.is_dead(pos) {
                        region.sections.set(pos, None);
                    } else {
                        region.sections.edit(pos, |grant| grant.token = token);
                    }
                }
            });
        }
    }

    pub(super) fn regrant(&mut self, sections: &[(Section, Token)], crashed: bool) {
        let token = self.token();
        for (id, sections) in self.by_region(sections.iter().copied(), has_token) {
            let quarantined = crashed
                && *self.bookkeeping.crashes.entry(id).and_modify(|n| *n += 1).or_insert(1) >= CRASHES;
            self.edit(id, if quarantined { Cause::Quarantine } else { Cause::Restart }, |region| {
                region.quarantined |= quarantined;
                for pos in sections {
                    region.sections.edit(pos, |grant| grant.token = token);
                }
            });
        }
    }

    /// Commands name sections, because the region that a node knew may have merged or split since.
    fn by_region<T>(
        &self,
        sections: impl Iterator<Item = (Section, T)>,
        counts: impl Fn(&Region, SectionPos, T) -> bool,
    ) -> BTreeMap<RegionId, Vec<SectionPos>> {
        let mut regions = BTreeMap::<_, Vec<_>>::new();
        for (section, detail) in sections {
            if let Some(region) =
                self.atlas.owner(section).filter(|region| counts(region, section.pos, detail))
            {
                regions.entry(region.id).or_default().push(section.pos);
            }
        }
        regions
    }
}

fn has_token(region: &Region, pos: SectionPos, token: Token) -> bool {
    region.sections.get(pos).is_some_and(|grant| grant.token == token)
}
