//! Both phases of a teleport: removing a passenger tree from this region, and placing one in it.
//!
//! A teleport within one region is a single durable change, and needs no handoff.

use marchland_shared::{
    model::{
        ChunkPos, ChunkRect, Direction, End, EntityId, Handoff, HandoffId, Location, Owner, Reason, Request,
        RequestId, SectionPos,
    },
    protocol::{
        node::Answer,
        store::{Change, Offer, Outcome},
    },
    trace::Trace,
};
use tracing::{Span, info_span};

use super::{
    Actor, Caller, Departure, Now,
    parts::{Failure, Waiter},
};
use crate::{
    game::{Hook, Subject},
    poison::Culprit,
    state::EntityKey,
};

pub fn remove_span(teleport: Option<Trace>, entity: EntityId) -> Span {
    if Trace::is_unsampled(teleport) {
        return Span::none();
    }
    Trace::adopt(teleport, info_span!(parent: None, "teleport.remove", marchland.entity = %entity))
}

pub fn place_span(teleport: Option<Trace>, entity: EntityId, source: &Owner) -> Span {
    if Trace::is_unsampled(teleport) {
        return Span::none();
    }
    let span = Trace::adopt(teleport, info_span!(parent: None, "teleport.place", marchland.entity = %entity));
    source.record_as(End::Source, &span);
    span
}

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
            return caller.refuse(refusal);
        }
        self.run_departing(key, to, now);
        let state = &self.scene.state;
        let (home, mut record) = (state.home(key), state[key].record(state.world().name));
        (record.location, record.version, record.vehicle) = (to, record.version + 1, None);
        let outcome = Outcome { trace: caller.trace, ..Outcome::of(request, Some(&record)) };
        self.claims.owner().record_as(End::Source, &caller.span);
        if self.can_jump(key, &to) {
            let span = self.jump(key, to, caller.trace, now);
            let answer = Answer::Done(Some(self.placed(key, Some(self.claims.owner()))));
            self.acknowledge(home, outcome, Caller { span, ..caller }, answer);
        } else {
            let handoff = self.begin_handoff(key, to, caller.trace, Some(request.id), false, now);
            self.record_outcome(home, Outcome { handoff: Some(handoff.id), ..outcome });
            let departure = Departure { handoff, reply: Some(caller.reply), span: Span::none() };
            self.commits.wait(Waiter::Depart(departure.into()), caller.span);
        }
    }

    /// A teleport that a hook has asked for. It is the root of a trace of its own.
    pub(super) fn teleport(&mut self, key: EntityKey, to: Location, portal: bool, now: Now) {
        self.run_departing(key, to, now);
        let (id, owner) = (self.scene.state[key].id, self.claims.owner());
        let span = info_span!(parent: None, "teleport", marchland.entity = %id);
        let (trace, removing) = (Trace::of(&span), remove_span(Trace::of(&span), id));
        owner.record_as(End::Source, &span);
        owner.record_as(End::Source, &removing);
        if !portal && self.can_jump(key, &to) {
            owner.record_as(End::Destination, &span);
            // Nobody waits for this teleport, so it goes with the next ordinary commit.
            self.jump(key, to, trace, now);
        } else {
            let departure = Departure {
                handoff: self.begin_handoff(key, to, trace, None, portal, now),
                reply: None,
                span,
            };
            self.commits.wait(Waiter::Depart(departure.into()), removing);
        }
    }

    fn run_departing(&mut self, root: EntityKey, to: Location, now: Now) {
        for key in self.scene.state.tree(root) {
            if self.knows(Subject::Entity(key)) && !self.scene.state[key].is_suspended() {
                self.run_and_log(Subject::Entity(key), None, Hook::Departing(to), now);
            }
        }
    }

    /// Whether a teleport can stay within the region. A player who must wait for chunks waits in a handoff instead.
    fn can_jump(&mut self, key: EntityKey, to: &Location) -> bool {
        self.scene.state.contains(to) && self.preload(to, self.preload_radius(key))
    }

    /// Returns the `teleport.place` span.
    fn jump(&mut self, key: EntityKey, to: Location, trace: Option<Trace>, now: Now) -> Span {
        let (state, owner) = (&mut self.scene.state, self.claims.owner());
        let span = place_span(trace, state[key].id, &owner);
        owner.record_as(End::Destination, &span);
        state.jump(key, to.position());
        let ids: Vec<_> = state.tree(key).into_iter().map(|member| state[member].id).collect();
        self.run_arrival_hooks(&ids, now);
        span
    }

    /// Takes a tree out of the region. The next commit stores it in the handoff that this returns.
    fn begin_handoff(
        &mut self,
        key: EntityKey,
        destination: Location,
        trace: Option<Trace>,
        request: Option<RequestId>,
        portal: bool,
        now: Now,
    ) -> Handoff {
        let (id, preload) = (HandoffId::from_bytes(self.scene.uuid()), self.preload_radius(key));
        let state = &mut self.scene.state;
        let (home, origin) = (state.home(key), state.location(key));
        let (entities, size) = state.send_off(key, id);
        entities.iter().for_each(|id| self.feeds.dismiss(*id));
        let (source, began_at) = (self.claims.owner(), now.wall_clock);
        let handoff = Handoff {
            id,
            entities,
            origin,
            destination,
            size,
            trace,
            source,
            began_at,
            request,
            portal,
            preload,
        };
        state.log(home, Change::Depart(handoff.clone()));
        handoff
    }

    /// How many chunks around its destination must be loaded before a tree arrives. `None` if it has no player.
    fn preload_radius(&self, root: EntityKey) -> Option<u32> {
        let (state, arrival) = (&self.scene.state, self.feeds.arrival());
        let has_player = state.tree(root).into_iter().any(|key| state[key].stay().is_some());
        (has_player && arrival.restore_ticks > 0).then_some(arrival.view_distance)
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
                None => self.run(Subject::Place(*exit), None, Hook::Exit(handoff.id, exit), now),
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

    /// Returns whether the chunks within `radius` of a location are loaded, and starts to load them if not.
    pub(super) fn preload(&mut self, to: &Location, radius: Option<u32>) -> bool {
        let rect = radius.map(|radius| ChunkRect::around(ChunkPos::of(to.position()), radius));
        let missing = rect.filter(|rect| !self.scene.state.is_preloaded(*rect));
        missing.map(|rect| self.scene.state.keep_loaded(rect)).is_none()
    }
}
