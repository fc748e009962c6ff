//! The threads that generate chunks, so that no tick runner has to.

mod graph;

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use marchland_shared::env::Env;
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::graph::{Graph, JobId};
use crate::{
    actor::Mail,
    game::{Draft, Error, Result, Rules, Stage},
    land::{Edits, Order},
    runner::{ActorId, Runners},
};

type OrderId = (ActorId, u64);

/// It holds no more orders than there are chunks under tickets.
pub struct Generator {
    rules: Arc<Rules>,
    runners: Arc<Runners>,
    work: Mutex<Work>,
    ready: Notify,
}

struct Work {
    graph: Graph<OrderId, Result<Arc<Draft>>>,
    orders: BTreeMap<OrderId, (JobId<OrderId>, Edits)>,
}

impl Generator {
    pub fn start(env: &Env, threads: usize, rules: Arc<Rules>, runners: Arc<Runners>) -> Arc<Self> {
        let work = Mutex::new(Work { graph: Graph::new(), orders: BTreeMap::new() });
        let this = Arc::new(Self { rules, runners, work, ready: Notify::new() });
        for thread in (0..threads).filter(|_| this.rules.stages > 0) {
            env.spawn_dedicated(format!("generator {thread}"), this.clone().run(env.clone()));
        }
        this
    }

    pub fn update(&self, actor: ActorId, orders: Vec<Order>, cancelled: Vec<u64>) {
        let Work { graph, orders: open } = &mut *self.work.lock();
        for Order { number, world, chunk, awaited, distance, edits } in orders {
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
        let Work { graph, orders } = &mut *self.work.lock();
        orders
            .extract_if((actor, 0)..=(actor, u64::MAX), |_, _| true)
            .for_each(|(_, (id, _))| graph.cancel(id));
    }

    async fn run(self: Arc<Self>, env: Env) {
        while !env.has_ended() {
            if self.step().is_none() {
                self.ready.notified().await;
            }
        }
    }

    /// `None` if there is nothing to do.
    fn step(&self) -> Option<()> {
        let mut work = self.work.lock();
        let (id, inputs) = work.graph.start()?;
        let edits =
            id.order.and_then(|order| work.orders.get_mut(&order)).map(|(_, edits)| std::mem::take(edits));
        if work.graph.has_ready() {
            self.ready.notify_one();
        }
        drop(work);

        let JobId { world, chunk, stage: number, order } = id;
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
            generated.unwrap_or_else(|_| Err(Error::refuse(format!("generating chunk {chunk} panicked"))))
        });

        let mut work = self.work.lock();
        let Some(order) = order else {
            work.graph.finish(id, draft.map(Arc::new));
            return Some(());
        };
        if work.orders.remove(&order).is_some() {
            work.graph.cancel(id);
            drop(work);
            self.runners.metrics.generated.inc();
            self.runners.post(order.0, Mail::Generated(chunk, order.1, draft));
        }
        Some(())
    }
}
