//! A game with its types erased, so that the runtime is compiled once and not for each game.

use marchland_shared::model::{EntityId, EntityRecord, Manifest, Refusal};

use super::{EntityCx, Fate, Game, Result, Scene, Schema, SchemaError, Spawn};
use crate::{class::Classes, land::Key};

trait Logic: Send + Sync {
    fn tick(&self, scene: &mut Scene, key: Key) -> (Result, Fate);
    fn bot(&self, number: u32) -> Option<Spawn>;
}

impl<G: Game> Logic for G {
    fn tick(&self, scene: &mut Scene, key: Key) -> (Result, Fate) {
        let mut me = EntityCx::new(scene, key);
        (Game::tick(self, &mut me), me.fate())
    }

    fn bot(&self, number: u32) -> Option<Spawn> {
        Game::bot(self, number)
    }
}

/// A game that has been declared and checked.
pub struct Rules {
    pub(crate) manifest: Manifest,
    pub(crate) classes: Classes,
    logic: Box<dyn Logic>,
}

impl Rules {
    /// Runs the game's declaration.
    pub fn new(game: impl Game) -> Result<Self, SchemaError> {
        let mut schema = Schema::new();
        game.declare(&mut schema);
        let manifest = schema.finish()?;
        Ok(Self { classes: Classes::bake(&manifest), manifest, logic: Box::new(game) })
    }

    /// The game's bot with this number, if it has bots. Its id is not set.
    pub fn bot(&self, number: u32) -> Option<Result<EntityRecord, Refusal>> {
        self.logic.bot(number).map(|spawn| self.create(EntityId::from_bytes([0; 16]), spawn))
    }

    pub(crate) fn create(&self, id: EntityId, spawn: Spawn) -> Result<EntityRecord, Refusal> {
        self.manifest.create(id, &spawn.class, spawn.location, spawn.attributes, spawn.load_radius)
    }

    pub(crate) fn tick(&self, scene: &mut Scene, key: Key) -> (Result, Fate) {
        self.logic.tick(scene, key)
    }
}
