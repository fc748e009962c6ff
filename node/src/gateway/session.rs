//! What a gateway remembers of a player, so that it can go on with any region. Nothing here does I/O.

use std::collections::VecDeque;

use marchland_proto::play::{self, CloseReason, Closed, play_response::Kind as Say};
use marchland_shared::{
    model::{PlayerMessage, ViewRamp, WorldName, limits},
    protocol::play::{Attached, Seen},
    public,
};

use super::{Outgoing, client::closed, split::split_into_frames};
use crate::line::{Frame, FrameHead, Signal};

#[derive(Default)]
pub struct Session {
    version: u32,
    pub seen: Seen,
    head: Option<FrameHead>,
    /// Inputs that no frame has shown to be applied.
    pending: VecDeque<(u64, String)>,
    /// The sequence number of the last input that this connection has taken.
    latest: Option<u64>,
    /// A view distance that the client has asked for, and no frame has shown yet.
    view: Option<u32>,
    /// Whether the last thing from the viewer was a notice or a refusal. The client then needs its beat.
    sent_message: bool,
    whereabouts: play::Whereabouts,
    gateways: Option<Vec<String>>,
    is_paused: bool,
    /// For the client. No frame is taken while this holds anything, which is what bounds it.
    pub backlog: VecDeque<Outgoing>,
}

impl Session {
    pub fn new(version: u32, seen: Seen) -> Self {
        Self { version, seen, ..Self::default() }
    }

    pub fn is_settled(&self) -> bool {
        self.pending.is_empty() && self.view.is_none() && self.backlog.is_empty()
    }

    fn say(&mut self, kind: Say) {
        if self.version >= 2 || !matches!(kind, Say::Notice(_) | Say::Whereabouts(_)) {
            self.backlog.push_back(kind.into());
        }
    }

    /// `None` for a repeat.
    pub fn input(&mut self, play::Input { sequence, json }: play::Input) -> Result<Option<Signal>, Closed> {
        match self.latest {
            latest if sequence <= latest.unwrap_or(self.seen.last_input) => return Ok(None),
            Some(latest) if sequence - 1 > latest => {
                return Err(closed(CloseReason::Malformed, format!("input {sequence} came after {latest}")));
            }
            // The first may skip those that the client saw applied, and that a crash then undid.
            _ => self.latest = Some(sequence),
        }
        self.pending.push_back((sequence, json.clone()));
        let bytes: usize = self.pending.iter().map(|(_, json)| json.len()).sum();
        if self.pending.len() > limits::PENDING_INPUTS || bytes > limits::PENDING_BYTES {
            return Err(closed(
                CloseReason::Flooding,
                "more than 256 inputs, or 256 KiB, are waiting to be applied",
            ));
        }
        Ok(Some(Signal::Input(sequence, json)))
    }

    pub fn set_view(&mut self, view: u32) -> Result<Signal, Closed> {
        let view = ViewRamp::check(view).map_err(|why| closed(CloseReason::Malformed, why))?;
        Ok(Signal::View(*self.view.insert(view)))
    }

    /// Call when a region has taken the player on.
    pub fn attached(&mut self, Attached { owner, rewound, .. }: Attached) {
        if rewound {
            (self.seen.world, self.head) = (None, None);
            self.say(Say::Reset(play::Reset {}));
        }
        let whereabouts = play::Whereabouts { region_id: owner.region.0, node: owner.node };
        if std::mem::replace(&mut self.whereabouts, whereabouts.clone()) != whereabouts {
            self.say(Say::Whereabouts(whereabouts));
        }
    }

    /// What a new line must be sent again.
    pub fn unapplied(&self) -> Vec<Signal> {
        let inputs = self.pending.iter().map(|(sequence, json)| Signal::Input(*sequence, json.clone()));
        inputs.chain(self.view.map(Signal::View)).collect()
    }

    pub fn hear(&mut self, notice: play::Notice) {
        self.say(Say::Notice(notice));
    }

    pub fn set_paused(&mut self, paused: bool) {
        if std::mem::replace(&mut self.is_paused, paused) != paused && self.version >= 3 {
            self.say(Say::Paused(play::Paused { paused }));
        }
    }

    pub fn announce_gateways(&mut self, addresses: Vec<String>) {
        if self.gateways.as_ref() != Some(&addresses) {
            self.gateways = Some(addresses.clone());
            self.say(Say::Gateways(play::Gateways { addresses }));
        }
    }

    /// Returns how many chunks are new to the client.
    pub fn frame(&mut self, Frame { beat, head, mut body }: Frame) -> u64 {
        self.set_paused(body.is_paused);
        let (seen, world) = (&mut self.seen, Some(WorldName::of(&head.location)));
        // In version 3, only an update tells the client of another world.
        let is_told = self.version < 3 || body.update.is_some();
        if is_told && std::mem::replace(&mut seen.world, world) != world {
            seen.chunks.clear();
        }
        let before = seen.last_input;
        (seen.beat, seen.last_input) = (beat, head.last_input);
        body.withdrawn.iter().for_each(|chunk| _ = seen.chunks.remove(chunk));
        let fresh =
            body.stamps.iter().filter(|(chunk, stamp)| seen.chunks.insert(*chunk, *stamp).is_none()).count();
        self.pending.retain(|(sequence, _)| *sequence > head.last_input);
        self.view.take_if(|view| *view == head.view);

        let follows_message = std::mem::replace(&mut self.sent_message, !body.messages.is_empty());
        for message in std::mem::take(&mut body.messages) {
            self.say(match message {
                PlayerMessage::Notice(json) => Say::Notice(play::Notice { json, topic: String::new() }),
                PlayerMessage::Refusal(sequence, message) => {
                    Say::Refusal(play::Refusal { sequence, message })
                }
            });
        }
        if self.version >= 3 {
            self.backlog.extend(body.update.map(|update| Say::Update(*update).into()));
        } else if self.head.replace(head) != Some(head) || body.changes_the_view() || follows_message {
            let mut frames = split_into_frames(body.pieces).into_iter().peekable();
            while let Some(pieces) = frames.next() {
                // Only the last frame counts the input, or a client that predicts would stop before it has the whole
                // update.
                let is_last = frames.peek().is_none();
                // A chunk's terrain may all but fill a frame, so what is withdrawn goes ahead of a large one.
                if !is_last && !body.withdrawn.is_empty() {
                    let withdrawn = body.withdrawn.drain(..).map(public::chunk).collect();
                    self.say(Say::Frame(play::Frame {
                        withdrawn,
                        last_input: before,
                        ..head_of(&head, beat)
                    }));
                }
                let frame = play::Frame {
                    withdrawn: body.withdrawn.drain(..).map(public::chunk).collect(),

                    last_input: if is_last { head.last_input } else { before },
                    private_attributes: public::attributes(if is_last {
                        std::mem::take(&mut body.private)
                    } else {
                        Default::default()
                    }),
                    ..head_of(&head, beat)
                };
                self.backlog.push_back_mut(Say::Frame(frame).into()).pieces = pieces;
            }
        }
        fresh as u64
    }
}

fn head_of(head: &FrameHead, beat: u64) -> play::Frame {
    let location = Some(public::location(&head.location));
    play::Frame { location, view_distance: head.view, arrivals: head.arrivals, beat, ..Default::default() }
}
