//! The store in a database that all coordinators share.
//!
//! The rules run here, on the rows that they have asked for. The database is only an [`Engine`], and four things make it as
//! safe as the embedded store:
//!
//! 1. Every write first locks the *head*, a row that numbers the writes. So writes have one order, and nothing that one
//!    has read can change before it commits.
//! 2. Nothing is answered until it is replicated. A primary can show a commit that no standby has, so reads wait too.
//! 3. The database itself ends a transaction that stalls, so that a frozen coordinator does not keep the lock.
//! 4. A database that lacks a write which it has acknowledged is not used. See [`history`].

mod database;
mod engine;
mod fetched;
mod history;
mod model;
mod postgres;
mod scan;
mod session;
mod writer;

use std::{sync::Arc, time::Instant};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use marchland_shared::{
    env::Env,
    model::{ClusterId, CoordinatorId, SectionSize, StoreIndex},
    protocol::{
        Fault,
        store::{Command, Marks, Reply},
    },
};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use self::{
    database::{Database, LIMIT, PATIENCE},
    fetched::Fetched,
    history::Head,
    scan::SCAN_LIMIT,
    session::{Fetch, Session},
    writer::{Queued, Writer},
};
pub use self::{
    engine::{Access, Engine, EngineError, Wanted},
    model::{Mishap, ModelDatabase},
    postgres::{Postgres, PostgresOptions, PostgresUrl},
    scan::Scan,
};
use super::{full_scan::ScanPage, restore};
use crate::disk::{self, DiskError, Key, Read, Rows};

const QUEUE: usize = 8192;

#[derive(Clone)]
pub struct External {
    database: Arc<Database>,
    commands: mpsc::Sender<Queued>,
    /// When the database last answered the writer.
    writer_heard: Arc<Mutex<Option<Instant>>>,
}

fn damaged(error: DiskError) -> Fault {
    tracing::error!("the database is damaged: {error}");
    Fault::StoreDown(format!("it is damaged: {error}"))
}

impl External {
    /// It serves nothing until it has [learnt](Self::learn) of its cluster.
    pub fn start(env: &Env, id: CoordinatorId, engine: Arc<dyn Engine>) -> Self {
        let (database, (commands, queue)) =
            (Arc::new(Database::new(env.clone(), engine)), mpsc::channel(QUEUE));
        let writer_heard = Arc::<Mutex<_>>::default();
        env.spawn_dedicated("store", Writer::new(id, database.clone(), writer_heard.clone()).run(queue));
        Self { database, commands, writer_heard }
    }

    /// A scan of whatever cluster's world a database holds, with no check that it is the latest.
    pub async fn scan_any(env: &Env, engine: Arc<dyn Engine>) -> Result<Scan, EngineError> {
        let terms = Database::new(env.clone(), engine).terms(Access::Read, SCAN_LIMIT, SCAN_LIMIT);
        Ok(Scan::new(Session::begin(terms, &Wanted::default()).await?.0))
    }

    /// From now on, the database must be this cluster's, and must hold these writes.
    pub fn learn(&self, cluster: ClusterId, marks: Marks) {
        self.database.history.learn(&Head { cluster, marks });
    }

    /// The writes that this coordinator knows to be replicated.
    pub async fn marks(&self) -> Marks {
        self.database.history.known().await.marks
    }

    pub fn trouble(&self) -> Option<String> {
        self.database.health().borrow().failure.as_ref().map(ToString::to_string)
    }

    /// Returns when the database next begins or ceases to fail.
    pub async fn next_change(&self) {
        let _ = self.database.health().changed().await;
    }

    /// Returns, with the cause, if the database turns this coordinator away before it has ever served it.
    pub async fn refused_at_the_start(&self) -> String {
        let mut health = self.database.health();
        let is_refused =
            |it: &database::Health| !it.has_answered && matches!(it.failure, Some(EngineError::Refused(_)));
        let refusal = health.wait_for(is_refused).await.ok().and_then(|health| health.failure.clone());
        refusal.map(|why| why.to_string()).unwrap_or_default()
    }

    /// Gives up once the database has been silent for a while. The command may yet apply.
    pub(super) async fn execute(&self, command: Command) -> Result<Reply, Fault> {
        let (env, mut reply) = (&self.database.env, std::pin::pin!(self.await_reply(command)));
        let mut deadline = env.now() + PATIENCE;
        while deadline > env.now() {
            if let Some(reply) = env.timeout_at(deadline, &mut reply).await {
                return reply;
            }
            deadline = self.writer_heard.lock().map_or(deadline, |heard| heard + PATIENCE);
        }
        Err(Fault::StoreDown(self.trouble().unwrap_or("it does not answer, or waits for its standby".into())))
    }

    /// Waits for as long as the transaction's own limits allow.
    pub(super) async fn await_reply(&self, command: Command) -> Result<Reply, Fault> {
        let (reply, answer) = oneshot::channel();
        self.commands.try_send((command, reply)).map_err(|_| Fault::Busy)?;
        answer.await.map_err(|_| Fault::Busy)?
    }

    pub(super) async fn read<T: Send>(
        &self,
        needs: Vec<Key>,
        rule: impl Fn(&dyn Rows, StoreIndex) -> disk::Result<T> + Send + Sync,
    ) -> Result<T, Fault> {
        let read = || async {
            let mut rows = Fetched::default();
            needs.iter().for_each(|key| drop(rows.bytes(key)));
            drop(rule(&rows, StoreIndex(0)));
            let wanted = rows.take_wanted().next().unwrap_or_default();
            let terms = self.database.terms(Access::Read, LIMIT, PATIENCE);
            let (mut session, head, answer) = self.database.begin(terms, &wanted).await?;
            rows.add(wanted, answer);
            let found = session.run(&mut rows, Fetch::APage, |rows| rule(rows, head.marks.index())).await?;
            session.confirm().await?;
            self.database.history.learn(&head);
            Ok(found)
        };
        self.database.attempt(read).await?.map_err(damaged)
    }

    pub(super) async fn full_scan(
        &self,
        size: SectionSize,
    ) -> Result<BoxStream<'static, Result<ScanPage, Fault>>, Fault> {
        let begin = || async {
            let terms = self.database.terms(Access::Read, SCAN_LIMIT, 2 * LIMIT);
            let mut scan = Scan::new(self.database.begin(terms, &Wanted::default()).await?.0);
            Ok((!scan.read(restore::is_under_way).await?).then_some(scan))
        };
        let scan = self.database.attempt(begin).await?.ok_or(Fault::Restoring)?;
        let pages = stream::try_unfold(scan, move |mut scan| async move {
            let page = scan.next_page(size).await.map_err(|error| Fault::StoreDown(error.to_string()))?;
            Ok(page.map(|page| (page, scan)))
        });
        Ok(pages.boxed())
    }
}
