//! The letters that a region has sent and not yet delivered or posted.
//!
//! They wait for the end of the tick, so that no hook runs inside another.

use std::collections::VecDeque;

use marchland_shared::model::{EntityId, Letter};

/// What a region's hooks may send before the outbox is next emptied.
const BYTES: usize = 64 << 20;

#[derive(Debug, Default)]
pub struct Outbox {
    letters: VecDeque<Letter>,
    bytes: usize,
}

/// How far an outbox had got at some moment.
pub struct OutboxMark(usize, usize);

impl Outbox {
    pub fn count(&self) -> usize {
        self.letters.len()
    }

    pub fn has_letter_for(&self, entity: EntityId) -> bool {
        self.letters.iter().any(|letter| letter.to == entity.into())
    }

    /// How much hooks have sent.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// How much more they may send.
    pub(super) fn room(&self) -> usize {
        BYTES.saturating_sub(self.bytes)
    }

    /// Counts a letter or an event from a hook.
    pub(super) fn count_bytes(&mut self, bytes: usize) {
        self.bytes += bytes;
    }

    /// Adds what a fork has sent.
    pub(super) fn append(&mut self, mut later: Self) {
        self.bytes += later.bytes;
        self.letters.append(&mut later.letters);
    }

    pub(super) fn push(&mut self, letter: Letter) {
        self.letters.push_back(letter);
    }

    /// Takes the oldest letter. Finding none starts the limit afresh.
    pub(super) fn pop(&mut self) -> Option<Letter> {
        self.letters.pop_front().or_else(|| {
            self.bytes = 0;
            self.letters.shrink_to(16);
            None
        })
    }

    #[inline]
    pub(super) fn mark(&self) -> OutboxMark {
        OutboxMark(self.letters.len(), self.bytes)
    }

    /// Forgets the letters that were added after the mark.
    pub(super) fn rewind(&mut self, OutboxMark(letters, bytes): OutboxMark) {
        self.letters.truncate(letters);
        self.bytes = bytes;
    }
}
