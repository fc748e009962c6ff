//! The one error of game logic.

use marchland_shared::model::Refusal;

/// Why game logic did not do something: the game's own refusal, or the runtime's.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Error(Box<str>);

/// What hooks, and the calls that they make, return.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error with the game's own reason.
    pub fn refuse(reason: impl Into<String>) -> Self {
        Self(reason.into().into())
    }

    pub(crate) fn from_refusal(refusal: Refusal) -> Self {
        Self::refuse(refusal.message)
    }
}
