//! A message for a client, whose chunk updates are shared with other clients' and never encoded again.

use bytes::{Buf, BufMut};
use marchland_proto::play::{PlayResponse, play_response::Kind};
use prost::{
    DecodeError, Message,
    encoding::{self, DecodeContext, WireType},
};

use crate::line::EncodedChunk;

/// `PlayResponse.frame`.
const FRAME: u32 = 1;
const FRAME_IN_JSON: &str = r#"{"frame":{"chunks":["#;

/// A message to a client. It encodes as a `PlayResponse`.
#[derive(Debug, Default)]
pub struct Outgoing {
    response: PlayResponse,
    /// The `chunks` of a frame.
    pub(super) pieces: Vec<EncodedChunk>,
}

impl From<Kind> for Outgoing {
    fn from(kind: Kind) -> Self {
        Self { response: PlayResponse { kind: Some(kind) }, pieces: Vec::new() }
    }
}

impl Outgoing {
    pub fn is_keep_alive(&self) -> bool {
        matches!(self.response.kind, Some(Kind::KeepAlive(_)))
    }

    pub fn json(&self) -> String {
        let text = serde_json::to_string(&self.response).unwrap_or_default();
        let Some(rest) = text.strip_prefix(FRAME_IN_JSON) else { return text };
        [FRAME_IN_JSON, &self.pieces.iter().map(EncodedChunk::json).collect::<Vec<_>>().join(","), rest]
            .concat()
    }

    fn piece_bytes(&self) -> usize {
        self.pieces.iter().map(|piece| piece.protobuf().len()).sum()
    }
}

/// Two encodings of a message, one after the other, are the encoding of both together.
impl Message for Outgoing {
    fn encode_raw(&self, buffer: &mut impl BufMut) {
        let Some(Kind::Frame(frame)) = &self.response.kind else { return self.response.encode_raw(buffer) };
        encoding::encode_key(FRAME, WireType::LengthDelimited, buffer);
        encoding::encode_varint((frame.encoded_len() + self.piece_bytes()) as u64, buffer);
        self.pieces.iter().for_each(|piece| buffer.put_slice(piece.protobuf()));
        frame.encode_raw(buffer);
    }

    fn encoded_len(&self) -> usize {
        let Some(Kind::Frame(frame)) = &self.response.kind else { return self.response.encoded_len() };
        let length = frame.encoded_len() + self.piece_bytes();
        encoding::key_len(FRAME) + prost::length_delimiter_len(length) + length
    }

    fn merge_field(
        &mut self,
        tag: u32,
        kind: WireType,
        buffer: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        self.response.merge_field(tag, kind, buffer, context)
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use marchland_proto::play::{ChunkUpdate, Frame};

    use super::*;

    #[test]
    fn both_forms_are_those_of_the_whole_message() {
        let chunks = ["[1]", "\"<b>\""]
            .map(|json| ChunkUpdate { terrain_json: json.repeat(99), ..Default::default() });
        let head = Frame { last_input: 7, ..Default::default() };
        let outgoing = Outgoing {
            pieces: chunks.clone().map(EncodedChunk::from).into(),
            ..Kind::Frame(head.clone()).into()
        };
        let whole = PlayResponse { kind: Some(Kind::Frame(Frame { chunks: chunks.into(), ..head })) };
        assert_eq!(
            (outgoing.encode_to_vec(), outgoing.encoded_len()),
            (whole.encode_to_vec(), whole.encoded_len())
        );
        assert_eq!(outgoing.json(), serde_json::to_string(&whole).unwrap());
    }
}
