//! Messages between the parts of a game, and tasks that wait for their time. Both are data, since
//! they change machine. A game's message is always held as JSON.

use derive_more::{Display, From};
use minicbor::{Decode, Encode};

use super::{Character, EntityId, Fingerprint, Location, RequestId, Section, SectionSize, Thing, Tick, Who};

/// Whom a message or a task is for. An [`EntityId`], a [`Location`] and a [`Thing`] convert into it.
#[derive(Clone, Copy, Debug, Display, PartialEq, From, Encode, Decode)]
#[non_exhaustive]
pub enum Recipient {
    /// An entity, wherever it goes.
    #[n(0)]
    #[display("entity {_0}")]
    Entity(#[n(0)] EntityId),
    /// A point in a world, loaded or not.
    #[n(1)]
    Location(#[n(0)] Location),
    /// The global region.
    #[n(2)]
    #[from(skip)]
    #[display("the global region")]
    Global,
    /// A thing, which is made if it does not exist.
    #[n(3)]
    Thing(#[n(0)] Thing),
}

/// A [`Recipient`], for the runtime's own exhaustive matches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Addressee {
    Entity(EntityId),
    Location(Location),
    Global,
    Thing(Thing),
}

#[doc(hidden)]
impl From<Recipient> for Addressee {
    fn from(recipient: Recipient) -> Self {
        match recipient {
            Recipient::Entity(id) => Self::Entity(id),
            Recipient::Location(at) => Self::Location(at),
            Recipient::Global => Self::Global,
            Recipient::Thing(thing) => Self::Thing(thing),
        }
    }
}

/// Where the store queues letters, in the order that they were committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub enum Mailbox {
    #[n(0)]
    Entity(#[n(0)] EntityId),
    #[n(1)]
    Section(#[n(0)] Section),
}

impl Mailbox {
    pub fn of(recipient: Recipient, size: SectionSize) -> Self {
        match recipient {
            Recipient::Entity(id) => Self::Entity(id),
            Recipient::Location(at) => Self::Section(size.of_location(&at)),
            Recipient::Global => Self::Section(Section::GLOBAL),
            Recipient::Thing(thing) => Self::Section(size.of_location(&thing.location())),
        }
    }
}

/// The letters of one sender in one mailbox, which keep their order. The sender is known by its own mailbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Route {
    /// `None` stands for all others, in the mailbox of a character whose letters were kept while it was offline.
    #[n(0)]
    pub from: Option<Mailbox>,
    #[n(1)]
    pub to: Mailbox,
}

/// Something on its way to a recipient. Taking effect and leaving its mailbox share one commit.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Letter {
    #[n(0)]
    pub id: RequestId,
    #[n(1)]
    pub to: Recipient,
    #[n(2)]
    pub from: Recipient,
    #[n(3)]
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Content {
    #[n(0)]
    Message(#[n(0)] String),
    /// Schedules a task, whose `due` counts from when the letter arrives.
    #[n(1)]
    Schedule(#[n(0)] Box<Task>),
    /// Cancels the task with this name.
    #[n(2)]
    Cancel(#[n(0)] String),
    /// A message for this entity, which is gone.
    #[n(3)]
    Retired(#[n(0)] EntityId, #[n(1)] String),
    /// A job to be run. From cluster version 2.
    #[n(4)]
    Job(#[n(0)] String),
    /// A job's message, and its error. From cluster version 2.
    #[n(5)]
    JobFailed(#[n(0)] String, #[n(1)] String),
    /// A message for a character's present stay alone. The store names that stay by its secret as it takes the letter.
    /// From cluster version 2, as are the next two.
    #[n(6)]
    IfOnline(#[n(0)] String, #[n(1)] Option<Fingerprint>),
    /// A message that comes back to its sender as the next, with what a coordinator finds as it delivers the letter.
    #[n(7)]
    Find(#[n(0)] String, #[n(1)] Box<Who>),
    #[n(8)]
    Found(#[n(0)] String, #[n(1)] Vec<Character>),
}

impl Content {
    /// The game's message, as JSON.
    pub fn message(&self) -> Option<&str> {
        match self {
            Self::Message(json) | Self::Retired(_, json) | Self::Job(json) | Self::JobFailed(json, _) => {
                Some(json)
            }
            Self::IfOnline(json, _) | Self::Find(json, _) | Self::Found(json, _) => Some(json),
            Self::Schedule(task) => Some(&task.message),
            Self::Cancel(_) => None,
        }
    }
}

/// What a game could not handle, kept until an operator retries or drops it.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Aside {
    #[n(0)]
    pub letter: Letter,
    #[n(1)]
    pub reason: String,
}

/// The name of a message's variant, in each of the ways that serde tags one. Empty if it has none.
pub fn message_kind(json: &str) -> &str {
    let mut quoted = json[..json.floor_char_boundary(128)].split('"').skip(1).step_by(2);
    match quoted.next() {
        Some("type" | "kind" | "tag" | "t") => quoted.next(),
        first => first,
    }
    .unwrap_or_default()
}

impl Letter {
    /// The letter's route. `None` for a letter that the runtime sends, which has no place in its sender's order.
    pub fn route(&self, size: SectionSize) -> Option<Route> {
        let is_sent = matches!(
            self.content,
            Content::Message(_) | Content::Schedule(_) | Content::Cancel(_) | Content::IfOnline(..)
        );
        is_sent.then(|| Route { from: Some(Mailbox::of(self.from, size)), to: Mailbox::of(self.to, size) })
    }
    pub fn size(&self) -> usize {
        256 + match &self.content {
            Content::Message(text) | Content::Cancel(text) | Content::Retired(_, text) => text.len(),
            Content::Job(message) | Content::IfOnline(message, _) | Content::Find(message, _) => {
                message.len()
            }
            Content::Found(message, characters) => message.len() + 384 * characters.len(),
            Content::JobFailed(message, error) => message.len() + error.len(),
            Content::Schedule(task) => task.size(),
        }
    }

    /// What is sent on when the entity that it is for does not exist. For a location in an instance that is gone, `entity` is
    /// all zeros.
    pub fn bounced(self, entity: EntityId) -> Option<Self> {
        let (to, content) = match self.content {
            Content::Message(message)
            | Content::Job(message)
            | Content::Find(message, _)
            | Content::Found(message, _) => (self.from, Content::Retired(entity, message)),
            Content::Schedule(task) => (self.from, Content::Retired(entity, task.message)),
            Content::Cancel(_) | Content::IfOnline(..) => return None,
            // The sender is gone too.
            orphan @ (Content::Retired(..) | Content::JobFailed(..)) => (Recipient::Global, orphan),
        };
        Some(Self { to, content, ..self })
    }
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Task {
    /// Unique for its recipient, unless it is empty.
    #[n(0)]
    pub name: String,
    /// When the task next runs, by its section's clock. In a letter or a handoff, that clock reads 0.
    #[n(1)]
    pub due: Tick,
    /// 0 if it runs once.
    #[n(2)]
    pub period: u32,
    #[n(3)]
    pub message: String,
    #[n(4)]
    pub from: Recipient,
}

impl Task {
    /// The content of a letter that, once delivered, does what this task would have done now.
    pub fn into_content(self) -> Content {
        match self.period {
            0 => Content::Message(self.message),
            _ => Content::Schedule(Self { due: Tick(1), ..self }.into()),
        }
    }

    pub fn size(&self) -> usize {
        128 + self.name.len() + self.message.len()
    }

    /// Moves the task from one section's clock to another's, and keeps the time that it has left.
    pub fn rebase(&mut self, from: Tick, to: Tick) {
        self.due = Tick(self.due.0.saturating_sub(from.0).saturating_add(to.0));
    }
}
