//! Where a backup is written.

use std::{
    fs::File,
    io::{self, IsTerminal, Seek},
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, ensure};
use marchland_proto::v1::BackupPart;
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
    File(File),
    Stream(File),
    Stdout(File),
}

fn cannot(path: &Path) -> impl Fn(io::Error) -> anyhow::Error {
    move |error| anyhow!("cannot write {}: {error}", path.display())
}

impl Destination {
    pub fn open(path: &Path) -> Result<Self> {
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let (ours, theirs) = (stdout.metadata()?, path.metadata().ok());
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(".".as_ref());
        let end = if path == "-"
            || theirs.as_ref().is_some_and(|it| (it.dev(), it.ino()) == (ours.dev(), ours.ino()))
        {
            ensure!(!stdout.is_terminal(), "a backup is not for a terminal; name a file, or pipe it");
            End::Stdout(stdout)
        } else if theirs.is_some_and(|it| !it.is_file()) {
            End::Stream(File::options().write(true).open(path).map_err(cannot(path))?)
        } else {
            End::File(File::open(folder).map_err(cannot(path))?)
        };
        let draft = if let End::File(_) = end { NamedTempFile::new_in(folder) } else { NamedTempFile::new() };
        Ok(Self { path: path.into(), draft: draft.map_err(cannot(path))?, end })
    }

    pub fn is_stdout(&self) -> bool {
        matches!(self.end, End::Stdout(_))
    }

    pub fn write(&mut self, part: &BackupPart) -> Result<()> {
        archive::write(&mut self.draft, part).map_err(cannot(&self.path))
    }

    /// Delivers the backup, and returns its size in bytes.
    pub fn finish(self) -> Result<u64> {
        let Self { path, mut draft, end } = self;
        let finished = match end {
            End::Stream(mut stream) | End::Stdout(mut stream) => {
                draft.rewind().and_then(|()| io::copy(&mut draft, &mut stream))
            }
            End::File(directory) => draft.as_file().sync_all().and_then(|()| {
                let bytes = draft.persist(&path)?.metadata()?.len();
                directory.sync_all().map(|()| bytes)
            }),
        };
        finished.map_err(cannot(&path))
    }
}
