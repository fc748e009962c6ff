//! Raft's messages on the network, and the checks that they pass before raft sees them.
//!
//! Raft assumes that a member never forgets. One that has lost its disk could vote a lagging
//! member into the lead and so undo acknowledged writes. Every message therefore names the
//! sender's disk, and one from any other disk than the member's own is rejected.

use std::collections::{BTreeMap, BTreeSet};

use marchland_shared::{
    model::{CoordinatorId, DiskId},
    net::{Address, SendRequest},
    wire,
};
use minicbor::{Decode, Encode, bytes::ByteVec};
use protobuf::Message as _;
use raft::eraftpb::{Message, MessageType};

use super::{Halt, Members, Options, founding::PollAnswer};

#[derive(Encode, Decode)]
enum Frame {
    /// A raft message, after the id and the disk of its sender. The sender differs from the message's `from` if raft
    /// is forwarding it.
    #[n(0)]
    Raft(#[n(0)] CoordinatorId, #[n(1)] DiskId, #[n(2)] Address, #[n(3)] ByteVec),
    /// Turns away the coordinator that has this disk.
    #[n(1)]
    Rejected(#[n(0)] DiskId, #[n(1)] Rejection),
    #[n(2)]
    FoundingPoll(#[n(0)] Asker),
    /// The asker's disk, the id of the coordinator that answers, and its answer.
    #[n(3)]
    PollAnswer(#[n(0)] DiskId, #[n(1)] CoordinatorId, #[n(2)] PollAnswer),
}

/// A coordinator with a blank disk, which asks whether the cluster is new.
#[derive(Encode, Decode)]
pub struct Asker {
    #[n(0)]
    pub id: CoordinatorId,
    #[n(1)]
    disk: DiskId,
    #[n(2)]
    address: Address,
}

pub enum Received {
    /// A message that is safe to give to raft.
    Message(Box<Message>),
    Question(Asker),
    Answer(CoordinatorId, PollAnswer),
    Nothing,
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
    /// Where each member last said that it is, and at which tick. A member that has moved cannot put its new address
    /// in the log until others reach it there.
    heard: BTreeMap<CoordinatorId, (Address, u64)>,
    /// A member has been heard from at a new address.
    moved: bool,
    ticks: u64,
}

impl Link {
    pub fn new(options: Options, disk: DiskId) -> Self {
        Self { options, disk, heard: BTreeMap::new(), moved: false, ticks: 0 }
    }

    pub fn take_moved(&mut self) -> bool {
        std::mem::take(&mut self.moved)
    }

    pub fn tick(&mut self) {
        self.ticks += 1;
    }

    pub fn ticks(&self) -> u64 {
        self.ticks
    }

    pub fn has_heard(&self, id: CoordinatorId, within_ticks: u64) -> bool {
        id == self.options.id || self.heard.get(&id).is_some_and(|(_, at)| self.ticks - at <= within_ticks)
    }

    /// Everywhere that a member may be, the likeliest first.
    fn addresses<'a>(&'a self, id: CoordinatorId, members: &'a Members) -> impl Iterator<Item = &'a Address> {
        let own = (id == self.options.id).then_some(&self.options.address);
        let heard = self.heard.get(&id).map(|(address, _)| address);
        let logged = members.current.get(&id).map(|member| &member.address);
        [own, heard, self.options.addresses.get(&id), logged].into_iter().flatten()
    }

    /// Names coordinators for the log.
    pub fn describe(&self, ids: impl IntoIterator<Item = CoordinatorId>, members: &Members) -> String {
        let name = |id| Some(format!("coordinator {id} at {}", self.address(id, members)?));
        let names: Vec<_> = ids.into_iter().filter_map(name).collect();
        if names.is_empty() { "nobody".into() } else { names.join(", ") }
    }

    /// Tells every member this one's address. Raft would not, since a follower speaks only when it is spoken to.
    pub fn greet(&self, members: &Members) {
        // Every release ignores a message of this type from the network, so it carries the address and does nothing
        // else.
        let Ok(bytes) =
            Message { msg_type: MessageType::MsgUnreachable, ..Message::default() }.write_to_bytes()
        else {
            return;
        };
        let frame = Frame::Raft(self.options.id, self.disk, self.options.address.clone(), bytes.into());
        let others = members.current.keys().filter(|id| **id != self.options.id);
        let addresses: BTreeSet<_> = others.flat_map(|id| self.addresses(*id, members)).collect();
        addresses.into_iter().for_each(|address| self.post(address, &frame));
    }

    pub fn founding_poll(&self) {
        let Options { id, address, addresses, .. } = &self.options;
        let frame = Frame::FoundingPoll(Asker { id: *id, disk: self.disk, address: address.clone() });
        addresses.iter().filter(|(other, _)| *other != id).for_each(|(_, to)| self.post(to, &frame));
    }

    pub fn answer(&self, asker: &Asker, answer: PollAnswer) {
        self.post(&asker.address, &Frame::PollAnswer(asker.disk, self.options.id, answer));
    }

    pub fn address<'a>(&'a self, id: CoordinatorId, members: &'a Members) -> Option<&'a Address> {
        self.addresses(id, members).next()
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

    /// Checks a message from another coordinator. `led` is whether this member knows a leader.
    pub fn receive(&mut self, request: &SendRequest, members: &Members, led: bool) -> Result<Received, Halt> {
        let id = self.options.id;
        let (from, disk, address, bytes) = match wire::decode(&request.message) {
            Ok(Frame::Raft(from, disk, address, bytes)) => (from, disk, address, bytes),
            Ok(Frame::Rejected(disk, why)) if disk == self.disk => {
                return match why {
                    Rejection::LostData => Err(Halt::LostData(id)),
                    Rejection::Removed => Err(Halt::Removed(id)),
                    // Two clusters that meet each reject the other as foreign. The one that has a leader goes on.
                    Rejection::Foreign if led => Ok(Received::Nothing),
                    Rejection::Foreign => Err(Halt::Foreign),
                };
            }
            Ok(Frame::FoundingPoll(asker)) => return Ok(Received::Question(asker)),
            Ok(Frame::PollAnswer(disk, from, answer)) if disk == self.disk => {
                return Ok(Received::Answer(from, answer));
            }
            Ok(Frame::Rejected(..) | Frame::PollAnswer(..)) | Err(_) => return Ok(Received::Nothing),
        };
        let Ok(message) = Message::parse_from_bytes(&bytes) else { return Ok(Received::Nothing) };
        let rejection = if self.options.peers.is_foreign(&request.cluster_id) {
            if !led {
                return Ok(Received::Nothing);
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
            self.moved |= self.address(from, members) != Some(&address);
            self.heard.insert(from, (address, self.ticks));
            // raft-rs panics on a proposal that has no entries.
            let empty = message.msg_type == MessageType::MsgPropose && message.entries.is_empty();
            return Ok(if message.to == id.0 && !empty {
                Received::Message(message.into())
            } else {
                Received::Nothing
            });
        };
        self.post(&address, &Frame::Rejected(disk, rejection));
        Ok(Received::Nothing)
    }
}
