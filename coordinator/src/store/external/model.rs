//! A primary and its synchronous standby in memory, for tests and simulation. It does what such a pair may, on command.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use marchland_shared::env::Env;
use parking_lot::Mutex;

use super::engine::{
    Access, Answer, Begun, Engine, EngineError, RANGE_ROWS, SMALL_BYTES, Transaction, Value, Wanted,
};
use crate::disk::{Key, Write};

const ROUND_TRIP: Duration = Duration::from_micros(500);
/// In commits.
const VACUUM_EVERY: usize = 256;

/// What goes wrong while a [`ModelDatabase::suffer`] lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// Transactions conflict, and connections break before or after a commit.
    Flaky,
    /// Nothing answers.
    Outage,
    /// Commits show on the primary, and do not reach the standby. At the end that takes over without them.
    Failover,
    /// The copy that [`ModelDatabase::keep_copy`] has made answers in the primary's place.
    StaleCopy,
}

pub struct ModelDatabase {
    env: Env,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    primary: Contents,
    copy: Contents,
    /// The latest version of the primary's that the standby has.
    replicated: usize,
    /// Grows when every connection breaks.
    life: u64,
    /// Who has locked the head, and when the database will end that transaction.
    lock: Option<(u64, Instant)>,
    transactions: u64,
    /// The version that each open read sees, by its transaction's number.
    snapshots: BTreeMap<u64, usize>,
    mishaps: Vec<Mishap>,
}

#[derive(Clone, Default)]
struct Contents {
    /// The head after each commit. The count of commits is the version.
    heads: Vec<Vec<u8>>,
    rows: BTreeMap<Key, Versions>,
}

/// A row's values, each with the version from which it holds.
type Versions = Vec<(usize, Option<Vec<u8>>)>;

impl Contents {
    fn answer(&self, wanted: &Wanted, version: usize) -> Answer {
        let value = |key: &Key, most: usize| {
            let bytes = self.rows.get(key)?.iter().rfind(|(since, _)| *since <= version)?.1.as_ref()?;
            Some(if bytes.len() > most { Value::Large(bytes.len()) } else { Value::Whole(bytes.clone()) })
        };
        let keys = wanted.keys.iter().map(|key| (key, SMALL_BYTES));
        let rows = keys.chain(wanted.whole.iter().map(|key| (key, usize::MAX)));
        let in_ranges = wanted.ranges.iter().enumerate().flat_map(|(number, (first, end))| {
            let rows = self.rows.range(first.clone()..end.clone());
            rows.filter_map(move |(key, _)| Some((number, key.clone(), value(key, SMALL_BYTES)?)))
                .take(wanted.rows_per_range)
        });
        Answer {
            rows: rows.filter_map(|(key, most)| Some((key.clone(), value(key, most)?))).collect(),
            in_ranges: in_ranges.take(RANGE_ROWS).collect(),
        }
    }
}

impl State {
    fn suffers(&self, mishap: Mishap) -> bool {
        self.mishaps.contains(&mishap)
    }

    fn serving(&mut self) -> &mut Contents {
        if self.suffers(Mishap::StaleCopy) { &mut self.copy } else { &mut self.primary }
    }

    fn break_connections(&mut self) {
        (self.life, self.lock) = (self.life + 1, None);
    }

    /// Drops the removed rows that no read and no failover can bring back. Every scan would otherwise pass over them.
    fn vacuum(&mut self) {
        let oldest = self.snapshots.values().copied().fold(self.replicated, usize::min);
        self.primary
            .rows
            .retain(|_, values| !matches!(values.last(), Some((since, None)) if *since <= oldest));
    }

    /// Ends a wait for the standby.
    fn replicate(&mut self) -> Result<(), EngineError> {
        if self.suffers(Mishap::Failover) {
            return Err(EngineError::Unavailable("the wait for the standby was cancelled".into()));
        } else if !self.suffers(Mishap::StaleCopy) {
            self.replicated = self.primary.heads.len();
        }
        Ok(())
    }
}

impl ModelDatabase {
    /// `env` is the database's own machine.
    pub fn new(env: Env) -> Arc<Self> {
        Arc::new(Self { env, state: Mutex::default() })
    }

    /// The way to it from the machine of `env`, which may freeze in the middle of a transaction.
    pub fn connect(self: &Arc<Self>, env: Env) -> Arc<dyn Engine> {
        Arc::new(Link { database: self.clone(), env })
    }

    /// Whether a write is under way.
    pub fn is_locked(&self) -> bool {
        self.state.lock().lock.is_some_and(|(_, deadline)| self.env.now() <= deadline)
    }

    pub fn keep_copy(&self) {
        let mut state = self.state.lock();
        state.copy = state.primary.clone();
    }

    pub async fn suffer(&self, mishap: Mishap, long: Duration) {
        self.change(mishap, |state| state.mishaps.push(mishap));
        self.env.sleep(long).await;
        self.change(mishap, |state| {
            state.mishaps.iter().position(|it| *it == mishap).map(|at| state.mishaps.remove(at));
            if mishap == Mishap::Failover {
                let kept = state.replicated;
                state.primary.heads.truncate(kept);
                state.primary.rows.values_mut().for_each(|values| values.retain(|(since, _)| *since <= kept));
                state.break_connections();
            }
        });
    }

    fn change(&self, mishap: Mishap, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        if mishap == Mishap::StaleCopy {
            state.break_connections();
        }
    }
}

#[derive(Clone)]
struct Link {
    database: Arc<ModelDatabase>,
    env: Env,
}

struct ModelTransaction {
    link: Link,
    number: u64,
    life: u64,
    limit: Duration,
    deadline: Instant,
    /// `None` for a write, which sees the latest.
    snapshot: Option<usize>,
    writes: Vec<Write>,
}

fn lost() -> EngineError {
    EngineError::Unavailable("the connection was lost".into())
}

impl Link {
    /// Carries a message one way, or fails to.
    async fn travel(&self) -> Result<(), EngineError> {
        self.env.sleep(ROUND_TRIP / 2).await;
        let suffers = |mishap| self.database.state.lock().suffers(mishap);
        if suffers(Mishap::Outage) && self.env.random().is_multiple_of(2) {
            std::future::pending().await
        } else if suffers(Mishap::Outage) || (suffers(Mishap::Flaky) && self.env.random().is_multiple_of(40))
        {
            Err(lost())
        } else {
            Ok(())
        }
    }
}

#[async_trait]
impl Engine for Link {
    async fn begin(&self, access: Access, limit: Duration, first: &Wanted) -> Result<Begun, EngineError> {
        self.travel().await?;
        let (clock, began) = (&self.database.env, self.database.env.now());
        let begun = loop {
            {
                let (mut state, now) = (self.database.state.lock(), clock.now());
                if access == Access::Read || state.lock.is_none_or(|(_, deadline)| deadline < now) {
                    state.transactions += 1;
                    let (number, deadline) = (state.transactions, now + limit);
                    state.lock = if access == Access::Write { Some((number, deadline)) } else { state.lock };
                    let (life, contents) = (state.life, state.serving());
                    let (version, link) = (contents.heads.len(), self.clone());
                    let snapshot = (access == Access::Read).then_some(version);
                    let (head, first) =
                        (contents.heads.last().cloned().unwrap_or_default(), contents.answer(first, version));
                    state.snapshots.extend(snapshot.map(|version| (number, version)));
                    break Begun {
                        head,
                        first,
                        transaction: Box::new(ModelTransaction {
                            link,
                            number,
                            life,
                            limit,
                            deadline,
                            snapshot,
                            writes: Vec::new(),
                        }),
                    };
                } else if now - began > limit {
                    return Err(EngineError::Unavailable("the wait for a lock has timed out".into()));
                }
            }
            self.env.sleep(ROUND_TRIP * 2).await;
        };
        self.travel().await.map(|()| begun)
    }
}

impl ModelTransaction {
    async fn statement<T>(
        &mut self,
        run: impl FnOnce(&mut State) -> Result<T, EngineError>,
    ) -> Result<T, EngineError> {
        self.link.travel().await?;
        let result = {
            let (mut state, now) = (self.link.database.state.lock(), self.link.database.env.now());
            if state.life != self.life || self.deadline < now {
                return Err(lost());
            } else if state.suffers(Mishap::Flaky) && self.link.env.random().is_multiple_of(8) {
                return Err(EngineError::Conflict);
            }
            self.deadline = now + self.limit;
            state
                .lock
                .iter_mut()
                .filter(|(holder, _)| *holder == self.number)
                .for_each(|lock| lock.1 = self.deadline);
            run(&mut state)
        };
        self.link.travel().await.and(result)
    }
}

#[async_trait]
impl Transaction for ModelTransaction {
    async fn fetch(&mut self, wanted: &Wanted) -> Result<Answer, EngineError> {
        let version = self.snapshot.unwrap_or(usize::MAX);
        self.statement(|state| Ok(state.serving().answer(wanted, version))).await
    }

    async fn write(&mut self, writes: &[Write]) -> Result<(), EngineError> {
        self.writes.extend_from_slice(writes);
        self.statement(|_| Ok(())).await
    }

    async fn commit(mut self: Box<Self>, head: Vec<u8>, last: &[Write]) -> Result<(), EngineError> {
        let (number, writes) = (self.number, [&std::mem::take(&mut self.writes), last].concat());
        self.statement(|state| {
            state.lock.take_if(|(holder, _)| *holder == number);
            let Contents { heads, rows } = state.serving();
            heads.push(head);
            writes.iter().for_each(|(key, value)| {
                rows.entry(key.clone()).or_default().push((heads.len(), value.clone()))
            });
            if heads.len().is_multiple_of(VACUUM_EVERY) {
                state.vacuum();
            }
            state.replicate()
        })
        .await
    }

    async fn confirm(mut self: Box<Self>) -> Result<(), EngineError> {
        self.statement(State::replicate).await
    }
}

/// For one in four the database does not notice that the connection has gone, and the lock is abandoned.
impl Drop for ModelTransaction {
    fn drop(&mut self) {
        let (mut state, is_noticed) = (self.link.database.state.lock(), !self.number.is_multiple_of(4));
        state.lock.take_if(|(holder, _)| is_noticed && *holder == self.number);
        state.snapshots.remove(&self.number);
    }
}
