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

use std::{sync::Arc, time::Duration};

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
use tokio::sync::{mpsc, oneshot};

use self::{
    database::{Database, LIMIT},
    fetched::Fetched,
    history::Head,
    scan::SCAN_LIMIT,
    session::Session,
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
/// A node is told this soon that the database is the trouble, and so does not give its regions up.
const ANSWER_LIMIT: Duration = Duration::from_millis(1500);

#[derive(Clone)]
pub struct External {
    database: Arc<Database>,
    commands: mpsc::Sender<Queued>,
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
        env.spawn_dedicated("store", Writer::new(id, database.clone()).run(queue));
        Self { database, commands }
    }

    /// A scan of whatever cluster's world a database holds, with no check that it is the latest.
    pub async fn scan_any(env: &Env, engine: &dyn Engine) -> Result<Scan, EngineError> {
        let (session, ..) = Session::begin(env, engine, Access::Read, SCAN_LIMIT, &Wanted::default()).await?;
        Ok(Scan::new(session))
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

    pub(super) async fn execute(&self, command: Command) -> Result<Reply, Fault> {
        let slow = || Fault::StoreDown(self.trouble().unwrap_or("it is slow, or does not answer".into()));
        self.database.env.timeout(ANSWER_LIMIT, self.await_reply(command)).await.ok_or_else(slow)?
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
            let wanted = rows.take_wanted(false);
            let (mut session, head, answer) = self.database.begin(Access::Read, LIMIT, &wanted).await?;
            rows.add(wanted, answer);
            let found = session.run(&mut rows, |rows| rule(rows, head.marks.index()), Result::is_err).await?;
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
            let first = Wanted::default();
            let begun =
                self.database.env.timeout(2 * LIMIT, self.database.begin(Access::Read, SCAN_LIMIT, &first));
            let silent = || EngineError::Unavailable("it does not answer".into());
            let mut scan = Scan::new(begun.await.ok_or_else(silent)??.0);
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
