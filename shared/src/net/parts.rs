//! Cutting what peers send each other, so that no gRPC message is over the usual limit of 4 MiB.

use bytes::Bytes;
use prost::Message;
use tonic::{Status, Streaming};

use super::SendRequest;
use crate::model::limits::PART_BYTES;

/// The most bytes in all parts of one message, which is room for the largest passenger tree.
pub const WHOLE_BYTES: usize = 320 << 20;

/// Cuts a message into parts. There is at least one.
pub fn cut(whole: Bytes) -> impl Iterator<Item = Bytes> {
    (0..whole.len().max(1))
        .step_by(PART_BYTES)
        .map(move |at| whole.slice(at..whole.len().min(at + PART_BYTES)))
}

pub fn append(whole: &mut Vec<u8>, part: &[u8]) -> Result<(), Status> {
    whole.extend_from_slice(part);
    if whole.len() > WHOLE_BYTES { Err(Status::out_of_range("the parts are over 320 MiB")) } else { Ok(()) }
}

pub async fn join<P, M: Message + Default>(
    mut parts: Streaming<P>,
    bytes: fn(&P) -> &Bytes,
) -> Result<M, Status> {
    let mut whole = Vec::new();
    while let Some(part) = parts.message().await? {
        append(&mut whole, bytes(&part))?;
    }
    M::decode(Bytes::from(whole)).map_err(|error| Status::invalid_argument(error.to_string()))
}

pub fn cut_send(request: SendRequest) -> Vec<SendRequest> {
    if !request.may_split || request.message.len() <= PART_BYTES {
        return vec![request];
    }
    let part = |message| SendRequest { message, continues: true, ..request.clone() };
    let mut parts: Vec<_> = cut(request.message.clone()).map(part).collect();
    parts.last_mut().into_iter().for_each(|last| last.continues = false);
    parts
}
