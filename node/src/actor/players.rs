//! Players coming, acting and going.

use marchland_shared::{
    model::{
        ChunkPos, ChunkRect, ClusterVersion, ConnectionId, Continuity, EntityId, Location, Mailbox, Route,
        Stay, Word,
    },
    protocol::{
        node::Answer,
        play::{Attached, Attend, Entry, Seen, Step},
    },
};

use super::{Actor, Now, hooks::brief, teleport::Caller};
use crate::{
    game::{Hook, Subject},
    land::Key,
    line::{Line, Signal},
};

/// How long a character stays in the world with no gateway, for its client to resume.
const UNATTENDED_TICKS: u32 = 300;

impl Actor {
    /// Returning with no answer has the gateway look in the store again.
    pub(super) fn attend(
        &mut self,
        key: Key,
        Attend { holder, step, .. }: Attend,
        line: Option<Line>,
        caller: Caller,
        now: Now,
    ) {
        let Some(avatar) = self.scene.land[key].avatar() else { return };
        let may =
            |entry: Entry| !entry.resumes || (avatar.stay.is_some() && avatar.secret == Some(entry.secret));
        match (step, line) {
            (Step::Enter(logins, entry), _) if logins == avatar.logins && may(entry) => {
                self.enter(key, holder, entry, now)
            }
            (Step::Leave, _) if avatar.is_held_by(holder) => self.log_out(key, None, now),
            (Step::Attach(attach), Some(line)) if avatar.is_held_by(holder) => {
                let attached = self.attach(key, attach.seen, line, now);
                return drop(caller.reply.send(Answer::Attached(attached.into())));
            }
            _ => return,
        }
        self.answer_after_commit(caller, Answer::Done(None));
    }

    fn enter(&mut self, key: Key, holder: ConnectionId, entry: Entry, now: Now) {
        let land = &mut self.scene.land;
        let was_offline = land[key].is_offline();
        land.with_avatar(key, |avatar| {
            let view = entry.view.unwrap_or(avatar.view);
            let old = avatar.stay.take().filter(|_| entry.resumes);
            let mut stay = Stay { holder, unattended: 0, ..old.unwrap_or_else(|| Stay::new(holder, view)) };
            stay.sight.raise(view, view);
            (avatar.stay, avatar.view, avatar.secret, avatar.kicked) =
                (Some(stay), view, Some(entry.secret), None);
            avatar.logins += 1;
        });
        let id = land.change(key).id;
        self.audience.dismiss(id);
        if was_offline {
            // What was kept for it comes first.
            self.mind_order(Route { from: None, to: Mailbox::Entity(id) }, None);
            self.run_or_kick(key, Hook::Joined, now);
        }
    }

    fn attach(&mut self, key: Key, seen: Seen, line: Line, now: Now) -> Attached {
        let land = &mut self.scene.land;
        let rewound = land.with_stay(key, |stay, _| {
            if seen.beat > stay.beat {
                (stay.beat, stay.undone) = (seen.beat, Some(seen.beat));
            }
            stay.last_input = stay.last_input.max(seen.last_input);
            // A client that gives no beat may have seen anything that the crash undid.
            stay.undone == Some(seen.beat) || (seen.beat == 0 && stay.continuity == Some(Continuity::Broken))
        }) == Some(true);
        let known =
            if rewound || seen.world != Some(land.world.name) { Default::default() } else { seen.chunks };
        let attached = Attached { line: line.id, owner: self.shape.owner(), rewound };
        self.audience.admit(land[key].id, line, known, now.instant);
        attached
    }

    /// Call as the actor parks, so that whoever has these stays next knows that nothing was undone.
    pub(super) fn seal_stays(&mut self) {
        let land = &mut self.scene.land;
        let playing: Vec<_> =
            land.keys().filter(|key| land.get(*key).is_some_and(|it| it.stay().is_some())).collect();
        for key in playing.into_iter().filter(|_| self.terms.allow(ClusterVersion::SECOND)) {
            land.with_stay(key, |stay, _| _ = stay.continuity.get_or_insert(Continuity::Sealed));
        }
    }

    /// Call with the entities of sections that have just come.
    pub(super) fn resume_stays(&mut self, ids: &[EntityId]) {
        let (land, marks) = (&mut self.scene.land, self.terms.allow(ClusterVersion::SECOND));
        let playing: Vec<_> = ids
            .iter()
            .filter_map(|id| land.key(*id))
            .filter(|key| marks && land[*key].stay().is_some())
            .collect();
        for key in playing {
            land.with_stay(key, |stay, _| {
                stay.continuity = (stay.continuity != Some(Continuity::Sealed)).then_some(Continuity::Broken)
            });
            // The seal must not outlast the first thing that a crash could undo.
            land.rewritten(key);
            self.next.urgent = true;
        }
    }

    pub(super) fn log_out(&mut self, key: Key, kicked: Option<String>, now: Now) {
        if self.scene.land[key].stay().is_some() {
            self.scene.land.retire(key, kicked.map(brief));
            self.audience.dismiss(self.scene.land[key].id);
            self.next.urgent = true;
            self.run_unheard(Subject::Entity(key), None, Hook::Left, now);
        }
    }

    fn run_or_kick(&mut self, key: Key, hook: Hook, now: Now) {
        let id = self.scene.land[key].id;
        if let Err(error) = self.run(Subject::Entity(key), None, hook, now) {
            self.fail(id, &error, now);
        }
    }

    /// Inputs wait while their player is pinned or its surroundings load.
    pub(super) fn take_inputs(&mut self, now: Now) {
        for id in self.audience.listen(now.instant) {
            while let Some(key) = self
                .scene
                .land
                .key(id)
                .filter(|key| self.scene.land.is_ticking(*key) && !self.scene.land[*key].is_pinned())
                && let Some(request) = self.audience.next_request(id)
            {
                match request {
                    Signal::Input(sequence, json) => self.apply_input(key, sequence, &json, now),
                    Signal::View(view) => {
                        _ = self.scene.land.with_avatar(key, |avatar| avatar.set_view(view))
                    }
                    _ => {}
                }
            }
        }
    }

    fn apply_input(&mut self, key: Key, sequence: u64, json: &str, now: Now) {
        let land = &mut self.scene.land;
        // Before the hook, since the count must go along on a teleport.
        let is_new = |stay: &mut Stay, _| (sequence > stay.last_input).then(|| stay.last_input = sequence);
        if land.with_stay(key, is_new).flatten().is_none() {
            return;
        }
        let effects = |actor: &Self| (actor.scene.land.change_count(), actor.scene.outbox.len());
        let (id, before) = (self.scene.land[key].id, effects(self));
        let result = self.run(Subject::Entity(key), None, Hook::Input(json), now);
        let Some(key) = self.scene.land.key(id) else { return };
        if effects(self) != before {
            // In one commit with what it did, so that no crash has that done twice.
            self.scene.land.rewritten(key);
        }
        if let Err(error) = result {
            self.scene
                .land
                .with_stay(key, |stay, _| stay.tell(Word::Refusal(sequence, brief(error.to_string()))));
        }
    }

    /// Call each tick for a character that is online. False if its stay has lapsed.
    pub(super) fn goes_on_playing(&mut self, key: Key, now: Now) -> bool {
        let unattended = self.scene.land.with_stay(key, |stay, view| {
            stay.sight.tick(view);
            stay.unattended += 1;
            stay.unattended
        });
        if unattended > Some(UNATTENDED_TICKS) {
            self.log_out(key, None, now);
        }
        !self.scene.land[key].is_offline()
    }

    /// One that is back where it began has been turned away, and gets its whole view.
    pub(super) fn soften_arrival(&mut self, key: Key, from: Location) {
        let (arrival, failed) = (self.audience.pacing.arrival, self.scene.land.location(key) == from);
        self.scene.land.with_stay(key, |stay, view| {
            if failed {
                stay.sight.raise(view, view);
            } else {
                stay.sight.arrive(view, arrival);
                stay.arrivals = stay.arrivals.wrapping_add(1);
            }
        });
    }

    /// How far around its destination a tree needs chunks loaded first.
    pub(super) fn preload_for(&self, root: Key) -> Option<u32> {
        let (land, arrival) = (&self.scene.land, self.audience.pacing.arrival);
        let has_player = land.tree(root).into_iter().any(|key| land[key].stay().is_some());
        (has_player && arrival.restore_ticks > 0).then_some(arrival.view_distance)
    }

    /// Starts to load them if need be, and says whether they are there.
    pub(super) fn preloads(&mut self, to: &Location, radius: Option<u32>) -> bool {
        let rect = radius.map(|radius| ChunkRect::around(ChunkPos::of(to.position()), radius));
        let missing = rect.filter(|rect| !self.scene.land.is_preloaded(*rect));
        missing.map(|rect| self.scene.land.hold(rect)).is_none()
    }
}
