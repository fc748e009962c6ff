//! All that differs between Linux, macOS and Windows.
//!
//! Locks and syncs of files need nothing here: `File::try_lock` is portable, and on macOS `File::sync_all` uses
//! `F_FULLFSYNC`.

use std::{io, path::Path, time::Duration};

use tokio::net::TcpStream;

pub use self::native::*;

/// Who may read a file or a directory. On Windows that is left to the directory that holds it.
#[derive(Clone, Copy)]
pub enum Readers {
    Owner,
    Anyone,
}

pub fn host_name() -> io::Result<String> {
    Ok(whoami::hostname()?)
}

/// The CPU time that this thread has used.
pub fn thread_cpu_time() -> Duration {
    cpu_time::ThreadTime::try_now().map_or(Duration::ZERO, |time| time.as_duration())
}

/// The bytes that can still be written to the disk that holds `path`, and its size.
pub fn disk_space(path: &Path) -> io::Result<(u64, u64)> {
    Ok((fs2::available_space(path)?, fs2::total_space(path)?))
}

/// Raises the limit on open files as far as the system allows.
pub fn allow_many_files() {
    let _ = rlimit::increase_nofile_limit(u64::MAX);
}

/// Has a connection fail once what it has sent has gone unacknowledged for this long. Only Linux can.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn limit_unacknowledged(connection: &TcpStream, limit: Duration) {
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(connection).set_tcp_user_timeout(Some(limit));
}

#[cfg(unix)]
mod native {
    use std::{
        fs::{self, File, Permissions},
        io,
        os::{
            fd::AsFd,
            unix::fs::{FileExt, MetadataExt, PermissionsExt},
        },
        path::Path,
    };

    use tokio::{
        process::Command,
        signal::unix::{Signal, SignalKind, signal},
    };

    use super::Readers;

    pub type Terminations = Signal;
    pub type Interrupts = Signal;

    /// Starts to catch the system's requests to stop, and Ctrl-C, which then no longer end the process.
    pub fn catch_signals() -> io::Result<(Terminations, Interrupts)> {
        Ok((signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?))
    }

    /// Keeps the terminal's Ctrl-C from a child.
    pub fn detach_from_terminal(command: &mut Command) {
        command.process_group(0);
    }

    /// Makes the names in a directory durable.
    pub fn sync_directory(path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }

    pub fn set_readers(path: &Path, readers: Readers) -> io::Result<()> {
        let mode = match readers {
            Readers::Owner => 0o700,
            Readers::Anyone => 0o755,
        };
        fs::set_permissions(path, Permissions::from_mode(if path.is_dir() { mode } else { mode & 0o666 }))
    }

    pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        file.read_exact_at(buffer, offset)
    }

    pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
        file.write_all_at(bytes, offset)
    }

    /// Whether a path, such as `/dev/stdout`, leads to this process's standard output.
    pub fn is_stdout(path: &Path) -> bool {
        let identity = |file: io::Result<fs::Metadata>| file.ok().map(|it| (it.dev(), it.ino()));
        let stdout = io::stdout().as_fd().try_clone_to_owned().and_then(|it| File::from(it).metadata());
        identity(stdout).is_some_and(|ours| identity(path.metadata()) == Some(ours))
    }
}

#[cfg(windows)]
mod native {
    use std::{
        fs::File,
        io::{self, ErrorKind},
        os::windows::fs::FileExt,
        path::Path,
    };

    use tokio::{
        process::Command,
        signal::windows::{CtrlC, CtrlClose, ctrl_c, ctrl_close},
    };

    use super::Readers;

    pub type Terminations = CtrlClose;
    pub type Interrupts = CtrlC;

    pub fn catch_signals() -> io::Result<(Terminations, Interrupts)> {
        Ok((ctrl_close()?, ctrl_c()?))
    }

    pub fn detach_from_terminal(command: &mut Command) {
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
        command.creation_flags(CREATE_NEW_PROCESS_GROUP);
    }

    /// Windows has no such call. NTFS journals its directories.
    pub fn sync_directory(_: &Path) -> io::Result<()> {
        Ok(())
    }

    pub fn set_readers(_: &Path, _: Readers) -> io::Result<()> {
        Ok(())
    }

    pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let is_whole = file.seek_read(buffer, offset)? == buffer.len();
        if is_whole { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }

    pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
        let is_whole = file.seek_write(bytes, offset)? == bytes.len();
        if is_whole { Ok(()) } else { Err(ErrorKind::WriteZero.into()) }
    }

    pub fn is_stdout(_: &Path) -> bool {
        false
    }
}
