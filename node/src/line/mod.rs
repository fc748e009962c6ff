//! Lines: two-way channels between parts of one node or of two, which give their signals once and in order, or are cut.
//!
//! A *feed* is a line from a region to a node that has players in it. It carries a [`Batch`] each tick. Each player has
//! a line too, from the viewer that makes its [`Frame`]s to its gateway. A line is never mended. A viewer whose feed is
//! cut follows its character to the next region, and a gateway whose line is cut finds the character in the store.

mod batch;
mod router;
mod signal;

use std::task::{Context, Poll, ready};

use marchland_shared::model::LineId;
use tokio::sync::mpsc;

use self::signal::Envelope;
pub use self::{
    batch::{
        Ask, Batch, ChunkEdit, ChunkTerrain, Details, Links, News, PlayerState, Pose, Seat, Seating, Sighting,
    },
    router::{LineRouter, Relay},
    signal::{EncodedChunk, Frame, FrameBody, FrameHead, Signal},
};

/// Frames that a viewer sends without hearing that they were taken.
pub const WINDOW: u64 = 20;

/// One end of a line.
pub struct Line {
    pub outlet: Outlet,
    pub inlet: Inlet,
}

/// The half of a line's end that sends. Dropping it cuts the line.
pub struct Outlet {
    id: LineId,
    far: Option<(LineId, mpsc::Sender<Envelope>)>,
    sent: u64,
}

impl Outlet {
    pub fn id(&self) -> LineId {
        self.id
    }

    pub fn sent(&self) -> u64 {
        self.sent
    }

    /// Never waits. If the way is full, the other end finds a gap.
    pub fn send(&mut self, signal: Signal) {
        if let Some((to, way)) = &self.far {
            self.sent += 1;
            let _ = way.try_send(Envelope { to: *to, from: self.id, number: self.sent, signal });
        }
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        self.send(Signal::Cut);
    }
}

/// The half of a line's end that receives.
pub struct Inlet {
    inbox: mpsc::Receiver<Envelope>,
    far: Option<LineId>,
    received: u64,
}

impl Inlet {
    pub fn received(&self) -> u64 {
        self.received
    }

    pub fn try_receive(&mut self) -> Option<Signal> {
        loop {
            let envelope = self.inbox.try_recv().ok()?;
            if let Some(signal) = self.open(envelope) {
                return Some(signal);
            }
        }
    }

    pub fn poll_receive(&mut self, context: &mut Context) -> Poll<Signal> {
        while let Some(envelope) = ready!(self.inbox.poll_recv(context)) {
            if let Some(signal) = self.open(envelope) {
                return Poll::Ready(signal);
            }
        }
        Poll::Ready(Signal::Cut)
    }

    pub async fn receive(&mut self) -> Signal {
        std::future::poll_fn(|context| self.poll_receive(context)).await
    }

    /// `None` for a copy, or for what a copy of the call that opened this line has sent.
    fn open(&mut self, Envelope { from, number, signal, .. }: Envelope) -> Option<Signal> {
        if self.far != Some(from) || number <= self.received {
            return None;
        }
        self.received += 1;
        Some(if number == self.received { signal } else { Signal::Cut })
    }
}
