//! The error of game logic, and its kinds.

use marchland_shared::model::{Reason, Refusal};

/// Why game logic did not do something: the game's own refusal, or the runtime's.
///
/// Two errors are equal if their text is. To tell one cause from another, match on [`kind`](Self::kind).
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.text)]
pub struct Error(Box<Details>);

/// This is boxed so that a `Result`, which every call in a hook returns, fits in a register.
#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    text: String,
}

/// The cause of an [`Error`]. Later releases may add kinds, and may give one to what is `Other` today.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The game's own [`Error::refuse`].
    Refused,
    /// The entity, location or block is further away than the game's reach.
    OutOfReach,
    /// The hook's region has no such entity. It is deleted, offline, in transit, or far away in another region.
    NoSuchEntity,
    /// The chunk's terrain is not there yet.
    NotLoaded,
    /// The location is outside its world's border.
    OutsideBorder,
    /// The game does not declare this world, class, attribute, local, table, index or topic.
    Undeclared,
    /// The value is not of the type that its attribute is declared with.
    WrongType,
    /// A size or a count would pass its limit, or a number would overflow.
    OverLimit,
    /// An argument can never be right, such as a velocity that is not finite.
    InvalidArgument,
    /// The entity is departing, arriving or logging out.
    InTransition,
    /// The entity is not a player who is online.
    NotPlaying,
    /// A value cannot be written as JSON, or JSON is not what the game expects.
    Json,
    /// The error that [`Game::job_failed`](super::Game::job_failed) is given. Its text says how the job failed.
    JobFailed,
    /// The cluster cannot store this until an operator has finalized its upgrade.
    NotFinalized,
    /// The game does not [let the API send](super::Game::accepts_from_api) this message.
    NotAllowed,
    /// The instance has been deleted, or was never made.
    NoSuchInstance,
    /// Any other failure of the runtime.
    Other,
}

/// What hooks, and the calls that they make, return.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error with the game's own reason.
    pub fn refuse(reason: impl Into<String>) -> Self {
        ErrorKind::Refused.because(reason)
    }

    /// Its cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.0.text == other.0.text
    }
}

impl ErrorKind {
    pub(crate) fn because(self, text: impl Into<String>) -> Error {
        Error(Box::new(Details { kind: self, text: text.into() }))
    }
}

/// The error that a game is given for one of the runtime's refusals.
pub fn error_of(Refusal { reason, message }: Refusal) -> Error {
    let kind = match reason {
        Reason::Refused => ErrorKind::Refused,
        Reason::EntityNotFound => ErrorKind::NoSuchEntity,
        Reason::OutsideBorder => ErrorKind::OutsideBorder,
        Reason::UnknownWorld
        | Reason::UnknownClass
        | Reason::UnknownAttribute
        | Reason::UnknownTable
        | Reason::UnknownTopic => ErrorKind::Undeclared,
        Reason::WrongType => ErrorKind::WrongType,
        Reason::OverLimit => ErrorKind::OverLimit,
        Reason::Malformed | Reason::NotFinite => ErrorKind::InvalidArgument,
        Reason::UpgradeIncomplete => ErrorKind::NotFinalized,
        Reason::PermissionDenied => ErrorKind::NotAllowed,
        Reason::InstanceNotFound => ErrorKind::NoSuchInstance,
        Reason::InTransit => ErrorKind::InTransition,
        _ => ErrorKind::Other,
    };
    kind.because(message)
}
