//! One transaction, in which rules run until they have all the rows that they ask for.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use marchland_shared::{env::Env, model::limits::ByteBudget, wire};
use parking_lot::Mutex;

use super::{
    engine::{Access, Answer, Begun, Engine, EngineError, Transaction, Wanted},
    fetched::Fetched,
    history::Head,
};
use crate::disk::{Read, Writes};

/// How a transaction reaches its database, and how long it may take.
#[derive(Clone)]
pub struct Terms {
    pub env: Env,
    pub engine: Arc<dyn Engine>,
    pub access: Access,
    /// The database's own limit, as for [`Engine::begin`].
    pub limit: Duration,
    /// How long each of its answers is waited for.
    pub patience: Duration,
    /// When it last gave one.
    pub heard: Arc<Mutex<Option<Instant>>>,
}

impl Terms {
    async fn ask<T>(&self, call: impl Future<Output = Result<T, EngineError>>) -> Result<T, EngineError> {
        let Some(answer) = self.env.timeout(self.patience, call).await else {
            self.engine.disconnect();
            return Err(EngineError::Unavailable("it does not answer, or waits for its standby".into()));
        };
        answer.inspect(|_| *self.heard.lock() = Some(self.env.now()))
    }
}

/// How much of what a rule has lacked is fetched before it runs again.
#[derive(Clone, Copy)]
pub enum Fetch {
    /// For a rule that stops once its page is full, such as a read's.
    APage,
    All,
}

pub struct Session {
    terms: Terms,
    transaction: Box<dyn Transaction>,
}

impl Session {
    /// Also returns the head, unless the database is new, and the first rows.
    pub async fn begin(terms: Terms, first: &Wanted) -> Result<(Self, Option<Head>, Answer), EngineError> {
        let Begun { transaction, head, first } =
            terms.ask(terms.engine.begin(terms.access, terms.limit, first)).await?;
        Ok((Self { terms, transaction }, Head::decode(&head)?, first))
    }

    /// Returns what `rule` gives once it lacks no row.
    pub async fn run<T>(
        &mut self,
        rows: &mut Fetched,
        fetch: Fetch,
        rule: impl Fn(&Fetched) -> T,
    ) -> Result<T, EngineError> {
        let fetches = match fetch {
            Fetch::APage => 1,
            Fetch::All => usize::MAX,
        };
        loop {
            if let (result, false) = (rule(rows), rows.lacks_rows()) {
                return Ok(result);
            }
            for wanted in rows.take_wanted().take(fetches) {
                let answer = self.terms.ask(self.transaction.fetch(&wanted)).await?;
                rows.add(wanted, answer);
            }
        }
    }

    /// Sends the writes a part at a time, so that each has its own limit.
    pub async fn commit(mut self, head: &Head, writes: &Writes) -> Result<(), EngineError> {
        let mut rest = &writes[..];
        loop {
            let mut room = ByteBudget::default();
            let fitting = rest
                .iter()
                .take_while(|(key, value)| room.take(key.len() + value.as_ref().map_or(0, Vec::len)));
            match rest.split_at(fitting.count()) {
                (last, []) => return self.terms.ask(self.transaction.commit(wire::encode(head), last)).await,
                (part, later) => rest = self.terms.ask(self.transaction.write(part)).await.map(|()| later)?,
            }
        }
    }

    pub async fn confirm(self) -> Result<(), EngineError> {
        self.terms.ask(self.transaction.confirm()).await
    }
}
