//! Carrying signals: straight to a line on this node, and in batches on one trunk to each other node.

use std::{collections::BTreeMap, time::Duration};

use marchland_shared::{
    env::Env,
    model::{LineId, limits},
    net::{Address, Peers},
    protocol::{Call, Method},
};
use minicbor::{Decode, Encode, bytes::ByteVec};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::mpsc;

use super::{Ask, EncodedChunk, Envelope, Inlet, Line, Outlet, Signal};

/// Room for a window of frames or batches, for all of a player's pending inputs, or for a feed's asks in 5 s.
const INBOX: usize = 1024;
const TRUNK: usize = 1 << 16;
const BATCH: usize = 4096;
const RELAY_LIMIT: Duration = Duration::from_secs(1);
/// Every line says something far more often than this.
const UNUSED_AFTER: Duration = Duration::from_secs(30);

#[derive(Debug, Default, Encode, Decode)]
pub struct Relay {
    /// The encoded chunks of all the frames. Each is here once, however many frames have it.
    #[n(0)]
    pieces: Vec<ByteVec>,
    #[n(1)]
    envelopes: Vec<Envelope>,
}

impl Call for Relay {
    const METHOD: Method = Method::Relay;
    type Reply = ();
}

pub struct LineRouter {
    env: Env,
    peers: Peers,
    pub address: Address,
    /// The open lines, and the count at which to sweep out those that have ended.
    lines: Mutex<(BTreeMap<LineId, mpsc::Sender<Envelope>>, usize)>,
    trunks: Mutex<BTreeMap<Address, mpsc::Sender<Envelope>>>,
}

impl LineRouter {
    pub fn new(env: Env, peers: Peers, address: Address) -> Self {
        Self { env, peers, address, lines: Mutex::default(), trunks: Mutex::default() }
    }

    /// What comes for it waits until it is [connected](Self::connect).
    pub fn open(&self) -> Line {
        let (id, (sender, inbox)) =
            (LineId::from_bytes(self.env.random().to_be_bytes()), mpsc::channel(INBOX));
        let (lines, sweep_at) = &mut *self.lines.lock();
        if lines.len() >= *sweep_at {
            lines.retain(|_, line| !line.is_closed());
            *sweep_at = 2 * lines.len() + 16;
        }
        lines.insert(id, sender);
        Line { outlet: Outlet { id, far: None, sent: 0 }, inlet: Inlet { inbox, far: None, received: 0 } }
    }

    pub fn connect(&self, line: &mut Line, node: &Address, far: LineId) {
        let way = if *node == self.address {
            self.lines.lock().0.get(&far).cloned()
        } else {
            Some(self.trunk(node))
        };
        (line.outlet.far, line.inlet.far) = (way.map(|way| (far, way)), Some(far));
    }

    fn trunk(&self, node: &Address) -> mpsc::Sender<Envelope> {
        let mut trunks = self.trunks.lock();
        trunks.retain(|_, trunk| !trunk.is_closed());
        let lay = || {
            let (trunk, waiting) = mpsc::channel(TRUNK);
            self.env.spawn(carry(self.env.clone(), self.peers.clone(), node.clone(), waiting));
            trunk
        };
        trunks.entry(node.clone()).or_insert_with(lay).clone()
    }

    pub fn deliver(&self, Relay { pieces, envelopes }: Relay) {
        let pieces: Vec<_> = pieces.into_iter().map(|bytes| EncodedChunk::new(bytes.into())).collect();
        let lines = self.lines.lock();
        for mut envelope in envelopes {
            if let Signal::Frame(frame) = &mut envelope.signal {
                let places = std::mem::take(&mut frame.body.places);
                frame.body.pieces =
                    places.into_iter().filter_map(|at| pieces.get(at as usize)).cloned().collect();
            }
            if let Some(line) = lines.0.get(&envelope.to) {
                let _ = line.try_send(envelope);
            }
        }
    }
}

/// One batch at a time, which keeps the order. One that fails is not sent again: its lines are cut.
async fn carry(env: Env, peers: Peers, node: Address, mut waiting: mpsc::Receiver<Envelope>) {
    while let Some(Some(first)) = env.timeout(UNUSED_AFTER, waiting.recv()).await {
        let (relay, bytes) = pack(first, &mut waiting);
        let _ = peers.call(&node, &relay, RELAY_LIMIT * (1 + (bytes / limits::PART_BYTES) as u32)).await;
    }
}

fn pack(first: Envelope, waiting: &mut mpsc::Receiver<Envelope>) -> (Relay, usize) {
    let (mut relay, mut places, mut bytes, mut next) =
        (Relay::default(), FxHashMap::default(), 0, Some(first));
    while let Some(mut envelope) = next {
        if let Signal::Input(_, json) = &envelope.signal {
            bytes += json.len();
        } else if let Signal::Batch(batch) = &envelope.signal {
            bytes += batch.bytes;
        } else if let Signal::Asks(asks) = &envelope.signal {
            bytes += asks
                .iter()
                .map(|ask| if let Ask::Input(_, _, json) = ask { json.len() } else { 0 })
                .sum::<usize>();
        } else if let Signal::Frame(frame) = &mut envelope.signal {
            // The frames keep their pieces until the end, so an address stands for one piece.
            let place = |piece: &EncodedChunk| {
                *places.entry(piece.protobuf().as_ptr()).or_insert_with(|| {
                    bytes += relay.pieces.push_mut(piece.protobuf().to_vec().into()).len();
                    relay.pieces.len() as u32 - 1
                })
            };
            frame.body.places = frame.body.pieces.iter().map(place).collect();
        }
        relay.envelopes.push(envelope);
        next = (bytes < limits::PART_BYTES && relay.envelopes.len() < BATCH)
            .then(|| waiting.try_recv().ok())
            .flatten();
    }
    (relay, bytes)
}
