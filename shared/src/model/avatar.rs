//! What makes an entity a player's character. It travels with the entity, and is stored with it.

use std::collections::VecDeque;

use minicbor::{Decode, Encode};

use super::{ConnectionId, EntityId, Fingerprint, Progress, Subscriptions, ViewRamp, digest};

use crate::wire::Shared;

/// How many characters one account may have.
pub const CHARACTERS: u8 = 8;
/// What may wait to be told to one player. Past this, the oldest is dropped.
const UNSENT_BYTES: usize = 64 << 10;
/// Messages wait for no client that has taken nothing for this long.
const SLOW_CLIENT_TICKS: u32 = 100;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Avatar {
    #[n(0)]
    pub account: String,
    #[n(1)]
    pub name: String,
    /// Counts the connections that have taken it, so that a late copy of a login takes nothing back.
    #[n(2)]
    pub logins: u64,
    /// The digest of the secret in the resume token of its latest stay.
    #[n(3)]
    pub secret: Option<Fingerprint>,
    /// The player's own setting.
    #[n(4)]
    pub view: u32,
    /// `None` while it is offline.
    #[n(5)]
    pub stay: Option<Stay>,
    /// Why its latest stay ended, if the game ended it.
    #[n(6)]
    pub kicked: Option<String>,
    /// From cluster version 2.
    #[n(7)]
    pub subscriptions: Option<Shared<Subscriptions>>,
}

/// A character's time in the world, from a login to a logout, over any number of connections.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Stay {
    #[n(0)]
    pub holder: ConnectionId,
    #[n(1)]
    pub sight: ViewRamp,
    #[n(2)]
    pub last_input: u64,
    /// Before cluster version 2, counts the ticks that a gateway was sent. One that has seen more has seen what a crash
    /// undid.
    #[n(3)]
    pub beat: u64,
    /// The last beat that was found to be undone, so that a gateway that asks twice is told twice.
    #[n(4)]
    pub undone: Option<u64>,
    #[n(5)]
    pub arrivals: u32,
    /// Ticks since it last had a line to a gateway.
    #[n(6)]
    pub unattended: u32,
    #[n(7)]
    pub unsent: VecDeque<PlayerMessage>,
    /// How the stay's last region ended. `None` while a region runs the stay, and before cluster version 2.
    #[n(8)]
    pub continuity: Option<Continuity>,
    /// How far the actors that crashed during the stay had committed.
    #[n(9)]
    pub crashed_at: Option<Vec<Progress>>,
    /// Set once the game has been told that the client is gone, until it is back. From cluster version 2.
    #[n(10)]
    pub disconnected: Option<Disconnection>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum Disconnection {
    /// Its gateway has been silent, and may yet be heard again.
    #[n(0)]
    Presumed,
    /// Its gateway has said so. Only a new connection ends this.
    #[n(1)]
    Certain,
}

/// Tells a region that takes a stay over whether its client may have seen something that is now undone.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
#[cbor(index_only)]
pub enum Continuity {
    /// The stay's last region committed everything before it stopped.
    #[n(0)]
    Sealed,
    /// The stay's last region crashed, and no frame has been sent since.
    #[n(1)]
    Broken,
}

/// How many characters have been deleted from each of an account's slots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(transparent)]
pub struct Generations(#[n(0)] [u32; CHARACTERS as usize]);

impl Generations {
    /// The ids that an account's characters have. They need no index, and no two logins can make a ninth.
    pub fn ids(self, account: &str) -> impl Iterator<Item = EntityId> {
        self.0.into_iter().enumerate().map(move |(slot, generation)| Self::id(account, slot, generation))
    }

    /// The ids of all the characters that have been deleted from an account.
    pub fn retired_ids(self, account: &str) -> impl Iterator<Item = EntityId> {
        let slots = self.0.into_iter().enumerate();
        slots.flat_map(move |(slot, now)| (0..now).map(move |generation| Self::id(account, slot, generation)))
    }

    fn id(account: &str, slot: usize, generation: u32) -> EntityId {
        let name = match generation {
            0 => format!("character {slot} {account}"),
            _ => format!("character {slot}.{generation} {account}"),
        };
        EntityId::from_bytes(digest(name.as_bytes()))
    }

    /// Gives the slot of a deleted character a new id.
    pub fn retire(&mut self, account: &str, id: EntityId) {
        if let Some(slot) = self.ids(account).position(|own| own == id) {
            self.0[slot] += 1;
        }
    }
}

/// Something for one player alone.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum PlayerMessage {
    #[n(0)]
    Notice(#[n(0)] String),
    /// The game has refused the input with this number, for this reason.
    #[n(1)]
    Refusal(#[n(0)] u64, #[n(1)] String),
}

impl Avatar {
    pub fn new(account: String, name: String) -> Self {
        Self {
            account,
            name,
            logins: 0,
            secret: None,
            view: ViewRamp::DEFAULT,
            stay: None,
            kicked: None,
            subscriptions: None,
        }
    }

    pub fn is_held_by(&self, holder: ConnectionId) -> bool {
        self.stay.as_ref().is_some_and(|stay| stay.holder == holder)
    }

    pub fn set_view(&mut self, view: u32) {
        self.view = view;
        self.stay.iter_mut().for_each(|stay| stay.sight.aim_for(view));
    }

    /// An upper bound on its encoded bytes.
    pub fn size(&self) -> usize {
        2048 + self.subscriptions.as_ref().map_or(0, |it| it.size())
            + self.stay.as_ref().map_or(0, Stay::unsent_bytes)
    }
}

impl Stay {
    pub fn new(holder: ConnectionId, view: u32) -> Self {
        let (last_input, beat, undone, arrivals, unattended, unsent) = Default::default();
        Self {
            holder,
            sight: ViewRamp::new(view),
            last_input,
            beat,
            undone,
            arrivals,
            unattended,
            unsent,
            continuity: None,
            crashed_at: None,
            disconnected: None,
        }
    }

    /// Whether a crash has undone something that a client with this beat has seen. `now` is of the stay's actor.
    pub fn has_lost(&mut self, beat: u64, now: Progress) -> bool {
        let is_broken = self.continuity == Some(Continuity::Broken);
        let is_undone = match Progress::of_beat(beat) {
            Some(seen) => {
                // A client whose connection had stalled may come with its beat after frames have begun again.
                let crashes = self.crashed_at.iter().flatten().copied();
                let mut crashes = crashes.chain(self.undone.and_then(Progress::of_beat));
                (is_broken || crashes.any(|it| it.is_of_same_run(seen)))
                    && !now.is_of_same_run(seen)
                    && !self.crashed_at.iter().flatten().any(|it| it.covers(seen))
            }
            // A client that gives no beat may have seen anything that the crash undid.
            None if beat == 0 => return is_broken,
            None => {
                let stored = self.beat;
                self.beat = stored.max(beat);
                stored < beat
            }
        };
        if is_undone {
            self.undone = Some(beat);
        }
        self.undone == Some(beat)
    }

    /// Whether its client is there, and has to be sent what waits before there is room for more.
    pub fn has_too_much_unsent(&self) -> bool {
        self.unattended < SLOW_CLIENT_TICKS && self.unsent_bytes() > UNSENT_BYTES / 2
    }

    fn unsent_bytes(&self) -> usize {
        self.unsent
            .iter()
            .map(|(PlayerMessage::Notice(text) | PlayerMessage::Refusal(_, text))| 64 + text.len())
            .sum()
    }

    pub fn tell(&mut self, word: PlayerMessage) {
        self.unsent.push_back(word);
        while self.unsent_bytes() > UNSENT_BYTES {
            self.unsent.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_that_comes_late_with_an_older_beat_learns_of_a_crash_only_if_it_saw_what_was_undone() {
        let at = |run, commits| Progress { run, commits, checkpoints: 0 };
        let mut stay = Stay::new(ConnectionId::from_bytes([1; 16]), 2);
        (stay.continuity, stay.crashed_at) = (Some(Continuity::Broken), Some(vec![at(1, 5)]));
        assert!(stay.has_lost(at(1, 7).beat(), at(2, 0)));
        stay.continuity = None;
        let beats = [at(1, 5), at(1, 6), at(2, 3), at(9, 9)].map(Progress::beat);
        assert_eq!(beats.map(|beat| stay.has_lost(beat, at(2, 0))), [false, true, false, false]);
    }
}
