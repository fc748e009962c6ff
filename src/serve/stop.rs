//! Being told to stop.

use anyhow::{Result, bail};
use marchland_shared::platform::{self, Interrupts, Terminations};

pub struct Signals {
    terminate: Terminations,
    interrupt: Interrupts,
    supervised: bool,
}

impl Signals {
    /// Starts to catch SIGTERM and SIGINT, which then no longer end the process.
    pub fn new(supervised: bool) -> Result<Self> {
        let (terminate, interrupt) = platform::catch_signals()?;
        Ok(Self { terminate, interrupt, supervised })
    }

    pub async fn next(&mut self) {
        let (mut stdin, mut sink) = (tokio::io::stdin(), tokio::io::sink());
        let cause = tokio::select! {
            _ = self.terminate.recv() => "SIGTERM".into(),
            _ = self.interrupt.recv() => "SIGINT".into(),
            read = tokio::io::copy(&mut stdin, &mut sink), if self.supervised => {
                read.map_or_else(|error| error.to_string(), |_| "its supervisor has let it go".into())
            }
        };
        tracing::info!(cause, "stopping");
    }

    /// Waits for a signal and then runs `stopping`, which Ctrl-C cuts short.
    pub async fn stop_with(&mut self, stopping: impl Future<Output = ()>) -> Result<()> {
        self.next().await;
        tokio::select! {
            () = stopping => Ok(()),
            _ = self.interrupt.recv() => bail!("interrupted while stopping; the rest is a failover"),
        }
    }
}
