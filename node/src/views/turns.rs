//! Going through seats in rounds that may be cut short, so that every seat gets its turn.

use std::{
    collections::BTreeMap,
    ops::Bound::{Excluded, Unbounded},
};

use crate::line::Seat;

#[derive(Default)]
pub struct Turns {
    /// The last seat that was served, if its round was cut short.
    stopped_at: Option<Seat>,
}

impl Turns {
    /// Serves each seat once, or until `serve` returns false. It begins after the seat at which the last round stopped.
    pub fn round<V>(&mut self, seats: &mut BTreeMap<Seat, V>, mut serve: impl FnMut(Seat, &mut V) -> bool) {
        let mut stops_at = |(seat, value): (&Seat, &mut V)| (!serve(*seat, value)).then_some(*seat);
        let last = self.stopped_at;
        let stopped_at =
            seats.range_mut((last.map_or(Unbounded, Excluded), Unbounded)).find_map(&mut stops_at);
        self.stopped_at = stopped_at.or_else(|| seats.range_mut(..=last?).find_map(stops_at));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn those_who_miss_a_round_are_first_in_the_next() {
        let (mut turns, mut entries) = (Turns::default(), (1..=5).map(|key| (Seat(key), ())).collect());
        let served = [2, 2, 2, 9, 9].map(|room| {
            let mut served = Vec::new();
            turns.round(&mut entries, |Seat(key), ()| {
                served.push(key);
                served.len() < room
            });
            served
        });
        assert_eq!(served, [&[1, 2][..], &[3, 4], &[5, 1], &[2, 3, 4, 5, 1], &[1, 2, 3, 4, 5]]);
    }
}
