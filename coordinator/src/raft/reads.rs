//! Batches reads behind raft's read-index, which makes them linearizable.

use std::collections::VecDeque;

/// raft-rs drops some requests for a read index silently, so a question that stays open this long is asked again.
const ASK_AGAIN_TICKS: u32 = 3;

pub struct Reads<T> {
    /// Reads in order of arrival, each with the number of the first question to the leader that was asked after it
    /// arrived.
    waiting: VecDeque<(u64, T)>,
    /// Reads that the leader has confirmed, each with the index that must be applied before it runs.
    confirmed: VecDeque<(u64, T)>,
    asked: u64,
    /// How long the last question has been open.
    open_for: Option<u32>,
}

impl<T> Default for Reads<T> {
    fn default() -> Self {
        Self { waiting: VecDeque::new(), confirmed: VecDeque::new(), asked: 0, open_for: None }
    }
}

impl<T> Reads<T> {
    pub fn len(&self) -> usize {
        self.waiting.len() + self.confirmed.len()
    }

    pub fn push(&mut self, read: T) {
        self.waiting.push_back((self.asked + 1, read));
    }

    pub fn tick(&mut self) {
        self.open_for = self.open_for.map(|ticks| ticks + 1).filter(|ticks| *ticks < ASK_AGAIN_TICKS);
    }

    /// The number of a question to put to the leader, if one is due.
    pub fn poll_question(&mut self) -> Option<u64> {
        (!self.waiting.is_empty() && self.open_for.is_none()).then(|| {
            (self.asked, self.open_for) = (self.asked + 1, Some(0));
            self.asked
        })
    }

    /// Takes the leader's answer to a question. It confirms the reads that arrived before that question was asked.
    pub fn handle_answer(&mut self, question: u64, index: u64) {
        while let Some((_, read)) = self.waiting.pop_front_if(|(needs, _)| *needs <= question) {
            self.confirmed.push_back((index, read));
        }
        if question == self.asked {
            self.open_for = None;
        }
    }

    pub fn poll_ready(&mut self, applied: u64) -> Option<T> {
        self.confirmed.pop_front_if(|(index, _)| *index <= applied).map(|(_, read)| read)
    }

    pub fn fail_all(&mut self) {
        *self = Self { asked: self.asked, ..Self::default() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_is_never_served_by_a_question_asked_before_it_came() {
        let mut reads = Reads::default();
        reads.push("early");
        let first = reads.poll_question().unwrap();
        reads.push("late");
        assert_eq!(reads.poll_question(), None);

        reads.handle_answer(first, 7);
        assert_eq!(reads.poll_ready(6), None);
        assert_eq!((reads.poll_ready(7), reads.poll_ready(7)), (Some("early"), None));

        let second = reads.poll_question().unwrap();
        reads.handle_answer(second, 7);
        assert_eq!(reads.poll_ready(7), Some("late"));
    }

    #[test]
    fn a_question_that_was_dropped_is_asked_again_under_a_new_number() {
        let mut reads = Reads::default();
        reads.push(());
        let first = reads.poll_question();
        (0..ASK_AGAIN_TICKS).for_each(|_| reads.tick());
        assert!(reads.poll_question() > first);
    }
}
