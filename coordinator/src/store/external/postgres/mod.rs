//! The [`Engine`] on PostgreSQL.
//!
//! The driver sends a prepared statement when its future is first polled, so those that are joined share a round trip, and
//! run in the order that they are written.

mod connection;
mod sql;
mod url;

use std::{
    sync::atomic::{AtomicI64, Ordering::Relaxed},
    time::Duration,
};

use async_trait::async_trait;
use deadpool::managed::{Object, Pool, PoolError, QueueMode};
use futures::try_join;
use marchland_shared::env::Env;
use tokio_postgres::{Row, Statement, types::ToSql};

use self::connection::{Connection, Connector};
pub use self::{connection::PostgresOptions, url::PostgresUrl};
use super::{
    database::LIMIT,
    engine::{
        Access, Answer, Begun, Engine, EngineError, RANGE_ROWS, SMALL_BYTES, Transaction, Value, Wanted,
    },
};
use crate::disk::{Key, Write};

/// Besides these, a coordinator has one connection for writes.
const READERS: usize = 12;
/// While the standby is away, each row that confirms reads holds one of the database's processes, and the others time out.
const SLOTS: i64 = 4;

pub struct Postgres {
    readers: Pool<Connector>,
    writer: Pool<Connector>,
    first_slot: i64,
    reads: AtomicI64,
}

impl Postgres {
    /// It connects when it is first used.
    pub fn new(env: Env, options: PostgresOptions) -> Self {
        let (first_slot, connector) = (i64::from(env.random() as u8) * SLOTS, Connector { env, options });
        let pool = |size| {
            let builder = Pool::builder(connector.clone()).max_size(size).queue_mode(QueueMode::Lifo);
            builder.build().expect("a pool with no timeouts needs no runtime")
        };
        Self { readers: pool(READERS), writer: pool(1), first_slot, reads: AtomicI64::new(0) }
    }

    /// Connects, which checks the settings and makes the tables.
    pub async fn check(&self) -> Result<(), EngineError> {
        connection(&self.writer).await.map(drop)
    }

    #[cfg(test)]
    pub async fn wipe(&self) {
        let wipe = "DELETE FROM marchland_rows; UPDATE marchland_head SET head = '' WHERE id = 1";
        connection(&self.writer).await.unwrap().client.batch_execute(wipe).await.unwrap();
    }
}

async fn connection(pool: &Pool<Connector>) -> Result<Object<Connector>, EngineError> {
    pool.get().await.map_err(|error| match error {
        PoolError::Backend(error) => error,
        other => EngineError::Unavailable(other.to_string()),
    })
}

#[async_trait]
impl Engine for Postgres {
    async fn begin(&self, access: Access, limit: Duration, first: &Wanted) -> Result<Begun, EngineError> {
        let (pool, begin) = match access {
            Access::Read => (&self.readers, sql::BEGIN_READ),
            Access::Write => (&self.writer, sql::BEGIN_WRITE),
        };
        let begin = if limit == LIMIT {
            begin.into()
        } else {
            format!("{begin}; {}", sql::limit("LOCAL", limit.as_millis()))
        };
        let slot = self.first_slot + self.reads.fetch_add((access == Access::Read).into(), Relaxed) % SLOTS;
        let open = Open { connection: Some(connection(pool).await?), slot };
        let Connection { client, statements, .. } = open.connection();
        let head = if access == Access::Write { &statements.lock_head } else { &statements.read_head };
        let ((), head, first) = try_join!(
            async { Ok(client.batch_execute(&begin).await?) },
            async { Ok(client.query_one(head, &[]).await?.try_get(0)?) },
            open.answer(first),
        )?;
        Ok(Begun { transaction: Box::new(open), head, first })
    }

    fn disconnect(&self) {
        [&self.readers, &self.writer].iter().for_each(|pool| drop(pool.retain(|_, _| false)));
    }
}

/// A connection that is in a transaction.
struct Open {
    /// `None` once the transaction has ended well.
    connection: Option<Object<Connector>>,
    slot: i64,
}

/// Closing the connection rolls the transaction back.
impl Drop for Open {
    fn drop(&mut self) {
        drop(self.connection.take().map(Object::take));
    }
}

fn row(row: &Row) -> Result<(Key, Value), EngineError> {
    let value = match row.try_get(1)? {
        Some(bytes) => Value::Whole(bytes),
        None => Value::Large(row.try_get::<_, i64>(2)? as usize),
    };
    Ok((Key::from_slice(row.try_get(0)?), value))
}

fn slices<'a>(keys: impl IntoIterator<Item = &'a Key>) -> Vec<&'a [u8]> {
    keys.into_iter().map(|key| &key[..]).collect()
}

impl Open {
    fn connection(&self) -> &Connection {
        self.connection.as_ref().expect("it is taken only as the transaction ends")
    }

    /// Sends nothing if there are no `keys`, which are the statement's first parameter.
    async fn query(
        &self,
        statement: &Statement,
        keys: Vec<&[u8]>,
        others: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<Row>, EngineError> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.connection().client.query(statement, &[&[&keys as _], others].concat()).await?)
    }

    async fn answer(&self, wanted: &Wanted) -> Result<Answer, EngineError> {
        let (statements, small) = (&self.connection().statements, SMALL_BYTES as i64);
        let (ends, each) = (slices(wanted.ranges.iter().map(|range| &range.1)), wanted.rows_per_range as i64);
        let (if_small, of_ranges): ([&(dyn ToSql + Sync); _], [&(dyn ToSql + Sync); _]) =
            ([&small], [&ends, &small, &each, &(RANGE_ROWS as i64)]);
        let (rows, whole, in_ranges) = try_join!(
            self.query(&statements.get, slices(&wanted.keys), &if_small),
            self.query(&statements.get, slices(&wanted.whole), &[&i64::MAX]),
            self.query(
                &statements.get_ranges,
                slices(wanted.ranges.iter().map(|range| &range.0)),
                &of_ranges
            ),
        )?;
        let in_range = |found: &Row| {
            let ((key, value), ordinal) = (row(found)?, found.try_get::<_, i64>(3)?);
            Ok(((ordinal as usize).wrapping_sub(1), key, value))
        };
        Ok(Answer {
            rows: rows.iter().chain(&whole).map(row).collect::<Result<_, _>>()?,
            in_ranges: in_ranges.iter().map(in_range).collect::<Result<_, EngineError>>()?,
        })
    }

    async fn send(&self, writes: &[Write]) -> Result<(), EngineError> {
        let statements = &self.connection().statements;
        let (keys, values): (_, Vec<_>) =
            writes.iter().filter_map(|(key, value)| Some((&key[..], value.as_deref()?))).unzip();
        let removed = slices(writes.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| key));
        let values: [&(dyn ToSql + Sync); _] = [&values];
        try_join!(self.query(&statements.delete, removed, &[]), self.query(&statements.put, keys, &values))
            .map(drop)
    }

    /// Gives the connection back, unless the commit may not have reached the standby.
    fn finish(mut self: Box<Self>) -> Result<(), EngineError> {
        if self.connection().take_warning() {
            return Err(EngineError::Unavailable(
                "it has warned of a commit, which may not be replicated".into(),
            ));
        }
        self.connection = None;
        Ok(())
    }
}

#[async_trait]
impl Transaction for Open {
    async fn fetch(&mut self, wanted: &Wanted) -> Result<Answer, EngineError> {
        self.answer(wanted).await
    }

    async fn write(&mut self, writes: &[Write]) -> Result<(), EngineError> {
        self.send(writes).await
    }

    async fn commit(self: Box<Self>, head: Vec<u8>, last: &[Write]) -> Result<(), EngineError> {
        let Connection { client, statements, .. } = self.connection();
        self.connection().take_warning();
        // After an error, the `COMMIT` that is already on its way rolls back.
        try_join!(
            self.send(last),
            async { Ok(client.execute(&statements.write_head, &[&head]).await?) },
            async { Ok(client.batch_execute(sql::COMMIT).await?) },
        )?;
        self.finish()
    }

    async fn confirm(self: Box<Self>) -> Result<(), EngineError> {
        let (Connection { client, statements, .. }, slot): (_, [&(dyn ToSql + Sync); _]) =
            (self.connection(), [&self.slot]);
        self.connection().take_warning();
        try_join!(client.batch_execute(sql::COMMIT), client.execute(&statements.confirm, &slot))?;
        self.finish()
    }
}
