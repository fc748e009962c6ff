//! The calls for both phases of a teleport: removing a passenger tree from this region, and placing one in it.
//!
//! A teleport within one region is a single durable change, and needs no handoff.

use marchland_shared::{
    model::{Direction, End, Handoff, Location, Reason, Request, SectionPos},
    protocol::{
        node::Answer,
        store::{Offer, Outcome},
    },
};
use tracing::Span;

use super::{
    Actor, Caller, Departure, Now,
    parts::{Failure, Waiter},
};
use crate::{
    game::{Hook, Subject},
    poison::Culprit,
    state::EntityKey,
};

/// Removing.
impl Actor {
    /// A teleport that a caller of the API has asked for.
    pub(super) fn teleport_for(
        &mut self,
        caller: Caller,
        request: Request,
        key: EntityKey,
        to: Location,
        dismount: bool,
        now: Now,
    ) {
        if let Err(refusal) = self.scene.state[key].record(self.declared_world.name).check_free(dismount) {
            return self.refuse_as_owner(key, refusal, caller);
        }
        self.driver(now).run_departing(key, to);
        let state = &self.scene.state;
        let (home, mut record) = (state.home(key), state[key].record(state.world().name));
        (record.location, record.version, record.vehicle) = (to, record.version + 1, None);
        let outcome = Outcome { trace: caller.trace.clone(), ..Outcome::of(request, Some(&record)) };
        self.claims.owner().record_as(End::Source, &caller.span);
        if self.driver(now).can_jump(key, &to) {
            let span = self.driver(now).jump(key, to, caller.trace.as_ref());
            let answer = Answer::Done(Some(self.placed(key, Some(self.claims.owner()))));
            self.acknowledge(home, outcome, Caller { span, ..caller }, answer);
        } else {
            let handoff =
                self.driver(now).begin_handoff(key, to, caller.trace.clone(), Some(request.id), false);
            self.record_outcome(home, Outcome { handoff: Some(handoff.id), ..outcome });
            let departure = Departure { handoff, reply: Some(caller.reply), span: Span::none() };
            self.commits.wait(Waiter::Depart(departure.into()), caller.span);
        }
    }
}

/// Placing.
impl Actor {
    /// Offers to accept a handoff in the next commit. The tree enters the region only if the store agrees.
    pub(super) fn place(
        &mut self,
        mut section: SectionPos,
        handoff: Handoff,
        direction: Direction,
        caller: Caller,
        now: Now,
    ) {
        self.claims.keep_active(section, now.instant);
        self.claims.owner().record_as(End::Destination, &caller.span);
        let mut exit = (handoff.portal && direction == Direction::Onward).then_some(handoff.destination);
        if let Some(exit) = &mut exit {
            // Calls are taken one at a time, so the next traveller finds the exit that this one builds.
            let found = match self.triage.blamed_for(Culprit::Exit(handoff.id)) {
                Some(reason) => Err(Failure::Panicked(reason)),
                None => self.driver(now).run(Subject::Place(*exit), None, Hook::Exit(handoff.id, exit)),
            };
            match found {
                Ok(_) => {}
                Err(Failure::Returned(error)) => {
                    return caller.refuse(Reason::Refused.because(error.to_string()));
                }
                Err(Failure::Panicked(reason)) => return caller.refuse(Reason::Refused.because(reason)),
            }
            section = self.scene.state.size().of_location(exit).pos;
        }
        let offer = Offer::Accept(self.scene.state.section(section), handoff.id, direction, exit);
        self.offer(section, offer, handoff.size, caller).source = Some(handoff.source);
    }
}
