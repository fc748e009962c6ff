//! Who is in a group. This is replicated with the group's own state.

use std::collections::{BTreeMap, BTreeSet};

use marchland_shared::{
    model::{CoordinatorId, DiskId},
    net::Address,
};
use minicbor::{Decode, Encode};
use raft::eraftpb::{ConfChange, ConfChangeType, ConfState};

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Members {
    #[n(0)]
    pub current: BTreeMap<CoordinatorId, Member>,
    /// The ids of removed members, which can never be used again.
    #[n(1)]
    pub removed: BTreeSet<CoordinatorId>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Member {
    #[n(0)]
    pub address: Address,
    /// False while the member catches up after joining.
    #[n(1)]
    pub votes: bool,
    /// Once known, no other disk may speak for this id.
    #[n(2)]
    pub disk: Option<DiskId>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum MemberChange {
    #[n(0)]
    Add(#[n(0)] CoordinatorId, #[n(1)] Address),
    #[n(1)]
    Promote(#[n(0)] CoordinatorId),
    #[n(2)]
    Remove(#[n(0)] CoordinatorId),
    /// A member reports its own address and disk.
    #[n(3)]
    Introduce(#[n(0)] CoordinatorId, #[n(1)] Address, #[n(2)] DiskId),
}

impl MemberChange {
    /// What raft must be told, if the change concerns it.
    pub(super) fn for_raft(&self) -> Option<ConfChange> {
        let (change_type, id) = match self {
            Self::Add(id, _) => (ConfChangeType::AddLearnerNode, id),
            Self::Promote(id) => (ConfChangeType::AddNode, id),
            Self::Remove(id) => (ConfChangeType::RemoveNode, id),
            Self::Introduce(..) => return None,
        };
        Some(ConfChange { change_type, node_id: id.0, ..ConfChange::default() })
    }
}

impl Members {
    pub(super) fn founding(addresses: &BTreeMap<CoordinatorId, Address>) -> Self {
        let member = |address: &Address| Member { address: address.clone(), votes: true, disk: None };
        Self {
            current: addresses.iter().map(|(id, address)| (*id, member(address))).collect(),
            ..Self::default()
        }
    }

    pub fn voters(&self) -> impl Iterator<Item = CoordinatorId> {
        self.with_vote(true)
    }

    pub(super) fn with_vote(&self, votes: bool) -> impl Iterator<Item = CoordinatorId> {
        self.current.iter().filter(move |(_, member)| member.votes == votes).map(|(id, _)| *id)
    }

    pub(super) fn conf_state(&self) -> ConfState {
        ConfState::from((self.with_vote(true).map(|id| id.0), self.with_vote(false).map(|id| id.0)))
    }

    /// Whether most of the voters that a change leaves are up.
    pub fn has_quorum_after(&self, change: &MemberChange, is_up: impl Fn(CoordinatorId) -> bool) -> bool {
        let mut after = self.clone();
        after.apply(change);
        2 * after.voters().filter(|id| is_up(*id)).count() > after.voters().count()
    }

    /// Applies a change. Returns false if the change no longer makes sense, and so has no effect.
    pub(super) fn apply(&mut self, change: &MemberChange) -> bool {
        match change {
            MemberChange::Add(id, address)
                if !self.removed.contains(id) && !self.current.contains_key(id) =>
            {
                self.current.insert(*id, Member { address: address.clone(), votes: false, disk: None });
                true
            }
            MemberChange::Promote(id) => self.current.get_mut(id).map(|member| member.votes = true).is_some(),
            MemberChange::Remove(id) if self.voters().any(|voter| voter != *id) => {
                self.removed.insert(*id);
                self.current.remove(id).is_some()
            }
            MemberChange::Introduce(id, address, disk) => {
                let member =
                    self.current.get_mut(id).filter(|member| member.disk.is_none_or(|known| known == *disk));
                member.map(|member| (member.address, member.disk) = (address.clone(), Some(*disk))).is_some()
            }
            MemberChange::Add(..) | MemberChange::Remove(_) => false,
        }
    }
}
