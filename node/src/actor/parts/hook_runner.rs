//! Calling a game's hooks, and reporting those that fail.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use marchland_shared::model::{Recipient, message_kind};

use crate::{
    game::{AfterHook, Error, Hook, Invocation, Result, Rules, Scene, Subject},
    poison::{Culprit, CurrentHook, HookRun},
    state::RegionState,
};

/// An error in a game's logic tends to repeat, so a region logs at most one in this time.
const LOG_EVERY: Duration = Duration::from_secs(1);
const REASON_BYTES: usize = 512;
pub const UNKNOWN_SUBJECT: &str =
    "this node's version of the game does not have the recipient's class or world";

/// Cuts a game's text to a length that can be stored as a reason.
pub fn brief(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(REASON_BYTES));
    text
}

/// What to blame if a hook hangs. `None` for a hook that its region cannot do without.
fn describe(whom: Recipient, hook: &Hook) -> Option<HookRun> {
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
    Some(HookRun { culprit, hook: hook.name(whom), whom, kind: message_kind(json).into() })
}

pub struct HookRunner {
    rules: Arc<Rules>,
    current: Arc<CurrentHook>,
    /// Whether this version of the game declares the region's world.
    knows_world: bool,
    last_logged: Option<Instant>,
}

impl HookRunner {
    pub fn new(rules: Arc<Rules>, knows_world: bool) -> Self {
        Self { rules, current: Arc::default(), knows_world, last_logged: None }
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub fn current(&self) -> &Arc<CurrentHook> {
        &self.current
    }

    /// During an upgrade, a region may hold a class or a world that only another version of the game has.
    #[inline]
    pub fn knows(&self, state: &RegionState, subject: Subject) -> bool {
        self.knows_world && !matches!(subject, Subject::Entity(key) if !state[key].class.known)
    }

    /// Runs a hook. `invocation` then holds its reply, and what is to become of its entity.
    #[inline]
    pub fn run(&self, scene: &mut Scene, invocation: &mut Invocation, hook: Hook) -> Result {
        let subject = invocation.subject;
        if !self.knows(&scene.state, subject) {
            return Err(Error::refuse(UNKNOWN_SUBJECT));
        }
        let is_tick = matches!((&hook, subject), (Hook::Tick, Subject::Entity(_)));
        match subject {
            Subject::Entity(key) if is_tick => self.current.set_ticking(Some(scene.state[key].id)),
            _ => self.current.set(describe(scene.recipient(subject), &hook)),
        }
        // A message must not be spent on a hook that did half of its work.
        let is_mail = matches!(hook, Hook::Message(..) | Hook::Retired(..) | Hook::JobFailed(..));
        let is_player = matches!(subject, Subject::Entity(key) if scene.state[key].avatar().is_some());
        let run = || self.rules.logic.call(scene, invocation, hook);
        // If a player's panic restarted the region, its gateway would send the same input to the next.
        let result = if is_player && !is_mail { catch_unwind(AssertUnwindSafe(run)) } else { Ok(run()) };
        if is_tick {
            self.current.set_ticking(None)
        } else {
            self.current.set(None)
        }
        result.unwrap_or_else(|_| {
            invocation.after = AfterHook::Kick("the game's logic panicked".into());
            self.rules.report(|| "a player's logic panicked".into());
            Err(Error::refuse("it panicked"))
        })
    }

    /// Reports an error that no caller is waiting to hear.
    pub fn log_error(&mut self, whom: Recipient, error: &Error, now: Instant) {
        self.rules.report(|| format!("{whom}: {error}"));
        if self.last_logged.is_none_or(|last| now - last >= LOG_EVERY) {
            self.last_logged = Some(now);
            tracing::warn!(error = error.to_string(), "the game's logic failed for {whom}");
        }
    }
}
