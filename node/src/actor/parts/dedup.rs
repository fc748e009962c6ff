//! The requests that an actor has applied lately, so that it applies none twice.
//!
//! A write arrives with a store index at which its request had no outcome. An outcome commits
//! with its effect, so only requests committed after that index, or not yet committed, can be
//! repeats. The window knows those of this actor. For the time before an entity came here, the
//! entity's `since` stands in: a write checked before that is sent to look again.

use std::collections::{BTreeSet, VecDeque};

use marchland_shared::model::{RequestId, StoreIndex};

const REMEMBERED: usize = 4096;

#[derive(Default)]
pub struct DedupWindow {
    applied: BTreeSet<RequestId>,
    committed: VecDeque<(StoreIndex, RequestId)>,
    /// Requests committed up to here may no longer be in `applied`.
    forgotten: StoreIndex,
}

impl DedupWindow {
    /// Whether a request is certainly new to something that has been here since `since`.
    pub fn is_new(&self, request: RequestId, checked_at: StoreIndex, since: StoreIndex) -> bool {
        self.is_current(checked_at, since) && !self.applied.contains(&request)
    }

    /// Whether the window knows all that has been applied to a subject after `checked_at`.
    pub fn is_current(&self, checked_at: StoreIndex, since: StoreIndex) -> bool {
        checked_at >= since.max(self.forgotten)
    }

    pub fn apply(&mut self, request: RequestId) {
        self.applied.insert(request);
    }

    pub fn commit(&mut self, index: StoreIndex, requests: Vec<RequestId>) {
        self.committed.extend(requests.into_iter().map(|request| (index, request)));
        for (index, request) in self.committed.drain(..self.committed.len().saturating_sub(REMEMBERED)) {
            self.applied.remove(&request);
            self.forgotten = index;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_that_was_forgotten_is_never_taken_for_new() {
        let (mut window, id) =
            (DedupWindow::default(), |n: u64| RequestId::from_bytes(u128::from(n).to_be_bytes()));
        for n in 1..=2 * REMEMBERED as u64 {
            assert!(window.is_new(id(n), StoreIndex(n - 1), StoreIndex(0)));
            window.apply(id(n));
            window.commit(StoreIndex(n), vec![id(n)]);
        }
        assert_eq!(window.applied.len(), REMEMBERED);
        assert!((1..=2 * REMEMBERED as u64).all(|n| !window.is_new(id(n), StoreIndex(n - 1), StoreIndex(0))));
    }
}
