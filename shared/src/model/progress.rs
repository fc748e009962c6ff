//! How a client's `beat` shows whether a crash has undone something that the client saw.
//!
//! An actor numbers its commits and its checkpoints, and stores those numbers with each commit. A frame's beat names
//! the commit and the checkpoint that hold all that the client has been shown. After a crash the two are compared.

use minicbor::{Decode, Encode};

const RUN_BITS: u32 = 20;
const COMMIT_BITS: u32 = 18;
const CHECKPOINT_BITS: u32 = 14;
/// Tells such a beat from the first release's, which is a count. JavaScript's numbers still hold it exactly.
const MARK: u64 = 1 << (RUN_BITS + COMMIT_BITS + CHECKPOINT_BITS);

/// How far one actor has committed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct Progress {
    /// A random number that stands for the actor.
    #[n(0)]
    pub run: u32,
    #[n(1)]
    pub commits: u32,
    #[n(2)]
    pub checkpoints: u32,
}

fn low(number: u32, bits: u32) -> u32 {
    number & ((1 << bits) - 1)
}

impl Progress {
    pub fn beat(self) -> u64 {
        let fields = [(self.run, RUN_BITS), (self.commits, COMMIT_BITS), (self.checkpoints, CHECKPOINT_BITS)];
        fields.into_iter().fold(1, |beat, (number, bits)| beat << bits | u64::from(low(number, bits)))
    }

    /// The low bits of each number that a beat was made of. `None` for a beat that is a count.
    pub fn of_beat(beat: u64) -> Option<Self> {
        let field = |from: u32, bits| low((beat >> from) as u32, bits);
        (beat & MARK != 0).then(|| Self {
            run: field(COMMIT_BITS + CHECKPOINT_BITS, RUN_BITS),
            commits: field(CHECKPOINT_BITS, COMMIT_BITS),
            checkpoints: field(0, CHECKPOINT_BITS),
        })
    }

    pub fn is_of_same_run(self, other: Self) -> bool {
        low(self.run ^ other.run, RUN_BITS) == 0
    }

    /// Whether an actor that got this far has stored all that a client has `seen`.
    pub fn covers(self, seen: Self) -> bool {
        let reaches = |stored: u32, seen: u32, bits| low(stored.wrapping_sub(seen), bits) < 1 << (bits - 1);
        self.is_of_same_run(seen)
            && reaches(self.commits, seen.commits, COMMIT_BITS)
            && reaches(self.checkpoints, seen.checkpoints, CHECKPOINT_BITS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_beat_is_covered_by_its_own_run_once_both_numbers_are_reached_even_where_they_wrap() {
        let seen = Progress { run: u32::MAX, commits: 1 << COMMIT_BITS, checkpoints: 3 << CHECKPOINT_BITS };
        let read = Progress::of_beat(seen.beat()).unwrap();
        assert!(seen.beat() < 1 << 53 && Progress::of_beat(1_000_000).is_none());
        assert!(seen.covers(read) && Progress { commits: seen.commits + 9, ..seen }.covers(read));
        assert!(!Progress { commits: seen.commits - 1, ..seen }.covers(read));
        assert!(!Progress { checkpoints: seen.checkpoints - 1, ..seen }.covers(read));
        assert!(!Progress { run: 7, ..seen }.covers(read));
    }
}
