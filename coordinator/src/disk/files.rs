//! A coordinator's data directory.
//!
//! ```text
//! lock                          held while a coordinator runs
//! GROUP/log/                    raft-engine: entries, the hard state, and which snapshot is current
//! GROUP/snapshot/INDEX.NUMBER   pieces of about 2 MiB, each ending in its CRC-32
//! GROUP/applied/                sled; rebuilt at each start
//! ```

use std::{
    fmt::Display,
    fs::{self, File, TryLockError},
    io::{self, ErrorKind, Write},
    ops::{Bound, Range},
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use raft::eraftpb::{Entry, HardState};
use raft_engine::{Command, Engine, LogBatch, MessageExt, ReadableSize};

use super::{Disk, DiskError, Kv, Read, Result, Row, Rows, Saved, Writes};

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(
        "the data directory {0} is in use by another coordinator; stop that one, or choose another --data"
    )]
    InUse(PathBuf),
    #[error("cannot use the data directory {0}: {1}")]
    Unusable(PathBuf, io::Error),
    #[error(transparent)]
    Disk(#[from] DiskError),
}

/// Holds the directory's lock until it is dropped.
pub struct DataDir {
    pub directory: Arc<dyn Disk>,
    pub store: Arc<dyn Disk>,
    _lock: File,
}

impl DataDir {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let unusable = |error| OpenError::Unusable(path.into(), error);
        let lock =
            fs::create_dir_all(path).and_then(|()| File::create(path.join("lock"))).map_err(unusable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::InUse(path.into()),
            TryLockError::Error(error) => unusable(error),
        })?;
        let directory = Arc::new(Files::open(path.join("directory"), 4 << 20)?);
        let store = Arc::new(Files::open(path.join("store"), 64 << 20)?);
        let absolute = path.canonicalize().map_err(unusable)?;
        absolute.ancestors().take(2).try_for_each(sync_directory).map_err(unusable)?;
        Ok(Self { directory, store, _lock: lock })
    }
}

/// Each engine holds one raft group.
const GROUP: u64 = 1;
const HARD_STATE: &[u8] = b"hard state";
const BASE: &[u8] = b"base";

struct Entries;

impl MessageExt for Entries {
    type Entry = Entry;

    fn index(entry: &Entry) -> u64 {
        entry.index
    }
}

struct Files {
    root: PathBuf,
    engine: Engine,
    cache_bytes: u64,
    scratches: AtomicU32,
}

/// Names the file that an error is about.
fn at<E: Display>(path: &Path) -> impl Fn(E) -> DiskError {
    move |error| DiskError(format!("{}: {error}", path.display()))
}

fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

impl Files {
    fn open(root: PathBuf, cache_bytes: u64) -> Result<Self> {
        match fs::remove_dir_all(root.join("applied")) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(at(&root)(error)),
            _ => ["snapshot", "log"]
                .iter()
                .try_for_each(|name| fs::create_dir_all(root.join(name)))
                .map_err(at(&root))?,
        }
        sync_directory(&root).map_err(at(&root))?;
        let config = raft_engine::Config {
            dir: root.join("log").to_string_lossy().into(),
            target_file_size: ReadableSize::mb(8),
            purge_threshold: ReadableSize::mb(8),
            enable_log_recycle: false,
            ..raft_engine::Config::default()
        };
        let engine = Engine::open(config).map_err(at(&root.join("log")))?;
        Ok(Self { root, engine, cache_bytes, scratches: AtomicU32::new(0) })
    }

    fn write(
        &self,
        hard_state: &HardState,
        fill: impl FnOnce(&mut LogBatch) -> raft_engine::Result<()>,
    ) -> Result<()> {
        let write = || {
            let mut batch = LogBatch::default();
            fill(&mut batch)?;
            batch.put_message(GROUP, HARD_STATE.into(), hard_state)?;
            self.engine.write(&mut batch, true).map(drop)
        };
        // raft-engine panics when a sync fails. Nothing is written after either kind of failure.
        let written =
            catch_unwind(AssertUnwindSafe(write)).map_err(|_| at(&self.root)("cannot sync the log"))?;
        written.map_err(at(&self.root))
    }

    fn piece_path(&self, snapshot: u64, number: u32) -> PathBuf {
        self.root.join(format!("snapshot/{snapshot}.{number}"))
    }
}

impl Disk for Files {
    fn saved(&self) -> Result<Saved> {
        Ok(Saved {
            hard_state: self
                .engine
                .get_message(GROUP, HARD_STATE)
                .map_err(at(&self.root))?
                .unwrap_or_default(),
            base: self.engine.get(GROUP, BASE),
            last_index: self.engine.last_index(GROUP),
        })
    }

    fn append(&self, entries: &[Entry], hard_state: &HardState) -> Result<()> {
        self.write(hard_state, |batch| batch.add_entries::<Entries>(GROUP, entries))
    }

    fn entries(&self, range: Range<u64>, max_bytes: usize) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let fetched = self.engine.fetch_entries_to::<Entries>(
            GROUP,
            range.start,
            range.end,
            Some(max_bytes),
            &mut entries,
        );
        fetched.map(|_| entries).map_err(at(&self.root))
    }

    fn rebase(&self, base: Vec<u8>, hard_state: &HardState, keep_from: Option<u64>) -> Result<()> {
        self.write(hard_state, |batch| {
            batch.add_command(GROUP, keep_from.map_or(Command::Clean, |index| Command::Compact { index }));
            batch.put(GROUP, BASE.into(), base)
        })
    }

    fn put_piece(&self, snapshot: u64, number: u32, bytes: &[u8]) -> Result<()> {
        let path = self.piece_path(snapshot, number);
        let write = || {
            let mut file = File::create(&path)?;
            file.write_all(bytes)?;
            file.write_all(&crc32fast::hash(bytes).to_le_bytes())?;
            file.sync_all()?;
            sync_directory(&self.root.join("snapshot"))
        };
        write().map_err(at(&path))
    }

    fn piece(&self, snapshot: u64, number: u32) -> Result<Option<Vec<u8>>> {
        let path = self.piece_path(snapshot, number);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(at(&path))?,
        };
        match bytes.split_last_chunk() {
            Some((piece, sum)) if crc32fast::hash(piece) == u32::from_le_bytes(*sum) => {
                Ok(Some(piece.into()))
            }
            _ => Err(at(&path)("the file is damaged: its checksum does not match")),
        }
    }

    fn tidy(&self, keep_snapshot: u64) -> Result<()> {
        let (folder, keep) = (self.root.join("snapshot"), format!("{keep_snapshot}."));
        for file in fs::read_dir(&folder).map_err(at(&folder))? {
            let file = file.map_err(at(&folder))?;
            if !file.file_name().to_string_lossy().starts_with(&keep) {
                fs::remove_file(file.path()).map_err(at(&file.path()))?;
            }
        }
        self.engine.purge_expired_files().map(drop).map_err(at(&self.root))
    }

    fn scratch(&self) -> Result<Box<dyn Kv>> {
        let path = self.root.join(format!("applied/{}", self.scratches.fetch_add(1, Ordering::Relaxed)));
        let config = sled::Config::new().path(&path).temporary(true).cache_capacity(self.cache_bytes);
        let db = config.flush_every_ms(Some(1000)).open().map_err(at(&path))?;
        Ok(Box::new(Sled { db, path }))
    }
}

struct Sled {
    db: sled::Db,
    path: PathBuf,
}

impl Read for Sled {
    fn bytes(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.db.get(key).map_err(at(&self.path))?.map(|value| value.to_vec()))
    }
}

impl Rows for Sled {
    fn scan(&self, from: Bound<&[u8]>) -> Box<dyn Iterator<Item = Result<Row>> + '_> {
        let rows = self.db.range::<&[u8], _>((from, Bound::Unbounded));
        Box::new(
            rows.map(|row| row.map(|(key, value)| (key.to_vec(), value.to_vec())).map_err(at(&self.path))),
        )
    }
}

impl Kv for Sled {
    /// Key by key: the one thread that writes is also the only one that reads.
    fn write(&mut self, writes: Writes) -> Result<()> {
        for (key, value) in writes {
            value
                .map_or_else(|| self.db.remove(&key), |value| self.db.insert(&key, value))
                .map_err(at(&self.path))?;
        }
        Ok(())
    }
}
