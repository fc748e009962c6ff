//! The routes on which this region's senders may still have a letter in the store.
//!
//! A letter on one of these goes by post even if its recipient is here, or it would overtake.

use std::{
    collections::BTreeMap,
    ops::Bound::{Excluded, Unbounded},
};

use marchland_shared::model::{RequestId, Route};

/// Routes that one commit asks the store about.
const ASKED: usize = 256;

#[derive(Default)]
pub struct PendingRoutes {
    entries: BTreeMap<Route, Entry>,
    /// Inquiries take turns, from after this one.
    last_asked: Option<Route>,
}

struct Entry {
    /// Known if it was posted here.
    last_letter: Option<RequestId>,
    /// The commit in flight asks about it, and nothing has been added since.
    asked: bool,
}

impl PendingRoutes {
    pub fn contains(&self, route: Route) -> bool {
        self.entries.contains_key(&route)
            || (route.from != Some(route.to) && self.entries.contains_key(&Route { from: None, ..route }))
    }

    pub fn all(&self) -> impl Iterator<Item = Route> {
        self.entries.keys().copied()
    }

    pub fn add(&mut self, route: Route, last_letter: Option<RequestId>) {
        self.entries.insert(route, Entry { last_letter, asked: false });
    }

    /// A letter has been taken from its mailbox, and so have all before it.
    pub fn delivered(&mut self, route: Route, letter: RequestId) {
        if self.entries.get(&route).is_some_and(|entry| entry.last_letter == Some(letter)) {
            self.entries.remove(&route);
        }
    }

    /// What the next commit is to ask about.
    pub fn ask(&mut self) -> Vec<Route> {
        let next = self.entries.range_mut((self.last_asked.map_or(Unbounded, Excluded), Unbounded));
        let mut asked = Vec::new();
        for (route, entry) in next.take(ASKED) {
            entry.asked = true;
            asked.push(*route);
        }
        self.last_asked = asked.last().copied().filter(|_| asked.len() == ASKED);
        asked
    }

    /// `due` has those of `asked` that still have letters, and any that arrivals have brought.
    pub fn answer(&mut self, asked: &[Route], due: &[Route]) {
        // What an arrival has posted may be behind the last letter that was posted here.
        let mut seen = BTreeMap::<Route, usize>::new();
        due.iter().for_each(|route| *seen.entry(*route).or_default() += 1);
        for route in asked {
            match (seen.remove(route), self.entries.get_mut(route)) {
                (None, Some(entry)) if entry.asked => drop(self.entries.remove(route)),
                (Some(2..), _) => self.add(*route, None),
                (_, entry) => entry.into_iter().for_each(|entry| entry.asked = false),
            }
        }
        seen.into_keys().for_each(|route| self.add(route, None));
    }
}
