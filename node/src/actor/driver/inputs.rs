//! Doing what players have asked for.

use marchland_shared::model::{EntityId, PlayerMessage, Stay};

use super::Driver;
use crate::{
    actor::parts::{Failure, Request, Requests, brief},
    game::{Hook, Random, Subject},
    state::{EntityKey, RegionState, Save},
};

impl Driver<'_> {
    /// Takes a character's requests in order. They wait while it is pinned or its surroundings load, and a job leaves
    /// them once it is near the edge of the window.
    ///
    /// An input whose hook has strayed from the window is undone and left too. The result is then the random numbers that
    /// the hook must get again.
    pub fn take_requests(&mut self, id: EntityId, requests: &mut Requests) -> Option<Random> {
        while let Some(key) = self.scene.state.key(id).filter(|key| self.can_take_a_request(*key)) {
            match requests.pop_front()? {
                Request::View(view) => _ = self.scene.state.with_avatar(key, |avatar| avatar.set_view(view)),
                Request::Input(sequence, json) => {
                    let random = self.scene.copy_random();
                    if !self.apply_input(key, sequence, &json) {
                        requests.push_front(Request::Input(sequence, json));
                        self.renew_random();
                        return Some(random);
                    }
                }
            }
        }
        None
    }

    fn can_take_a_request(&mut self, key: EntityKey) -> bool {
        let state = &mut self.scene.state;
        state.has_room_for_any_hook(key) && state.is_ticking(key) && !state[key].is_pinned()
    }

    /// Returns false if the hook has strayed, and nothing has changed.
    fn apply_input(&mut self, key: EntityKey, sequence: u64, json: &str) -> bool {
        // The input is counted before its hook runs, because the count must go along if the hook teleports.
        let count = |stay: &mut Stay, _| {
            (sequence > stay.last_input).then(|| std::mem::replace(&mut stay.last_input, sequence))
        };
        let Some(Some(previous)) = self.scene.state.with_stay(key, count) else { return true };
        let effects = |state: &RegionState| (state.change_count(), state.outbox().count());
        let (id, before) = (self.scene.state[key].id, effects(&self.scene.state));
        let result = self.run(Subject::Entity(key), None, Hook::Input(json));
        if self.scene.state.take_strayed() {
            self.scene.state.with_stay(key, |stay, _| stay.last_input = previous);
            return false;
        }
        let Some(key) = self.scene.state.key(id) else { return true };
        if effects(&self.scene.state) != before {
            // The count commits with the input's effects, so that no crash has them applied twice.
            self.scene.state.save(key, Save::Durably);
        }
        match result {
            Ok(_) => {}
            Err(Failure::Returned(error)) => {
                let refusal = PlayerMessage::Refusal(sequence, brief(error.to_string()));
                self.scene.state.with_stay(key, |stay, _| stay.tell(refusal));
            }
            Err(panicked) => self.fail(key, id, panicked),
        }
        true
    }
}
