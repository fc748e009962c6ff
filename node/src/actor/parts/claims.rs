//! Asking the directory for the sections that a region's tickets reach, and giving up those that they do not.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use marchland_shared::{
    atlas::Region,
    model::{Owner, SectionPos},
    protocol::directory::Command,
    wire::Shared,
};

use crate::state::RegionState;

/// How long a section stays active after its last ticket or call, in case another comes.
const LINGER: Duration = Duration::from_secs(3);
/// A request that the directory has not acted on is made again this often.
const REVIEW_EVERY: Duration = Duration::from_millis(500);

pub struct Claims {
    /// The region, as the directory last described it.
    region: Shared<Region>,
    /// Active sections that nothing needs, and since when.
    idle: BTreeMap<SectionPos, Instant>,
    dead: Vec<SectionPos>,
    claimed: Vec<SectionPos>,
    needs_review: bool,
    /// The last review left nothing claimed or idle. This cannot be read from `idle`, which `keep_active` may have
    /// emptied since: such a section must be looked at again.
    settled: bool,
    next_review: Instant,
}

impl Claims {
    pub fn new(region: Shared<Region>, now: Instant) -> Self {
        let (idle, dead, claimed) = Default::default();
        Self { region, idle, dead, claimed, needs_review: true, settled: false, next_review: now }
    }

    pub fn region(&self) -> &Region {
        &self.region
    }

    pub fn owner(&self) -> Owner {
        self.region.owner()
    }

    /// The sections that are neither active nor buffer, and so can be released.
    pub fn dead(&self) -> &[SectionPos] {
        &self.dead
    }

    pub fn update(&mut self, region: Shared<Region>) {
        (self.region, self.needs_review) = (region, true);
    }

    pub fn request_review(&mut self) {
        self.needs_review = true;
    }

    /// Starts a section's time to linger afresh.
    pub fn keep_active(&mut self, pos: SectionPos) {
        self.idle.remove(&pos);
    }

    /// Compares the region's tickets with its active sections, and returns what to ask of the directory.
    pub fn review(&mut self, state: &mut RegionState, now: Instant) -> Vec<Command> {
        let (repeat, reshaped, mut commands) =
            (now >= self.next_review, std::mem::take(&mut self.needs_review), Vec::new());
        if !(state.take_wanted_changed() | reshaped | (repeat && !self.settled)) {
            return commands;
        }
        let (region, wanted) = (&self.region, state.chunks().wanted());
        if reshaped {
            self.dead = region.sections.keys().copied().filter(|pos| region.is_dead(*pos)).collect();
        }
        let claim: Vec<_> =
            wanted.keys().copied().filter(|pos| !region.is_active(*pos) && !region.is_global()).collect();
        if !claim.is_empty() && (repeat || claim.iter().any(|pos| self.claimed.binary_search(pos).is_err())) {
            commands.push(Command::Activate { world: region.world, sections: claim.clone() });
        }
        self.claimed = claim;

        let idle = region.active().filter(|pos| !wanted.contains_key(pos) && !region.is_global());
        self.idle = idle.map(|pos| (pos, self.idle.get(&pos).copied().unwrap_or(now))).collect();
        self.settled = self.claimed.is_empty() && self.idle.is_empty();
        if !repeat {
            return commands;
        }
        self.next_review = now + REVIEW_EVERY;
        let sections: Vec<_> =
            self.idle.iter().filter(|(_, since)| now - **since >= LINGER).map(|(pos, _)| *pos).collect();
        // The ticket that needs a section may be stored in another section that has yet to arrive.
        let has_all = || region.active().all(|pos| state.owns(pos));
        if let Some(node) = region.node_id().filter(|_| !sections.is_empty() && has_all()) {
            commands.push(Command::Deactivate { node, world: region.world, sections });
        }
        commands
    }
}
