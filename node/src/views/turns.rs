//! Going through a map in rounds that may be cut short, so that every entry gets its turn.

use std::collections::BTreeMap;

pub struct Turns<K> {
    /// The last key that was served, if its round was cut short.
    stopped_at: Option<K>,
}

impl<K: Copy + Ord> Turns<K> {
    pub fn new() -> Self {
        Self { stopped_at: None }
    }

    /// Serves each entry once, or until `serve` returns false. It begins after the entry at which the last round stopped.
    pub fn round<V>(&mut self, entries: &mut BTreeMap<K, V>, mut serve: impl FnMut(K, &mut V) -> bool) {
        let last = self.stopped_at;
        let mut serve_where = |is_later: bool| {
            let mut due = entries.iter_mut().filter(|(key, _)| (Some(**key) > last) == is_later);
            due.find_map(|(key, value)| (!serve(*key, value)).then_some(*key))
        };
        self.stopped_at = serve_where(true).or_else(|| last.and_then(|_| serve_where(false)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn those_who_miss_a_round_are_first_in_the_next() {
        let (mut turns, mut entries) = (Turns::new(), (1..=5).map(|key| (key, ())).collect());
        let served = [2, 2, 2, 9, 9].map(|room| {
            let mut served = Vec::new();
            turns.round(&mut entries, |key, ()| {
                served.push(key);
                served.len() < room
            });
            served
        });
        assert_eq!(served, [&[1, 2][..], &[3, 4], &[5, 1], &[2, 3, 4, 5, 1], &[1, 2, 3, 4, 5]]);
    }
}
