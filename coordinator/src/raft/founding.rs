//! Whether a coordinator with a blank disk may take part in a group.
//!
//! A blank disk cannot tell a new cluster from one that it has forgotten, and a majority of blank disks
//! would found an empty world beside the real one. So it takes no part until every founder has said that
//! it is blank too, or one has said that it founded the group with this very disk.

use std::collections::BTreeMap;

use marchland_shared::model::{CoordinatorId, DiskId};
use minicbor::{Decode, Encode};

/// The disks that a group was founded with.
pub type Founders = BTreeMap<CoordinatorId, DiskId>;

/// What a coordinator tells a founder with a blank disk, which asks whether the cluster is new.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum PollAnswer {
    /// The coordinator that answers is blank too, and has this disk.
    #[n(0)]
    Blank(#[n(0)] DiskId),
    /// The answering coordinator's group is founded, and the asker is a member. This holds each member's disk, if
    /// known.
    #[n(1)]
    Founded(#[n(0)] Founders),
    #[n(2)]
    Removed,
    /// The answering coordinator's group has no member with the asker's id.
    #[n(3)]
    Stranger,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Admitted(Founders),
    Awaiting(Vec<CoordinatorId>),
    LostData,
    Removed,
}

pub struct FoundingPoll {
    id: CoordinatorId,
    disk: DiskId,
    /// The latest answer of each other founder.
    answers: BTreeMap<CoordinatorId, Option<PollAnswer>>,
}

impl FoundingPoll {
    pub fn new(id: CoordinatorId, disk: DiskId, founders: impl Iterator<Item = CoordinatorId>) -> Self {
        Self { id, disk, answers: founders.filter(|other| *other != id).map(|other| (other, None)).collect() }
    }

    pub fn hear(&mut self, from: CoordinatorId, answer: PollAnswer) {
        self.answers.entry(from).and_modify(|latest| *latest = Some(answer));
    }

    pub fn verdict(&self) -> Verdict {
        let (mut blank, mut awaited, mut admitted) =
            (Founders::from([(self.id, self.disk)]), Vec::new(), None);
        for (&other, answer) in &self.answers {
            match answer {
                Some(PollAnswer::Removed) => return Verdict::Removed,
                Some(PollAnswer::Founded(disks))
                    if disks.get(&self.id).is_some_and(|it| *it != self.disk) =>
                {
                    return Verdict::LostData;
                }
                // The first release founds with a majority, and so may know no disk of a founder that is late.
                Some(PollAnswer::Founded(disks)) => admitted = Some(disks.clone()),
                Some(PollAnswer::Blank(disk)) => drop(blank.insert(other, *disk)),
                Some(PollAnswer::Stranger) | None => awaited.push(other),
            }
        }
        admitted.or(awaited.is_empty().then_some(blank)).map_or(Verdict::Awaiting(awaited), Verdict::Admitted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn disk(number: u8) -> DiskId {
        DiskId::from_bytes([number; 16])
    }

    fn verdict(answers: impl IntoIterator<Item = (u64, PollAnswer)>) -> Verdict {
        let mut founding_poll = FoundingPoll::new(CoordinatorId(1), disk(1), (1..=3).map(CoordinatorId));
        answers.into_iter().for_each(|(from, answer)| founding_poll.hear(CoordinatorId(from), answer));
        founding_poll.verdict()
    }

    #[test]
    fn a_blank_majority_founds_nothing() {
        let all: Founders = (1..=3).map(|id| (CoordinatorId(id.into()), disk(id))).collect();
        let (two, three) = ((2, PollAnswer::Blank(disk(2))), (3, PollAnswer::Blank(disk(3))));
        assert_eq!(verdict([two.clone()]), Verdict::Awaiting(vec![CoordinatorId(3)]));
        assert_eq!(verdict([two.clone(), three]), Verdict::Admitted(all.clone()));
        assert_eq!(verdict([(3, PollAnswer::Founded(all.clone()))]), Verdict::Admitted(all));
        assert_eq!(
            verdict([two, (3, PollAnswer::Founded([(CoordinatorId(1), disk(9))].into()))]),
            Verdict::LostData
        );
    }
}
