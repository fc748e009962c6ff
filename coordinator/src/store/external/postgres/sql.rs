//! Every statement that is sent. They are meant for CockroachDB and YugabyteDB too, and have been run only on PostgreSQL.

/// Each brings the tables from one format to the next, and ends by recording that. Its statements are sent one at a time,
/// since not every database can change its schema in a transaction, so each must be safe to repeat.
pub const MIGRATIONS: [&[&str]; 1] = [&[
    "CREATE TABLE IF NOT EXISTS marchland_rows (key bytea PRIMARY KEY, value bytea NOT NULL)",
    "CREATE TABLE IF NOT EXISTS marchland_reads (slot int8 PRIMARY KEY, count int8 NOT NULL)",
    "CREATE TABLE IF NOT EXISTS marchland_head (id int8 PRIMARY KEY, format int8 NOT NULL, head bytea NOT NULL)",
    "INSERT INTO marchland_head VALUES (1, 1, '') ON CONFLICT (id) DO NOTHING",
]];
pub const FORMAT: &str = "SELECT format FROM marchland_head WHERE id = 1";

pub const SETTINGS: &str = "SELECT name, setting FROM pg_catalog.pg_settings WHERE name = ANY($1::text[])";

/// With other values of these, a crash or a failover can undo a commit.
pub const REQUIRED: [(&str, &[&str]); 2] =
    [("fsync", &["on"]), ("synchronous_commit", &["on", "remote_apply"])];

pub const STANDBYS: &str = "synchronous_standby_names";

/// Each is set for the session, if the database has it.
pub const TUNING: [(&str, &str); 7] = [
    // A warning is the only sign that a commit has not waited for the standby.
    ("client_min_messages", "warning"),
    // Every statement reads by key. A plan that was made while the table was small would read all of it.
    ("enable_seqscan", "off"),
    ("enable_bitmapscan", "off"),
    ("jit", "off"),
    ("plan_cache_mode", "force_generic_plan"),
    // Ends a transaction whose coordinator has frozen while it was being sent rows.
    ("tcp_user_timeout", "5000"),
    // YugabyteDB would otherwise keep rows in order of a hash.
    ("yb_use_hash_splitting_by_default", "off"),
];

pub const BEGIN_READ: &str = "BEGIN ISOLATION LEVEL SERIALIZABLE, READ ONLY";
/// Each statement after the lock must see the commit of the lock's last holder.
pub const BEGIN_WRITE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";
pub const COMMIT: &str = "COMMIT";

/// `scope` is `SESSION` or `LOCAL`.
pub fn limit(scope: &str, millis: u128) -> String {
    format!(
        "SET {scope} statement_timeout = {millis}; SET {scope} idle_in_transaction_session_timeout = {millis}"
    )
}

pub const READ_HEAD: &str = "SELECT head FROM marchland_head WHERE id = 1";
pub const LOCK_HEAD: &str = "SELECT head FROM marchland_head WHERE id = 1 FOR UPDATE";
pub const WRITE_HEAD: &str = "UPDATE marchland_head SET head = $1 WHERE id = 1";

/// The rows with the keys `$1`, without the values that are longer than `$2`.
pub const GET: &str = "
    SELECT key, CASE WHEN length(value) <= $2::int8 THEN value END, length(value)::int8
    FROM marchland_rows WHERE key = ANY($1::bytea[])";

/// The same for up to `$4` rows from each of `$1` to before each of `$2`, and `$5` in all.
pub const GET_RANGES: &str = "
    SELECT found.key, found.value, found.bytes, wanted.number
    FROM unnest($1::bytea[], $2::bytea[]) WITH ORDINALITY AS wanted (low, high, number),
    LATERAL (
        SELECT key, CASE WHEN length(value) <= $3::int8 THEN value END AS value, length(value)::int8 AS bytes
        FROM marchland_rows WHERE key >= wanted.low AND key < wanted.high ORDER BY key LIMIT $4
    ) AS found
    ORDER BY wanted.number, found.key LIMIT $5";

pub const PUT: &str = "
    INSERT INTO marchland_rows (key, value) SELECT * FROM unnest($1::bytea[], $2::bytea[])
    ON CONFLICT (key) DO UPDATE SET value = excluded.value";
pub const DELETE: &str = "DELETE FROM marchland_rows WHERE key = ANY($1::bytea[])";

/// Any write will do to confirm a read, since a standby that has it has every earlier commit too.
pub const CONFIRM: &str = "
    INSERT INTO marchland_reads VALUES ($1, 1) ON CONFLICT (slot) DO UPDATE SET count = marchland_reads.count + 1";
