//! Debian's PostgreSQL: a primary and a standby. It will not run as root, so root runs it as `postgres`.

use std::{
    fs,
    os::unix::{fs::chown, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, Uid, User},
};
use tempfile::TempDir;

use super::{Ports, Program, Setup, output};

/// It has what a URL or a shell would mangle.
pub const PASSWORD: &str = "p@ss/w 'ord$é";

pub struct Postgres {
    servers: [Option<Program>; 2],
    pub primary: usize,
    host: String,
    ports: Ports,
    user: Option<User>,
    folder: TempDir,
}

impl Postgres {
    /// Starts a primary that listens at `host`, with no standby yet.
    pub async fn start(host: &str) -> Result<Self> {
        let user = if Uid::effective().is_root() {
            Some(User::from_name("postgres")?.context("no user postgres")?)
        } else {
            None
        };
        let (ports, folder) = (Ports::reserve()?, tempfile::tempdir()?);
        let mut this = Self { servers: [None, None], primary: 0, host: host.into(), ports, user, folder };
        this.give_away(this.folder.path())?;
        fs::write(this.path("password"), format!("{PASSWORD}\n"))?;
        let options = "-D 0 -U postgres --auth-local=trust --auth-host=scram-sha-256 --pwfile=password --no-sync -E UTF8 --locale=C";
        output(this.command("initdb")?.args(options.split(' '))).await?.text()?;
        fs::write(
            this.path("0/pg_hba.conf"),
            "local all all trust\nlocal replication all trust\nhost all all all scram-sha-256\n",
        )?;
        this.run(0).await?;
        Ok(this)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Lets the server have a file.
    pub fn give_away(&self, path: &Path) -> Result<()> {
        Ok(chown(path, self.user.as_ref().map(|user| user.uid.as_raw()), None)?)
    }

    /// Names both servers, and so finds whichever is the primary.
    pub fn url(&self, database: &str) -> String {
        let [first, second] = [0, 1].map(|server| format!("{}:{}", self.host, self.ports.port(server)));
        format!("postgres://postgres@{first},{second}/{database}")
    }

    pub fn store_of(&self, setup: Setup, database: &str) -> Setup {
        setup
            .with("MARCHLAND_STORE", self.url(database))
            .with("MARCHLAND_STORE_PASSWORD_FILE", self.path("password").display())
    }

    fn command(&self, program: &str) -> Result<Command> {
        let versions = fs::read_dir("/usr/lib/postgresql").context("install Debian's postgresql")?;
        let newest = versions.flatten().map(|it| it.path()).max().context("install Debian's postgresql")?;
        let mut command = Command::new(newest.join("bin").join(program));
        command.current_dir(&self.folder).env("PGHOST", self.folder.path()).env("PGUSER", "postgres");
        command.env("PGPORT", self.ports.port(self.primary as u16).to_string());
        self.user.as_ref().map(|user| command.uid(user.uid.as_raw()).gid(user.gid.as_raw()));
        Ok(command)
    }

    /// Runs statements on the primary, each in a transaction of its own, and returns what they print.
    pub async fn sql(&self, statements: &[&str]) -> Result<String> {
        let statements = statements.iter().flat_map(|statement| ["-c", statement]);
        output(self.command("psql")?.args(["-XAtq", "-v", "ON_ERROR_STOP=1"]).args(statements)).await?.text()
    }

    /// Returns once a new connection has the setting.
    pub async fn set(&self, name: &str, value: &str) -> Result<()> {
        self.sql(&[&format!("ALTER SYSTEM SET {name} = '{value}'"), "SELECT pg_reload_conf()"]).await?;
        let api = super::connect([])?;
        api.eventually(|| async {
            (self.sql(&[&format!("SHOW {name}")]).await?.trim() == value).then_some(()).context("not yet")
        })
        .await
    }

    /// Starts one of the two servers on the data that it has.
    pub async fn run(&mut self, server: usize) -> Result<()> {
        let (mut command, log) = (self.command("postgres")?, self.path(&format!("{server}.log")));
        let port = self.ports.port(server as u16).to_string();
        command
            .args(["-D", &server.to_string(), "-h", &self.host, "-p", &port, "-k"])
            .arg(self.folder.path());
        fs::write(&log, "")?;
        self.servers[server]
            .insert(Program::start(command, log)?)
            .says("database system is ready to accept")
            .await
            .map(drop)
    }

    /// Makes the other server a copy of the primary, which will follow it once it runs.
    pub async fn copy(&self) -> Result<usize> {
        let other = 1 - self.primary;
        let _ = fs::remove_dir_all(self.path(&other.to_string()));
        let options = ["-D", &other.to_string(), "--write-recovery-conf", "--checkpoint=fast", "--no-sync"];
        output(self.command("pg_basebackup")?.args(options)).await?.text().and(Ok(other))
    }

    /// From now on every commit waits for a standby.
    pub async fn add_standby(&mut self) -> Result<()> {
        self.set("synchronous_standby_names", "*").await?;
        let standby = self.copy().await?;
        self.run(standby).await
    }

    /// `kill -9` of a server and of the processes that it has started.
    pub fn kill(&mut self, server: usize) {
        let Some(program) = self.servers[server].take() else { return };
        let _ = program.signal(Signal::SIGSTOP);
        let children =
            fs::read_to_string(format!("/proc/{0}/task/{0}/children", program.pid())).unwrap_or_default();
        children
            .split_whitespace()
            .flat_map(str::parse)
            .for_each(|pid| _ = kill(Pid::from_raw(pid), Signal::SIGKILL));
    }

    /// Has the other server take over.
    pub async fn promote(&mut self) -> Result<()> {
        self.primary = 1 - self.primary;
        self.sql(&["SELECT pg_promote()"]).await.map(drop)
    }
}

/// With SIGQUIT a server ends its processes and frees its shared memory.
impl Drop for Postgres {
    fn drop(&mut self) {
        self.servers.iter_mut().filter_map(Option::take).for_each(|server| server.end_with(Signal::SIGQUIT));
    }
}
