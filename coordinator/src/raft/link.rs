//! Raft's messages on the network, and the checks that they pass before raft sees them.
//!
//! Raft assumes that a member never forgets. One that has lost its disk could vote a lagging
//! member into the lead and so undo acknowledged writes. Every message therefore names the
//! sender's disk, and one from any other disk than the member's own is rejected.

use std::collections::BTreeMap;

use marchland_shared::{
    model::{CoordinatorId, DiskId},
    net::{Address, SendRequest},
    wire,
};
use minicbor::{Decode, Encode, bytes::ByteVec};
use protobuf::Message as _;
use raft::eraftpb::{Message, MessageType};

use super::{Halt, Members, Options};

#[derive(Encode, Decode)]
enum Frame {
    /// With the sender, which is not the message's `from` if raft is forwarding it.
    #[n(0)]
    Raft(#[n(0)] CoordinatorId, #[n(1)] DiskId, #[n(2)] Address, #[n(3)] ByteVec),
    /// For the coordinator with this disk.
    #[n(1)]
    Rejected(#[n(0)] DiskId, #[n(1)] Rejection),
}

#[derive(Clone, Copy, Encode, Decode)]
enum Rejection {
    #[n(0)]
    Foreign,
    #[n(1)]
    LostData,
    #[n(2)]
    Removed,
}

pub struct Link {
    pub options: Options,
    pub disk: DiskId,
    /// Where members say they are. The log may not say so yet, and cannot until they are reached.
    heard: BTreeMap<CoordinatorId, Address>,
}

impl Link {
    pub fn new(options: Options, disk: DiskId) -> Self {
        Self { options, disk, heard: BTreeMap::new() }
    }

    pub fn address<'a>(&'a self, id: CoordinatorId, members: &'a Members) -> Option<&'a Address> {
        self.options
            .addresses
            .get(&id)
            .or_else(|| self.heard.get(&id))
            .or_else(|| Some(&members.current.get(&id)?.address))
    }

    pub fn send(&self, message: &Message, members: &Members) {
        if let (Some(to), Ok(bytes)) =
            (self.address(CoordinatorId(message.to), members), message.write_to_bytes())
        {
            self.post(
                to,
                &Frame::Raft(self.options.id, self.disk, self.options.address.clone(), bytes.into()),
            );
        }
    }

    fn post(&self, to: &Address, frame: &Frame) {
        self.options.peers.send(to, self.options.group, wire::encode(frame));
    }

    /// The message, if raft may see it. `led` is whether we know a leader.
    pub fn receive(
        &mut self,
        request: &SendRequest,
        members: &Members,
        led: bool,
    ) -> Result<Option<Message>, Halt> {
        let id = self.options.id;
        let (from, disk, address, bytes) = match wire::decode(&request.message) {
            Ok(Frame::Raft(from, disk, address, bytes)) => (from, disk, address, bytes),
            Ok(Frame::Rejected(disk, why)) if disk == self.disk => {
                return match why {
                    Rejection::LostData => Err(Halt::LostData(id)),
                    Rejection::Removed => Err(Halt::Removed(id)),
                    // Each of two clusters finds the other foreign. The one that works goes on.
                    Rejection::Foreign if led => Ok(None),
                    Rejection::Foreign => Err(Halt::Foreign),
                };
            }
            Ok(Frame::Rejected(..)) | Err(_) => return Ok(None),
        };
        let Ok(message) = Message::parse_from_bytes(&bytes) else { return Ok(None) };
        let rejection = if self.options.peers.is_foreign(&request.cluster_id) {
            if !led {
                return Ok(None);
            }
            Rejection::Foreign
        } else if members.removed.contains(&from) {
            Rejection::Removed
        } else if members
            .current
            .get(&from)
            .is_some_and(|member| member.disk.is_some_and(|known| known != disk))
        {
            Rejection::LostData
        } else {
            self.heard.insert(from, address);
            // raft-rs panics on a proposal of nothing.
            let empty = message.msg_type == MessageType::MsgPropose && message.entries.is_empty();
            return Ok((message.to == id.0 && !empty).then_some(message));
        };
        self.post(&address, &Frame::Rejected(disk, rejection));
        Ok(None)
    }
}
