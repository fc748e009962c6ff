//! The threads that generate chunks, so that no tick runner has to.

mod graph;

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use marchland_shared::{env::Env, model::ChunkPos};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, oneshot};

use self::graph::{Graph, JobId};
use crate::{
    actor::Event,
    game::{ErrorKind, GeneratedChunk, Result, Rules, Stage},
    runner::{ActorId, Runners},
    state::{Edits, TerrainOrder},
};

/// Who has ordered a chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Customer {
    Actor(ActorId),
    /// One call of [`Generator::generate_all`], by its number.
    Copy(u64),
}

type OrderId = (Customer, u64);

/// The orders of one call of [`Generator::generate_all`].
struct Gathering {
    chunks: Vec<(ChunkPos, GeneratedChunk)>,
    awaited: usize,
    /// Dropped when the last has come.
    done: Option<oneshot::Sender<()>>,
}

/// While more chunks are on their way, runners are woken for those that are ready no more often than this.
const WAKE_EVERY: Duration = Duration::from_millis(2);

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
    gatherings: BTreeMap<u64, Gathering>,
    last_gathering: u64,
    last_wake: Instant,
}

impl Generator {
    pub fn start(env: &Env, threads: usize, rules: Arc<Rules>, runners: Arc<Runners>) -> Arc<Self> {
        let work = Mutex::new(Work {
            graph: Graph::new(),
            orders: BTreeMap::new(),
            running: BTreeMap::new(),
            started: 0,
            gatherings: BTreeMap::new(),
            last_gathering: 0,
            last_wake: env.now(),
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
        self.order(Customer::Actor(actor), orders);
        let Work { graph, orders: open, .. } = &mut *self.work.lock();
        let cancelled =
            cancelled.into_iter().filter_map(|number| open.remove(&(Customer::Actor(actor), number)));
        cancelled.for_each(|(id, _)| graph.cancel(id));
    }

    fn order(&self, customer: Customer, orders: Vec<TerrainOrder>) {
        let mut orders = orders.into_iter().peekable();
        // A few at a time, so that a large order keeps nobody else from the lock for long.
        while orders.peek().is_some() {
            let mut work = self.work.lock();
            for TerrainOrder { number, world, chunk, awaited, distance, edits } in orders.by_ref().take(1024)
            {
                let id =
                    JobId { world, chunk, stage: self.rules.stages - 1, order: Some((customer, number)) };
                work.graph.order(id, (Reverse(awaited), distance));
                work.orders.insert((customer, number), (id, edits));
            }
            MutexGuard::unlock_fair(work);
            self.ready.notify_one();
        }
    }

    pub fn cancel_all(&self, actor: ActorId) {
        self.cancel_orders_of(Customer::Actor(actor));
    }

    fn cancel_orders_of(&self, customer: Customer) {
        let Work { graph, orders, .. } = &mut *self.work.lock();
        orders
            .extract_if((customer, 0)..=(customer, u64::MAX), |_, _| true)
            .for_each(|(_, (id, _))| graph.cancel(id));
    }

    /// Returns the chunks that are ready by the deadline. Those that fail are left out.
    pub async fn generate_all(
        &self,
        orders: Vec<TerrainOrder>,
        deadline: Instant,
    ) -> Vec<(ChunkPos, GeneratedChunk)> {
        let ((done, all_ready), awaited) = (oneshot::channel(), orders.len());
        let number = {
            let Work { gatherings, last_gathering, .. } = &mut *self.work.lock();
            *last_gathering += 1;
            gatherings.insert(
                *last_gathering,
                Gathering { chunks: Vec::new(), awaited, done: (awaited > 0).then_some(done) },
            );
            *last_gathering
        };
        self.order(Customer::Copy(number), orders);
        self.env.timeout_at(deadline, all_ready).await;
        self.cancel_orders_of(Customer::Copy(number));
        self.work.lock().gatherings.remove(&number).map(|gathering| gathering.chunks).unwrap_or_default()
    }

    async fn run(self: Arc<Self>) {
        while !self.env.has_ended() {
            match self.step() {
                None => {
                    self.runners.wake_for_mail();
                    self.ready.notified().await;
                }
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
        if work.orders.remove(&order).is_none() {
            return;
        }
        work.graph.cancel(id);
        self.runners.metrics.generated.inc();
        match order {
            (Customer::Actor(actor), number) => {
                let now = self.env.now();
                let wakes = now - work.last_wake >= WAKE_EVERY;
                if wakes {
                    work.last_wake = now;
                }
                drop(work);
                self.runners.post_quietly(actor, Event::Generated(id.chunk, number, draft));
                wakes.then(|| self.runners.wake_for_mail());
            }
            (Customer::Copy(number), _) => {
                let Some(gathering) = work.gatherings.get_mut(&number) else { return };
                gathering.chunks.extend(draft.ok().map(|generated| (id.chunk, generated)));
                gathering.awaited -= 1;
                gathering.done.take_if(|_| gathering.awaited == 0);
            }
        }
    }
}
