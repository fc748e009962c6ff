//! The threads that generate chunks, so that no tick runner has to.

mod graph;

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use marchland_shared::env::Env;
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::graph::{Graph, JobId};
use crate::{
    actor::Event,
    game::{ErrorKind, GeneratedChunk, Result, Rules, Stage},
    runner::{ActorId, Runners},
    state::{Edits, TerrainOrder},
};

type OrderId = (ActorId, u64);

const WATCH_EVERY: Duration = Duration::from_millis(500);
/// A stage that the watchdog sees this many times is hung.
const HUNG_AFTER: u32 = 20;

/// The threads that generate terrain. It holds no more orders than there are chunks under tickets.
pub struct Generator {
    env: Env,
    rules: Arc<Rules>,
    runners: Arc<Runners>,
    work: Mutex<Work>,
    ready: Notify,
}

struct Work {
    graph: Graph<OrderId, Result<Arc<GeneratedChunk>>>,
    orders: BTreeMap<OrderId, (JobId<OrderId>, Edits)>,
    /// The stages that threads are making, by the number of each start, with how often the watchdog has seen them.
    running: BTreeMap<u64, (JobId<OrderId>, u32)>,
    started: u64,
}

impl Generator {
    pub fn start(env: &Env, threads: usize, rules: Arc<Rules>, runners: Arc<Runners>) -> Arc<Self> {
        let work = Mutex::new(Work {
            graph: Graph::new(),
            orders: BTreeMap::new(),
            running: BTreeMap::new(),
            started: 0,
        });
        let this = Arc::new(Self { env: env.clone(), rules, runners, work, ready: Notify::new() });
        (0..threads).filter(|_| this.rules.stages > 0).for_each(|_| this.spawn());
        this
    }

    fn spawn(self: &Arc<Self>) {
        self.env.spawn_dedicated("generator", self.clone().run());
    }

    /// Returns when a stage has hung. It has then failed, and its thread is replaced.
    pub async fn watch(self: &Arc<Self>) {
        loop {
            self.env.sleep(WATCH_EVERY).await;
            let mut work = self.work.lock();
            work.running.values_mut().for_each(|(_, looks)| *looks += 1);
            let hung = work.running.extract_if(.., |_, (_, looks)| *looks >= HUNG_AFTER).next();
            drop(work);
            if let Some((_, (id, _))) = hung {
                self.finish(id, Err(ErrorKind::Other.because(format!("generating chunk {} hung", id.chunk))));
                return self.spawn();
            }
        }
    }

    pub fn update(&self, actor: ActorId, orders: Vec<TerrainOrder>, cancelled: Vec<u64>) {
        let Work { graph, orders: open, .. } = &mut *self.work.lock();
        for TerrainOrder { number, world, chunk, awaited, distance, edits } in orders {
            let id = JobId { world, chunk, stage: self.rules.stages - 1, order: Some((actor, number)) };
            graph.order(id, (Reverse(awaited), distance));
            open.insert((actor, number), (id, edits));
        }
        cancelled
            .into_iter()
            .filter_map(|number| open.remove(&(actor, number)))
            .for_each(|(id, _)| graph.cancel(id));
        self.ready.notify_one();
    }

    pub fn cancel_all(&self, actor: ActorId) {
        let Work { graph, orders, .. } = &mut *self.work.lock();
        orders
            .extract_if((actor, 0)..=(actor, u64::MAX), |_, _| true)
            .for_each(|(_, (id, _))| graph.cancel(id));
    }

    async fn run(self: Arc<Self>) {
        while !self.env.has_ended() {
            match self.step() {
                None => self.ready.notified().await,
                Some(true) => {}
                Some(false) => return,
            }
        }
    }

    /// `None` if there is nothing to do, and false if this thread has been replaced meanwhile.
    fn step(&self) -> Option<bool> {
        let mut work = self.work.lock();
        let (id, inputs) = work.graph.start()?;
        let edits =
            id.order.and_then(|order| work.orders.get_mut(&order)).map(|(_, edits)| std::mem::take(edits));
        if work.graph.has_ready() {
            self.ready.notify_one();
        }
        work.started += 1;
        let start = work.started;
        work.running.insert(start, (id, 0));
        drop(work);
        let JobId { world, chunk, stage: number, .. } = id;
        let draft = inputs.into_iter().collect::<Result<_>>().and_then(|earlier| {
            let stage = Stage {
                seed: self.rules.seed,
                world,
                chunk,
                number,
                earlier,
                edits: edits.unwrap_or_default(),
            };
            let generated = catch_unwind(AssertUnwindSafe(|| self.rules.logic.generate(&stage)));
            generated.unwrap_or_else(|_| {
                Err(ErrorKind::Other.because(format!("generating chunk {chunk} panicked")))
            })
        });

        let in_time = self.work.lock().running.remove(&start).is_some();
        if in_time {
            self.finish(id, draft);
        }
        Some(in_time)
    }

    fn finish(&self, id: JobId<OrderId>, draft: Result<GeneratedChunk>) {
        let mut work = self.work.lock();
        let Some(order) = id.order else { return work.graph.finish(id, draft.map(Arc::new)) };
        if work.orders.remove(&order).is_some() {
            work.graph.cancel(id);
            drop(work);
            self.runners.metrics.generated.inc();
            self.runners.post(order.0, Event::Generated(id.chunk, order.1, draft));
        }
    }
}
