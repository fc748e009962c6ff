//! Asking whether and where characters are.

use minicbor::{Decode, Encode};

use super::{Avatar, EntityId, Location};

/// Which characters to look for. An [`EntityId`] converts into it.
#[derive(Clone, Debug, PartialEq, derive_more::From, Encode, Decode)]
#[non_exhaustive]
pub enum Who {
    /// The one with this id.
    #[n(0)]
    Id(#[n(0)] EntityId),
    /// Those of an account.
    #[n(1)]
    #[from(skip)]
    Account(#[n(0)] String),
    /// Those with this name, in any account. The case of ASCII letters does not matter.
    #[n(2)]
    #[from(skip)]
    Name(#[n(0)] String),
}

/// A player's character, as it was last committed.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[non_exhaustive]
pub struct Character {
    /// Its entity.
    #[n(0)]
    pub id: EntityId,
    /// The account that it belongs to.
    #[n(1)]
    pub account: String,
    /// The name that its player gave it.
    #[n(2)]
    pub name: String,
    /// Whether it is logged in.
    #[n(3)]
    pub is_online: bool,
    /// Where it was at most 5 s before, or where it is being teleported to.
    #[n(4)]
    pub location: Location,
}

impl Character {
    #[doc(hidden)]
    pub fn of(id: EntityId, avatar: &Avatar, location: Location) -> Self {
        let (account, name) = (avatar.account.clone(), avatar.name.clone());
        Self { id, account, name, is_online: avatar.stay.is_some(), location }
    }
}
