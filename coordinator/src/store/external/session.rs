//! One transaction, in which rules run until they have all the rows that they ask for.

use std::time::Duration;

use marchland_shared::{env::Env, wire};

use super::{
    engine::{Access, Answer, Begun, Engine, EngineError, Transaction, Wanted},
    fetched::Fetched,
    history::Head,
};
use crate::disk::Writes;

/// How much longer than the database's own limit an answer is waited for.
const GRACE: Duration = Duration::from_secs(1);

pub struct Session {
    env: Env,
    limit: Duration,
    transaction: Box<dyn Transaction>,
}

async fn in_time<T>(
    env: &Env,
    limit: Duration,
    call: impl Future<Output = Result<T, EngineError>>,
) -> Result<T, EngineError> {
    let silent = || EngineError::Unavailable("it does not answer, or waits for its standby".into());
    env.timeout(limit + GRACE, call).await.ok_or_else(silent)?
}

impl Session {
    /// Also returns the head, unless the database is new, and the first rows.
    pub async fn begin(
        env: &Env,
        engine: &dyn Engine,
        access: Access,
        limit: Duration,
        first: &Wanted,
    ) -> Result<(Self, Option<Head>, Answer), EngineError> {
        let Begun { transaction, head, first } =
            in_time(env, limit, engine.begin(access, limit, first)).await?;
        Ok((Self { env: env.clone(), limit, transaction }, Head::decode(&head)?, first))
    }

    /// Returns what `rule` gives once it lacks no row.
    pub async fn run<T>(
        &mut self,
        rows: &mut Fetched,
        rule: impl Fn(&Fetched) -> T,
        has_failed: impl Fn(&T) -> bool,
    ) -> Result<T, EngineError> {
        loop {
            let wanted = {
                let result = rule(rows);
                let wanted = rows.take_wanted(has_failed(&result));
                if wanted.is_empty() {
                    return Ok(result);
                }
                wanted
            };
            let answer = in_time(&self.env, self.limit, self.transaction.fetch(&wanted)).await?;
            rows.add(wanted, answer);
        }
    }

    pub async fn commit(self, head: &Head, writes: &Writes) -> Result<(), EngineError> {
        in_time(&self.env, self.limit, self.transaction.commit(wire::encode(head), writes)).await
    }

    pub async fn confirm(self) -> Result<(), EngineError> {
        in_time(&self.env, self.limit, self.transaction.confirm()).await
    }
}
