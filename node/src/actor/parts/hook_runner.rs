//! Calling a game's hooks, undoing those that panic, and reporting those that fail.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use marchland_shared::model::{Attributes, EntityId, Recipient, message_kind};

use super::hook_timer::HookTimer;
use crate::{
    game::{AfterHook, Error, ErrorKind, Hook, Invocation, Result, Rules, Scene, Subject},
    poison::{Culprit, CurrentHook, HookRun},
    state::{Entity, RegionState, Savepoint},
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

/// What to blame if a hook panics or hangs. `None` for a test's closure, whose panic is the test's own.
fn describe(whom: Recipient, hook: &Hook) -> Option<HookRun> {
    let (culprit, json) = match (hook, whom) {
        (
            Hook::Message(id, json)
            | Hook::Retired(id, _, json)
            | Hook::JobFailed(id, json, _)
            | Hook::Found(id, json, _),
            _,
        ) => (Culprit::Message(*id), *json),
        (Hook::Exit(handoff, _), _) => (Culprit::Exit(*handoff), ""),
        (Hook::Input(json), Recipient::Entity(id)) => (Culprit::Entity(id), *json),
        (_, Recipient::Entity(id)) => (Culprit::Entity(id), ""),
        (_, Recipient::Thing(thing)) => (Culprit::Entity(thing.id()), ""),
        (Hook::Start | Hook::GlobalTick, _) => (Culprit::GlobalTick, ""),
        _ => return None,
    };
    Some(HookRun { culprit, hook: hook.name(whom), whom, kind: message_kind(json).into() })
}

/// How a hook has failed.
pub enum Failure {
    /// The hook has returned an error. What it did before that stands.
    Returned(Error),
    /// It has been undone and logged. The text names the hook, and quotes the panic.
    Panicked(String),
}

pub struct HookRunner {
    rules: Arc<Rules>,
    current: Arc<CurrentHook>,
    /// Whether this version of the game declares the region's world.
    knows_world: bool,
    last_logged: Option<Instant>,
    panics: u64,
    /// Only while the region is being profiled.
    timer: Option<Box<HookTimer>>,
}

impl HookRunner {
    pub fn new(rules: Arc<Rules>, knows_world: bool) -> Self {
        Self { rules, current: Arc::default(), knows_world, last_logged: None, panics: 0, timer: None }
    }

    /// For a job of a pass.
    pub fn fork(&self) -> Self {
        Self {
            timer: self.timer.as_ref().map(|timer| timer.fork().into()),
            ..Self::new(self.rules.clone(), self.knows_world)
        }
    }

    pub fn join(&mut self, fork: Self) {
        self.panics += fork.panics;
        self.timer.iter_mut().zip(fork.timer).for_each(|(timer, fork)| timer.join(*fork));
    }

    /// Has hooks timed from now on, or no longer. Returns the timer that there was.
    pub fn replace_timer(&mut self, timer: Option<Box<HookTimer>>) -> Option<Box<HookTimer>> {
        std::mem::replace(&mut self.timer, timer)
    }

    pub fn timer(&mut self) -> Option<&mut HookTimer> {
        self.timer.as_deref_mut()
    }

    pub fn rules(&self) -> &Arc<Rules> {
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

    /// Why this node's version of the game cannot read a message, if it cannot.
    pub fn why_unreadable(&self, json: &str) -> Option<String> {
        self.rules.logic.check(json).err().map(|error| brief(error.to_string()))
    }

    /// Runs a hook. `invocation` then holds its reply, and what is to become of its entity.
    pub fn run(&mut self, scene: &mut Scene, invocation: &mut Invocation, hook: Hook) -> Result<(), Failure> {
        let subject = invocation.subject;
        if !self.knows(&scene.state, subject) {
            return Err(Failure::Returned(ErrorKind::Undeclared.because(UNKNOWN_SUBJECT)));
        }
        let (whom, began) =
            (scene.recipient(subject), self.timer.as_mut().map(|it| it.begin(scene, subject)));
        self.current.set(describe(whom, &hook));
        let name = hook.name(whom);
        let result =
            self.in_savepoint(scene, invocation, |rules, scene, call| rules.logic.call(scene, call, hook));
        self.timer.iter_mut().zip(began).for_each(|(timer, began)| timer.end(name, began, scene));
        self.current.set(None);
        result
    }

    /// [`Self::run`] for the tick of the entity with this id, whose class the game [knows](Self::knows).
    #[inline]
    pub fn tick(
        &mut self,
        scene: &mut Scene,
        invocation: &mut Invocation,
        id: EntityId,
    ) -> Result<(), Failure> {
        self.current.set_ticking(Some(id));
        let began = self.timer.as_mut().map(|timer| timer.begin(scene, invocation.subject));
        let result = self.in_savepoint(scene, invocation, |rules, scene, call| rules.logic.tick(scene, call));
        if let (Some(timer), Some(began)) = (&mut self.timer, began) {
            timer.end("tick", began, scene);
        }
        self.current.set_ticking(None);
        result
    }

    /// Runs `migrate` on a copy of an entity's attributes. The error names the hook, and quotes its panic.
    pub fn migrate(&mut self, entity: &Entity) -> Result<Attributes, String> {
        let (culprit, whom) = (Culprit::Entity(entity.id), entity.id.into());
        let run = HookRun { culprit, hook: "migrate", whom, kind: String::new() };
        self.current.set(Some(run.clone()));
        let stored = entity.attrs.by_name(&entity.class);
        let migrate = || self.rules.migrate(entity.game_version, &entity.class.declared, stored);
        let migrated = catch_unwind(AssertUnwindSafe(migrate));
        self.current.set(None);
        migrated.map_err(|panic| self.report_panic(run, &*panic))
    }

    #[inline(always)]
    fn in_savepoint(
        &mut self,
        scene: &mut Scene,
        invocation: &mut Invocation,
        hook: impl FnOnce(&Rules, &mut Scene, &mut Invocation) -> Result,
    ) -> Result<(), Failure> {
        let savepoint = scene.state.savepoint();
        match catch_unwind(AssertUnwindSafe(|| hook(&self.rules, scene, invocation))) {
            _ if scene.state.has_strayed() => {
                Self::undo_stray(scene, invocation, savepoint);
                Ok(())
            }
            Ok(returned) => {
                scene.state.release(savepoint);
                assert!(scene.state.is_settled(), "the game caught a panic that could not be undone");
                returned.map_err(Failure::Returned)
            }
            Err(panic) => Err(self.undo(scene, invocation, savepoint, panic)),
        }
    }

    /// Whatever came of a hook that has strayed from its window counts for nothing, since it saw too little.
    #[cold]
    fn undo_stray(scene: &mut Scene, invocation: &mut Invocation, savepoint: Savepoint) {
        let is_undone = scene.state.roll_back(savepoint).is_ok() && scene.state.is_settled();
        assert!(is_undone, "a hook that has strayed from its window could not be undone");
        (invocation.after, invocation.reply) = (AfterHook::Nothing, None);
    }

    /// If the hook cannot be undone, the panic goes on and restarts the region.
    #[cold]
    fn undo(
        &mut self,
        scene: &mut Scene,
        invocation: &mut Invocation,
        savepoint: Savepoint,
        panic: Box<dyn Any + Send>,
    ) -> Failure {
        let (Some(run), Ok(())) = (self.current.get(), scene.state.roll_back(savepoint)) else {
            resume_unwind(panic)
        };
        (invocation.after, invocation.reply) = (AfterHook::Nothing, None);
        Failure::Panicked(self.report_panic(run, &*panic))
    }

    /// Logs and counts a panic, and returns the reason to set something aside for.
    fn report_panic(&mut self, HookRun { hook, whom, kind, .. }: HookRun, panic: &dyn Any) -> String {
        self.panics += 1;
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        tracing::error!(
            hook,
            message_kind = kind,
            panic = text,
            "the game's `{hook}` panicked for {whom}, and is undone"
        );
        let reason = brief(match text {
            Some(text) => format!("the game's `{hook}` panicked: {text}"),
            None => format!("the game's `{hook}` panicked"),
        });
        self.rules.report(|| format!("{whom}: {reason}"));
        reason
    }

    /// How many hooks have been undone since this was last called.
    pub fn take_panics(&mut self) -> u64 {
        std::mem::take(&mut self.panics)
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
