//! Keeping the directory's idea of a region in step with its tickets.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use marchland_shared::{
    atlas::{Owner, Region},
    model::SectionPos,
    protocol::directory::Command,
    wire::Shared,
};

use super::{Actor, Effect, State};

/// How long a section stays active after its last ticket or job, in case another comes.
const LINGER: Duration = Duration::from_secs(3);
/// A request that has changed nothing is made again this often.
const REVIEW_EVERY: Duration = Duration::from_millis(500);

pub(super) struct Shape {
    pub region: Shared<Region>,
    /// Active sections that nothing needs, and since when.
    idle: BTreeMap<SectionPos, Instant>,
    dead: Vec<SectionPos>,
    claimed: Vec<SectionPos>,
    changed: bool,
    /// With no claim open and nothing idle, only a change calls for a review.
    settled: bool,
    next_review: Instant,
}

impl Shape {
    pub fn new(region: Shared<Region>, now: Instant) -> Self {
        Self {
            region,
            idle: BTreeMap::new(),
            dead: Vec::new(),
            claimed: Vec::new(),
            changed: true,
            settled: false,
            next_review: now,
        }
    }

    pub fn owner(&self) -> Owner {
        self.region.owner()
    }

    pub fn update(&mut self, region: Shared<Region>) {
        (self.region, self.changed) = (region, true);
    }

    pub fn review(&mut self) {
        self.changed = true;
    }

    pub fn keep_active(&mut self, pos: SectionPos) {
        self.idle.remove(&pos);
    }
}

impl Actor {
    pub(super) fn converge(&mut self, now: Instant) {
        let (shape, land) = (&mut self.shape, &mut self.scene.land);
        let (repeat, reshaped) = (now >= shape.next_review, std::mem::take(&mut shape.changed));
        if !(land.grid.take_wanted_changed() | reshaped | (repeat && !shape.settled)) {
            return;
        }
        let (region, wanted) = (&shape.region, land.grid.wanted());
        if reshaped {
            shape.dead = region.sections.keys().copied().filter(|pos| region.is_dead(*pos)).collect();
        }

        let claim: Vec<_> =
            wanted.keys().copied().filter(|pos| !region.is_active(*pos) && !region.is_global()).collect();
        if !claim.is_empty() && (repeat || claim.iter().any(|pos| shape.claimed.binary_search(pos).is_err()))
        {
            self.effects
                .push(Effect::Propose(Command::Activate { world: region.world, sections: claim.clone() }));
        }
        shape.claimed = claim;

        let idle = region.active().filter(|pos| !wanted.contains_key(pos) && !region.is_global());
        shape.idle = idle.map(|pos| (pos, shape.idle.get(&pos).copied().unwrap_or(now))).collect();
        shape.settled = shape.claimed.is_empty() && shape.idle.is_empty();
        if !repeat {
            return;
        }
        shape.next_review = now + REVIEW_EVERY;
        let sections: Vec<_> =
            shape.idle.iter().filter(|(_, since)| now - **since >= LINGER).map(|(pos, _)| *pos).collect();
        // The ticket that needs a section may be in another that has yet to arrive.
        let whole = || region.active().all(|pos| land.holds(pos));
        if let Some(node) = region.node_id().filter(|_| !sections.is_empty() && whole()) {
            self.effects.push(Effect::Propose(Command::Deactivate { node, world: region.world, sections }));
        }
    }

    /// The dead sections that nothing is using.
    pub(super) fn releasable(&self) -> Vec<SectionPos> {
        let land = &self.scene.land;
        let unused = |pos: &SectionPos| {
            land.holds(*pos)
                && !land.grid.wanted().contains_key(pos)
                && land.jobs().all(|(home, ..)| home != *pos)
                && self.next.offers.iter().all(|it| it.section != *pos)
                && self.next.portals.iter().all(|(_, job)| job.section != *pos)
        };
        self.shape.dead.iter().take_while(|_| self.state == State::Ready).copied().filter(unused).collect()
    }
}
