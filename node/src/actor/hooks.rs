//! Running the game's hooks, and doing what they leave to be done.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use marchland_shared::model::{Content, EntityId, Letter, Recipient, RequestId, message_kind};

use super::{Actor, Now, triage::UNKNOWN_SUBJECT};
use crate::{
    game::{Call, Error, Fate, Hook, Result, Subject},
    land::{Attrs, Key},
    poison::{Act, Culprit},
};

/// An error in game logic tends to repeat.
const COMPLAIN_EVERY: Duration = Duration::from_secs(1);

const REASON_BYTES: usize = 512;

pub(super) fn brief(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(REASON_BYTES));
    text
}

/// `None` for a hook that its region cannot do without.
fn act(whom: Recipient, hook: &Hook) -> Option<Act> {
    let (culprit, json) = match (hook, whom) {
        (Hook::Message(id, json) | Hook::Retired(id, _, json) | Hook::JobFailed(id, json, _), _) => {
            (Culprit::Message(*id), *json)
        }
        (Hook::Exit(handoff, _), _) => (Culprit::Exit(*handoff), ""),
        (Hook::Input(json), Recipient::Entity(id)) => (Culprit::Entity(id), *json),
        (_, Recipient::Entity(id)) => (Culprit::Entity(id), ""),
        (Hook::Tick, _) => (Culprit::GlobalTick, ""),
        _ => return None,
    };
    Some(Act { culprit, hook: hook.name(whom), whom, kind: message_kind(json).into() })
}

impl Actor {
    /// During an upgrade, a region may hold a class or a world that only another version of the game has.
    #[inline]
    pub(super) fn knows(&self, subject: Subject) -> bool {
        self.knows_world && !matches!(subject, Subject::Entity(key) if !self.scene.land[key].class.known)
    }
    /// Returns the hook's reply. Afterwards its entity may be gone.
    pub(super) fn run(
        &mut self,
        subject: Subject,
        sender: Option<Recipient>,
        hook: Hook,
        now: Now,
    ) -> Result<Option<String>> {
        if !self.knows(subject) {
            return Err(Error::refuse(UNKNOWN_SUBJECT));
        }
        let is_tick = matches!((&hook, subject), (Hook::Tick, Subject::Entity(_)));
        match subject {
            Subject::Entity(key) if is_tick => self.spotlight.show_tick(Some(self.scene.land[key].id)),
            _ => self.spotlight.show(act(self.scene.recipient(subject), &hook)),
        }
        // A message must not be spent on a hook that did half of its work.
        let is_mail = matches!(hook, Hook::Message(..) | Hook::Retired(..) | Hook::JobFailed(..));
        let sealed = matches!(hook, Hook::Departing(_) | Hook::Arrived(_) | Hook::Left);
        let mut call =
            Call { subject, sender, fate: if sealed { Fate::Sealed } else { Fate::Stay }, reply: None };
        let is_player = matches!(subject, Subject::Entity(key) if self.scene.land[key].avatar().is_some());
        let run = || self.rules.logic.call(&mut self.scene, &mut call, hook);
        // If a player's panic restarted the region, its gateway would send the same input to the next.
        let result = if is_player && !is_mail { catch_unwind(AssertUnwindSafe(run)) } else { Ok(run()) };
        if is_tick {
            self.spotlight.show_tick(None)
        } else {
            self.spotlight.show(None)
        }
        let result = result.unwrap_or_else(|_| {
            call.fate = Fate::Kick("the game's logic panicked".into());
            self.rules.report(|| "a player's logic panicked".into());
            Err(Error::refuse("it panicked"))
        });
        match (subject, call.fate) {
            (Subject::Entity(key), Fate::Teleport(to)) => self.teleport(key, to, false, now),
            (Subject::Entity(key), Fate::Portal(to)) => self.teleport(key, to, true, now),
            (Subject::Entity(key), Fate::Despawn) => self.despawn(key),
            (Subject::Entity(key), Fate::Kick(why)) => self.log_out(key, Some(why), now),
            _ => {}
        }
        result.map(|()| call.reply)
    }

    /// For a hook whose error nobody waits for.
    pub(super) fn run_unheard(&mut self, subject: Subject, sender: Option<Recipient>, hook: Hook, now: Now) {
        let whom = self.scene.recipient(subject);
        if let Err(error) = self.run(subject, sender, hook, now) {
            self.complain(whom, &error, now);
        }
    }

    /// An entity whose logic has failed is set aside. A player would be left in limbo, and so is kicked.
    pub(super) fn fail(&mut self, id: EntityId, error: &Error, now: Now) {
        match self.scene.land.key(id) {
            Some(key) if self.scene.land[key].avatar().is_some() => {
                self.log_out(key, Some(format!("the game's logic failed: {error}")), now)
            }
            Some(key) => self.scene.land.set_aside(key, brief(error.to_string())),
            None => {}
        }
        self.complain(id.into(), error, now);
    }

    pub(super) fn complain(&mut self, whom: Recipient, error: &Error, now: Now) {
        self.rules.report(|| format!("{whom}: {error}"));
        if self.last_complaint.is_none_or(|last| now.instant - last >= COMPLAIN_EVERY) {
            self.last_complaint = Some(now.instant);
            tracing::warn!(error = error.to_string(), "the game's logic failed for {whom}");
        }
    }

    pub(super) fn despawn(&mut self, key: Key) {
        let (id, at) = (self.scene.land[key].id, self.scene.land.location(key));
        self.audience.dismiss(id);
        for task in self.scene.land.remove(key) {
            self.enqueue(at.into(), task.from, Content::Retired(id, task.message));
        }
    }

    pub(super) fn enqueue(&mut self, to: Recipient, from: Recipient, content: Content) {
        let id = RequestId::from_bytes(self.scene.uuid());
        self.scene.outbox.push_back(Letter { id, to, from, content });
    }

    /// Brings entities that have just come up to date: with this version of the game, and with their arrival.
    pub(super) fn welcome(&mut self, ids: &[EntityId], now: Now) {
        let keys = ids.iter().filter_map(|id| self.scene.land.key(*id));
        let keys: Vec<_> = keys.filter(|key| self.knows(Subject::Entity(*key))).collect();
        let version = self.rules.manifest.version;
        for &key in &keys {
            if self.scene.land[key].game_version < version {
                let entity = self.scene.land.rewritten(key);
                let attributes = self.rules.migrate(
                    entity.game_version,
                    &entity.class.declared,
                    entity.attrs.by_name(&entity.class),
                );
                (entity.attrs, entity.game_version) = (Attrs::new(&entity.class, attributes), version);
            }
        }
        for key in keys {
            self.suspend_if_suspected(key);
            if !self.scene.land[key].is_suspended()
                && let Some(from) = self.scene.land.take_arrival(key)
            {
                self.soften_arrival(key, from);
                self.run_unheard(Subject::Entity(key), None, Hook::Arrived(from), now);
                // A game without the hook may be told again after a crash, which spares the store a write.
                if !std::mem::take(&mut self.scene.unheeded) {
                    self.scene.land.rewritten(key);
                }
            }
        }
    }
}
