//! What the actors of a node have in common.

use std::sync::Arc;

use marchland_shared::env::Env;

use super::{feeds::Pacing, tile_policy::TileMode};
use crate::poison::{HeldBack, Suspects};

pub struct NodeContext {
    pub pacing: Pacing,
    pub tiles: TileMode,
    pub suspects: Suspects,
    pub held: HeldBack,
    /// Only for timing an actor's own work. Nothing in a region's state depends on it.
    pub clock: Env,
}

impl NodeContext {
    pub fn new(pacing: Pacing, tiles: TileMode, clock: Env) -> Arc<Self> {
        Arc::new(Self { pacing, tiles, suspects: Suspects::default(), held: HeldBack::default(), clock })
    }
}
