//! What this node's regions are holding back, for operators to see.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use marchland_shared::{
    model::RequestId,
    protocol::node::{Held, HeldKind},
};
use parking_lot::Mutex;

const LISTED: usize = 1000;
/// Whoever holds something back says so again more often than this.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct HeldBack(Mutex<BTreeMap<RequestId, Entry>>);

struct Entry {
    held: Held,
    since: Instant,
    noted: Instant,
}

impl HeldBack {
    /// Returns how long it has been held back, or `None` if too much else is.
    pub fn note(&self, held: Held, now: Instant) -> Option<Duration> {
        let entries = &mut *self.0.lock();
        let known = entries.remove(&held.id).filter(|entry| now - entry.noted < FORGOTTEN_AFTER);
        if known.is_none() {
            entries.retain(|_, entry| now - entry.noted < FORGOTTEN_AFTER);
            if entries.len() >= LISTED {
                return None;
            }
            let what = match held.what {
                HeldKind::Letter => "a message for",
                HeldKind::Task => "a task of",
                HeldKind::Job => "a job of",
                HeldKind::Entity => "the ticks of",
            };
            tracing::warn!(message_kind = held.kind, "holding back {what} {}: {}", held.whom, held.reason);
        }
        let since = known.map_or(now, |entry| entry.since);
        entries.insert(held.id, Entry { held, since, noted: now });
        Some(now - since)
    }

    pub fn forget(&self, id: RequestId) {
        self.0.lock().remove(&id);
    }

    pub fn list(&self, now: Instant) -> Vec<Held> {
        let entries = self.0.lock();
        entries
            .values()
            .filter(|entry| now - entry.noted < FORGOTTEN_AFTER)
            .map(|it| it.held.clone())
            .collect()
    }
}
