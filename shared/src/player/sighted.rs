//! An entity as a client holds it.

use std::collections::BTreeMap;

use glam::DVec3;

use crate::model::{EntityId, Facing, Value};

/// An entity as a player sees it.
///
/// While another entity than the player's own moves, its position, velocity and facing are rounded, and in a crowd those
/// of distant ones may lag. Once it stands still they are exact.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sighted {
    /// The entity's id.
    pub id: EntityId,
    /// The name of the entity's class.
    pub class: String,
    /// The character's name, if it is a player.
    pub player_name: Option<String>,
    /// Where the entity is, in blocks.
    pub position: DVec3,
    /// How fast the entity moves, in blocks a second.
    pub velocity: DVec3,
    /// Which way the entity looks. A server that speaks only version 2 of the protocol does not say.
    pub facing: Facing,
    /// The entity that it rides.
    pub vehicle: Option<EntityId>,
    /// The entity's public attributes.
    pub attributes: BTreeMap<String, Value>,
    /// The entity's private attributes, if the game shows them to this player.
    pub private_attributes: BTreeMap<String, Value>,
}

impl Sighted {
    pub(super) fn new(id: EntityId, class: String, player_name: String) -> Self {
        let (position, velocity, facing, vehicle, attributes, private_attributes) = Default::default();
        let player_name = Some(player_name).filter(|name| !name.is_empty());
        Self { id, class, player_name, position, velocity, facing, vehicle, attributes, private_attributes }
    }
}

pub(super) fn id(text: &str) -> Result<EntityId, String> {
    text.parse().map_err(|_| format!("{text:?} is not an entity's id"))
}
