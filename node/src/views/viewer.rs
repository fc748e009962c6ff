//! One player's viewer: it passes the player's requests on to the region, and makes the player's frames.
//!
//! Nothing here waits. A viewer whose gateway has not taken its frames makes none, and later makes one of all that has
//! changed meanwhile.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use futures::stream::AbortHandle;
use marchland_proto::play;
use marchland_shared::{
    model::{ChunkRect, Location, Owner, PlayerMessage, Progress, Section, SectionSize, WorldName, limits},
    protocol::play::Attached,
    public,
};
use tokio::sync::oneshot;

use super::{
    Visit,
    by_chunk::{ByChunk, SharedUpdates},
    by_handle::ByHandle,
    picture::Picture,
    pictured::Eye,
    terrain::ClientTerrain,
};
use crate::{
    actor::Pacing,
    line::{Ask, Frame, FrameBody, FrameHead, Outlet, PlayerState, Seat, Seating, Signal, WINDOW},
};

/// An empty frame shows the gateway that its viewer is there.
const HEARTBEAT: Duration = Duration::from_millis(500);
/// A gateway acknowledges twice a second.
const SILENCE: Duration = Duration::from_secs(3);
/// How long a region has to seat a viewer.
const SEATING_LIMIT: Duration = Duration::from_secs(2);

/// The worker's end of a line. Dropping it cuts the line, and stops the worker listening to it.
pub struct End(Outlet, AbortHandle);

impl End {
    pub fn new(outlet: Outlet, listening: AbortHandle) -> Self {
        Self(outlet, listening)
    }

    pub fn send(&mut self, signal: Signal) {
        self.0.send(signal);
    }
}

impl Drop for End {
    fn drop(&mut self) {
        self.1.abort();
    }
}

enum Entities {
    ByChunk(ByChunk),
    ByHandle(ByHandle),
}

/// What a viewer knows while a region has it seated.
struct Seated {
    state: PlayerState,
    /// Before cluster version 2, a frame's beat is its tick plus this.
    beat_offset: Option<u64>,
    /// The picture's round of the last frame that was made, if any has been.
    shown_in: Option<u64>,
    /// The checkpoint that holds every soft change that the client has been shown.
    checkpoint: u32,
    /// The region has yet to hear that the client keeps up.
    owes_word: bool,
    /// The client has had a notice or a refusal since its last frame, and needs a frame for the beat that covers it.
    owes_beat: bool,
}

impl Seated {
    /// The beat of what the client is shown in a tick. `checkpoint` holds the soft changes among that.
    fn beat(&mut self, tick: u64, saved_by: Progress, checkpoint: u32) -> u64 {
        // Any checkpoint but the last two has been stored. Keeping close to those stops the number from wrapping.
        self.checkpoint = self.checkpoint.max(checkpoint).max(saved_by.checkpoints.saturating_sub(2));
        match self.beat_offset {
            Some(offset) => tick.wrapping_add(offset),
            None => Progress { checkpoints: self.checkpoint, ..saved_by }.beat(),
        }
    }
}

pub struct Viewer {
    line: End,
    acknowledged: u64,
    heard: Instant,
    /// Until the first region has seated it.
    reply: Option<oneshot::Sender<Attached>>,
    follows: bool,
    /// Its beat and its last input are kept up to date, for the next region.
    seating: Seating,
    section: Section,
    /// Otherwise, since when it has waited for a seat.
    seated: Result<Seated, Instant>,
    /// Inputs and a view distance that no region has been seen to apply.
    inputs: VecDeque<(u64, String)>,
    view: Option<u32>,
    terrain: ClientTerrain,
    entities: Entities,
    /// The last frame's head, and when a frame was last sent.
    head: Option<FrameHead>,
    sent: Instant,
}

impl Viewer {
    pub fn new(
        visit: Visit,
        line: End,
        reply: oneshot::Sender<Attached>,
        pacing: Pacing,
        now: Instant,
    ) -> Self {
        let Visit { entity, holder, section, attach, version, follows } = visit;
        let seen = attach.seen;
        let known = if seen.world == Some(section.world) { seen.chunks } else { Default::default() };
        Self {
            line,
            acknowledged: 0,
            heard: now,
            reply: Some(reply),
            follows,
            seating: Seating { entity, holder, beat: seen.beat, last_input: seen.last_input },
            section,
            seated: Err(now),
            inputs: VecDeque::new(),
            view: None,
            entities: match version {
                ..3 => Entities::ByChunk(ByChunk::new(known.keys().copied())),
                _ => Entities::ByHandle(ByHandle::new(pacing.client_rate)),
            },
            terrain: ClientTerrain::new(known, pacing.chunk_send_rate, now),
            head: None,
            sent: now,
        }
    }

    /// Where its character was last seen.
    pub fn section(&self) -> Section {
        self.section
    }

    pub fn sends_every_step(&self) -> bool {
        matches!(self.entities, Entities::ByChunk(_))
    }

    pub fn sit_down(&mut self, seat: Seat, asks: &mut Vec<Ask>, now: Instant) {
        self.seated = Err(now);
        asks.push(Ask::Sit(seat, self.seating));
        asks.extend(self.inputs.iter().map(|(number, json)| Ask::Input(seat, *number, json.clone())));
        asks.extend(self.view.map(|view| Ask::View(seat, view)));
    }

    /// Call before its character leaves the picture. Returns whether the viewer goes on at another region.
    pub fn stand_up(&mut self, picture: &Picture, size: SectionSize) -> bool {
        let Ok(seated) = &self.seated else { return false };
        if let Some(own) = picture.entity(seated.state.slot) {
            self.section.pos = size.of_chunk(own.chunk());
        }
        self.follows
    }

    pub fn seated(
        &mut self,
        owner: Owner,
        rewound: bool,
        location: Location,
        beat_offset: Option<u64>,
        state: PlayerState,
    ) {
        self.seated = Ok(Seated {
            state,
            beat_offset,
            shown_in: None,
            checkpoint: 0,
            owes_word: true,
            owes_beat: false,
        });
        self.set_state(state);
        if rewound
            || std::mem::replace(&mut self.section.world, WorldName::of(&location)) != self.section.world
        {
            self.terrain.forget();
        }
        let attached = Attached { line: self.line.0.id(), owner, rewound };
        match self.reply.take() {
            Some(reply) => drop(reply.send(attached)),
            None => self.line.send(Signal::Followed(attached.into())),
        }
        // An input counts as applied only in a frame that shows what it did.
        let last_input = self.seating.last_input;
        self.head.get_or_insert(FrameHead {
            location,
            view: state.view,
            last_input,
            arrivals: state.arrivals,
        });
    }

    pub fn set_state(&mut self, state: PlayerState) {
        self.seated.iter_mut().for_each(|seated| seated.state = state);
    }

    /// Returns false if the line is dead.
    pub fn take_signal(&mut self, seat: Seat, signal: Signal, asks: &mut Vec<Ask>, now: Instant) -> bool {
        match signal {
            Signal::Ack(frames) => (self.acknowledged, self.heard) = (frames, now),
            Signal::Input(number, json) if self.inputs.len() < 2 * limits::PENDING_INPUTS => {
                asks.push(Ask::Input(seat, number, json.clone()));
                self.inputs.push_back((number, json));
            }
            Signal::View(view) => asks.push(Ask::View(seat, *self.view.insert(view))),
            _ => return false,
        }
        true
    }

    /// Notices and refusals are passed on at once, however slow the client. The region bounds how many there are.
    pub fn tell(&mut self, messages: Vec<PlayerMessage>, tick: u64, saved_by: Progress, now: Instant) {
        if let Ok(seated) = &mut self.seated {
            (seated.owes_word, seated.owes_beat) = (true, true);
            self.seating.beat = seated.beat(tick, saved_by, 0);
        }
        self.send(FrameBody { messages, ..FrameBody::default() }, now);
    }

    /// Call a few times a second. Returns false if the viewer is of no more use.
    pub fn pulse(&mut self, is_paused: bool, now: Instant) -> bool {
        if now - self.sent >= HEARTBEAT && self.unacknowledged() < WINDOW {
            self.send(FrameBody { is_paused, ..FrameBody::default() }, now);
        }
        match &self.reply {
            Some(reply) if reply.is_closed() => return false,
            Some(_) => self.heard = now,
            None => {}
        }
        now - self.heard < SILENCE && !self.seated.as_ref().is_err_and(|since| now - *since >= SEATING_LIMIT)
    }

    fn unacknowledged(&self) -> u64 {
        self.line.0.sent().saturating_sub(self.acknowledged)
    }

    fn send(&mut self, body: FrameBody, now: Instant) {
        if let Some(head) = self.head {
            self.sent = now;
            self.line.send(Signal::Frame(Frame { beat: self.seating.beat, head, body }.into()));
        }
    }

    /// The chunks that the player sees, and those that its client has. `None` while its character has yet to come.
    pub fn views(&self, picture: &Picture) -> Option<[Option<ChunkRect>; 2]> {
        let Ok(Seated { state, .. }) = &self.seated else { return Some([None, None]) };
        Some([
            Some(ChunkRect::around(picture.entity(state.slot)?.chunk(), state.radius)),
            self.terrain.rect(),
        ])
    }

    /// Sends a frame, if the client has room for one and anything in its view has changed.
    pub fn show(
        &mut self,
        seat: Seat,
        picture: &mut Picture,
        shared: &mut SharedUpdates,
        asks: &mut Vec<Ask>,
        now: Instant,
    ) {
        let unacknowledged = self.unacknowledged();
        let Ok(seated) = &mut self.seated else { return };
        let (state, is_first) = (seated.state, seated.shown_in.is_none());
        let own = picture.entity(state.slot).filter(|own| own.id == self.seating.entity);
        let Some(own) = own.filter(|_| unacknowledged < WINDOW && !(is_first && picture.is_incomplete()))
        else {
            return;
        };
        let location = self.section.world.at(own.pose().position());
        let head =
            FrameHead { location, view: state.view, last_input: state.last_input, arrivals: state.arrivals };
        let eye = Eye {
            player: own.id,
            slot: state.slot,
            position: location.position(),
            middle: own.chunk(),
            rect: ChunkRect::around(own.chunk(), state.radius),
            last_rect: self.terrain.rect(),
            since: seated.shown_in.replace(picture.round()),
            // What is large, and can wait, does so while half of the window is in use.
            has_room: unacknowledged < WINDOW / 2,
        };
        let (withdrawn, chunks) = self.terrain.update(picture, &eye, state, now);
        let stamps = chunks.iter().map(|(chunk, change)| (*chunk, change.stamp)).collect();
        let mut body = FrameBody { withdrawn, stamps, ..FrameBody::default() };
        let is_new_head = std::mem::take(&mut seated.owes_beat) || is_first || self.head != Some(head);
        let checkpoint = match &mut self.entities {
            Entities::ByChunk(entities) => {
                entities.fill(&mut body, chunks, &self.terrain, picture, shared, &eye)
            }
            Entities::ByHandle(entities) => entities.fill(&mut body, chunks, is_new_head, picture, &eye),
        };
        if std::mem::take(&mut seated.owes_word) {
            asks.push(Ask::Heard(seat));
        }
        if !is_new_head && !body.changes_the_view() {
            return;
        }
        let saved_by = picture.saved_by();
        // The view distance is saved with checkpoints, as motion is.
        let is_new_view = self.head.is_some_and(|last| last.view != head.view);
        let checkpoint = if is_new_view { saved_by.checkpoints } else { checkpoint };
        self.seating.beat = seated.beat(picture.tick(), saved_by, checkpoint);
        if let Some(update) = &mut body.update {
            describe(update, &head, self.seating.beat);
        }
        (self.head, self.seating.last_input) = (Some(head), head.last_input);
        self.inputs.retain(|(number, _)| *number > head.last_input);
        self.view.take_if(|view| *view == head.view);
        self.send(body, now);
    }
}

fn describe(update: &mut play::Update, head: &FrameHead, beat: u64) {
    update.location = Some(public::location(&head.location));
    (update.view_distance, update.last_input, update.arrivals, update.beat) =
        (head.view, head.last_input, head.arrivals, beat);
}
