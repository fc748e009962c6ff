//! Asking the directory for the sections that a region's tickets reach, and giving up those that they do not.
//!
//! Each review looks only at the sections whose tickets or grants have changed.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use marchland_shared::{
    atlas::{BUFFER_RADIUS, Region},
    model::{Owner, SectionPos},
    protocol::directory::Command,
    wire::Shared,
};

use crate::state::RegionState;

/// A request that the directory has not acted on is made again this often.
const REPEAT_EVERY: Duration = Duration::from_millis(500);
/// How long a section stays active after its last ticket or call, in case another comes.
const LINGER: Duration = Duration::from_secs(3);
/// A region of this many sections or more is crowded if it has players. Its edges shift all the time, and each split
/// would soon be undone by a merge. So its sections linger for longer, and it gives them up less often.
const CROWDED_SECTIONS: usize = 512;
const CROWDED_LINGER: Duration = Duration::from_secs(20);
const CROWDED_GIVE_UP_EVERY: Duration = Duration::from_secs(5);

pub struct Claims {
    /// The region, as the directory last described it.
    region: Shared<Region>,
    /// Active sections that nothing needs, and since when.
    idle: BTreeMap<SectionPos, Instant>,
    dead: BTreeSet<SectionPos>,
    /// Sections that tickets reach, and that are not active yet.
    claimed: BTreeSet<SectionPos>,
    /// The sections whose grants have changed since the last review.
    regranted: Vec<SectionPos>,
    next_repeat: Instant,
    last_given_up: Instant,
}

impl Claims {
    pub fn new(region: Shared<Region>, now: Instant) -> Self {
        let ((idle, dead, claimed), regranted) = (Default::default(), region.sections.positions().collect());
        Self { region, idle, dead, claimed, regranted, next_repeat: now, last_given_up: now }
    }

    pub fn region(&self) -> &Shared<Region> {
        &self.region
    }

    pub fn owner(&self) -> Owner {
        self.region.owner()
    }

    /// The sections that are neither active nor buffer, and so can be released.
    pub fn dead(&self) -> &BTreeSet<SectionPos> {
        &self.dead
    }

    /// Whether a review would ask for nothing, however late it came.
    pub fn is_settled(&self) -> bool {
        self.idle.is_empty() && self.claimed.is_empty()
    }

    pub fn update(&mut self, region: Shared<Region>) {
        self.regranted
            .extend(region.sections.changes_since(&self.region.sections).into_iter().map(|(pos, _)| pos));
        self.region = region;
    }

    /// Starts a section's time to linger afresh.
    pub fn keep_active(&mut self, pos: SectionPos, now: Instant) {
        self.idle.entry(pos).and_modify(|since| *since = now);
    }

    /// Compares the region's tickets with its active sections, and returns what to ask of the directory.
    pub fn review(&mut self, state: &mut RegionState, has_players: bool, now: Instant) -> Vec<Command> {
        let (region, regranted) = (&self.region, std::mem::take(&mut self.regranted));
        let mut changed = state.take_wanted_changes();
        if region.is_global() {
            return Vec::new();
        }
        for pos in BTreeSet::from_iter(regranted.iter().flat_map(|pos| pos.within(BUFFER_RADIUS))) {
            match region.sections.contains(pos) && region.is_dead(pos) {
                true => self.dead.insert(pos),
                false => self.dead.remove(&pos),
            };
        }
        changed.extend(regranted);
        let mut claim = BTreeSet::new();
        for pos in changed {
            let (is_wanted, is_active) = (state.chunks().wanted().contains_key(&pos), region.is_active(pos));
            if !is_wanted || is_active {
                self.claimed.remove(&pos);
            } else if self.claimed.insert(pos) {
                claim.insert(pos);
            }
            if is_active && !is_wanted {
                self.idle.entry(pos).or_insert(now);
            } else {
                self.idle.remove(&pos);
            }
        }
        let repeats = now >= self.next_repeat;
        let sections = Vec::from_iter(if repeats { self.claimed.clone() } else { claim });
        let activate = (!sections.is_empty()).then_some(Command::Activate { world: region.world, sections });
        let deactivate = repeats.then(|| {
            self.next_repeat = now + REPEAT_EVERY;
            self.give_up_idle(state, has_players, now)
        });
        activate.into_iter().chain(deactivate.flatten()).collect()
    }

    fn give_up_idle(&mut self, state: &RegionState, has_players: bool, now: Instant) -> Option<Command> {
        let linger = match has_players && self.region.sections.len() >= CROWDED_SECTIONS {
            true if now - self.last_given_up < CROWDED_GIVE_UP_EVERY => return None,
            true => CROWDED_LINGER,
            false => LINGER,
        };
        let sections: Vec<_> =
            self.idle.iter().filter(|(_, since)| now - **since >= linger).map(|(pos, _)| *pos).collect();
        // The ticket that needs a section may be stored in another section that has yet to arrive.
        let has_all = || self.region.active().all(|pos| state.owns(pos));
        let node = self.region.node_id().filter(|_| !sections.is_empty() && has_all())?;
        self.last_given_up = now;
        Some(Command::Deactivate { node, world: self.region.world, sections })
    }
}
