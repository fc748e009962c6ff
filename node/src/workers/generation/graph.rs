//! Which stage of which chunk to make next. Pure.
//!
//! A stage needs the stage before it of its own chunk and of the eight around. It reads those and
//! writes only its own, so any two that are ready can run at once. Each job counts those that need it,
//! and goes when the last does. So cancelling an order strands nothing and stops nothing else.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use marchland_shared::model::{ChunkPos, ChunkRect, WorldName};

/// `order` is set for a last stage, which belongs to whoever ordered it. Earlier stages are shared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobId<O> {
    pub chunk: ChunkPos,
    pub stage: u8,
    pub world: WorldName,
    pub order: Option<O>,
}

impl<O: Copy> JobId<O> {
    fn inputs(self) -> impl Iterator<Item = Self> {
        let around = move |stage| {
            ChunkRect::around(self.chunk, 1).chunks().map(move |chunk| Self {
                chunk,
                stage,
                order: None,
                ..self
            })
        };
        self.stage.checked_sub(1).into_iter().flat_map(around)
    }
}

/// The lowest goes first: most awaited, and then nearest.
pub type Rank = (Reverse<u32>, u32);

enum State<O, T> {
    /// The job has not finished. These jobs wait for it.
    Waiting(Vec<JobId<O>>),
    Done(T),
}

struct Job<O, T> {
    holders: u32,
    rank: Rank,
    started: bool,
    state: State<O, T>,
}

pub struct Graph<O, T> {
    jobs: BTreeMap<JobId<O>, Job<O, T>>,
    /// Later stages first within a rank, so that what is begun is finished.
    ready: BTreeSet<(Rank, Reverse<u8>, JobId<O>)>,
}

impl<O: Copy + Ord, T: Clone> Graph<O, T> {
    pub fn new() -> Self {
        Self { jobs: BTreeMap::new(), ready: BTreeSet::new() }
    }

    pub fn order(&mut self, id: JobId<O>, rank: Rank) {
        if let Some(job) = self.jobs.get_mut(&id) {
            job.holders += 1;
            return self.hurry(id, rank);
        }
        self.jobs.insert(id, Job { holders: 1, rank, started: false, state: State::Waiting(Vec::new()) });
        for input in id.inputs() {
            self.order(input, rank);
            if let Some(Job { state: State::Waiting(dependents), .. }) = self.jobs.get_mut(&input) {
                dependents.push(id);
            }
        }
        self.offer(id);
    }

    fn hurry(&mut self, id: JobId<O>, rank: Rank) {
        let Some(job) = self.jobs.get_mut(&id).filter(|job| rank < job.rank && !job.started) else { return };
        self.ready.remove(&(std::mem::replace(&mut job.rank, rank), Reverse(id.stage), id));
        id.inputs().for_each(|input| self.hurry(input, rank));
        self.offer(id);
    }

    fn output(&self, id: JobId<O>) -> Option<&T> {
        if let State::Done(output) = &self.jobs.get(&id)?.state { Some(output) } else { None }
    }

    fn offer(&mut self, id: JobId<O>) {
        if let Some(job) = self.jobs.get(&id).filter(|job| !job.started)
            && id.inputs().all(|input| self.output(input).is_some())
        {
            self.ready.insert((job.rank, Reverse(id.stage), id));
        }
    }

    pub fn cancel(&mut self, id: JobId<O>) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.holders -= 1;
        if job.holders == 0
            && let Some(Job { rank, state: State::Waiting(_), .. }) = self.jobs.remove(&id)
        {
            self.ready.remove(&(rank, Reverse(id.stage), id));
            id.inputs().for_each(|input| self.cancel(input));
        }
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// The next job and its inputs. After a last stage, [cancel](Self::cancel) it.
    pub fn start(&mut self) -> Option<(JobId<O>, Vec<T>)> {
        let (.., id) = self.ready.pop_first()?;
        self.jobs.get_mut(&id)?.started = true;
        Some((id, id.inputs().filter_map(|input| self.output(input).cloned()).collect()))
    }

    /// Takes a job's output. The job may have been cancelled meanwhile, and even ordered again.
    pub fn finish(&mut self, id: JobId<O>, output: T) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.started = true;
        self.ready.remove(&(job.rank, Reverse(id.stage), id));
        if let State::Waiting(dependents) = std::mem::replace(&mut job.state, State::Done(output)) {
            id.inputs().for_each(|input| self.cancel(input));
            dependents.into_iter().for_each(|dependent| self.offer(dependent));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn last(x: i32, stage: u8, order: usize) -> JobId<usize> {
        JobId { chunk: ChunkPos { x, z: 0 }, stage, world: WorldName::new("w"), order: Some(order) }
    }

    /// Returns the order that it completes, if any.
    fn complete(graph: &mut Graph<usize, u8>, (id, inputs): (JobId<usize>, Vec<u8>)) -> Option<usize> {
        assert_eq!(inputs, if id.stage == 0 { vec![] } else { vec![id.stage - 1; 9] });
        if id.order.is_some() {
            graph.cancel(id)
        } else {
            graph.finish(id, id.stage)
        }
        id.order
    }

    #[test]
    fn the_most_awaited_goes_first_and_then_the_nearest_and_shared_stages_run_once() {
        let mut graph = Graph::new();
        for (x, awaited, distance) in [(0, 1, 5), (1, 1, 2), (2, 4, 9)] {
            graph.order(last(x, 1, x as usize), (Reverse(awaited), distance));
        }
        let ran: Vec<_> = std::iter::from_fn(|| graph.start().map(|job| complete(&mut graph, job))).collect();
        assert_eq!(ran.iter().flatten().collect::<Vec<_>>(), [&2, &1, &0]);
        assert_eq!((ran.len(), ran[9]), (3 + 5 * 3, Some(2)));
    }

    proptest! {
        #[test]
        fn cancelling_halfway_strands_nothing_and_the_rest_still_runs(
            steps in proptest::collection::vec((0..6u8, 0..5i32), 0..200),
        ) {
            let (mut graph, mut open, mut running) = (Graph::new(), BTreeMap::new(), Vec::new());
            for (number, (step, x)) in steps.into_iter().enumerate() {
                match step {
                    0 => graph.order(*open.entry(number).or_insert(last(x, 2, number)), (Reverse(1), x.unsigned_abs())),
                    1 => open.pop_first().into_iter().for_each(|(_, id)| graph.cancel(id)),
                    2 | 3 => running.extend(graph.start()),
                    _ => _ = running.pop().and_then(|job| open.remove(&complete(&mut graph, job)?)),
                }
            }
            while let Some(job) = running.pop().or_else(|| graph.start()) {
                complete(&mut graph, job).map(|order| open.remove(&order));
            }
            prop_assert!(open.is_empty() && graph.jobs.is_empty());
        }
    }
}
