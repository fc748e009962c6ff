//! Which players are shown an entity.

use marchland_shared::model::{Audience, Visibility};

use super::EntityCx;
use crate::game::{Game, Result, error_of};

/// Who sees the entity. A character's own player always sees it, and its private attributes.
impl<G: Game> EntityCx<'_, G> {
    fn visibility(&self) -> Visibility {
        self.this().visibility().map(|it| Visibility::clone(it)).unwrap_or_default()
    }

    fn set_visibility(&mut self, visibility: Visibility) -> Result {
        self.scene.check_visibility(&visibility).map_err(error_of)?;
        self.scene.state.set_visibility(self.key(), visibility);
        Ok(())
    }

    /// The players who are shown the entity when it is in their view. That is everyone at first.
    pub fn audience(&self) -> Audience {
        self.visibility().entity
    }

    /// Shows the entity to these players alone. Nothing of it is sent to any other, not even as the vehicle of a rider
    /// that they see. Hooks and the API still find it. An audience names at most 1,000 players.
    pub fn set_audience(&mut self, audience: Audience) -> Result {
        self.set_visibility(Visibility { entity: audience, ..self.visibility() })
    }

    /// The players who are shown the entity's private attributes. That is nobody at first.
    pub fn private_audience(&self) -> Audience {
        self.visibility().private
    }

    /// Shows the entity's private attributes to these players too, such as its party, or whoever has a chest open.
    pub fn set_private_audience(&mut self, audience: Audience) -> Result {
        self.set_visibility(Visibility { private: audience, ..self.visibility() })
    }
}
