//! Calls from other processes, which are taken between ticks: whether each can run now, and where it goes.

use marchland_shared::{
    model::{ClusterVersion, Direction, EntityId, Recipient, SectionPos},
    protocol::{
        node::{Answer, LiveState, Observe, Operation, Place, Write},
        play::Attached,
        profile::TakeProfile,
        store::Offer,
    },
};

use super::{
    Actor, Caller, Now, Phase, Rpc, Work,
    letters::Presence,
    parts::{CommitSpan, Offered, Waiter},
    writes::entity_of,
};
use crate::game::{Hook, Subject, Visit};

/// How many calls may wait in an actor. More are dropped, and their senders try again.
const WAITING: usize = 8192;
/// How many writes and arrivals one commit takes. A larger commit would keep the store's leader from its heartbeats.
const IN_ONE_COMMIT: usize = 256;

impl Actor {
    /// `confirmed` is whether the store has just said that the call's handoff is still under way.
    pub(super) fn take_rpc(&mut self, rpc: Rpc, confirmed: bool, now: Now) {
        if !self.accepts(&rpc) {
            return;
        }
        if self.commits.waiting() >= IN_ONE_COMMIT && matches!(rpc.work, Work::Write(_) | Work::Place(_)) {
            return self.deferred.push(rpc);
        }
        let subject = match self.presence_of_subject(&rpc.work) {
            Some(Presence::Soon) => return self.deferred.push(rpc),
            Some(Presence::Here(subject) | Presence::Offline(subject)) => Some(subject),
            Some(Presence::Elsewhere) | None => None,
        };
        // Looking for a portal's exit may build one, which a late copy of the call must not do.
        if let Work::Place(Place(handoff, Direction::Onward)) = &rpc.work
            && handoff.portal
            && !confirmed
            && self.triage.allows(ClusterVersion::SECOND)
        {
            self.scene.state.touch(rpc.section);
            return self.commits.confirm_handoff(handoff.id, rpc);
        }
        let Rpc { section, work, caller, queued } = rpc;
        drop(queued);
        match work {
            Work::Observe(Observe(ids)) => caller.answer(Answer::Seen(self.live_states(&ids))),
            Work::Measure(_) => {
                caller.answer(Answer::Measured(self.meter.workload(&self.scene.state, now.instant).into()))
            }
            Work::Profile(TakeProfile(duration)) => self.begin_profile(duration, caller, now),
            Work::ReadRows(read) => self.read_rows(section, read, caller),
            Work::Deliver(deliver) => self.deliver(section, deliver, caller, now),
            Work::Place(Place(handoff, direction)) => self.place(section, handoff, direction, caller, now),
            Work::Write(write) => {
                self.claims.keep_active(section, now.instant);
                self.write(section, subject, write, caller, now);
            }
            Work::Feed(line) => {
                let attached =
                    Attached { line: line.outlet.id(), owner: self.claims.owner(), rewound: false };
                self.feeds.open(line, now.instant);
                caller.answer(Answer::Attached(attached.into()));
            }
            Work::PlayerCall(call) => {
                if let Some(Subject::Entity(key)) = subject {
                    self.claims.keep_active(section, now.instant);
                    self.take_player_call(key, call, caller, now);
                }
            }
            Work::Visit(visit) => {
                if let Some(subject) = subject {
                    let made = self.make_if_absent(visit.to, subject);
                    self.driver(now).run_and_log(
                        made.map_or(subject, Subject::Entity),
                        None,
                        Hook::Visit(visit),
                    );
                    self.unmake_if_blank(made, now);
                }
                self.answer_after_commit(caller, Answer::Done(None));
            }
        }
    }

    pub(super) fn take_deferred(&mut self, now: Now) {
        std::mem::take(&mut self.deferred).into_iter().for_each(|rpc| self.take_rpc(rpc, false, now));
    }

    fn accepts(&self, rpc: &Rpc) -> bool {
        let may_mend = matches!(
            rpc.work,
            Work::Write(Write { operation: Operation::Update { .. } | Operation::Delete(_), .. })
        );
        (may_mend || !self.quarantined)
            && self.phase == Phase::Running
            && self.commits.waiting() + self.deferred.len() < WAITING
            && !rpc.caller.reply.is_closed()
            && self.scene.state.owns(rpc.section)
            && !self.shedding.contains_key(&rpc.section)
    }

    /// Whether the entity or the place that a call is about is ready for it. `None` if the call needs neither.
    fn presence_of_subject(&mut self, work: &Work) -> Option<Presence> {
        match work {
            // A test may look at a world whose `start` fails.
            Work::Visit(Visit { to: Recipient::Global, .. }) if self.scene.state.is_global() => {
                Some(Presence::Here(Subject::Global))
            }
            Work::Write(Write { operation: Operation::Send(to, _), .. }) | Work::Visit(Visit { to, .. }) => {
                Some(self.presence(*to, true))
            }
            Work::Write(write) => entity_of(&write.operation).map(|id| self.presence(id.into(), false)),
            Work::PlayerCall(call) => Some(self.presence(call.entity.into(), false)),
            Work::Place(Place(handoff, Direction::Onward))
                if !self.scene.state.preload(&handoff.destination, handoff.preload) =>
            {
                Some(Presence::Soon)
            }
            Work::Place(Place(handoff, Direction::Onward)) if handoff.portal => {
                Some(self.presence(handoff.destination.into(), true))
            }
            Work::Deliver(deliver) => deliver.letters.first().map(|(_, letter)| self.presence_for(letter)),
            Work::Place(_)
            | Work::Observe(_)
            | Work::Measure(_)
            | Work::Profile(_)
            | Work::Feed(_)
            | Work::ReadRows(_) => None,
        }
    }

    fn live_states(&self, ids: &[EntityId]) -> Vec<LiveState> {
        let state = &self.scene.state;
        let live_state = |key| LiveState {
            id: state[key].id,
            version: state[key].version,
            motion: state[key].motion(),
            live: state.is_live(key),
            facing: state[key].facing.unless_default(),
            failure: state[key].failure().map(Into::into),
        };
        ids.iter().filter_map(|id| state.key(*id)).map(live_state).collect()
    }

    pub(super) fn answer_after_commit(&mut self, caller: Caller, answer: Answer) {
        self.commits.wait(Waiter::Reply(caller.reply, answer), caller.span);
    }

    /// Puts something that the store may decline in the next commit. The caller is answered with the verdict.
    pub(super) fn offer(
        &mut self,
        section: SectionPos,
        offer: Offer,
        size: usize,
        caller: Caller,
    ) -> &mut Offered {
        let (reply, _span) = (caller.reply, CommitSpan::under(caller.span));
        self.commits.offer(Offered { section, offer, size, pinned: None, source: None, reply, _span })
    }
}
