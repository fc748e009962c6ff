//! Starting the game's jobs, and taking in their results.

use marchland_shared::{
    model::{ChunkRect, ClusterVersion, Content, Letter, RequestId, digest},
    protocol::node::HeldKind,
    wire,
};
use tracing::Span;

use super::{
    Actor, Now,
    parts::{JobRun, Pending, Verdict, Waiter, brief},
};
use crate::game::Result;

impl Actor {
    /// Each job starts after the next commit, so that nothing is done on behalf of a tick that a crash undoes.
    pub(super) fn start_jobs(&mut self, now: Now) {
        let (state, mut sections, mut unreadable) = (&self.scene.state, Vec::new(), Vec::new());
        for (pos, number, job) in state.jobs() {
            sections.extend(Some(pos).filter(|pos| sections.last() != Some(pos)));
            if job.not_before > now.wall_clock || !self.running_jobs.may_start((pos, number)) {
                continue;
            }
            let id = RequestId::from_bytes(digest(&wire::encode(&(state.section(pos), number))));
            let pending = Pending { kind: HeldKind::Job, id, to: job.to, json: &job.message };
            match self.triage.decide(pending, || self.hooks.why_unreadable(&job.message), now.instant) {
                Verdict::Handle => {
                    let run = self.running_jobs.start((pos, number));
                    self.commits.wait(Waiter::Job(run, job.message.clone()), Span::none());
                }
                Verdict::SetAside(reason) => unreadable.push((pos, number, id, reason)),
                Verdict::Wait => {}
            }
        }
        for (pos, number, id, reason) in unreadable {
            if let Some(job) = self.scene.state.take_job(pos, number) {
                self.driver(now).set_aside(
                    Letter { id, to: job.to, from: job.to, content: Content::Job(job.message) },
                    reason,
                );
            }
        }
        // A section with a job stays active.
        for pos in sections {
            self.scene.state.keep_loaded(ChunkRect::around(self.scene.state.size().rect(pos).min, 0));
        }
    }

    pub(super) fn finish_job(&mut self, run: JobRun, result: Result<String>, now: Now) {
        if let Some((pos, number)) = self.running_jobs.finish(run)
            && self.scene.state.owns(pos)
            && let Some(job) = self.scene.state.take_job(pos, number)
        {
            match result {
                Ok(message) => self.scene.send(job.to, job.to, Content::Message(message)),
                Err(error) if self.triage.allows(ClusterVersion::SECOND) => {
                    self.scene.send(job.to, job.to, Content::JobFailed(job.message, brief(error.to_string())))
                }
                Err(error) => self.hooks.log_error(job.to, &error, now.instant),
            }
        }
    }
}
