//! What a node counts. It outlasts the node's leases.

use std::{collections::VecDeque, sync::Arc, time::Instant};

use marchland_shared::{
    env::Env,
    metrics::{Catalogue, Counter, Durations, Gauge, Level, Seconds},
    model::Handoff,
    protocol::node::RecentTeleport,
};
use parking_lot::Mutex;
use slab::Slab;

/// How many teleports are remembered, and how many are listed unless some are looked for.
const TRIPS: usize = 4096;
const LATEST_TRIPS: usize = 128;

pub struct Metrics {
    pub ticks: Durations,
    pub overruns: Counter,
    pub skipped: Counter,
    pub busy: Seconds,
    pub helping: Seconds,
    pub lock_wait: Seconds,
    commits: Durations,
    pub commit_bytes: Counter,
    pub crashes: Counter,
    pub hook_panics: Counter,
    pub held_back: Gauge,
    pub players: Gauge,
    pub generated: Counter,
    pub sent: Counter,
    /// When each batch of commits that is in flight was first sent.
    committing: Mutex<Slab<Instant>>,
    teleports: Counter,
    trips: Mutex<VecDeque<RecentTeleport>>,
    leased: Gauge,
    commit_lag: Level,
    catalogue: Catalogue,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut all = Catalogue::default();
        Self {
            leased: all.add("node_leased", "1 while this node holds its lease"),
            ticks: all.durations("tick_duration_seconds", "How long a region's tick takes"),
            overruns: all.add("tick_overruns", "Ticks that took over 50 ms"),
            skipped: all.add("ticks_skipped", "Ticks that never ran, because their region was behind"),
            busy: all.add("runner_busy_seconds", "Time that tick runners spent on ticks and mail"),
            helping: all.add("helper_busy_seconds", "Time that helpers spent on the tiles of large regions"),
            lock_wait: all.add("runner_lock_wait_seconds", "Time that tick runners waited for the schedule"),
            commits: all
                .durations("commit_duration_seconds", "From sending a batch of commits to its receipt"),
            commit_lag: all.add("commit_lag_seconds", "The age of the oldest commit in flight"),
            commit_bytes: all.add("commit_bytes", "An upper bound on the bytes committed to the store"),
            teleports: all.add("teleports", "Teleports between regions that began here"),
            crashes: all.add(
                "region_crashes",
                "Regions that restarted after a hang, a panic that could not be undone, or an invalid commit",
            ),
            hook_panics: all.add("hook_panics", "Hooks that panicked and were undone"),
            held_back: all
                .add("held_back", "Messages that this node cannot read, and entities whose hooks crashed"),
            players: all.add("players_connected", "Players whose gateway this is"),
            generated: all.add("chunks_generated", "Chunks generated"),
            sent: all.add("chunks_sent", "Chunks sent to the players whose gateway this is"),
            committing: Mutex::default(),
            trips: Mutex::default(),
            catalogue: all,
        }
    }
}

/// A batch of commits, until this is dropped.
pub struct Committing(Arc<Metrics>, Env, usize);

impl Drop for Committing {
    fn drop(&mut self) {
        let Self(metrics, env, key) = self;
        let since = metrics.committing.lock().remove(*key);
        metrics.commits.observe((env.now() - since).as_secs_f64());
    }
}

impl Metrics {
    pub fn committing(self: &Arc<Self>, env: &Env) -> Committing {
        Committing(self.clone(), env.clone(), self.committing.lock().insert(env.now()))
    }

    pub fn departed(&self, handoff: &Handoff) {
        let Handoff { origin, destination, began_at, .. } = *handoff;
        let mut trips = self.trips.lock();
        trips.extend(handoff.entities.first().map(|&entity| RecentTeleport {
            entity,
            origin,
            destination,
            trace: handoff.trace.clone(),
            began_at,
        }));
        (trips.len() > TRIPS).then(|| trips.pop_front());
        self.teleports.inc();
    }

    pub fn trips(&self, id_prefix: Option<&str>) -> Vec<RecentTeleport> {
        let trips = self.trips.lock();
        match id_prefix {
            Some(prefix) => trips.iter().filter(|trip| trip.has_id_prefix(prefix)).cloned().collect(),
            None => trips.range(trips.len().saturating_sub(LATEST_TRIPS)..).cloned().collect(),
        }
    }

    pub fn text(&self, leased: bool, now: Instant) -> String {
        let oldest = self.committing.lock().iter().map(|(_, since)| *since).min();
        self.commit_lag.set(oldest.map_or(0.0, |since| (now - since).as_secs_f64()));
        self.leased.set(leased.into());
        self.catalogue.text()
    }
}
