//! Making a connection: to the primary, with settings that keep commits, and with the tables in place.

use std::{
    collections::BTreeMap,
    error::Error,
    sync::{
        Arc, Once,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use marchland_shared::{env::Env, net::http2::root_cause};
use rustls::{ClientConfig, RootCertStore};
use tokio::sync::{oneshot, watch};
use tokio_postgres::{
    AsyncMessage, Client, Statement,
    config::{LoadBalanceHosts, SslMode, TargetSessionAttrs},
    error::{Severity, SqlState},
};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::sync::DropGuard;

use super::{sql, url::PostgresUrl};
use crate::store::external::{database::LIMIT, engine::EngineError};

const CONNECT_LIMIT: Duration = Duration::from_secs(1);

/// The password and the authorities may change, and each new connection takes the latest.
#[derive(Clone)]
pub struct PostgresOptions {
    pub url: PostgresUrl,
    pub password: Option<watch::Receiver<String>>,
    /// With these, TLS is required, and the host's name is checked.
    pub authorities: Option<watch::Receiver<Arc<RootCertStore>>>,
}

pub struct Connection {
    pub client: Client,
    pub statements: Statements,
    /// A commit whose wait for the standby is cancelled succeeds, with no more than a warning.
    was_warned: Arc<AtomicBool>,
    _task: DropGuard,
}

pub struct Statements {
    pub read_head: Statement,
    pub lock_head: Statement,
    pub write_head: Statement,
    pub get: Statement,
    pub get_ranges: Statement,
    pub put: Statement,
    pub delete: Statement,
    pub confirm: Statement,
}

impl Connection {
    /// Whether the database has sent a warning since this was last called.
    pub fn take_warning(&self) -> bool {
        self.was_warned.swap(false, SeqCst)
    }
}

impl From<tokio_postgres::Error> for EngineError {
    fn from(error: tokio_postgres::Error) -> Self {
        let why = error.as_db_error().map_or_else(|| root_cause(&error), |error| error.message().into());
        let io_error = error.source().and_then(|source| source.downcast_ref::<std::io::Error>());
        let is_tls =
            io_error.and_then(|error| error.get_ref()).is_some_and(|error| error.is::<rustls::Error>());
        match error.code() {
            Some(&SqlState::T_R_SERIALIZATION_FAILURE | &SqlState::T_R_DEADLOCK_DETECTED) => Self::Conflict,
            Some(
                &SqlState::INVALID_PASSWORD
                | &SqlState::INVALID_AUTHORIZATION_SPECIFICATION
                | &SqlState::INVALID_CATALOG_NAME
                | &SqlState::INVALID_SCHEMA_NAME
                | &SqlState::INSUFFICIENT_PRIVILEGE,
            ) => Self::Refused(why),
            None if is_tls => Self::Refused(format!("{why}; check --store-ca")),
            // Among these is 40003, with which a distributed database says that a commit's result is unknown.
            _ => Self::Unavailable(why),
        }
    }
}

#[derive(Clone)]
pub struct Connector {
    pub env: Env,
    pub options: PostgresOptions,
}

impl Connector {
    async fn connect(&self) -> Result<(Client, Arc<AtomicBool>, DropGuard), EngineError> {
        let PostgresOptions { url, password, authorities } = &self.options;
        let mut config = url.config.clone();
        // In a fixed order, a first host that is frozen would use up the time of every attempt.
        config
            .load_balance_hosts(LoadBalanceHosts::Random)
            .target_session_attrs(TargetSessionAttrs::ReadWrite);
        config.connect_timeout(CONNECT_LIMIT).application_name("marchland");
        // With none, the driver would give up by itself, and the database's clearer refusal would not be heard.
        config.password(password.as_ref().map(|it| it.borrow().clone()).unwrap_or_default());
        if authorities.is_none() && config.get_ssl_mode() == SslMode::Require {
            return Err(EngineError::Refused(
                "TLS needs the authority of its certificate; pass --store-ca".into(),
            ));
        }
        config.ssl_mode(if authorities.is_some() { SslMode::Require } else { SslMode::Disable });
        let roots =
            authorities.as_ref().map_or_else(|| RootCertStore::empty().into(), |it| it.borrow().clone());
        let tls = marchland_shared::net::tls::client(roots, None)
            .map_err(|it| EngineError::Refused(it.to_string()))?;
        let mut tls = ClientConfig::clone(&tls);
        // A server from version 17 on refuses a client that asks for HTTP/2.
        tls.alpn_protocols.clear();
        let tls = MakeRustlsConnect::new(tls);

        // The caller's thread may have no way to wait for a socket, so all of this runs in a task.
        let ((env, task), (connected, client), was_warned) =
            (self.env.scope(), oneshot::channel(), Arc::<AtomicBool>::default());
        let warned = was_warned.clone();
        env.spawn(async move {
            let mut connection = match config.connect(tls).await {
                Ok((client, connection)) => connected.send(Ok(client)).ok().map(|()| connection),
                Err(error) => connected.send(Err(error)).ok().and(None),
            };
            while let Some(connection) = &mut connection
                && let Some(Ok(message)) = std::future::poll_fn(|cx| connection.poll_message(cx)).await
            {
                if let AsyncMessage::Notice(notice) = message
                    && notice
                        .parsed_severity()
                        .map_or(notice.severity() == "WARNING", |it| it == Severity::Warning)
                {
                    tracing::warn!(warning = notice.message(), "the database has warned");
                    warned.store(true, SeqCst);
                }
            }
        });
        let client =
            client.await.map_err(|_| EngineError::Unavailable("this process is stopping".into()))??;
        Ok((client, was_warned, task))
    }
}

/// Refuses a database that may lose a commit, and sets the session up.
async fn configure(client: &Client, hosts: usize) -> Result<(), EngineError> {
    let names: Vec<_> = sql::REQUIRED
        .map(|it| it.0)
        .into_iter()
        .chain(sql::TUNING.map(|it| it.0))
        .chain([sql::STANDBYS])
        .collect();
    let setting = |row: tokio_postgres::Row| Ok((row.try_get(0)?, row.try_get(1)?));
    let settings = client.query(sql::SETTINGS, &[&names]).await?.into_iter().map(setting);
    let settings: BTreeMap<String, String> = settings.collect::<Result<_, EngineError>>()?;
    if hosts > 1 && settings.get(sql::STANDBYS).is_some_and(String::is_empty) {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| {
            tracing::warn!(
                "`{}` is empty, so a failover of PostgreSQL can lose acknowledged writes",
                sql::STANDBYS
            )
        });
    }
    let mut batch = vec![sql::limit("SESSION", LIMIT.as_millis())];
    for (name, allowed) in sql::REQUIRED {
        let Some(value) = settings.get(name) else { continue };
        let Some(value) = allowed.iter().find(|allowed| **allowed == value) else {
            let why = format!(
                "its setting `{name}` is `{value}`, which can lose acknowledged writes; set it to `on`"
            );
            return Err(EngineError::Refused(why));
        };
        // So that a later change of the default leaves this connection as it was checked.
        batch.extend((name == "synchronous_commit").then(|| format!("SET {name} = '{value}'")));
    }
    let tuning = sql::TUNING.iter().filter(|(name, _)| settings.contains_key(*name));
    batch.extend(tuning.map(|(name, value)| format!("SET {name} = '{value}'")));
    Ok(client.batch_execute(&batch.join("; ")).await?)
}

/// Of coordinators that do this at once, all but one may fail, and then find it done.
async fn migrate(client: &Client) -> Result<(), EngineError> {
    let format: i64 = match client.query_opt(sql::FORMAT, &[]).await {
        Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => 0,
        found => found?.map_or(Ok(0), |row| row.try_get(0))?,
    };
    let newer = || {
        EngineError::Refused(format!(
            "its tables have format {format}, which is newer than this version of Marchland; upgrade it"
        ))
    };
    let migrations =
        usize::try_from(format).ok().and_then(|done| sql::MIGRATIONS.get(done..)).ok_or_else(newer)?;
    for statement in migrations.concat() {
        client.batch_execute(statement).await.map_err(|error| match error.code() {
            Some(&SqlState::UNIQUE_VIOLATION | &SqlState::DUPLICATE_TABLE | &SqlState::DUPLICATE_OBJECT) => {
                EngineError::Conflict
            }
            _ => error.into(),
        })?;
    }
    Ok(())
}

impl Manager for Connector {
    type Type = Connection;
    type Error = EngineError;

    async fn create(&self) -> Result<Connection, EngineError> {
        let (client, was_warned, task) = self.connect().await?;
        configure(&client, self.options.url.config.get_hosts().len()).await?;
        migrate(&client).await?;
        let (read_head, lock_head, write_head, get, get_ranges, put, delete, confirm) = futures::try_join!(
            client.prepare(sql::READ_HEAD),
            client.prepare(sql::LOCK_HEAD),
            client.prepare(sql::WRITE_HEAD),
            client.prepare(sql::GET),
            client.prepare(sql::GET_RANGES),
            client.prepare(sql::PUT),
            client.prepare(sql::DELETE),
            client.prepare(sql::CONFIRM),
        )?;
        let statements =
            Statements { read_head, lock_head, write_head, get, get_ranges, put, delete, confirm };
        Ok(Connection { client, statements, was_warned, _task: task })
    }

    async fn recycle(&self, connection: &mut Connection, _: &Metrics) -> RecycleResult<EngineError> {
        if connection.client.is_closed() { Err(RecycleError::message("it is closed")) } else { Ok(()) }
    }
}
