//! The calls that nodes keep open at this coordinator.

use std::collections::BTreeMap;

use marchland_shared::{
    model::NodeId,
    protocol::{Call, Method},
};
use minicbor::{Decode, Encode};
use parking_lot::Mutex;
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
    /// How many each node has open.
    open: Mutex<BTreeMap<NodeId, usize>>,
    breaks: mpsc::Sender<NodeId>,
}

struct Open<'a> {
    tethers: &'a Tethers,
    node: NodeId,
    is_answered: bool,
}

impl Tethers {
    /// Also returns the nodes whose last tether has closed before it was answered.
    pub fn new() -> (Self, mpsc::Receiver<NodeId>) {
        let (breaks, broken) = mpsc::channel(BREAKS);
        (Self { open: Mutex::default(), breaks }, broken)
    }

    /// Counts a tether as open until `answer` ends. If this is dropped before then, its connection has closed.
    pub async fn hold(&self, node: NodeId, answer: impl Future) {
        *self.open.lock().entry(node).or_default() += 1;
        let mut open = Open { tethers: self, node, is_answered: false };
        answer.await;
        open.is_answered = true;
    }

    pub fn has(&self, node: NodeId) -> bool {
        self.open.lock().contains_key(&node)
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        let mut open = self.tethers.open.lock();
        match open.remove(&self.node) {
            Some(count @ 2..) => drop(open.insert(self.node, count - 1)),
            _ if self.is_answered => {}
            _ => drop(self.tethers.breaks.try_send(self.node)),
        }
    }
}
