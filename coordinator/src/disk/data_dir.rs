//! A coordinator's data directory.
//!
//! ```text
//! lock                          held while a coordinator runs
//! format                        the version of all this, in decimal
//! GROUP/written                 how many synced writes the log must hold, at least
//! GROUP/log/                    raft-engine: entries, the hard state, and which snapshot is current
//! GROUP/snapshot/INDEX.NUMBER   pieces of about 2 MiB, each ending in its CRC-32
//! GROUP/applied/                sled; rebuilt at each start
//! ```

use std::{
    fs::{self, File, TryLockError},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use marchland_shared::wire::FORMAT;

use super::{
    Disk, DiskError, Result,
    files::{Files, sync_directory},
};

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
        check_format(path)?;
        let directory = Arc::new(Files::open(path.join("directory"), 4 << 20)?);
        let store = Arc::new(Files::open(path.join("store"), 64 << 20)?);
        let absolute = path.canonicalize().map_err(unusable)?;
        absolute.ancestors().take(2).try_for_each(sync_directory).map_err(unusable)?;
        Ok(Self { directory, store, _lock: lock })
    }
}

/// Before anything else is opened, since a later format may lay its files out in another way.
fn check_format(path: &Path) -> Result<(), OpenError> {
    let (file, unusable) = (path.join("format"), |error| OpenError::Unusable(path.into(), error));
    let text = match fs::read_to_string(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read.map_err(unusable)?,
    };
    match text.trim().parse::<u32>() {
        Ok(format) if format > FORMAT.into() => Err(OpenError::Newer(path.into(), format)),
        Ok(_) => Ok(()),
        Err(_) if text.is_empty() => File::create(file)
            .and_then(|mut file| writeln!(file, "{FORMAT}").and(file.sync_all()))
            .map_err(unusable),
        Err(_) => Err(unusable(io::Error::other("its file `format` does not hold a number"))),
    }
}
