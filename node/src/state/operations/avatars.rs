//! Players' characters.

use glam::DVec3;
use marchland_shared::{
    model::{Avatar, Channel, Mailbox, Payload, Publication, Stay, StoreIndex, Subscriptions},
    wire::Shared,
};

use crate::state::{EntityKey, RegionState, Save};

impl RegionState {
    /// Changes a character's player state, which the next checkpoint saves. Returns `None` for any other entity.
    pub fn with_avatar<T>(&mut self, key: EntityKey, change: impl FnOnce(&mut Avatar) -> T) -> Option<T> {
        self[key].avatar()?;
        self.edit_extras(key, Save::AtCheckpoint, |extras| Some(change(extras.as_mut()?.avatar.as_mut()?)))
    }

    /// Changes a character's stay, given its view distance. Returns `None` unless the character is online.
    pub fn with_stay<T>(&mut self, key: EntityKey, change: impl FnOnce(&mut Stay, u32) -> T) -> Option<T> {
        self.with_avatar(key, |avatar| Some(change(avatar.stay.as_mut()?, avatar.view))).flatten()
    }

    pub fn set_subscriptions(&mut self, key: EntityKey, subscriptions: Subscriptions) {
        self.with_avatar(key, |avatar| avatar.subscriptions = Some(Shared::new(subscriptions)));
        self.save(key, Save::Durably);
    }

    /// Tells a character's gateway which topics it has, if it has ever had one.
    pub fn restate_subscriptions(&mut self, key: EntityKey) {
        let Some(subscriptions) = self[key].avatar().and_then(|it| it.subscriptions.as_deref().cloned())
        else {
            return;
        };
        let (id, payload) = (self[key].id, Payload::Subscriptions(subscriptions, None));
        let publication = Publication {
            channel: Channel::Player(id),
            from: Mailbox::Entity(id),
            payload,
            index: StoreIndex(0),
        };
        self.publish_within_limit(self.home(key), publication);
    }

    /// Ends a character's stay. It remains where it was, with no vehicle and no riders.
    pub fn take_offline(&mut self, key: EntityKey, kicked: Option<String>) {
        self.with_avatar(key, |avatar| (avatar.stay, avatar.kicked) = (None, kicked));
        self.dismount(key, Save::Incidentally);
        for rider in self[key].riders.iter().filter_map(|id| self.key(*id)).collect::<Vec<_>>() {
            self.dismount(rider, Save::AsNewVersion);
        }
        self.set_velocity(key, DVec3::ZERO);
        self.save(key, Save::AsNewVersion);
    }
}
