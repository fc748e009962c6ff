//! Which players are shown an entity, and its private attributes.

use std::collections::BTreeSet;

use minicbor::{Decode, Encode};

use super::{EntityId, Reason, Refusal, limits};

/// Some players, by the ids of their characters.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Audience(#[n(0)] Members);

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
enum Members {
    #[n(0)]
    Only(#[n(0)] BTreeSet<EntityId>),
    #[n(1)]
    AllBut(#[n(0)] BTreeSet<EntityId>),
}

impl Audience {
    /// Every player.
    pub const EVERYONE: Self = Self(Members::AllBut(BTreeSet::new()));
    /// No player.
    pub const NOBODY: Self = Self(Members::Only(BTreeSet::new()));

    /// These players alone.
    pub fn only(players: impl IntoIterator<Item = EntityId>) -> Self {
        Self(Members::Only(players.into_iter().collect()))
    }

    /// Every player except these.
    pub fn all_but(players: impl IntoIterator<Item = EntityId>) -> Self {
        Self(Members::AllBut(players.into_iter().collect()))
    }

    /// Whether a player is in it.
    pub fn includes(&self, player: EntityId) -> bool {
        self.named().contains(&player) == matches!(self.0, Members::Only(_))
    }

    /// The same, and this player too.
    #[must_use]
    pub fn with(self, player: EntityId) -> Self {
        self.set(player, true)
    }

    /// The same, but for this player.
    #[must_use]
    pub fn without(self, player: EntityId) -> Self {
        self.set(player, false)
    }

    fn set(mut self, player: EntityId, included: bool) -> Self {
        let is_named = included == matches!(self.0, Members::Only(_));
        let (Members::Only(named) | Members::AllBut(named)) = &mut self.0;
        _ = if is_named { named.insert(player) } else { named.remove(&player) };
        self
    }

    fn named(&self) -> &BTreeSet<EntityId> {
        let (Members::Only(named) | Members::AllBut(named)) = &self.0;
        named
    }
}

/// A character's own player is always shown it, and its private attributes. From cluster version 2.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Visibility {
    #[n(0)]
    pub entity: Audience,
    #[n(1)]
    pub private: Audience,
}

impl Default for Visibility {
    fn default() -> Self {
        Self { entity: Audience::EVERYONE, private: Audience::NOBODY }
    }
}

impl Visibility {
    pub fn check(&self) -> Result<(), Refusal> {
        match self.entity.named().len().max(self.private.named().len()) {
            ..=limits::AUDIENCE_PLAYERS => Ok(()),
            named => Err(Reason::OverLimit
                .because(format!("an audience names {named} players, and the limit is 1,000"))),
        }
    }

    /// An upper bound on its encoded bytes.
    pub fn size(&self) -> usize {
        32 + 17 * (self.entity.named().len() + self.private.named().len())
    }
}

/// How far and how often players are shown the entities of a class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct ClassSight {
    /// In chunks. `None` is as far as each player sees.
    #[n(0)]
    pub within: Option<u32>,
    /// The fewest ticks between two updates of an entity's motion.
    #[n(1)]
    pub every: Option<u32>,
}
