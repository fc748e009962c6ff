//! Applying the commands that wait at one coordinator, many to a transaction.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use marchland_shared::{
    model::{CoordinatorId, StoreIndex, limits::PART_BYTES},
    protocol::{
        Fault,
        store::{Command, Reply},
    },
};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::{
    database::{Database, LIMIT, PATIENCE},
    engine::{Access, EngineError},
    fetched::Fetched,
    session::{Fetch, Terms},
};
use crate::{
    disk::{self, Overlaid, Overlay, Read, Txn},
    store::rules,
};

/// A transaction takes commands until it has this many, or a part's bytes.
const BATCH: usize = 256;
/// How much longer a transaction may take for each part's bytes.
const TIME_FOR_A_PART: Duration = Duration::from_secs(1);
/// Past this many bytes, the rows that are kept between transactions are dropped.
const CACHE_BYTES: usize = 32 << 20;

pub type Queued = (Command, oneshot::Sender<Result<Reply, Fault>>);

pub struct Writer {
    id: CoordinatorId,
    database: Arc<Database>,
    /// Rows as they were after this coordinator's last transaction, and its index. They hold while nobody else has written.
    cache: Mutex<Option<(StoreIndex, Fetched)>>,
    /// The bytes that the last transaction had fetched, if it failed. A small command may name many large rows, and its
    /// repeat is given the time for them.
    fetched_in_vain: Mutex<usize>,
    heard: Arc<Mutex<Option<Instant>>>,
}

struct Applied {
    replies: Vec<disk::Result<Reply>>,
    writes: Overlay,
}

impl Applied {
    /// A command that fails writes nothing, and the others go on.
    fn of(commands: &[Command], rows: &Fetched, before: StoreIndex) -> Self {
        let (mut writes, mut replies) = (Overlay::new(), Vec::new());
        for (command, index) in commands.iter().zip(before.0 + 1..) {
            let rows = Overlaid { writes: &writes, under: rows };
            let mut txn = Txn::new(&rows);
            if replies.push_mut(rules::apply(StoreIndex(index), command.clone(), &rows, &mut txn)).is_ok() {
                let own = txn.finish();
                writes.extend(own);
            }
        }
        Self { replies, writes }
    }
}

impl Writer {
    pub fn new(id: CoordinatorId, database: Arc<Database>, heard: Arc<Mutex<Option<Instant>>>) -> Self {
        Self { id, database, cache: Mutex::default(), fetched_in_vain: Mutex::default(), heard }
    }

    pub async fn run(self, mut queue: mpsc::Receiver<Queued>) {
        while let Some(first) = queue.recv().await {
            let (mut commands, mut callers, mut bytes, mut next) = (Vec::new(), Vec::new(), 0, Some(first));
            while let Some((command, caller)) = next {
                // A caller that has given up sends its command again.
                if !caller.is_closed() {
                    bytes += commands.push_mut(command).size();
                    callers.push(caller);
                }
                next =
                    (bytes < PART_BYTES && commands.len() < BATCH).then(|| queue.try_recv().ok()).flatten();
            }
            if commands.is_empty() {
                continue;
            }
            let limit =
                LIMIT + TIME_FOR_A_PART * (bytes.max(*self.fetched_in_vain.lock()) / PART_BYTES) as u32;
            match self.database.attempt(|| self.apply(&commands, limit)).await {
                Ok(replies) => {
                    let answers = replies.into_iter().map(|reply| reply.map_err(super::damaged));
                    callers.into_iter().zip(answers).for_each(|(caller, answer)| drop(caller.send(answer)));
                }
                Err(fault) => callers.into_iter().for_each(|caller| drop(caller.send(Err(fault.clone())))),
            }
        }
    }

    /// A batch that changes no row still writes the head, since its replies may rest on a commit that is not replicated.
    async fn apply(
        &self,
        commands: &[Command],
        limit: Duration,
    ) -> Result<Vec<disk::Result<Reply>>, EngineError> {
        let (cached_at, mut rows) = self.cache.lock().take().unwrap_or_default();
        let mut applied = Applied::of(commands, &rows, cached_at);
        let is_complete = !rows.lacks_rows();
        let wanted = rows.take_wanted().next().unwrap_or_default();
        let terms = Terms {
            heard: self.heard.clone(),
            ..self.database.terms(Access::Write, limit, limit + PATIENCE)
        };
        let (mut session, mut head, answer) = self.database.begin(terms, &wanted).await?;
        let before = head.marks.index();
        if before != cached_at || !is_complete {
            if before != cached_at {
                rows = Fetched::default();
            }
            let held = rows.bytes_held();
            rows.add(wanted, answer);
            let fetch = if commands.iter().any(|it| matches!(it, Command::Erase(_))) {
                Fetch::APage
            } else {
                Fetch::All
            };
            let result = session.run(&mut rows, fetch, |rows| Applied::of(commands, rows, before)).await;
            *self.fetched_in_vain.lock() = rows.bytes_held().saturating_sub(held);
            applied = result?;
        }
        let index = StoreIndex(before.0 + commands.len() as u64);
        head.marks.set(self.id, index);
        let writes = applied.writes.into_iter().filter(|write| !rows.is_so(write)).collect();
        session.commit(&head, &writes).await?;
        *self.fetched_in_vain.lock() = 0;
        self.database.history.learn(&head);
        rows.apply(writes);
        *self.cache.lock() = (rows.bytes_held() < CACHE_BYTES).then_some((index, rows));
        Ok(applied.replies)
    }
}
