//! The first phase of a teleport: taking a tree out. Within one region it is also the last.

use marchland_shared::{
    model::{EntityId, Handoff, HandoffId, Location, Request, RequestId},
    protocol::{
        node::Answer,
        store::{Change, Outcome},
    },
    trace::{self, End, Trace},
};
use tokio::sync::oneshot;
use tracing::{Span, info_span};

use super::{
    Actor, Departure, Now,
    commits::{Phase, Waiter},
};
use crate::{
    game::{Hook, Subject},
    land::Key,
};

/// Whoever waits for a job.
pub(super) struct Caller {
    pub reply: oneshot::Sender<Answer>,
    pub trace: Option<Trace>,
    pub span: Span,
}

pub fn remove_span(teleport: Option<Trace>, entity: EntityId) -> Span {
    if Trace::is_unsampled(teleport) {
        return Span::none();
    }
    Trace::adopt(teleport, info_span!(parent: None, "teleport.remove", marchland.entity = %entity))
}

pub fn place_span(
    teleport: Option<Trace>,
    entity: EntityId,
    source: &marchland_shared::atlas::Owner,
) -> Span {
    if Trace::is_unsampled(teleport) {
        return Span::none();
    }
    let span = Trace::adopt(teleport, info_span!(parent: None, "teleport.place", marchland.entity = %entity));
    trace::name_owner(&span, End::Source, source);
    span
}

impl Actor {
    pub(super) fn teleport_for(
        &mut self,
        caller: Caller,
        request: Request,
        key: Key,
        to: Location,
        dismount: bool,
        now: Now,
    ) {
        if let Err(refusal) = self.scene.land[key].record(self.declared.name).check_free(dismount) {
            return caller.refuse(refusal);
        }
        self.see_off(key, to, now);
        let land = &self.scene.land;
        let (home, mut record) = (land.home(key), land[key].record(land.world.name));
        (record.location, record.version, record.vehicle) = (to, record.version + 1, None);
        let outcome = Outcome { trace: caller.trace, ..Outcome::of(request, Some(&record)) };
        trace::name_owner(&caller.span, End::Source, &self.shape.owner());

        if self.can_jump(key, &to) {
            let span = self.jump(key, to, caller.trace, now);
            let answer = Answer::Done(Some(self.placed(key, Some(self.shape.owner()))));
            self.acknowledge(home, outcome, Caller { span, ..caller }, answer);
        } else {
            let handoff = self.take_out(key, to, caller.trace, Some(request.id), false, now);
            self.record(home, Outcome { handoff: Some(handoff.id), ..outcome });
            let departure = Departure { handoff, reply: Some(caller.reply), span: Span::none() };
            self.next.waiters.push((Waiter::Depart(departure.into()), Phase::committing(caller.span)));
        }
    }

    /// A teleport that the game began, which is the root of a trace of its own.
    pub(super) fn teleport(&mut self, key: Key, to: Location, portal: bool, now: Now) {
        self.see_off(key, to, now);
        let (id, owner) = (self.scene.land[key].id, self.shape.owner());
        let span = info_span!(parent: None, "teleport", marchland.entity = %id);
        let (trace, removing) = (Trace::of(&span), remove_span(Trace::of(&span), id));
        trace::name_owner(&span, End::Source, &owner);
        trace::name_owner(&removing, End::Source, &owner);

        if !portal && self.can_jump(key, &to) {
            trace::name_owner(&span, End::Destination, &owner);
            // Nobody waits for this one, so it goes with the next ordinary commit.
            self.jump(key, to, trace, now);
        } else {
            let departure =
                Departure { handoff: self.take_out(key, to, trace, None, portal, now), reply: None, span };
            self.next.waiters.push((Waiter::Depart(departure.into()), Phase::committing(removing)));
        }
    }

    /// A player who has to wait for chunks does so in a handoff, like one from another region.
    fn can_jump(&mut self, key: Key, to: &Location) -> bool {
        self.scene.land.contains(to) && self.preloads(to, self.preload_for(key))
    }

    fn see_off(&mut self, root: Key, to: Location, now: Now) {
        for key in self.scene.land.tree(root) {
            if self.knows(Subject::Entity(key)) && !self.scene.land[key].is_suspended() {
                self.run_unheard(Subject::Entity(key), None, Hook::Departing(to), now);
            }
        }
    }

    /// Returns the `teleport.place` span.
    fn jump(&mut self, key: Key, to: Location, trace: Option<Trace>, now: Now) -> Span {
        let span = place_span(trace, self.scene.land[key].id, &self.shape.owner());
        trace::name_owner(&span, End::Destination, &self.shape.owner());
        let land = &mut self.scene.land;
        land.jump(key, to.position());
        let ids: Vec<_> = land.tree(key).into_iter().map(|member| land[member].id).collect();
        self.welcome(&ids, now);
        span
    }

    fn take_out(
        &mut self,
        key: Key,
        destination: Location,
        trace: Option<Trace>,
        request: Option<RequestId>,
        portal: bool,
        now: Now,
    ) -> Handoff {
        let (id, preload) = (HandoffId::from_bytes(self.scene.uuid()), self.preload_for(key));
        let land = &mut self.scene.land;
        let (home, origin) = (land.home(key), land.location(key));
        let (entities, size) = land.send_off(key, id);
        entities.iter().for_each(|id| self.audience.dismiss(*id));
        let (source, began_at) = (self.shape.owner(), now.wall_clock);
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
        land.log(home, Change::Depart(handoff.clone()));
        handoff
    }
}
