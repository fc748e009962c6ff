//! A coordinator's data directory.
//!
//! ```text
//! lock                          held while a coordinator runs
//! format                        the cluster version that a reader must speak, in decimal
//! GROUP/written                 how many synced writes the log must hold, at least
//! GROUP/log/                    raft-engine: entries, the hard state, and which snapshot is current
//! GROUP/snapshot/INDEX.NUMBER   pieces of about 2 MiB, each ending in its CRC-32
//! GROUP/applied/                sled, and a file of pages; rebuilt at each start
//! ```

use std::{
    fs::{self, File, TryLockError},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use marchland_shared::{
    model::ClusterVersion,
    platform::{Readers, set_readers, sync_directory},
};

use super::{Disk, DiskError, Result, files::Files};

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(
        "the data directory {0} is in use by another coordinator; stop that one, or choose another --data"
    )]
    InUse(PathBuf),
    #[error("cannot use the data directory {0}: {1}")]
    Unusable(PathBuf, io::Error),
    #[error(
        "the data directory {0} has format {1}, which is newer than this version of Marchland; upgrade it"
    )]
    Newer(PathBuf, u32),
    #[error("the disk has failed: {0}; mend it, or replace this coordinator with --join and a new --id")]
    Disk(#[from] DiskError),
}

/// Holds the directory's lock until it is dropped.
pub struct DataDir {
    pub directory: Arc<dyn Disk>,
    pub store: Arc<dyn Disk>,
    path: PathBuf,
    _lock: File,
}

impl DataDir {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let unusable = |error| OpenError::Unusable(path.into(), error);
        // Windows does not let a file be truncated while another process has it locked.
        let open_lock = |()| File::options().write(true).create(true).truncate(false).open(path.join("lock"));
        let lock = fs::create_dir_all(path).and_then(open_lock).map_err(unusable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::InUse(path.into()),
            TryLockError::Error(error) => unusable(error),
        })?;
        check_format(path)?;
        // A volume's root may belong to another user. Then this fails, and only the folders inside are made private.
        let _ = set_readers(path, Readers::Owner);
        for folder in ["directory", "store"].map(|group| path.join(group)) {
            fs::create_dir_all(&folder)
                .and_then(|()| set_readers(&folder, Readers::Owner))
                .map_err(unusable)?;
        }
        let directory = Arc::new(Files::open(path.join("directory"), 4 << 20)?);
        let store = Arc::new(Files::open(path.join("store"), 64 << 20)?);
        let absolute = path.canonicalize().map_err(unusable)?;
        absolute.ancestors().take(2).try_for_each(sync_directory).map_err(unusable)?;
        Ok(Self { directory, store, path: path.into(), _lock: lock })
    }

    /// Raises the directory's format, so that a release that does not speak `version` refuses it instead of
    /// misreading it.
    pub fn require(&self, version: ClusterVersion) -> Result<(), OpenError> {
        write_format(&self.path, version).map_err(|error| OpenError::Unusable(self.path.clone(), error))
    }
}

fn write_format(path: &Path, version: ClusterVersion) -> io::Result<()> {
    let draft = path.join("format.new");
    let mut file = File::create(&draft)?;
    writeln!(file, "{version}").and(file.sync_all())?;
    fs::rename(draft, path.join("format"))?;
    sync_directory(path)
}

/// Refuses a format that is too new. Call before opening any other file, since a later format may lay them out
/// differently.
fn check_format(path: &Path) -> Result<(), OpenError> {
    let (file, unusable) = (path.join("format"), |error| OpenError::Unusable(path.into(), error));
    let text = match fs::read_to_string(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read.map_err(unusable)?,
    };
    match text.trim().parse::<u32>() {
        Ok(format) if format > ClusterVersion::NEWEST.0 => Err(OpenError::Newer(path.into(), format)),
        Ok(_) => Ok(()),
        Err(_) if text.is_empty() => write_format(path, ClusterVersion::FIRST).map_err(unusable),
        Err(_) => Err(unusable(io::Error::other("its file `format` does not hold a number"))),
    }
}
