//! Where a backup is written.

use std::{
    fs::File,
    io::{self, IsTerminal, Seek, Write},
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, ensure};
use marchland_proto::v1::BackupPart;
use marchland_shared::platform;
use tempfile::NamedTempFile;

use super::archive;

/// Nothing reaches it until the backup is whole, so a failure leaves an older file as it was, and a
/// slow reader of a pipe does not keep the coordinator waiting.
pub struct Destination {
    path: PathBuf,
    draft: NamedTempFile,
    end: End,
}

enum End {
    /// A regular file. This is the directory that holds it.
    File(PathBuf),
    Stream(File),
    Stdout,
}

fn cannot(path: &Path) -> impl Fn(io::Error) -> anyhow::Error {
    move |error| anyhow!("cannot write {}: {error}", path.display())
}

impl Destination {
    pub fn open(path: &Path) -> Result<Self> {
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(".".as_ref());
        let end = if path == "-" || platform::is_stdout(path) {
            ensure!(!io::stdout().is_terminal(), "a backup is not for a terminal; name a file, or pipe it");
            End::Stdout
        } else if path.metadata().is_ok_and(|it| !it.is_file()) {
            End::Stream(File::options().write(true).open(path).map_err(cannot(path))?)
        } else {
            End::File(folder.into())
        };
        let draft = if let End::File(_) = end { NamedTempFile::new_in(folder) } else { NamedTempFile::new() };
        Ok(Self { path: path.into(), draft: draft.map_err(cannot(path))?, end })
    }

    pub fn is_stdout(&self) -> bool {
        matches!(self.end, End::Stdout)
    }

    pub fn write(&mut self, part: &BackupPart) -> Result<()> {
        archive::write(&mut self.draft, part).map_err(cannot(&self.path))
    }

    /// Delivers the backup, and returns its size in bytes.
    pub fn finish(self) -> Result<u64> {
        let Self { path, mut draft, end } = self;
        let mut copy_to = |stream: &mut dyn Write| {
            draft.rewind()?;
            let bytes = io::copy(&mut draft, stream)?;
            stream.flush().map(|()| bytes)
        };
        let finished = match end {
            End::Stream(mut stream) => copy_to(&mut stream),
            End::Stdout => copy_to(&mut io::stdout()),
            End::File(directory) => draft.as_file().sync_all().and_then(|()| {
                let bytes = draft.persist(&path)?.metadata()?.len();
                platform::sync_directory(&directory).map(|()| bytes)
            }),
        };
        finished.map_err(cannot(&path))
    }
}
