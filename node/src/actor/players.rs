//! Players coming, acting and going.

use std::collections::{BTreeMap, BTreeSet};

use marchland_shared::{
    model::{
        ClusterVersion, ConnectionId, Continuity, Disconnection, EntityId, Mailbox, Progress, Reason, Route,
        SectionPos, Stay,
    },
    protocol::{
        node::Answer,
        play::{Entry, PlayerCall, Step},
    },
};

use tracing::Span;

use super::{Actor, Caller, Now, parts::Waiter};
use crate::{
    game::{Hook, Random, Subject},
    state::{EntityKey, Save},
};

/// A region that is overloaded refuses logins once it has this many players. With fewer, they are not the cause.
const CROWD: usize = 32;
/// How many crashes a stay remembers.
const CRASHES_KEPT: usize = 8;

impl Actor {
    /// A call that no longer fits the character gets no answer. The gateway then looks in the store again.
    pub(super) fn take_player_call(
        &mut self,
        key: EntityKey,
        PlayerCall { holder, step, .. }: PlayerCall,
        caller: Caller,
        now: Now,
    ) {
        let Some(avatar) = self.scene.state[key].avatar() else { return };
        let may =
            |entry: Entry| !entry.resumes || (avatar.stay.is_some() && avatar.secret == Some(entry.secret));
        match step {
            Step::Enter(logins, entry) if logins == avatar.logins && may(entry) => {
                if avatar.stay.is_none()
                    && self.feeds.players() >= CROWD
                    && self.meter.is_overloaded(now.instant)
                {
                    return caller.refuse(
                        Reason::Overloaded.because("the character's part of the world is too crowded"),
                    );
                }
                self.enter(key, holder, entry, now)
            }
            Step::Disconnect if avatar.is_held_by(holder) => {
                self.feeds.dismiss(self.scene.state[key].id);
                self.driver(now).disconnect(key, Disconnection::Certain);
            }
            Step::Leave if avatar.is_held_by(holder) => self.driver(now).log_out(key, None),
            _ => return,
        }
        self.answer_after_commit(caller, Answer::Done(None));
    }

    fn enter(&mut self, key: EntityKey, holder: ConnectionId, entry: Entry, now: Now) {
        let state = &mut self.scene.state;
        let was_offline = state[key].is_offline();
        state.with_avatar(key, |avatar| {
            let view = entry.view.unwrap_or(avatar.view);
            let old = avatar.stay.take().filter(|_| entry.resumes);
            let mut stay = Stay {
                holder,
                unattended: 0,
                disconnected: None,
                ..old.unwrap_or_else(|| Stay::new(holder, view))
            };
            stay.sight.raise(view, view);
            (avatar.stay, avatar.view, avatar.secret, avatar.kicked) =
                (Some(stay), view, Some(entry.secret), None);
            avatar.logins += 1;
        });
        state.save(key, Save::AsNewVersion);
        let id = state[key].id;
        self.feeds.dismiss(id);
        if was_offline {
            // The letters that were kept while it was offline come before any new ones.
            self.keep_order_on(Route { from: None, to: Mailbox::Entity(id) }, None);
            if let Err(failure) = self.driver(now).run(Subject::Entity(key), None, Hook::Joined) {
                self.driver(now).fail(key, id, failure);
            }
        }
    }

    /// Call before sections are handed back, so that whoever has their stays next knows that nothing was undone.
    pub(super) fn seal_stays(&mut self, sections: &[SectionPos]) {
        let state = &mut self.scene.state;
        let keys =
            sections.iter().filter_map(|pos| state.sections().get(*pos)).flat_map(|it| it.entities.values());
        let playing: Vec<_> = keys.copied().filter(|key| state[*key].stay().is_some()).collect();
        for key in playing.into_iter().filter(|_| self.triage.allows(ClusterVersion::SECOND)) {
            state.with_stay(key, |stay, _| _ = stay.continuity.get_or_insert(Continuity::Sealed));
        }
    }

    /// Call with the entities of sections that have just come, and how far their last actors had committed.
    pub(super) fn resume_stays(&mut self, ids: &[EntityId], last_runs: &[Progress]) {
        let (state, marks) = (&mut self.scene.state, self.triage.allows(ClusterVersion::SECOND));
        let playing: Vec<_> = ids
            .iter()
            .filter_map(|id| state.key(*id))
            .filter(|key| marks && state[*key].stay().is_some())
            .collect();
        let is_sealed = |key: &&EntityKey| {
            state[**key].stay().is_some_and(|stay| stay.continuity == Some(Continuity::Sealed))
        };
        let sealed: BTreeSet<_> = playing.iter().filter(is_sealed).map(|key| state[*key].id).collect();
        if !sealed.is_empty() {
            // The stored seal must be gone before a player sees anything that a crash could undo.
            self.feeds.withhold(sealed);
            self.commits.wait(Waiter::Withheld, Span::none());
        }
        for key in playing {
            state.with_stay(key, |stay, _| {
                stay.continuity = (stay.continuity != Some(Continuity::Sealed)).then_some(Continuity::Broken);
                if stay.continuity.is_some() {
                    let runs = stay.crashed_at.iter().flatten().chain(last_runs);
                    let mut runs: Vec<_> = runs.copied().collect();
                    stay.crashed_at = Some(runs.split_off(runs.len().saturating_sub(CRASHES_KEPT)));
                }
            });
            state.save(key, Save::Durably);
            self.commits.hurry();
        }
    }

    /// Takes the requests that no job has. `undone` has the random numbers for inputs that a job has given up.
    pub(super) fn take_inputs(
        &mut self,
        asking: &[EntityId],
        mut undone: BTreeMap<EntityId, Random>,
        now: Now,
    ) {
        for &id in asking {
            let own = undone.remove(&id).map(|random| self.scene.replace_random(random));
            let mut requests = self.feeds.take_requests(id);
            self.driver(now).take_requests(id, &mut requests);
            self.feeds.put_back_requests(id, requests);
            own.map(|own| self.scene.replace_random(own));
        }
    }
}
