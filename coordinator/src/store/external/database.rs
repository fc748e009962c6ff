//! One coordinator's link to the database: what it must hold, and how it has lately answered.

use std::{sync::Arc, time::Duration};

use marchland_shared::{env::Env, protocol::Fault};
use tokio::sync::watch;

use super::{
    engine::{Access, Answer, Engine, EngineError, Wanted},
    history::{Head, History},
    session::{Session, Terms},
};

/// How long a statement, or a pause between two, may last. So a frozen coordinator holds up the others no longer.
pub const LIMIT: Duration = Duration::from_secs(2);
/// How long the database may be silent before callers hear of it. A node must, before it gives its regions up.
pub const PATIENCE: Duration = Duration::from_millis(1500);
/// How often a transaction that conflicts is run.
const ATTEMPTS: usize = 8;

#[derive(Clone, Default, PartialEq)]
pub struct Health {
    pub has_answered: bool,
    /// Why the last transaction failed, if it did.
    pub failure: Option<EngineError>,
}

pub struct Database {
    pub env: Env,
    pub history: History,
    engine: Arc<dyn Engine>,
    health: watch::Sender<Health>,
}

impl Database {
    pub fn new(env: Env, engine: Arc<dyn Engine>) -> Self {
        Self { env, engine, history: History::default(), health: watch::Sender::default() }
    }

    pub fn health(&self) -> watch::Receiver<Health> {
        self.health.subscribe()
    }

    pub fn terms(&self, access: Access, limit: Duration, patience: Duration) -> Terms {
        Terms {
            env: self.env.clone(),
            engine: self.engine.clone(),
            access,
            limit,
            patience,
            heard: Arc::default(),
        }
    }

    /// Begins a transaction, if the database holds all that it is known to have held.
    pub async fn begin(&self, terms: Terms, first: &Wanted) -> Result<(Session, Head, Answer), EngineError> {
        let unchosen = || EngineError::Unavailable("the coordinators have yet to agree on it".into());
        let known = self.env.timeout(PATIENCE, self.history.known()).await.ok_or_else(unchosen)?;
        let (session, head, answer) = Session::begin(terms, first).await?;
        Ok((session, known.admit(head)?, answer))
    }

    /// Runs a transaction, again if it conflicts, and notes how that ends.
    pub async fn attempt<T, F>(&self, mut transaction: impl FnMut() -> F) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, EngineError>>,
    {
        let (mut backoff, mut attempts) = (self.env.backoff(), 1..ATTEMPTS);
        loop {
            match transaction().await {
                Err(EngineError::Conflict) if attempts.next().is_some() => {}
                result => {
                    self.note(result.as_ref().err());
                    return result.map_err(|error| Fault::StoreDown(error.to_string()));
                }
            }
            backoff.pause().await;
        }
    }

    fn note(&self, failure: Option<&EngineError>) {
        self.health.send_if_modified(|health| {
            let now =
                Health { has_answered: health.has_answered || failure.is_none(), failure: failure.cloned() };
            match (&health.failure, failure) {
                (None, Some(why)) => tracing::warn!("cannot use the database: {why}"),
                (Some(_), None) => tracing::info!("the database answers again"),
                _ => {}
            }
            std::mem::replace(health, now) != *health
        });
    }
}
