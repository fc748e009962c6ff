//! Starting a commit, and letting go of what waited for it once the store has answered.

use std::time::Instant;

use marchland_shared::{
    atlas::Published,
    model::{ClusterVersion, Owner},
    protocol::{
        directory::Command,
        node::{Answer, Placed},
        store::{Offer, Receipt, Verdict},
    },
};

use super::{
    Actor, Effect, Now, Phase, Report,
    parts::{Batch, Leaving, Offered, Started, Waiter},
};
use crate::state::{Entity, EntityKey, LoadedTicket, Saved};

impl Actor {
    pub(super) fn commit_if_due(&mut self, now: Instant) {
        let leaving = match self.begin_shedding() {
            _ if self.phase != Phase::Running => Leaving::All,
            Some(parts) => Leaving::Parts(parts),
            None => Leaving::Dead(self.claims.dead()),
        };
        let (is_finalized, has_players) =
            (self.triage.allows(ClusterVersion::SECOND), self.feeds.players() > 0);
        match self.commits.start_if_due(&mut self.scene.state, leaving, is_finalized, has_players, now) {
            Some(Started::Commit(commit)) => self.effects.push(Effect::Commit(commit)),
            Some(Started::Nothing(batch)) => self.release_waiters(*batch),
            None => {}
        }
    }

    pub(super) fn take_receipt(&mut self, Receipt { index, verdicts, outstanding }: Receipt, now: Now) {
        let outstanding = outstanding.unwrap_or_default();
        let Some(mut batch) = self.commits.finish(index, &outstanding.routes) else { return };
        for (handoff, arrival) in std::mem::take(&mut batch.portals) {
            match outstanding.handoffs.contains(&handoff) {
                true => self.take_rpc(arrival, true, now),
                false => arrival.caller.answer(Answer::Declined),
            }
        }
        for (offered, verdict) in batch.offers.drain(..).zip(verdicts) {
            self.admit_if_taken(offered, verdict, now);
        }
        if let Some(globals) = batch.globals.take() {
            self.effects.push(Effect::Propose(Command::Publish(Published { committed: index, globals })));
        }
        // Ahead of any departure, which waits for its traveller's publications.
        if !batch.publications.is_empty() {
            batch.publications.iter_mut().for_each(|publication| publication.index = index);
            self.effects.push(Effect::Publish(std::mem::take(&mut batch.publications)));
        }
        self.release_waiters(batch);
    }

    /// Only now does a spawned or arriving entity, or a new ticket, enter the region.
    fn admit_if_taken(&mut self, offered: Offered, verdict: Verdict, now: Now) {
        let (state, since, mut arrived) = (&mut self.scene.state, self.commits.committed(), Vec::new());
        if let Some(member) = offered.pinned.and_then(|id| state.key(id)) {
            state.pin(member, false);
        }
        let section = offered.section;
        let answer = match (verdict, offered.offer) {
            (Verdict::Declined, _) => Answer::Declined,
            (Verdict::Taken(_), Offer::Ticket(_, stored)) => {
                state.admit_ticket(LoadedTicket { stored, since });
                Answer::Done(None)
            }
            (Verdict::Taken(records), _) => {
                arrived.extend(records.iter().map(|record| record.id));
                let classes = &self.scene.declared.classes;
                state.admit(
                    records
                        .into_iter()
                        .map(|record| Entity::new(classes, record, since, Saved::Whole))
                        .collect(),
                );
                let root = arrived.first().and_then(|id| state.key(*id));
                Answer::Done(root.map(|key| self.placed(key, offered.source)))
            }
        };
        let _ = offered.reply.send(answer);
        self.driver(now).run_arrival_hooks(&arrived);
        if self.phase != Phase::Running {
            // The others were sealed when the actor began to park.
            self.seal_stays(&[section]);
        }
    }

    fn release_waiters(&mut self, batch: Batch) {
        batch.acquitted.into_iter().for_each(|culprit| self.triage.acquit(culprit));
        for (waiter, _) in batch.waiters {
            match waiter {
                Waiter::Reply(reply, answer) => drop(reply.send(answer)),
                Waiter::Job(run, message) => self.effects.push(Effect::Run(run, message)),
                Waiter::Withheld => self.feeds.stop_withholding(),
                Waiter::Depart(departure) => self.effects.push(Effect::Depart(departure)),
            }
        }
        if !batch.shed.is_empty() {
            let sections = self.ready_for_next_actors(batch.shed);
            self.effects.push(Effect::Report(Report::Shed(sections, self.position())));
        }
        if !batch.released.is_empty() {
            self.effects.push(Effect::Report(Report::Released(batch.released)));
        }
    }

    /// An entity as a caller is shown it. `source` is where a teleport has taken it from.
    pub(super) fn placed(&self, key: EntityKey, source: Option<Owner>) -> Box<Placed> {
        let state = &self.scene.state;
        let (record, live) = (state[key].record(state.world().name), state.is_live(key) && !self.quarantined);
        Box::new(Placed { record, live, owner: self.claims.owner(), source })
    }
}
