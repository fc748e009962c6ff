//! Cutting a tick's chunk updates into frames that any client of protocol 1 or 2 takes.

use marchland_proto::play::{ChunkUpdate, Frame};
use prost::Message;

use crate::line::EncodedChunk;

/// What a frame aims to hold. One chunk's terrain, or one entity, may run over. JSON takes a few times more.
pub const FRAME_BYTES: usize = 512 << 10;

/// The updates of each frame, in order. There is always one.
pub fn split_into_frames(pieces: Vec<EncodedChunk>) -> Vec<Vec<EncodedChunk>> {
    let (mut frames, mut frame, mut bytes) = (Vec::new(), Vec::new(), 0);
    for piece in pieces {
        if piece.protobuf().len() > FRAME_BYTES {
            // Each part goes in a frame of its own, since a frame has one update for a chunk.
            frames.extend(cut(&piece).into_iter().map(|part| vec![part.into()]));
            continue;
        }
        bytes += piece.protobuf().len();
        if bytes > FRAME_BYTES {
            frames.push(std::mem::take(&mut frame));
            bytes = piece.protobuf().len();
        }
        frame.push(piece);
    }
    frames.push(frame);
    frames
}

/// Updates that do, one after the other, what a large one does.
fn cut(piece: &EncodedChunk) -> Vec<ChunkUpdate> {
    let Some(whole) = Frame::decode(piece.protobuf()).ok().and_then(|mut frame| frame.chunks.pop()) else {
        return Vec::new();
    };
    let ChunkUpdate { chunk, fresh, terrain_json, tiles, clear_entities, left, entities } = whole;
    let bytes = terrain_json.len();
    let mut parts =
        Parts(vec![ChunkUpdate { chunk, fresh, terrain_json, clear_entities, ..Default::default() }], bytes);
    tiles.into_iter().for_each(|tile| parts.with_room(tile.encoded_len()).tiles.push(tile));
    left.into_iter().for_each(|id| parts.with_room(id.len()).left.push(id));
    entities.into_iter().for_each(|entity| parts.with_room(entity.encoded_len()).entities.push(entity));
    parts.0
}

/// The updates that one has been cut into so far, and the bytes of the last of them.
struct Parts(Vec<ChunkUpdate>, usize);

impl Parts {
    fn with_room(&mut self, bytes: usize) -> &mut ChunkUpdate {
        self.1 += bytes;
        if self.1 > FRAME_BYTES {
            self.1 = bytes;
            self.0.push(ChunkUpdate { chunk: self.0[0].chunk, ..Default::default() });
        }
        self.0.last_mut().expect("there is a first part")
    }
}
