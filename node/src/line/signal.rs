//! What is said on a line, and the frames that a viewer sends to its gateway.

use std::sync::{Arc, OnceLock};

use marchland_proto::play::{self, ChunkUpdate};
use marchland_shared::{
    model::{Attributes, ChunkPos, LineId, Location, PlayerMessage},
    protocol::play::Attached,
};
use minicbor::{Decode, Encode};
use prost::Message;

use super::{Ask, Batch};

#[derive(Debug, Encode, Decode)]
pub struct Envelope {
    #[n(0)]
    pub to: LineId,
    #[n(1)]
    pub from: LineId,
    /// The signal's place on its line, counting from 1 with no gaps.
    #[n(2)]
    pub number: u64,
    #[n(3)]
    pub signal: Signal,
}

#[derive(Debug, Encode, Decode)]
pub enum Signal {
    #[n(0)]
    Frame(#[n(0)] Box<Frame>),
    /// How many signals this end has taken. A region that does not tick sends one to show that it is there.
    #[n(1)]
    Ack(#[n(0)] u64),
    #[n(2)]
    Input(#[n(0)] u64, #[n(1)] String),
    #[n(3)]
    View(#[n(0)] u32),
    /// The other end has gone, or something was lost on the way.
    #[n(4)]
    Cut,
    /// From a region, on a feed.
    #[n(5)]
    Batch(#[n(0)] Box<Batch>),
    /// To a region, on a feed.
    #[n(6)]
    Asks(#[n(0)] Vec<Ask>),
    /// The viewer has followed its character to another region. It says so only to a gateway on its own node.
    #[n(7)]
    Followed(#[n(0)] Box<Attached>),
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct FrameHead {
    #[n(0)]
    pub location: Location,
    #[n(1)]
    pub view: u32,
    #[n(2)]
    pub last_input: u64,
    #[n(3)]
    pub arrivals: u32,
}

#[derive(Debug, Encode, Decode)]
pub struct Frame {
    #[n(0)]
    pub beat: u64,
    #[n(1)]
    pub head: FrameHead,
    #[n(2)]
    pub body: FrameBody,
}

#[derive(Debug, Default, Encode, Decode)]
pub struct FrameBody {
    #[n(0)]
    pub private: Attributes,
    #[n(1)]
    pub withdrawn: Vec<ChunkPos>,
    /// The stamp of each chunk whose terrain the pieces bring or change.
    #[n(2)]
    pub stamps: Vec<(ChunkPos, u64)>,
    #[n(3)]
    pub messages: Vec<PlayerMessage>,
    /// For version 3 of the protocol, in place of `private` and `pieces`. Such a frame never leaves its node.
    #[cbor(skip)]
    pub update: Option<Box<play::Update>>,
    #[cbor(skip)]
    pub pieces: Vec<EncodedChunk>,
    /// The region has not ticked for a while.
    #[cbor(skip)]
    pub is_paused: bool,
    /// Between nodes, the pieces are these of their batch.
    #[n(4)]
    pub places: Vec<u32>,
}

impl FrameBody {
    pub fn changes_the_view(&self) -> bool {
        !(self.private.is_empty()
            && self.withdrawn.is_empty()
            && self.pieces.is_empty()
            && self.update.is_none())
    }
}

/// One chunk's update, encoded once for all who watch it, as a `play::Frame` that has nothing else.
#[derive(Clone, Debug)]
pub struct EncodedChunk(Arc<(Vec<u8>, OnceLock<String>)>);

impl From<ChunkUpdate> for EncodedChunk {
    fn from(update: ChunkUpdate) -> Self {
        Self::new(play::Frame { chunks: vec![update], ..Default::default() }.encode_to_vec())
    }
}

impl EncodedChunk {
    pub(super) fn new(protobuf: Vec<u8>) -> Self {
        Self(Arc::new((protobuf, OnceLock::new())))
    }

    pub fn protobuf(&self) -> &[u8] {
        &self.0.0
    }

    /// The update alone.
    pub fn json(&self) -> &str {
        self.0.1.get_or_init(|| {
            let update = play::Frame::decode(self.protobuf()).ok().and_then(|mut frame| frame.chunks.pop());
            serde_json::to_string(&update).unwrap_or_default()
        })
    }
}
