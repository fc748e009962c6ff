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

/// How many entities are listed, and how many messages, tasks and jobs besides.
const LISTED: usize = 1000;
/// Whoever holds something back says so again more often than this.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct HeldBack {
    messages: Mutex<List>,
    /// These are apart, so that a bug in every entity's tick leaves room to time the messages that wait.
    entities: Mutex<List>,
}

#[derive(Default)]
struct List {
    entries: BTreeMap<RequestId, Entry>,
    swept: Option<Instant>,
}

impl List {
    fn has_room(&mut self, now: Instant) -> bool {
        // Far more may ask than there is room for, so not each of them sweeps.
        if self.entries.len() >= LISTED && self.swept.is_none_or(|swept| now - swept >= FORGOTTEN_AFTER / 5) {
            self.entries.retain(|_, entry| now - entry.noted < FORGOTTEN_AFTER);
            self.swept = Some(now);
        }
        self.entries.len() < LISTED
    }
}

struct Entry {
    held: Held,
    since: Instant,
    noted: Instant,
}

impl HeldBack {
    /// Returns how long it has been held back, or `None` if too much else is.
    pub fn note(&self, held: Held, now: Instant) -> Option<Duration> {
        let list = &mut *if held.what == HeldKind::Entity { &self.entities } else { &self.messages }.lock();
        let known = list.entries.remove(&held.id).filter(|entry| now - entry.noted < FORGOTTEN_AFTER);
        if known.is_none() {
            if !list.has_room(now) {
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
        list.entries.insert(held.id, Entry { held, since, noted: now });
        Some(now - since)
    }

    pub fn forget(&self, id: RequestId) {
        for list in [&self.messages, &self.entities] {
            list.lock().entries.remove(&id);
        }
    }

    pub fn list(&self, now: Instant) -> Vec<Held> {
        let lists = [self.messages.lock(), self.entities.lock()];
        let entries = lists.iter().flat_map(|list| list.entries.values());
        entries.filter(|entry| now - entry.noted < FORGOTTEN_AFTER).map(|entry| entry.held.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use marchland_shared::model::Recipient;

    use super::*;

    #[test]
    #[expect(clippy::disallowed_methods, reason = "any instant will do as a start")]
    fn a_flood_of_entities_leaves_room_for_a_message_and_is_forgotten() {
        let (all, now) = (HeldBack::default(), Instant::now());
        let held = |number: u128, what| {
            let id = RequestId::from_bytes(number.to_be_bytes());
            Held { id, what, whom: Recipient::Global, kind: String::new(), reason: String::new() }
        };
        let listed = (0..5000).filter_map(|number| all.note(held(number, HeldKind::Entity), now)).count();
        assert_eq!(listed, LISTED);
        assert!(all.note(held(5000, HeldKind::Letter), now).is_some());
        assert!(all.note(held(5001, HeldKind::Entity), now + FORGOTTEN_AFTER).is_some());
        assert_eq!(all.list(now + FORGOTTEN_AFTER).len(), 1);
    }
}
