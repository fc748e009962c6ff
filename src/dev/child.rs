//! One of `dev`'s processes.

use std::{
    env,
    ffi::OsString,
    io::{self, Write},
    process::{ExitStatus, Stdio},
};

use marchland_shared::{env::Env, log, net::Address, platform};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{ChildStdin, Command},
    sync::oneshot,
};

pub struct Role {
    /// Such as `node a`.
    pub title: String,
    pub address: Address,
    pub play: Option<Address>,
    pub args: Vec<OsString>,
}

pub struct Child {
    process: tokio::process::Child,
    pub pid: u32,
    /// The child stops when this closes.
    stdin: Option<ChildStdin>,
    /// Closes when all that it wrote has been passed on.
    relayed: Option<oneshot::Receiver<()>>,
}

impl Role {
    pub fn start(&self, env: &Env) -> io::Result<Child> {
        let mut command = Command::new(env::current_exe()?);
        command.args(&self.args).args(["--supervised", "--listen", self.address.as_str()]);
        // `dev` has read these, and passes on what applies.
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"MARCHLAND_"))
        {
            command.env_remove(name);
        }
        command.env("RUST_LOG", env::var_os("RUST_LOG").unwrap_or("warn".into()));
        // So that the children can be stopped in order.
        platform::detach_from_terminal(&mut command);
        command.stdin(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut process = command.spawn()?;
        log::start(false);
        let (title, stderr, (done, relayed)) =
            (self.title.clone(), process.stderr.take(), oneshot::channel());
        env.spawn(async move {
            let Some(mut lines) = stderr.map(|stderr| BufReader::new(stderr).split(b'\n')) else { return };
            while let Ok(Some(line)) = lines.next_segment().await {
                let _ =
                    log::Writer.write(format!("{title} | {}\n", String::from_utf8_lossy(&line)).as_bytes());
            }
            drop(done);
        });
        let (pid, stdin) = (process.id().unwrap_or_default(), process.stdin.take());
        Ok(Child { process, pid, stdin, relayed: Some(relayed) })
    }
}

impl Child {
    pub async fn exited(&mut self) -> io::Result<ExitStatus> {
        let status = self.process.wait().await;
        if let Some(relayed) = &mut self.relayed {
            let _ = relayed.await;
            self.relayed = None;
        }
        status
    }

    /// Tells the child to stop. Returns false if it has ended already.
    pub fn dismiss(&mut self) -> bool {
        self.stdin.take();
        self.process.id().is_some()
    }
}
