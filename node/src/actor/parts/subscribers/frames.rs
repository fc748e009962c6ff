//! Making the frames of one tick. Each changed chunk is encoded once, and shared by all who watch it.

use std::{collections::BTreeMap, time::Instant};

use super::{Subscribers, subscriber::Subscriber, updates::ShownEntities};
use crate::{game::Rules, line::EncodedChunk, state::RegionState};

impl Subscribers {
    /// Makes each subscriber's frame for this tick, and sends it. Call at the end of a tick.
    pub fn send_frames(&mut self, state: &mut RegionState, rules: &Rules, now: Instant) {
        if self.subscribers.is_empty() {
            self.shown = ShownEntities::default();
            return drop(state.take_unshown_terrain());
        }
        let present =
            |(index, subscriber): (usize, &Subscriber)| Some((index, state.key(subscriber.entity)?));
        let present: Vec<_> = self.subscribers.iter().filter_map(present).collect();
        for &(index, key) in &present {
            self.chunks.remove(index, self.subscribers[index].begin(state, key, now));
        }
        for (chunk, update) in self.shown.diff(state, rules, |chunk| self.chunks.0.contains_key(&chunk)) {
            let edited = !update.tiles.is_empty() || !update.terrain_json.is_empty();
            let (stamp, piece) = (edited.then(|| state.stamp(chunk)), EncodedChunk::from(update));
            self.chunks.0[&chunk]
                .iter()
                .for_each(|index| self.subscribers[*index].pass_on(chunk, &piece, stamp));
        }
        let mut fresh = BTreeMap::new();
        for (index, key) in present {
            self.chunks.add(index, self.subscribers[index].catch_up(state, rules, &mut fresh, now));
            self.subscribers[index].send(state, key, now);
        }
    }
}
