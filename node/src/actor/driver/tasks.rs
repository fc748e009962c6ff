//! Running the tasks that are due, and setting aside what cannot be handled.

use marchland_shared::{
    model::{Aside, ClusterVersion, Letter, Recipient, RequestId, Task, digest, message_kind},
    protocol::{node::HeldKind, store::Change},
    wire,
};

use super::{Driver, Errand};
use crate::{
    actor::parts::{Pending, UNKNOWN_SUBJECT, Verdict},
    game::{Hook, Subject},
    poison::Culprit,
    state::{EntityKey, Note},
};

/// The id is a digest, so that it is the same after a restart, when the task may be due at another tick.
fn pending(to: Recipient, task: &Task) -> Pending<'_> {
    let id = RequestId::from_bytes(digest(&wire::encode(&(to, &task.name, &task.message))));
    Pending { kind: HeldKind::Task, id, to, json: &task.message }
}

fn as_letter(id: RequestId, to: Recipient, task: Task) -> Letter {
    Letter { id, to, from: task.from, content: task.into_content() }
}

impl Driver<'_> {
    /// Runs an entity's tasks that are due. Returns false if its tick cannot follow at once.
    pub(super) fn run_tasks(&mut self, key: EntityKey) -> bool {
        let (entity, subject) = (self.scene.state[key].id, Subject::Entity(key));
        let to = entity.into();
        while let Some(task) =
            self.scene.state.due_task(key).filter(|_| !self.scene.has_too_much_unsent(subject))
        {
            let pending @ Pending { id, .. } = pending(to, task);
            match self.decide(subject, pending) {
                Verdict::Wait => break,
                Verdict::SetAside(reason) => {
                    let task = self.scene.state.remove_task(key, 0);
                    self.set_aside(as_letter(id, to, task), reason);
                }
                Verdict::Handle => {
                    let (task, next_run) = self.scene.state.take_due_task(key);
                    let (hook, random) = (Hook::Message(id, &task.message), self.scene.copy_random());
                    let panicked = self.run_and_log(subject, Some(task.from), hook);
                    if self.scene.state.take_strayed() {
                        next_run.map(|place| self.scene.state.remove_task(key, place));
                        self.scene.state.put_back_task(key, task);
                        self.repeat_after_the_pass(entity, random);
                        return false;
                    } else if let Some(reason) = panicked {
                        next_run.map(|place| self.scene.state.remove_task(key, place));
                        if let Some(task) = self.set_aside_task(id, to, task, reason) {
                            self.scene.state.put_back_task(key, task);
                        }
                    }
                }
            }
            if !self.is_in_the_world(key) {
                return false;
            } else if !self.scene.state.has_room_for_any_hook(key) {
                self.run_errand(Errand::FinishTick(entity));
                return false;
            }
        }
        true
    }

    /// Runs the tasks of locations, or of the global region, that are due.
    pub fn run_timers(&mut self) {
        let (global, mut blocked) = (self.scene.state.is_global(), Vec::new());
        let reach = if global { 0.0 } else { self.scene.declared.manifest.reach.into() };
        for (pos, key) in self.scene.state.due_timers(reach) {
            let Some((at, task)) = self.scene.state.timer(pos, &key).filter(|(at, _)| !blocked.contains(at))
            else {
                continue;
            };
            let subject = if global { Subject::Global } else { Subject::Place(at) };
            let pending @ Pending { id, to, .. } = pending(self.scene.recipient(subject), task);
            match self.decide(subject, pending) {
                Verdict::Wait => blocked.push(at),
                Verdict::SetAside(reason) => {
                    let task = task.clone();
                    self.scene.state.put_note(pos, key, None);
                    self.set_aside(as_letter(id, to, task), reason);
                }
                Verdict::Handle => {
                    let Some((task, next_run)) = self.scene.state.take_timer(pos, key.clone()) else {
                        continue;
                    };
                    let hook = Hook::Message(id, &task.message);
                    if let Some(reason) = self.run_and_log(subject, Some(task.from), hook) {
                        next_run.map(|key| self.scene.state.put_note(pos, key, None));
                        if let Some(task) = self.set_aside_task(id, to, task, reason) {
                            self.scene.state.put_note(pos, key, Some(Note::Timer(at, task.into())));
                            blocked.push(at);
                        }
                    }
                }
            }
        }
    }

    pub fn decide(&self, subject: Subject, pending: Pending) -> Verdict {
        let why_unreadable = || match self.knows(subject) {
            true => self.hooks.why_unreadable(pending.json),
            false => Some(UNKNOWN_SUBJECT.into()),
        };
        self.triage.decide(pending, why_unreadable, self.now.instant)
    }

    /// Has the next commit keep a letter for an operator, under a new id.
    pub fn set_aside(&mut self, letter: Letter, reason: String) {
        self.triage.forget(letter.id);
        self.run_errand(Errand::AcquitOnceCommitted(Culprit::Message(letter.id)));
        let letter = Letter { id: RequestId::from_bytes(self.scene.uuid()), ..letter };
        let (to, kind) = (letter.to, message_kind(letter.content.message().unwrap_or_default()));
        tracing::error!(letter = %letter.id, message_kind = kind, "a message for {to} is set aside: {reason}");
        self.hooks.rules().report(|| format!("a message for {to} is set aside: {reason}"));
        self.scene.state.log_anywhere(Change::SetAside(Aside { letter, reason }));
        self.run_errand(Errand::HurryCommit);
    }

    /// Sets aside a task whose hook has panicked. Before cluster version 2 the store cannot do that, so the task is
    /// blamed and returned, to wait in its schedule.
    fn set_aside_task(&mut self, id: RequestId, to: Recipient, task: Task, reason: String) -> Option<Task> {
        if self.triage.allows(ClusterVersion::SECOND) {
            self.set_aside(as_letter(id, to, task), reason);
            return None;
        }
        self.triage.blame(Culprit::Message(id), reason, self.now.instant);
        Some(task)
    }
}
