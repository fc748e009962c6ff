//! Starting the game's jobs, and taking in their results.

use marchland_shared::{
    model::{ChunkRect, ClusterVersion, Content, RequestId, SectionPos, digest},
    protocol::node::HeldKind,
    wire,
};
use tracing::Span;

use super::{
    Actor, Now,
    commits::{Phase, Waiter},
    hooks::brief,
    triage::Triage,
};
use crate::{
    game::Result,
    land::{Name, Note},
};

/// Off-tick jobs that one region runs at a time: a small share of the node's threads for them.
const JOBS: usize = 8;

impl Actor {
    /// Each starts after the next commit, so that nothing is done for a tick that a crash undoes.
    pub(super) fn start_jobs(&mut self, now: Now) {
        let (land, mut waiting, mut unreadable) = (&self.scene.land, Vec::new(), Vec::new());
        for (pos, number, job) in land.jobs() {
            waiting.extend(Some(pos).filter(|pos| waiting.last() != Some(pos)));
            if job.not_before > now.wall_clock
                || self.jobs.len() >= JOBS
                || self.jobs.contains(&(pos, number))
            {
                continue;
            }
            let id = RequestId::from_bytes(digest(&wire::encode(&(land.section(pos), number))));
            match self.triage(None, HeldKind::Job, id, job.to, &job.message, now) {
                Triage::Handle => {
                    self.jobs.insert((pos, number));
                    let start = Waiter::Job(pos, number, job.message.clone());
                    self.next.waiters.push((start, Phase::committing(Span::none())));
                }
                Triage::SetAside(reason) => unreadable.push((pos, number, id, reason)),
                Triage::Wait => {}
            }
        }
        for (pos, number, id, reason) in unreadable {
            if let Some(Note::Job(job)) = self.scene.land.put_note(pos, Name::Job(number), None) {
                self.set_aside(id, job.to, job.to, Content::Job(job.message), reason);
            }
        }
        for pos in waiting {
            self.scene.land.hold(ChunkRect::around(self.scene.land.size.rect(pos).min, 0));
        }
    }

    pub(super) fn finish_job(&mut self, pos: SectionPos, number: u64, result: Result<String>, now: Now) {
        if self.jobs.remove(&(pos, number))
            && self.scene.land.holds(pos)
            && let Some(Note::Job(job)) = self.scene.land.put_note(pos, Name::Job(number), None)
        {
            match result {
                Ok(message) => self.enqueue(job.to, job.to, Content::Message(message)),
                Err(error) if self.terms.allow(ClusterVersion::SECOND) => {
                    self.enqueue(job.to, job.to, Content::JobFailed(job.message, brief(error.to_string())))
                }
                Err(error) => self.complain(job.to, &error, now),
            }
        }
    }
}
