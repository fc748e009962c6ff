//! Secrets and certificates, which come from files and follow them.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, anyhow};
use marchland_shared::env::Env;
use tokio::sync::watch;

const CHECK_EVERY: Duration = Duration::from_secs(1);

/// A file of credentials. It is not `Debug`, so that it cannot reach a log.
#[derive(PartialEq)]
pub struct File {
    path: PathBuf,
    text: String,
}

impl File {
    pub fn read(path: &Path) -> Result<Self> {
        let text =
            fs::read_to_string(path).map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?;
        Ok(Self { path: path.into(), text: text.trim_start_matches('\u{feff}').into() })
    }

    /// An error names the file.
    pub fn parse<T, E: std::fmt::Display>(&self, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<T> {
        parse(&self.text).map_err(|error| anyhow!("{}: {error}", self.path.display()))
    }
}

/// What `build` makes of some files, made again when they change. While they are wrong, such as between
/// the writing of a certificate and of its key, the last good value stands.
pub fn follow<T: Send + Sync + 'static>(
    env: &Env,
    paths: Vec<PathBuf>,
    build: fn(&[File]) -> Result<T>,
) -> Result<watch::Receiver<T>> {
    let read = move || paths.iter().map(|path| File::read(path)).collect::<Result<Vec<_>>>();
    let files = read()?;
    let (sender, receiver) = watch::channel(build(&files)?);
    let (inner, mut last) = (env.clone(), Some(files));
    env.spawn_dedicated("files", async move {
        loop {
            inner.sleep(CHECK_EVERY).await;
            let now = read();
            if now.as_ref().ok() == last.as_ref() {
                continue;
            }
            last = None;
            match now.and_then(|files| build(last.insert(files))) {
                Ok(value) => {
                    sender.send_replace(value);
                    tracing::info!("reloaded credentials");
                }
                Err(error) => tracing::warn!("keeping the old credentials: {error}"),
            }
        }
    });
    Ok(receiver)
}
