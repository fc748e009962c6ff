//! A client of the player protocol, which resumes by itself when its gateway goes.

mod handles;
mod join;
pub mod motion;
mod sighted;
mod surroundings;

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, future::BoxFuture};
use marchland_proto::play::{
    self, CloseReason, PlayRequest, PlayResponse, play_request::Kind as Say, play_response::Kind as Heard,
};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::mpsc;

pub use self::{
    join::{Dial, Join, Responses},
    sighted::Sighted,
    surroundings::Surroundings,
};
use crate::{
    env::Env,
    model::{EntityId, limits},
    net::Address,
};

/// The newest version of the protocol.
pub const VERSION: u32 = 3;
/// The most that the parts of one message may hold.
const MESSAGE_BYTES: usize = 1 << 30;
/// A gateway says something every second.
const SILENCE: Duration = Duration::from_secs(3);
/// A world without a quorum keeps its players, so this is longer than a stay lasts unattended.
const PATIENCE: Duration = Duration::from_secs(60);
const REDIAL_AFTER: Duration = Duration::from_millis(200);

/// What [`Player::next`] gives.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The [surroundings](Player::surroundings) have changed.
    Changed,
    /// The player has been teleported, and the surroundings have changed.
    Arrived,
    /// The surroundings are empty, and fill again: a crash has rewound the world, or the player has a new gateway.
    /// [`Player::rewinds`] and [`Player::resumes`] tell which.
    Reset,
    /// The game refused the input with this number, for this reason.
    Refused(u64, String),
    /// What the game has told this player, as JSON.
    Notice(String),
    /// What was published on one of the character's topics.
    #[non_exhaustive]
    Published {
        /// The topic's name, and after a slash its key if it has one.
        topic: String,
        /// The notice.
        json: String,
    },
}

/// Why a player is not, or is no longer, in the game.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum PlayError {
    /// No gateway could serve it.
    #[error("cannot reach a gateway: {0}")]
    Unreachable(String),
    /// The login, or the choice of character.
    #[error("refused: {0}")]
    Refused(String),
    /// The game has kicked the character, for this reason.
    #[error("kicked: {0}")]
    Kicked(String),
    /// Another login has taken the character.
    #[error("another connection has taken the character")]
    Replaced,
    /// The connection has ended for any other reason.
    #[error("the connection was closed: {0}")]
    Closed(String),
    /// The player is still in the game.
    #[error("the input was not sent: {0}")]
    NotSent(String),
}

/// A character in the world. Call [`next`](Self::next) all the while: a client that does not read is dropped.
pub struct Player {
    env: Env,
    dial: Arc<dyn Dial>,
    join: Join,
    /// The one to try next is first.
    gateways: VecDeque<Address>,
    link: Option<Link>,
    /// Since when the client has had no gateway, and how many it has tried.
    lost: Option<(Instant, usize)>,
    /// When to dial, or to give up on the link.
    due: Instant,
    stay: Option<(EntityId, String)>,
    last_sent: u64,
    /// Sent, and not yet applied.
    pending: VecDeque<play::Input>,
    /// A view distance that no frame has shown yet.
    wanted_view: Option<u32>,
    leaving: bool,
    arrivals: u32,
    /// The beat of the last frame.
    beat: u64,
    /// Where the last gateway got to with what is published, if it said so and nothing has been heard since.
    bookmark: Vec<u8>,
    resumes: u64,
    rewinds: u64,
    node: String,
    surroundings: Surroundings,
}

impl Link {
    /// Returns a message, unless it is a part that more follow.
    fn join_parts(&mut self, response: PlayResponse) -> Result<PlayResponse, String> {
        let Some(Heard::Part(part)) = response.kind else { return Ok(response) };
        self.parts.extend(part.data);
        match part.last {
            _ if self.parts.len() > MESSAGE_BYTES => Err("it sent a message of over 1 GiB".into()),
            true => {
                PlayResponse::decode(&*std::mem::take(&mut self.parts)).map_err(|error| error.to_string())
            }
            false => Ok(PlayResponse::default()),
        }
    }
}

struct Link {
    requests: mpsc::Sender<PlayRequest>,
    /// Neither this nor the timer is ever locked. The locks only let a player be shared between threads.
    responses: Mutex<Responses>,
    /// Runs out no later than the link counts as silent. Setting it anew for each frame would be costly.
    timer: Mutex<BoxFuture<'static, ()>>,
    /// The parts of a message that have come so far.
    parts: Vec<u8>,
}

impl Player {
    async fn enter(join: Join, env: Env, dial: Arc<dyn Dial>) -> Result<Self, PlayError> {
        let gateways = join
            .gateways
            .split(',')
            .map(str::parse)
            .collect::<Result<_, _>>()
            .map_err(PlayError::Unreachable)?;
        let (link, stay, last_sent, pending, wanted_view, leaving, arrivals, node, surroundings) =
            Default::default();
        let (lost, due) = (Some((env.now(), 0)), env.now());
        let mut player = Self {
            env,
            dial,
            join,
            gateways,
            link,
            lost,
            due,
            stay,
            last_sent,
            pending,
            wanted_view,
            leaving,
            arrivals,
            beat: 0,
            bookmark: Vec::new(),
            resumes: 0,
            rewinds: 0,
            node,
            surroundings,
        };
        while player.stay.is_none() {
            player.next().await?;
        }
        Ok(player)
    }

    /// The character's entity.
    pub fn id(&self) -> EntityId {
        self.stay.as_ref().expect("a player has joined").0
    }

    /// What the player sees.
    pub fn surroundings(&self) -> &Surroundings {
        &self.surroundings
    }

    /// The node that it ticks on. Empty until the gateway has said.
    pub fn node(&self) -> &str {
        &self.node
    }

    /// How often the client has resumed through a new connection.
    #[doc(hidden)]
    pub fn resumes(&self) -> u64 {
        self.resumes
    }

    /// How often a crash has undone something that the client had been shown.
    #[doc(hidden)]
    pub fn rewinds(&self) -> u64 {
        self.rewinds
    }

    /// How many of the player's inputs have yet to be applied.
    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    /// Sends one of the game's inputs, and returns its number. It is applied once, and in order.
    pub fn send(&mut self, input: &impl serde::Serialize) -> Result<u64, PlayError> {
        let json = serde_json::to_string(input).map_err(|error| PlayError::NotSent(error.to_string()))?;
        let waiting = self.pending.iter().map(|input| input.json.len()).sum::<usize>() + json.len();
        // The rest of the message takes less than this.
        if json.len() + 32 > limits::REQUEST_BYTES {
            return Err(PlayError::NotSent("it is over 16 KiB".into()));
        } else if self.pending.len() >= limits::PENDING_INPUTS || waiting > limits::PENDING_BYTES {
            return Err(PlayError::NotSent("too many are waiting to be applied".into()));
        }
        self.last_sent += 1;
        let input = self.pending.push_back_mut(play::Input { sequence: self.last_sent, json }).clone();
        self.say_if_joined(Say::Input(input));
        Ok(self.last_sent)
    }

    /// Asks for a view distance of 2 to 32 chunks.
    pub fn set_view_distance(&mut self, chunks: u32) -> Result<(), PlayError> {
        self.wanted_view = Some(crate::model::ViewRamp::check(chunks).map_err(PlayError::NotSent)?);
        self.say_if_joined(Say::SetView(play::SetView { view_distance: chunks }));
        Ok(())
    }

    /// Returns once the character is offline and saved. One that is dropped instead stays for 15 s.
    pub async fn log_out(mut self) -> Result<(), PlayError> {
        self.leaving = true;
        self.say_if_joined(Say::Logout(play::Logout {}));
        loop {
            match self.hear().await? {
                Heard::Closed(closed)
                    if matches!(closed.reason(), CloseReason::LoggedOut | CloseReason::Expired) =>
                {
                    return Ok(());
                }
                heard => drop(self.take(heard)?),
            }
        }
    }

    /// Waits for the next event. Dropping the future loses nothing, so it can be used in a `select!`.
    pub async fn next(&mut self) -> Result<Event, PlayError> {
        loop {
            let heard = self.hear().await?;
            if let Some(event) = self.take(heard)? {
                return Ok(event);
            }
        }
    }

    fn say_if_joined(&mut self, kind: Say) {
        if self.lost.is_none() {
            self.say(kind);
        }
    }

    /// A link that is so far behind is given up, and the next is sent whatever still matters.
    fn say(&mut self, kind: Say) {
        if self
            .link
            .take_if(|link| {
                link.requests
                    .try_send(PlayRequest { kind: Some(kind) })
                    .is_err_and(|error| matches!(error, mpsc::error::TrySendError::Full(_)))
            })
            .is_some()
        {
            (self.lost, self.due) = (Some((self.env.now(), 0)), self.env.now());
        }
    }

    async fn hear(&mut self) -> Result<Heard, PlayError> {
        loop {
            let Some(link) = &mut self.link else {
                self.env.sleep_until(self.due).await;
                self.connect();
                continue;
            };
            let heard = tokio::select! {
                biased;
                heard = link.responses.get_mut().next() => heard.unwrap_or_else(|| Err("it hung up".into())),
                () = link.timer.get_mut() => {
                    if self.env.now() < self.due {
                        link.timer = self.env.sleep_until(self.due).into();
                        continue;
                    }
                    Err("it has gone silent".into())
                }
            };
            self.due = self.env.now() + SILENCE;
            match heard.and_then(|response| link.join_parts(response)) {
                Ok(PlayResponse { kind: Some(kind) }) => return Ok(kind),
                Ok(_a_part_or_of_a_later_version) => {}
                Err(why) => self.lose(&why)?,
            }
        }
    }

    fn connect(&mut self) {
        let (requests, queue) = mpsc::channel(2 * limits::PENDING_INPUTS);
        let responses = Mutex::new(self.dial.dial(&self.gateways[0], queue));
        self.due = self.env.now() + SILENCE;
        let timer = self.env.sleep_until(self.due).into();
        self.link = Some(Link { requests, responses, timer, parts: Vec::new() });
        self.say(Say::Hello(play::Hello { version: self.join.version }));
        let Join { account, secret, character: name, view_distance, .. } = self.join.clone();
        match self.stay.clone() {
            Some((_, token)) => {
                let (world, kept) = self.surroundings.to_keep();
                self.say(Say::Resume(play::Resume {
                    token,
                    beat: self.beat,
                    world,
                    kept,
                    bookmark: self.bookmark.clone(),
                }));
            }
            None => {
                self.say(Say::Login(play::Login { account, secret }));
                self.say(Say::Choose(play::Choose { name, create: true, view_distance }));
            }
        }
    }

    fn lose(&mut self, why: &str) -> Result<(), PlayError> {
        let now = self.env.now();
        let (since, tried) = self.lost.get_or_insert((now, 0));
        *tried += 1;
        let all_tried = *tried >= self.gateways.len();
        (self.link, self.due) = (None, if all_tried { now + REDIAL_AFTER } else { now });
        if now - *since > PATIENCE || (all_tried && self.stay.is_none()) {
            return Err(PlayError::Unreachable(format!("{}: {why}", self.gateways[0])));
        }
        self.gateways.rotate_left(1);
        Ok(())
    }

    fn take(&mut self, heard: Heard) -> Result<Option<Event>, PlayError> {
        match heard {
            Heard::Frame(frame) => {
                let event = self.take_head(frame.beat, frame.last_input, frame.view_distance, frame.arrivals);
                return self.surroundings.apply_frame(frame).map(|()| Some(event)).map_err(PlayError::Closed);
            }
            Heard::Update(update) => {
                let event =
                    self.take_head(update.beat, update.last_input, update.view_distance, update.arrivals);
                let own = self
                    .stay
                    .as_ref()
                    .ok_or_else(|| PlayError::Closed("an update came before the login".into()))?
                    .0;
                return self
                    .surroundings
                    .apply_update(update, own)
                    .map(|()| Some(event))
                    .map_err(PlayError::Closed);
            }
            Heard::Joined(joined) => return self.joined(joined).map(|()| Some(Event::Reset)),
            Heard::Reset(_) => {
                self.rewinds += 1;
                self.surroundings = Surroundings::default();
                return Ok(Some(Event::Reset));
            }
            Heard::Refusal(refusal) if self.stay.is_none() => {
                return Err(PlayError::Refused(refusal.message));
            }
            Heard::Refusal(refusal) => return Ok(Some(Event::Refused(refusal.sequence, refusal.message))),
            Heard::Notice(play::Notice { json, topic }) => {
                return Ok(Some(if topic.is_empty() {
                    Event::Notice(json)
                } else {
                    Event::Published { topic, json }
                }));
            }
            Heard::Whereabouts(whereabouts) => self.node = whereabouts.node,
            Heard::Gateways(gateways) => self.learn(gateways.addresses),
            Heard::Closed(closed) => match closed.reason() {
                CloseReason::Redirect | CloseReason::Unavailable | CloseReason::TooSlow => {
                    if !closed.bookmark.is_empty() {
                        self.bookmark = closed.bookmark;
                    }
                    self.lose(&closed.message)?
                }
                CloseReason::LoginRefused | CloseReason::Throttled => {
                    return Err(PlayError::Refused(closed.message));
                }
                CloseReason::Kicked => return Err(PlayError::Kicked(closed.message)),
                CloseReason::Replaced => return Err(PlayError::Replaced),
                _ => return Err(PlayError::Closed(closed.message)),
            },
            Heard::Welcome(_)
            | Heard::Characters(_)
            | Heard::KeepAlive(_)
            | Heard::Part(_)
            | Heard::Paused(_) => {}
        }
        Ok(None)
    }

    /// Takes in what every frame has, and returns the event for the frame.
    fn take_head(&mut self, beat: u64, last_input: u64, view_distance: u32, arrivals: u32) -> Event {
        self.beat = beat;
        while self.pending.pop_front_if(|input| input.sequence <= last_input).is_some() {}
        self.wanted_view.take_if(|view| *view == view_distance);
        if std::mem::replace(&mut self.arrivals, arrivals) < arrivals {
            Event::Arrived
        } else {
            Event::Changed
        }
    }

    fn joined(&mut self, joined: play::Joined) -> Result<(), PlayError> {
        let id = joined
            .entity_id
            .parse()
            .map_err(|_| PlayError::Closed("the character's id is not a UUID".into()))?;
        self.resumes += u64::from(self.stay.is_some());
        (self.stay, self.lost) = (Some((id, joined.resume_token)), None);
        self.surroundings.rejoin();
        self.bookmark.clear();
        self.pending.retain(|input| input.sequence > joined.last_input);
        self.pending.clone().into_iter().for_each(|input| self.say(Say::Input(input)));
        self.wanted_view
            .into_iter()
            .for_each(|view_distance| self.say(Say::SetView(play::SetView { view_distance })));
        self.leaving.then(|| self.say(Say::Logout(play::Logout {})));
        Ok(())
    }

    /// Adds gateways to try. Those that the client started with stay on the list, since they outlast any one node.
    fn learn(&mut self, addresses: Vec<String>) {
        let mut others: Vec<Address> = addresses.iter().flat_map(|address| address.parse()).collect();
        // So that the players of a gateway that goes do not all fall on the same one.
        let first = self.env.random() as usize % others.len().max(1);
        others.rotate_left(first);
        self.gateways.truncate(1);
        for address in others.into_iter().chain(self.join.gateways.split(',').flat_map(str::parse)) {
            if !self.gateways.contains(&address) {
                self.gateways.push_back(address);
            }
        }
    }
}
