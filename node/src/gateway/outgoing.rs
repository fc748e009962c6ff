//! A message for a client, whose chunk updates are shared with other clients' and never encoded again.

use bytes::{Buf, BufMut};
use marchland_proto::play::{Part, PlayResponse, play_response::Kind};
use prost::{
    DecodeError, Message,
    encoding::{self, DecodeContext, WireType},
};

use crate::line::EncodedChunk;

/// `PlayResponse.frame`.
const FRAME: u32 = 1;
const FRAME_IN_JSON: &str = r#"{"frame":{"chunks":["#;

/// An update that is longer than this is sent in parts of this size. As base64 in JSON, a part is a third longer.
const PART_BYTES: usize = 1 << 20;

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

    /// The messages that carry it to a client that speaks protobuf.
    pub fn as_protobuf(self) -> impl Iterator<Item = Self> {
        let parts = if self.may_split() && self.encoded_len() > PART_BYTES {
            parts(&self.encode_to_vec())
        } else {
            Vec::new()
        };
        parts.is_empty().then_some(self).into_iter().chain(parts)
    }

    /// The messages that carry it to a client that speaks JSON.
    pub fn as_json(&self) -> Vec<String> {
        match self.json() {
            text if self.may_split() && text.len() > PART_BYTES => {
                parts(text.as_bytes()).iter().map(Self::json).collect()
            }
            text => vec![text],
        }
    }

    /// Only a client of version 3 is sent updates, and only such a client knows parts.
    fn may_split(&self) -> bool {
        matches!(self.response.kind, Some(Kind::Update(_)))
    }

    fn json(&self) -> String {
        let text = serde_json::to_string(&self.response).unwrap_or_default();
        let Some(rest) = text.strip_prefix(FRAME_IN_JSON) else { return text };
        [FRAME_IN_JSON, &self.pieces.iter().map(EncodedChunk::json).collect::<Vec<_>>().join(","), rest]
            .concat()
    }

    fn piece_bytes(&self) -> usize {
        self.pieces.iter().map(|piece| piece.protobuf().len()).sum()
    }
}

fn parts(whole: &[u8]) -> Vec<Outgoing> {
    let count = whole.len().div_ceil(PART_BYTES);
    let part =
        |(data, number): (&[u8], usize)| Kind::Part(Part { data: data.into(), last: number == count }).into();
    whole.chunks(PART_BYTES).zip(1..).map(part).collect()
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
    use marchland_proto::play::{ChunkUpdate, Frame, TerrainUpdate, Update};

    use super::*;

    #[test]
    fn the_largest_chunk_with_the_most_escapes_comes_in_parts_that_any_client_takes() {
        let chunks = vec![TerrainUpdate { terrain_json: "\"".repeat(4 << 20), ..Default::default() }];
        let whole = PlayResponse { kind: Some(Kind::Update(Update { chunks, ..Default::default() })) };
        let outgoing = Outgoing { response: whole.clone(), pieces: Vec::new() };
        let joined = |parts: Vec<PlayResponse>| {
            let parts = parts
                .into_iter()
                .filter_map(|it| if let Some(Kind::Part(part)) = it.kind { Some(part) } else { None });
            let parts: Vec<_> = parts.collect();
            assert_eq!(parts.iter().position(|part| part.last), Some(parts.len() - 1));
            parts.into_iter().flat_map(|part| part.data).collect::<Vec<_>>()
        };
        let texts = outgoing.as_json();
        assert!(texts.iter().all(|text| text.len() < 2 << 20));
        let json = joined(texts.iter().map(|text| serde_json::from_str(text).unwrap()).collect());
        assert!(serde_json::from_slice::<PlayResponse>(&json).unwrap() == whole);
        let protobuf = joined(outgoing.as_protobuf().map(|part| part.response).collect());
        assert!(PlayResponse::decode(&*protobuf).unwrap() == whole);
    }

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
