//! The calls that nodes keep open at this coordinator.

use marchland_shared::{
    model::NodeId,
    protocol::{Call, Method},
    tally::{Counted, Tally},
};
use minicbor::{Decode, Encode};
use tokio::sync::mpsc;

/// How many breaks may wait to be looked into. The node of one more is left to its lease.
const BREAKS: usize = 1024;

/// Asks another coordinator whether a node has a tether open there.
#[derive(Encode, Decode)]
pub struct IsTethered(#[n(0)] pub NodeId);

impl Call for IsTethered {
    const METHOD: Method = Method::IsTethered;
    type Reply = bool;
}

pub struct Tethers {
    open: Tally<NodeId>,
    breaks: mpsc::Sender<NodeId>,
}

/// A tether, until it is answered.
struct Open<'a> {
    tethers: &'a Tethers,
    node: NodeId,
    counted: Option<Counted<NodeId>>,
}

impl Tethers {
    /// Also returns the nodes whose last tether has closed before it was answered.
    pub fn new() -> (Self, mpsc::Receiver<NodeId>) {
        let (breaks, broken) = mpsc::channel(BREAKS);
        (Self { open: Tally::default(), breaks }, broken)
    }

    /// Counts a tether as open until `answer` ends. If this is dropped before then, its connection has closed.
    pub async fn hold(&self, node: NodeId, answer: impl Future) {
        let mut open = Open { tethers: self, node, counted: Some(self.open.add(node)) };
        answer.await;
        open.counted = None;
    }

    pub fn has(&self, node: NodeId) -> bool {
        self.open.count(node) > 0
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if self.counted.take().map(drop).is_some() && !self.tethers.has(self.node) {
            let _ = self.tethers.breaks.try_send(self.node);
        }
    }
}
