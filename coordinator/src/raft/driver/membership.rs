//! A driver's dealings with the other members: founding the group, finding them, and changing who they are.

use marchland_shared::{model::CoordinatorId, wire};
use raft::eraftpb::Message;

use super::{Driver, ELECTION_TICKS, Label};
use crate::raft::{
    Halt, Machine, MemberChange,
    founding::{PollAnswer, Verdict},
};

/// A member that has been silent for longer does not count towards the quorum that a change leaves.
const SILENT_TICKS: u64 = 2 * ELECTION_TICKS as u64;
const GREET_TICKS: u64 = 20;
/// A wait for other coordinators is logged after this long, and then at each doubling.
const COMPLAIN_TICKS: u64 = 40;

impl<M: Machine> Driver<M> {
    /// Polls the other founders, tells members where this one is, and logs a long wait for them. Call each tick.
    pub(super) fn contact_members(&mut self) {
        self.link.tick();
        self.leaderless_ticks = if self.leader().is_some() { 0 } else { self.leaderless_ticks + 1 };
        let (members, waited) = (&self.state.members, self.leaderless_ticks);
        let complains = waited.is_multiple_of(COMPLAIN_TICKS) && (waited / COMPLAIN_TICKS).is_power_of_two();
        let (group, address) = (self.link.options.group, &self.link.options.address);
        if let Some(founding_poll) = &self.founding_poll {
            self.link.founding_poll();
            if let (true, Verdict::Awaiting(awaited)) = (complains, founding_poll.verdict()) {
                let awaited = self.link.describe(awaited, members);
                tracing::warn!(
                    ?group,
                    "this disk is blank, and a cluster is founded only once all of --peers run this release and \
                     answer; waiting for {awaited}"
                );
            }
            return;
        }
        if self.link.ticks().is_multiple_of(GREET_TICKS) || members.removed.contains(&self.id()) {
            self.link.greet(members);
        }
        if complains {
            let silent = members.voters().filter(|id| !self.link.has_heard(*id, 2 * GREET_TICKS));
            let silent = self.link.describe(silent, members);
            tracing::warn!(
                ?group,
                "there is no leader; silent: {silent}. Others are told to reach this coordinator at {address} \
                 (see --advertise and --peers)"
            );
        }
    }

    pub(super) fn poll_answer_for(&self, asker: CoordinatorId) -> PollAnswer {
        let members = &self.state.members;
        if self.founding_poll.is_some() {
            PollAnswer::Blank(self.link.disk)
        } else if members.removed.contains(&asker) {
            PollAnswer::Removed
        } else if members.current.contains_key(&asker) {
            let mut disks = self.raft.store().base.founders.clone().unwrap_or_default();
            disks.extend(members.current.iter().filter_map(|(id, member)| Some((*id, member.disk?))));
            PollAnswer::Founded(disks)
        } else {
            PollAnswer::Stranger
        }
    }

    /// Ends the poll of the other founders, if their answers decide it.
    pub(super) fn conclude_founding_poll(&mut self) -> Result<(), Halt> {
        match self.founding_poll.as_ref().map(|founding_poll| founding_poll.verdict()) {
            Some(Verdict::Admitted(founders)) => {
                self.raft.mut_store().found(founders)?;
                self.founding_poll = None;
            }
            Some(Verdict::LostData) => return Err(Halt::LostData(self.id())),
            Some(Verdict::Removed) => return Err(Halt::Removed(self.id())),
            Some(Verdict::Awaiting(_)) | None => {}
        }
        Ok(())
    }

    pub(super) fn propose_change(&mut self, change: MemberChange) {
        if !self.allows_change(&change) {
            return;
        }
        let for_raft = change.for_raft();
        let label = self.label(Some(change));
        let _ = match for_raft {
            Some(for_raft) => self.raft.propose_conf_change(label, for_raft),
            None => self.raft.propose(label, Vec::new()),
        };
        self.announce();
    }

    /// Whether a proposal that a follower has forwarded leaves a quorum, if it changes the members.
    pub(super) fn allows_proposal(&mut self, proposal: &Message) -> bool {
        let mut changes =
            proposal.entries.iter().filter_map(|it| wire::decode::<Label>(&it.context).ok()?.change);
        changes.all(|change| self.allows_change(&change))
    }

    /// Whether the leader lets a change of members pass. Only it can tell, since only it hears from every member.
    /// Whoever wants a change that is dropped asks again.
    fn allows_change(&mut self, change: &MemberChange) -> bool {
        if !self.leads() || !matches!(change, MemberChange::Promote(_) | MemberChange::Remove(_)) {
            return true;
        }
        if matches!(change, MemberChange::Remove(id) if *id == self.id()) {
            // A leader that removed itself would stop leading before the others had heard that the change is
            // committed.
            self.hand_over();
            return false;
        }
        self.state.members.has_quorum_after(change, |id| self.link.has_heard(id, SILENT_TICKS))
    }
}
