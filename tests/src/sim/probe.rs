//! Watches every tick from outside the cluster, to measure how far regions rewind.

use std::{collections::BTreeMap, sync::Arc};

use marchland::EntityId;
use parking_lot::Mutex;

use crate::ground::{Panic, Witness};

/// 1 s of durable changes, and the ticks at its two ends.
const DURABLE_TICKS: i64 = 22;
/// Positions may be 5 s older still.
const SOFT_TICKS: i64 = DURABLE_TICKS + 100;

#[derive(Default)]
pub struct Probe {
    /// The highest count that each entity has reached anywhere.
    pub counts: BTreeMap<EntityId, i64>,
    /// The longest rewind so far, in ticks.
    pub longest_rewind: i64,
    pub violation: Option<String>,
    /// A node whose clock is wrong may tick on what it no longer owns. Stored state is safe, but what is seen
    /// there says nothing. With how many faults affect each.
    pub wrong_clocks: BTreeMap<&'static str, u32>,
    /// Ticks that were checked.
    pub checked: u64,
    /// How the next tick is to panic, and of which entity if not of any.
    pub panic: Option<(Panic, Option<EntityId>)>,
    /// The file that says what generating the minefield does.
    pub fuse: Option<String>,
}

/// Watches the ticks of one run of one node.
pub struct Eye {
    probe: Arc<Mutex<Probe>>,
    node: &'static str,
    last: Mutex<BTreeMap<EntityId, i64>>,
}

impl Eye {
    pub fn new(probe: Arc<Mutex<Probe>>, node: &'static str) -> Self {
        Self { probe, node, last: Mutex::default() }
    }

    fn see(&self, entity: EntityId, count: i64, limit: i64) {
        // A walker's count stands still while it waits at the edge of its region.
        let goes_on =
            self.last.lock().insert(entity, count).is_some_and(|last| (last..=last + 1).contains(&count));
        let mut probe = self.probe.lock();
        if probe.wrong_clocks.get(self.node).is_some_and(|faults| *faults > 0) {
            return;
        }
        probe.checked += 1;
        let highest = probe.counts.entry(entity).or_insert(count);
        let rewind = *highest - count;
        *highest = count.max(*highest);
        if !goes_on {
            probe.longest_rewind = probe.longest_rewind.max(rewind);
        }
        if !goes_on && rewind > limit {
            probe.violation.get_or_insert(format!(
                "entity {entity} went back by {rewind} ticks, and the limit is {limit}"
            ));
        }
    }
}

impl Witness for Eye {
    fn aged(&self, entity: EntityId, ticks: i64) {
        self.see(entity, ticks, DURABLE_TICKS);
    }

    fn walked(&self, entity: EntityId, ticks: i64) {
        self.see(entity, ticks, SOFT_TICKS);
    }

    fn fuse(&self) -> Option<String> {
        self.probe.lock().fuse.clone()
    }

    fn should_panic(&self, entity: EntityId) -> Option<Panic> {
        self.probe
            .lock()
            .panic
            .take_if(|(_, only)| only.is_none_or(|only| only == entity))
            .map(|(how, _)| how)
    }
}
