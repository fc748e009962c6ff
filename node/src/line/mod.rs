//! Lines between a player's gateway and the player's region.
//!
//! A line gives its signals once and in order, or is cut. It is never mended: the gateway finds the
//! player and attaches again. That one path serves losses, teleports, merges, moves and failovers.

mod router;
mod signal;

use marchland_shared::model::LineId;
use tokio::sync::mpsc;

use self::signal::Envelope;
pub use self::{
    router::{LineRouter, Relay},
    signal::{EncodedChunk, Frame, FrameBody, FrameHead, Signal},
};

/// Frames that a region sends without hearing that they were taken.
pub const WINDOW: u64 = 20;

/// One end of a line. Dropping it cuts the line.
pub struct Line {
    pub id: LineId,
    inbox: mpsc::Receiver<Envelope>,
    far: Option<(LineId, mpsc::Sender<Envelope>)>,
    pub sent: u64,
    pub received: u64,
}

impl Line {
    /// Never waits. If the way is full, the other end finds a gap.
    pub fn send(&mut self, signal: Signal) {
        if let Some((to, way)) = &self.far {
            self.sent += 1;
            let _ = way.try_send(Envelope { to: *to, from: self.id, number: self.sent, signal });
        }
    }

    pub fn try_receive(&mut self) -> Option<Signal> {
        loop {
            let envelope = self.inbox.try_recv().ok()?;
            if let Some(signal) = self.open(envelope) {
                return Some(signal);
            }
        }
    }

    pub async fn receive(&mut self) -> Signal {
        while let Some(envelope) = self.inbox.recv().await {
            if let Some(signal) = self.open(envelope) {
                return signal;
            }
        }
        Signal::Cut
    }

    /// `None` for a copy, or for what a copy of the call that opened this line has sent.
    fn open(&mut self, Envelope { from, number, signal, .. }: Envelope) -> Option<Signal> {
        if self.far.as_ref().is_none_or(|(far, _)| *far != from) || number <= self.received {
            return None;
        }
        self.received += 1;
        Some(if number == self.received { signal } else { Signal::Cut })
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.send(Signal::Cut);
    }
}
