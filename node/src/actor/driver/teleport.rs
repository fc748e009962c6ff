//! A passenger tree's departure: a jump within the region, or into a handoff.

use marchland_shared::{
    model::{ChunkPos, End, EntityId, Handoff, HandoffId, Location, Owner, RequestId},
    protocol::store::Change,
    trace::Trace,
};
use tracing::{Span, info_span};

use super::{Driver, Errand};
use crate::{
    actor::calls::Departure,
    game::{Hook, Subject},
    state::EntityKey,
};

pub fn remove_span(teleport: Option<&Trace>, entity: EntityId) -> Span {
    if Trace::is_unsampled(teleport) {
        return Span::none();
    }
    Trace::adopt(teleport, info_span!(parent: None, "teleport.remove", marchland.entity = %entity))
}

pub fn place_span(teleport: Option<&Trace>, entity: EntityId, source: &Owner) -> Span {
    if Trace::is_unsampled(teleport) {
        return Span::none();
    }
    let span = Trace::adopt(teleport, info_span!(parent: None, "teleport.place", marchland.entity = %entity));
    source.record_as(End::Source, &span);
    span
}

impl Driver<'_> {
    /// A teleport that a hook has asked for.
    pub(super) fn teleport(&mut self, key: EntityKey, to: Location, portal: bool) {
        self.run_departing(key, to);
        if !self.is_in_a_job() {
            return self.travel(key, to, portal);
        }
        let stays_in_region = !portal && self.can_jump(key, &to);
        // A short one cannot wait, or two entities could take the one spot that both have seen to be free.
        if stays_in_region && self.scene.state.entities().has_room(ChunkPos::of(to.position()), 1) {
            self.travel(key, to, portal);
        } else {
            self.scene.state.lift(key, stays_in_region);
            self.run_errand(Errand::Travel(self.scene.state[key].id, to, portal));
        }
    }

    pub(super) fn put_down_and_travel(&mut self, id: EntityId, to: Location, portal: bool) {
        let key = self.scene.state.key(id).expect("nothing can touch a tree that is lifted");
        self.scene.state.put_down(key);
        self.travel(key, to, portal);
    }

    /// This is the root of a trace of its own.
    fn travel(&mut self, key: EntityKey, to: Location, portal: bool) {
        let (id, owner) = (self.scene.state[key].id, self.region.owner());
        let span = info_span!(parent: None, "teleport", marchland.entity = %id);
        let trace = Trace::of(&span);
        let removing = remove_span(trace.as_ref(), id);
        owner.record_as(End::Source, &span);
        owner.record_as(End::Source, &removing);
        if !portal && self.can_jump(key, &to) {
            owner.record_as(End::Destination, &span);
            // Nobody waits for this teleport, so it goes with the next ordinary commit.
            self.jump(key, to, trace.as_ref());
        } else {
            let departure =
                Departure { handoff: self.begin_handoff(key, to, trace, None, portal), reply: None, span };
            self.run_errand(Errand::Depart(departure.into(), removing));
        }
    }

    pub fn run_departing(&mut self, root: EntityKey, to: Location) {
        for key in self.scene.state.tree(root) {
            if self.knows(Subject::Entity(key)) && !self.scene.state[key].is_suspended() {
                self.run_and_log(Subject::Entity(key), None, Hook::Departing(to));
            }
        }
    }

    /// Whether a teleport can stay within the region. A player who must wait for chunks waits in a handoff instead.
    pub fn can_jump(&mut self, key: EntityKey, to: &Location) -> bool {
        self.scene.state.contains(to) && self.scene.state.preload(to, self.preload_radius(key))
    }

    /// Returns the `teleport.place` span.
    pub fn jump(&mut self, key: EntityKey, to: Location, trace: Option<&Trace>) -> Span {
        let (state, owner) = (&mut self.scene.state, self.region.owner());
        let span = place_span(trace, state[key].id, &owner);
        owner.record_as(End::Destination, &span);
        state.jump(key, to.position());
        let ids: Vec<_> = state.tree(key).into_iter().map(|member| state[member].id).collect();
        self.run_arrival_hooks(&ids);
        span
    }

    /// Takes a tree out of the region. The next commit stores it in the handoff that this returns.
    pub fn begin_handoff(
        &mut self,
        key: EntityKey,
        destination: Location,
        trace: Option<Trace>,
        request: Option<RequestId>,
        portal: bool,
    ) -> Handoff {
        let (id, preload) = (HandoffId::from_bytes(self.scene.uuid()), self.preload_radius(key));
        let state = &mut self.scene.state;
        let (home, origin) = (state.home(key), state.location(key));
        let (entities, size) = state.send_off(key, id);
        entities.iter().for_each(|id| self.run_errand(Errand::Dismiss(*id)));
        let (source, began_at) = (self.region.owner(), self.now.wall_clock);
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
        self.scene.state.log(home, Change::Depart(handoff.clone()));
        handoff
    }

    /// How many chunks around its destination must be loaded before a tree arrives. `None` if it has no player.
    fn preload_radius(&self, root: EntityKey) -> Option<u32> {
        let (state, arrival) = (&self.scene.state, self.arrival);
        let has_player = state.tree(root).into_iter().any(|key| state[key].stay().is_some());
        (has_player && arrival.restore_ticks > 0).then_some(arrival.view_distance)
    }
}
