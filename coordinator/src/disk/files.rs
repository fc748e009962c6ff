//! One raft group's files.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use marchland_shared::platform::{self, sync_directory};
use parking_lot::Mutex;
use raft::eraftpb::{Entry, HardState};
use raft_engine::{Command, Engine, LogBatch, MessageExt, ReadableSize, internals::LogQueue};

use super::{Disk, DiskError, Kv, Result, Saved, at};

/// Each engine holds one raft group.
const GROUP: u64 = 1;
const HARD_STATE: &[u8] = b"hard state";
const BASE: &[u8] = b"base";
const WRITES: &[u8] = b"writes";

struct Entries;

impl MessageExt for Entries {
    type Entry = Entry;

    fn index(entry: &Entry) -> u64 {
        entry.index
    }
}

pub struct Files {
    root: PathBuf,
    engine: Engine,
    /// How many writes the log has had. Each write stores this count, so that a missing one is noticed.
    writes: AtomicU64,
    /// A file with a copy of `writes`. It is written after each sync and never synced itself, so it may lag but never
    /// leads.
    written: File,
    /// Held during each write, and while a scrub does what raft-engine cannot do beside one.
    writing: Mutex<()>,
    cache_bytes: u64,
}

fn number(bytes: Vec<u8>) -> u64 {
    bytes.try_into().map_or(0, u64::from_le_bytes)
}

/// Like [`at`]. raft-engine has its own words for a full disk, which differ with the write that met it.
fn in_log(path: &Path) -> impl Fn(raft_engine::Error) -> DiskError {
    move |error| {
        let kind = match &error {
            raft_engine::Error::Io(error) => error.kind(),
            raft_engine::Error::TryAgain(_) => ErrorKind::StorageFull,
            _ => ErrorKind::Other,
        };
        match (kind, error) {
            (ErrorKind::StorageFull, _) => at(path)("No space left on device"),
            (_, raft_engine::Error::Io(error)) => at(path)(format!("{error} ({kind})")),
            (_, error) => at(path)(error),
        }
    }
}

/// raft-engine takes any damage in its last file for a write that a power cut tore, and cuts the
/// file off there. That is right only if the write was never synced, which `written` tells.
fn open_log(folder: &Path, written: u64) -> Result<Engine> {
    let files = fs::read_dir(folder)
        .and_then(|files| files.map(|file| Ok(file?.path())).collect::<io::Result<Vec<_>>>());
    let last = files
        .map_err(at(folder))?
        .into_iter()
        .filter(|file| file.extension().is_some_and(|it| it == "raftlog"))
        .max();
    let before = last.as_ref().map(fs::read).transpose().map_err(at(folder))?;
    let config = raft_engine::Config {
        dir: folder.to_string_lossy().into(),
        target_file_size: ReadableSize::mb(8),
        purge_threshold: ReadableSize::mb(8),
        enable_log_recycle: false,
        ..raft_engine::Config::default()
    };
    let engine = Engine::open(config).map_err(in_log(folder))?;
    let found = engine.get(GROUP, WRITES).map_or(0, number);
    if found >= written && (found == 0 || engine.get(GROUP, BASE).is_some()) {
        return Ok(engine);
    }
    drop(engine);
    last.zip(before).map(|(file, bytes)| fs::write(file, bytes)).transpose().map_err(at(folder))?;
    Err(at(folder)(format!("the log is damaged: only {found} of its {written} writes can be read")))
}

impl Files {
    pub fn open(root: PathBuf, cache_bytes: u64) -> Result<Self> {
        match fs::remove_dir_all(root.join("applied")) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(at(&root)(error)),
            _ => ["snapshot", "log"]
                .iter()
                .try_for_each(|name| fs::create_dir_all(root.join(name)))
                .map_err(at(&root))?,
        }
        sync_directory(&root).map_err(at(&root))?;
        let path = root.join("written");
        let written =
            File::options().write(true).create(true).truncate(false).open(&path).map_err(at(&path))?;
        let engine = open_log(&root.join("log"), number(fs::read(&path).map_err(at(&path))?))?;
        let writes = AtomicU64::new(engine.get(GROUP, WRITES).map_or(0, number));
        Ok(Self { root, engine, writes, written, writing: Mutex::default(), cache_bytes })
    }

    fn write(
        &self,
        hard_state: &HardState,
        fill: impl FnOnce(&mut LogBatch) -> raft_engine::Result<()>,
    ) -> Result<()> {
        let write = || {
            let _writing = self.writing.lock();
            let mut batch = LogBatch::default();
            fill(&mut batch)?;
            batch.put_message(GROUP, HARD_STATE.into(), hard_state)?;
            let count = (self.writes.fetch_add(1, Ordering::Relaxed) + 1).to_le_bytes();
            batch.put(GROUP, WRITES.into(), count.into())?;
            self.engine.write(&mut batch, true)?;
            raft_engine::Result::Ok(platform::write_all_at(&self.written, &count, 0)?)
        };
        // raft-engine panics when a sync fails. Nothing is written after either kind of failure.
        let written =
            catch_unwind(AssertUnwindSafe(write)).map_err(|_| at(&self.root)("cannot sync the log"))?;
        written.map_err(in_log(&self.root))
    }

    fn piece_path(&self, snapshot: u64, number: u32) -> PathBuf {
        self.root.join(format!("snapshot/{snapshot}.{number}"))
    }
}

impl Disk for Files {
    fn space(&self) -> super::Space {
        platform::disk_space(&self.root)
            .map(|(available, size)| super::Space { available, size })
            .unwrap_or_default()
    }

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
        fetched.map(|_| entries).map_err(in_log(&self.root))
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
        self.engine.purge_expired_files().map(drop).map_err(in_log(&self.root))
    }

    /// raft-engine frees a file only once its log is large. This copies what is live to new files, and frees all the old.
    fn scrub(&self, keep_snapshot: u64) -> Result<()> {
        self.tidy(keep_snapshot)?;
        let purger = self.engine.purge_manager();
        let begin_new_files = || {
            let _writing = self.writing.lock();
            purger.must_purge_all_stale();
            self.engine.file_span(LogQueue::Append).1
        };
        let rewrite = || {
            // Step 2 ends before any file is freed, so writes can go on beside it.
            purger.must_rewrite_append_queue(Some(begin_new_files() - 1), Some(2));
            purger.must_rewrite_rewrite_queue();
            begin_new_files();
        };
        // These panic when the disk fails.
        catch_unwind(AssertUnwindSafe(rewrite)).map_err(|_| at(&self.root)("cannot rewrite the log"))
    }

    fn scratch(&self) -> Result<Box<dyn Kv>> {
        super::scratch(&self.root.join("applied"), self.cache_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_is_named_whichever_write_meets_it() {
        let rotating = raft_engine::Error::Io(io::Error::new(ErrorKind::StorageFull, "nospace"));
        for error in [rotating, raft_engine::Error::TryAgain("failed to write".into())] {
            assert_eq!(in_log(Path::new("log"))(error).0, "log: No space left on device");
        }
    }
}
