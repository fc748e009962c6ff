//! Players' characters, whose views are tickets.

use marchland_shared::model::{Avatar, Level, Stay};

use super::{Key, Land};

impl Land {
    /// A soft change, which is saved with the next checkpoint. `None` if it is no character.
    pub fn with_avatar<T>(&mut self, key: Key, change: impl FnOnce(&mut Avatar) -> T) -> Option<T> {
        let entity = &mut self.entities[key.at()];
        let before = entity.ticket();
        let result = change(entity.extras.as_mut()?.avatar.as_mut()?);
        entity.outdated();
        match (before, entity.ticket()) {
            (before, after) if before == after => return Some(result),
            (None, _) => self.grid.enter(entity.chunk, key),
            (_, None) => self.grid.leave(entity.chunk, key),
            _ => {}
        }
        entity.ticket().into_iter().for_each(|rect| self.grid.cover(rect, Level::Ticking));
        before.into_iter().for_each(|rect| self.grid.uncover(rect, Level::Ticking));
        Some(result)
    }

    /// Likewise, with its view distance. `None` unless it is online.
    pub fn with_stay<T>(&mut self, key: Key, change: impl FnOnce(&mut Stay, u32) -> T) -> Option<T> {
        self.with_avatar(key, |avatar| Some(change(avatar.stay.as_mut()?, avatar.view))).flatten()
    }

    /// Takes a character out of the world. It stays where it was, with no vehicle and no riders.
    pub fn retire(&mut self, key: Key, kicked: Option<String>) {
        self.with_avatar(key, |avatar| (avatar.stay, avatar.kicked) = (None, kicked));
        self.dismount(key);
        for rider in self[key].riders.clone().into_iter().filter_map(|id| self.key(id)).collect::<Vec<_>>() {
            self.dismount(rider);
            self.change(rider);
        }
        self.change(key).velocity = glam::DVec3::ZERO;
    }
}
