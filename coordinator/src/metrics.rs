//! What a coordinator counts.

use marchland_shared::{
    atlas::{Atlas, NodeState},
    metrics::{Catalogue, Counter, Durations, Gauge, Labelled, Level, Named},
    model::CoordinatorId,
};

use crate::{disk::Space, raft::Status, store::Counters};

pub struct Metrics {
    pub expiries: Counter,
    pub rebalanced: Counter,
    pub oldest_handoff: Level,
    calls: Labelled<Counter>,
    call_time: Durations,
    has_leader: Labelled<Gauge>,
    is_leader: Labelled<Gauge>,
    term: Labelled<Gauge>,
    nodes: Labelled<Gauge>,
    regions: Labelled<Gauge>,
    letters: Labelled<Gauge>,
    full_mailboxes: Gauge,
    database_failing: Gauge,
    lost_nodes: Gauge,
    reachable: Named<Gauge>,
    lag: Named<Gauge>,
    last_backup: Gauge,
    disk_available: Level,
    disk_size: Level,
    catalogue: Catalogue,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut all = Catalogue::default();
        let metrics = Self {
            has_leader: all.add("raft_has_leader", "1 while this coordinator knows the group's leader"),
            is_leader: all.add("raft_is_leader", "1 while it leads the group"),
            term: all.add("raft_term", "The group's term, which grows with each election"),
            nodes: all.add("nodes", "Nodes that hold a lease"),
            lost_nodes: all.add("nodes_lost", "Nodes that lost their lease, and have not come back"),
            reachable: all.add("coordinator_reachable", "1 while that coordinator answers this one"),
            lag: all.add(
                "coordinator_lag_entries",
                "Log entries that it has yet to apply, and another has applied",
            ),
            last_backup: all.add("last_backup_timestamp_seconds", "When the last backup was saved, or 0"),
            regions: all.add("regions", "Regions, the global one included"),
            expiries: all.add("lease_expiries", "Leases that it has ended"),
            rebalanced: all.add("rebalance_moves", "Regions that it moved to even out the load"),
            oldest_handoff: all.add(
                "handoff_oldest_age_seconds",
                "At each coordinator that sweeps the store, and 0 elsewhere",
            ),
            letters: all.add("letters", "Messages and tasks that wait in a mailbox, or are set aside"),
            full_mailboxes: all.add("mailboxes_full", "Mailboxes that take no more messages from the API"),
            database_failing: all
                .add("database_failing", "1 while its last transaction in the database has failed"),
            disk_available: all.add("disk_available_bytes", "Free on the file system of the data directory"),
            disk_size: all.add("disk_size_bytes", "The size of that file system"),
            calls: all.add("api_calls", "Calls to the API, by their outcome"),
            call_time: all.durations("api_call_duration_seconds", "How long a call to the API takes"),
            catalogue: all,
        };
        drop(metrics.calls.get_or_create(&[("reason", "OK")]));
        metrics.count_letters(&Counters::default());
        metrics
    }
}

impl Metrics {
    pub fn count_letters(&self, counters: &Counters) {
        for (state, count) in [("waiting", counters.letters_waiting), ("set_aside", counters.letters_aside)] {
            self.letters.get_or_create(&[("state", state)]).set(count.cast_signed());
        }
        self.full_mailboxes.set(counters.full_mailboxes.cast_signed());
    }

    /// Takes each member, whether it answers, and its lag if that is known.
    pub fn show_coordinators(&self, members: impl Iterator<Item = (CoordinatorId, bool, Option<u64>)>) {
        self.reachable.clear();
        self.lag.clear();
        for (id, answers, lag) in members {
            let label = [("coordinator", id.to_string())];
            self.reachable.get_or_create(&label).set(answers.into());
            lag.into_iter().for_each(|lag| _ = self.lag.get_or_create(&label).set(lag.cast_signed()));
        }
    }

    pub fn called(&self, reason: &'static str, took: std::time::Duration) {
        self.calls.get_or_create(&[("reason", reason)]).inc();
        self.call_time.observe(took.as_secs_f64());
    }

    pub fn text(
        &self,
        groups: [(&'static str, Status); 2],
        atlas: &Atlas,
        space: Space,
        database_fails: bool,
    ) -> String {
        self.database_failing.set(database_fails.into());
        self.lost_nodes.set(atlas.roster.lost().len() as i64);
        self.last_backup.set((atlas.roster.backed_up_at.unwrap_or(0) / 1000).cast_signed());
        for (group, status) in groups {
            let label = [("group", group)];
            self.has_leader.get_or_create(&label).set(status.leader.is_some().into());
            self.is_leader.get_or_create(&label).set(status.leads.into());
            self.term.get_or_create(&label).set(status.term.cast_signed());
        }
        for (name, state) in [
            ("active", NodeState::Active),
            ("cordoned", NodeState::Cordoned),
            ("draining", NodeState::Draining),
        ] {
            let count = atlas.roster.nodes.values().filter(|node| node.state == state).count();
            self.nodes.get_or_create(&[("state", name)]).set(count as i64);
        }
        let mut regions = [("quarantined", 0), ("waiting", 0), ("moving", 0), ("running", 0)];
        for region in atlas.regions().values() {
            let is = [region.quarantined, region.node.is_none(), region.moving.is_some()];
            regions[is.into_iter().position(|is| is).unwrap_or(3)].1 += 1;
        }
        regions
            .into_iter()
            .for_each(|(name, count)| _ = self.regions.get_or_create(&[("state", name)]).set(count));
        self.disk_available.set(space.available as f64);
        self.disk_size.set(space.size as f64);
        self.catalogue.text()
    }
}
