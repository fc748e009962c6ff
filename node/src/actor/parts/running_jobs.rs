//! Which of a region's jobs are running.

use std::collections::BTreeMap;

use marchland_shared::model::SectionPos;

/// How many jobs one region runs at a time. This is a small share of the node's threads for jobs.
const JOBS: usize = 8;

/// One start of a job. A job's own number will not do: it is used again, and a section can leave and come back while
/// its job runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobRun(u64);

/// The jobs whose results an actor awaits, each by its section and its number there.
#[derive(Default)]
pub struct RunningJobs {
    jobs: BTreeMap<JobRun, (SectionPos, u64)>,
    last: JobRun,
}

impl RunningJobs {
    pub fn may_start(&self, job: (SectionPos, u64)) -> bool {
        self.jobs.len() < JOBS && self.jobs.values().all(|running| *running != job)
    }

    pub fn start(&mut self, job: (SectionPos, u64)) -> JobRun {
        self.last.0 += 1;
        self.jobs.insert(self.last, job);
        self.last
    }

    /// `None` if the run has been abandoned.
    pub fn finish(&mut self, run: JobRun) -> Option<(SectionPos, u64)> {
        self.jobs.remove(&run)
    }

    pub fn abandon(&mut self, is_leaving: impl Fn(SectionPos) -> bool) {
        self.jobs.retain(|_, (pos, _)| !is_leaving(*pos));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_result_of_an_abandoned_run_is_not_taken_for_a_later_job_with_the_same_number() {
        let (mut jobs, job) = (RunningJobs::default(), (SectionPos { x: 1, z: 0 }, 0));
        let abandoned = jobs.start(job);
        assert!(!jobs.may_start(job));
        jobs.abandon(|pos| pos == job.0);
        assert!(jobs.may_start(job));
        let later = jobs.start(job);
        assert_eq!([abandoned, later, later].map(|run| jobs.finish(run)), [None, Some(job), None]);
    }
}
