//! Running the tasks that are due.

use marchland_shared::{
    model::{ClusterVersion, Letter, Recipient, RequestId, Task, digest},
    protocol::node::HeldKind,
    wire,
};

use super::{
    Actor, Now,
    parts::{Pending, Verdict},
};
use crate::{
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

impl Actor {
    /// Runs an entity's tasks that are due. Returns false if the entity is no longer in the world afterwards.
    pub(super) fn run_tasks(&mut self, key: EntityKey, now: Now) -> bool {
        let (to, subject) = (self.scene.state[key].id.into(), Subject::Entity(key));
        while let Some(task) = self.scene.state.due_task(key).filter(|_| !self.has_too_much_unsent(subject)) {
            let pending @ Pending { id, .. } = pending(to, task);
            match self.decide(Some(subject), pending, now) {
                Verdict::Wait => break,
                Verdict::SetAside(reason) => {
                    let task = self.scene.state.remove_task(key, 0);
                    self.set_aside(as_letter(id, to, task), reason);
                }
                Verdict::Handle => {
                    let (task, next_run) = self.scene.state.take_due_task(key);
                    let hook = Hook::Message(id, &task.message);
                    if let Some(reason) = self.run_and_log(subject, Some(task.from), hook, now) {
                        next_run.map(|place| self.scene.state.remove_task(key, place));
                        if let Some(task) = self.set_aside_task(id, to, task, reason, now) {
                            self.scene.state.put_back_task(key, task);
                        }
                    }
                }
            }
            if !self.is_in_the_world(key) {
                return false;
            }
        }
        true
    }

    /// Runs the tasks of locations, or of the global region, that are due.
    pub(super) fn run_timers(&mut self, now: Now) {
        let (global, mut blocked) = (self.scene.state.is_global(), Vec::new());
        let reach = if global { 0.0 } else { self.scene.declared.manifest.reach.into() };
        for (pos, key) in self.scene.state.due_timers(reach) {
            let Some((at, task)) = self.scene.state.timer(pos, &key).filter(|(at, _)| !blocked.contains(at))
            else {
                continue;
            };
            let subject = if global { Subject::Global } else { Subject::Place(at) };
            let pending @ Pending { id, to, .. } = pending(self.scene.recipient(subject), task);
            match self.decide(Some(subject), pending, now) {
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
                    if let Some(reason) = self.run_and_log(subject, Some(task.from), hook, now) {
                        next_run.map(|key| self.scene.state.put_note(pos, key, None));
                        if let Some(task) = self.set_aside_task(id, to, task, reason, now) {
                            self.scene.state.put_note(pos, key, Some(Note::Timer(at, task.into())));
                            blocked.push(at);
                        }
                    }
                }
            }
        }
    }

    /// Sets aside a task whose hook has panicked. Before cluster version 2 the store cannot do that, so the task is
    /// blamed and returned, to wait in its schedule.
    fn set_aside_task(
        &mut self,
        id: RequestId,
        to: Recipient,
        task: Task,
        reason: String,
        now: Now,
    ) -> Option<Task> {
        if self.triage.allows(ClusterVersion::SECOND) {
            self.set_aside(as_letter(id, to, task), reason);
            return None;
        }
        self.triage.blame(Culprit::Message(id), reason, now.instant);
        Some(task)
    }
}
