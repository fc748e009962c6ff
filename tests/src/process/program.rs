//! One process that a test started.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use marchland_shared::system;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::api::PATIENCE;

#[derive(Debug)]
pub struct Output {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// What it printed, if it succeeded.
    pub fn text(self) -> Result<String> {
        ensure!(self.succeeded, "it failed: {}", self.stderr);
        Ok(self.stdout)
    }

    pub fn json(self) -> Result<serde_json::Value> {
        Ok(serde_json::from_str(&self.text()?)?)
    }

    /// Checks that the command failed, and that its last line names each of these causes.
    pub fn complains_of(&self, causes: &[&str]) -> Result<()> {
        let last = self.stderr.lines().last().unwrap_or_default();
        let named = last.starts_with("error: ") && causes.iter().all(|cause| last.contains(cause));
        ensure!(
            !self.succeeded && named && !self.stderr.contains("panicked"),
            "expected {causes:?}: {self:?}"
        );
        Ok(())
    }
}

/// Runs a command to its end.
pub async fn output(command: &mut Command) -> Result<Output> {
    let mut command = tokio::process::Command::from(std::mem::replace(command, Command::new("")));
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let _open = child.stdin.take();
    let ended = system::env().timeout(PATIENCE, child.wait_with_output()).await;
    let ended = ended.with_context(|| format!("{command:?} never ended"))??;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into();
    Ok(Output { succeeded: ended.status.success(), stdout: text(&ended.stdout), stderr: text(&ended.stderr) })
}

/// Dropping it kills it.
pub struct Program {
    child: Child,
    log: PathBuf,
}

impl Program {
    /// Its output of both kinds is added to `log`.
    pub fn start(mut command: Command, log: PathBuf) -> Result<Self> {
        let file = File::options().create(true).append(true).open(&log)?;
        let child = command.stdin(Stdio::piped()).stdout(file.try_clone()?).stderr(file).spawn();
        Ok(Self { child: child.with_context(|| format!("cannot run {:?}", command.get_program()))?, log })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(Pid::from_raw(self.pid().cast_signed()), signal)?)
    }

    /// For a signal that it obeys at once. This blocks until it has.
    pub fn end_with(mut self, signal: Signal) {
        let _ = self.signal(signal).map(|()| self.child.wait());
    }

    pub fn is_running(&mut self) -> bool {
        self.ending().is_none()
    }

    /// How the process ended, or `None` while it runs.
    pub fn ending(&mut self) -> Option<String> {
        self.child.try_wait().transpose().map(|ending| format!("{ending:?}"))
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// Waits until it has printed something, and returns all that it has printed.
    pub async fn says(&mut self, what: &str) -> Result<String> {
        self.wait(|program| program.log().contains(what) || !program.is_running()).await?;
        ensure!(self.log().contains(what), "it ended without saying {what:?}: {}", self.log());
        Ok(self.log())
    }

    pub async fn exit(mut self) -> Result<Output> {
        self.wait(|program| !program.is_running()).await?;
        Ok(Output { succeeded: self.child.wait()?.success(), stdout: String::new(), stderr: self.log() })
    }

    async fn wait(&mut self, done: impl Fn(&mut Self) -> bool) -> Result<()> {
        let env = system::env();
        let began = env.now();
        while !done(self) {
            ensure!(env.now() - began < PATIENCE, "waited in vain: {}", self.log());
            env.sleep(Duration::from_millis(5)).await;
        }
        Ok(())
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// Builds one of the first release's programs with a profile of cargo's, and returns its path.
pub fn first_release(program: &str, profile: &str) -> Result<&'static str> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/release");
    let built = Command::new(script).args([program, profile]).stderr(Stdio::inherit()).output()?;
    ensure!(built.status.success(), "cannot build the first release");
    Ok(String::from_utf8(built.stdout)?.leak().trim())
}
