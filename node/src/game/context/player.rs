//! The player behind an entity.

use marchland_shared::model::{PlayerMessage, ViewRamp, limits};
use serde::Serialize;

use super::{Cx, EntityCx, scope::Spatial};
use crate::game::{AfterHook, Error, ErrorKind, Game, Result, error_of, json::json};

fn not_playing() -> Error {
    ErrorKind::NotPlaying.because("it is not a player who is online")
}

pub(super) fn notice_json(notice: &impl Serialize) -> Result<String> {
    let notice = json(notice)?;
    limits::check_notice_size(notice.len()).map_err(error_of).and(Ok(notice))
}

/// The players around.
impl<G: Game, S: Spatial> Cx<'_, G, S> {
    /// [Tells](Cx::tell) each player within `radius` blocks, or within reach if that is less. The entity's own is among them.
    pub fn tell_nearby(&mut self, radius: f64, notice: impl Serialize) -> Result {
        let (notice, mut players) = (notice_json(&notice)?, Vec::new());
        let (here, radius, state) =
            (self.location().position(), radius.min(self.reach()), &mut self.scene.state);
        state.for_each_near(here, radius, None, |entity| players.extend(entity.stay().map(|_| entity.id)));
        for key in players.into_iter().filter_map(|id| state.key(id)).collect::<Vec<_>>() {
            state.with_stay(key, |stay, _| stay.tell(PlayerMessage::Notice(notice.clone())));
        }
        Ok(())
    }
}

/// Players.
impl<G: Game> EntityCx<'_, G> {
    /// The account that it belongs to, if it is a player's character.
    pub fn account(&self) -> Option<&str> {
        self.this().avatar().map(|avatar| avatar.account.as_str())
    }

    /// The name that its player gave it. That is unique within the account only, and is any text at all.
    pub fn player_name(&self) -> Option<&str> {
        self.this().avatar().map(|avatar| avatar.name.as_str())
    }

    /// Logs it out when the hook returns, and tells its client why.
    pub fn kick(&mut self, reason: impl Into<String>) -> Result {
        self.this().stay().ok_or_else(not_playing)?;
        self.set_after_hook(AfterHook::Kick(reason.into()))
    }

    /// Sends its client up to 16 KiB of JSON. Unlike a message, this can be lost, so keep state in attributes.
    pub fn tell(&mut self, notice: impl Serialize) -> Result {
        let notice = notice_json(&notice)?;
        self.scene
            .state
            .with_stay(self.key(), |stay, _| stay.tell(PlayerMessage::Notice(notice)))
            .ok_or_else(not_playing)
    }

    /// How many chunks it sees in each direction now. After a teleport that is less than its setting for a while.
    pub fn view_distance(&self) -> Option<u32> {
        self.this().stay().map(|stay| stay.sight.tracked())
    }

    /// Changes its setting, from 2 to 32 chunks.
    pub fn set_view_distance(&mut self, chunks: u32) -> Result {
        let chunks = ViewRamp::check(chunks).map_err(|why| ErrorKind::InvalidArgument.because(why))?;
        self.scene.state.with_avatar(self.key(), |avatar| avatar.set_view(chunks)).ok_or_else(not_playing)
    }

    /// Has it see this far at once after a teleport, though no further than its setting.
    pub fn widen_view(&mut self, chunks: u32) -> Result {
        self.scene
            .state
            .with_stay(self.key(), |stay, view| stay.sight.raise(chunks, view))
            .ok_or_else(not_playing)
    }
}
