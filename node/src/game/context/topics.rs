//! Telling players, wherever they are.

use marchland_shared::model::{Channel, EntityId, Payload, limits};
use serde::Serialize;

use super::{Cx, EntityCx, player::notice_json};
use crate::{
    game::{ErrorKind, Game, Result, Scene, Subject, Topic, error_of},
    state::EntityKey,
};

/// Each subscriber who is online hears a notice of up to 16 KiB once the hook's effects are committed: at most once, and
/// always unless a process or its connection fails. One sender's notices keep their order. None is stored.
impl<G: Game, S> Cx<'_, G, S> {
    /// Tells a topic's subscribers. This costs the region the same however many they are.
    pub fn publish<T: Serialize>(&mut self, topic: Topic<T>, notice: &T) -> Result {
        let topic = self.scene.declared.topic(topic.name, topic.key).map_err(error_of)?;
        self.broadcast(Channel::Topic(topic), Payload::Notice(notice_json(notice)?))
    }

    /// Tells one player, if that is online.
    pub fn tell_player(&mut self, character: EntityId, notice: impl Serialize) -> Result {
        self.broadcast(Channel::Player(character), Payload::Notice(notice_json(&notice)?))
    }

    fn broadcast(&mut self, channel: Channel, payload: Payload) -> Result {
        self.scene.publish(self.call.subject, channel, payload).map_err(error_of)
    }
}

/// Subscriptions. They are stored with the character, and outlast its logout.
impl<G: Game> EntityCx<'_, G> {
    /// Has its player hear what is published on a topic from now on. A character has at most 64 topics.
    pub fn subscribe<T>(&mut self, topic: Topic<T>) -> Result {
        self.scene.set_subscribed(self.key(), topic.name, topic.key, true)
    }

    /// Ends that, once its gateway has heard of the commit.
    pub fn unsubscribe<T>(&mut self, topic: Topic<T>) -> Result {
        self.scene.set_subscribed(self.key(), topic.name, topic.key, false)
    }
}

impl Scene {
    fn set_subscribed(
        &mut self,
        me: EntityKey,
        name: &str,
        key: Option<&str>,
        is_subscribed: bool,
    ) -> Result {
        let topic = self.declared.topic(name, key).map_err(error_of)?;
        let avatar =
            self.state[me].avatar().ok_or_else(|| ErrorKind::NotPlaying.because("it is not a character"))?;
        let added = is_subscribed.then(|| topic.clone());
        let mut subscriptions = avatar.subscriptions.as_deref().cloned().unwrap_or_default();
        let topics = &mut subscriptions.topics;
        if !(if is_subscribed { topics.insert(topic) } else { topics.remove(&topic) }) {
            return Ok(());
        } else if topics.len() > limits::SUBSCRIPTIONS {
            return Err(ErrorKind::OverLimit.because("a character has at most 64 topics"));
        }
        subscriptions.version += 1;
        let (channel, word) =
            (Channel::Player(self.state[me].id), Payload::Subscriptions(subscriptions.clone(), added));
        self.publish(Subject::Entity(me), channel, word).map_err(error_of)?;
        self.state.set_subscriptions(me, subscriptions);
        Ok(())
    }
}
