//! `backup --keep` and `--every`: a directory of backups that are named by their time.

use std::{
    fmt::Display,
    fs::{self, File},
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Result, anyhow, ensure};

use super::{
    backup::Source,
    backup_checks::try_restore,
    connection::{Refused, reason_of},
    session::{Session, time},
};
use crate::cli::{BackupArgs, ErrorFormat};

/// The longest wait after a backup has failed.
const RETRY_AFTER: Duration = Duration::from_secs(60);

impl Session {
    pub(super) async fn keep_backups(&self, directory: &Path, keep: usize, args: &BackupArgs) -> Result<()> {
        fs::create_dir_all(directory)
            .map_err(|error| anyhow!("cannot use the directory {}: {error}", directory.display()))?;
        let lock = File::create(directory.join(".lock"))?;
        lock.try_lock()
            .map_err(|error| anyhow!("another backup is being kept in {}: {error}", directory.display()))?;
        let (Some(every), env) = (args.every, &self.client.env) else {
            return self.rotate(directory, keep, args).await;
        };
        // A restart keeps to the schedule, or a crash loop would push every old backup out.
        let age = backups_in(directory)?
            .last()
            .map(|last| Duration::from_millis(env.wall_clock().saturating_sub(last.made_at)));
        let mut due = env.now() + every.saturating_sub(age.unwrap_or(every));
        loop {
            env.sleep_until(due).await;
            due = env.now() + every;
            match self.rotate(directory, keep, args).await {
                Ok(()) => {}
                Err(error)
                    if error.is::<Refused>()
                        && matches!(reason_of(&error), "UNAUTHENTICATED" | "PERMISSION_DENIED") =>
                {
                    return Err(error);
                }
                Err(error) => {
                    let format = if self.json { ErrorFormat::Json } else { ErrorFormat::Text };
                    eprint!("{}", format.line(format_args!("{error}; trying again"), reason_of(&error)));
                    due = env.now() + every.min(RETRY_AFTER);
                }
            }
        }
    }

    /// Saves a backup. Old ones are deleted only once it has been verified, and only those of the same cluster: the
    /// empty one that follows a disaster must not push out what it is to be restored from.
    async fn rotate(&self, directory: &Path, keep: usize, args: &BackupArgs) -> Result<()> {
        let (draft, began) =
            (directory.join("unverified.backup"), time(self.client.env.wall_clock()).replace(':', ""));
        let saved = self.save(&draft, args).await?;
        let kept_aside = |why: &dyn Display| {
            anyhow!("{why}; it stays as {}, and no older one was deleted", draft.display())
        };
        let problems = try_restore(&draft, Vec::new()).map_err(|error| kept_aside(&error))?.problems;
        ensure!(
            problems.is_empty(),
            kept_aside(&format!("the new backup's audit finds that {}", problems.join("; ")))
        );
        let cluster: String = match &saved.source {
            Source::Cluster(id) if !id.is_empty() => {
                id.chars().filter(char::is_ascii_hexdigit).take(8).collect()
            }
            _ => "unknown".into(),
        };
        let path = directory.join(format!("marchland-{began}-{cluster}.backup"));
        fs::rename(&draft, &path)?;
        marchland_shared::platform::sync_directory(directory)?;
        self.announce(&path, saved).await?;
        let older =
            backups_in(directory)?.into_iter().rev().filter(|it| it.cluster == cluster && it.path != path);
        older.skip(keep - 1).try_for_each(|old| {
            fs::remove_file(&old.path)
                .map_err(|error| anyhow!("cannot delete {}: {error}", old.path.display()))
        })
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Kept {
    /// Milliseconds since 1970.
    made_at: u64,
    cluster: String,
    path: PathBuf,
}

/// The backups that are named as [`Session::rotate`] names them, oldest first.
fn backups_in(directory: &Path) -> Result<Vec<Kept>> {
    let mut found = Vec::new();
    for file in fs::read_dir(directory)? {
        found.extend(read_name(file?.path()));
    }
    found.sort();
    Ok(found)
}

fn read_name(path: PathBuf) -> Option<Kept> {
    let (time, cluster) =
        path.file_name()?.to_str()?.strip_prefix("marchland-")?.strip_suffix(".backup")?.rsplit_once('-')?;
    let (hour, rest) = time.split_at_checked("2000-01-01T00".len())?;
    let (minute, second) = rest.split_at_checked(2)?;
    let time = humantime::parse_rfc3339(&format!("{hour}:{minute}:{second}")).ok()?;
    Some(Kept {
        made_at: time.duration_since(UNIX_EPOCH).ok()?.as_millis().try_into().ok()?,
        cluster: cluster.into(),
        path,
    })
}
