//! What has been blamed for a crash on this node.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use marchland_shared::model::RegionId;
use parking_lot::Mutex;

use super::{Culprit, HookRun};

const REMEMBERED: Duration = Duration::from_secs(600);
/// A region with more blamed crashes in one [`CRASH_WINDOW`] is broken as a whole, and heads for quarantine.
const BLAMED_CRASHES: u32 = 64;
const CRASH_WINDOW: Duration = Duration::from_secs(60);

/// A reason is forgotten after [`REMEMBERED`], which bounds this.
#[derive(Default)]
pub struct Suspects(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    /// What each culprit did, and when.
    reasons: BTreeMap<Culprit, (String, Instant)>,
    regions: BTreeMap<RegionId, RecentCrashes>,
    /// When each region last crashed, whether or not anything was blamed.
    last_crashes: BTreeMap<RegionId, Instant>,
}

struct RecentCrashes {
    began: Instant,
    count: u32,
    /// No actor has started since the region's last blamed crash.
    fresh: bool,
}

impl Suspects {
    /// Returns whether the crash is explained, and so does not count towards quarantine. `did` is such as "hung".
    pub fn blame(&self, region: RegionId, run: HookRun, did: &str, now: Instant) -> bool {
        let HookRun { culprit, hook, whom, kind } = run;
        tracing::error!(%region, hook, message_kind = kind, "the game's `{hook}` {did} for {whom}");
        self.add(culprit, format!("the game's `{hook}` {did}"), now);
        let regions = &mut self.0.lock().regions;
        regions.retain(|_, recent| now - recent.began < CRASH_WINDOW);
        let recent = regions.entry(region).or_insert(RecentCrashes { began: now, count: 0, fresh: true });
        (recent.count, recent.fresh) = (recent.count + 1, true);
        recent.count <= BLAMED_CRASHES
    }

    pub fn note_crash(&self, region: RegionId, now: Instant) {
        let crashes = &mut self.0.lock().last_crashes;
        crashes.retain(|_, at| now - *at < REMEMBERED);
        crashes.insert(region, now);
    }

    pub fn last_crash(&self, region: RegionId) -> Option<Instant> {
        self.0.lock().last_crashes.get(&region).copied()
    }

    /// `reason` says what it did.
    pub fn add(&self, culprit: Culprit, reason: String, now: Instant) {
        let reasons = &mut self.0.lock().reasons;
        reasons.retain(|_, (_, at)| now - *at < REMEMBERED);
        reasons.insert(culprit, (reason, now));
    }

    /// What something did, if it is a suspect.
    pub fn blamed_for(&self, culprit: Culprit) -> Option<String> {
        self.0.lock().reasons.get(&culprit).map(|(reason, _)| reason.clone())
    }

    /// Call only once whatever deals with it is committed, or two culprits could take turns for ever.
    pub fn acquit(&self, culprit: Culprit) {
        self.0.lock().reasons.remove(&culprit);
    }

    /// Whether a region is starting again after a blamed crash. True once for each.
    pub fn take_restart(&self, region: RegionId) -> bool {
        self.0.lock().regions.get_mut(&region).is_some_and(|recent| std::mem::take(&mut recent.fresh))
    }
}
