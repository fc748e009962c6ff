//! Which actor runs next, and on which runner. Pure: the time is an argument.
//!
//! Ticks go earliest deadline first, ties by id. A region stays on its runner, whose caches hold
//! it, until it is [`STEAL_AFTER`] overdue. With no tick due, a runner serves mail.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::{Duration, Instant},
};

const STEAL_AFTER: Duration = Duration::from_millis(3);

/// One actor on this node. A region that is split, moved back or restarted gets a new one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ActorId(pub u64);

struct Scheduled<A, M> {
    /// `None` while a runner has it.
    actor: Option<A>,
    due: Instant,
    runner: usize,
    mail: VecDeque<M>,
}

/// An actor in a runner's hands.
pub struct Turn<A, M> {
    pub id: ActorId,
    pub actor: A,
    pub mail: VecDeque<M>,
    /// When this runner's next tick is due, which may be this actor's, and may be past.
    pub until: Instant,
}

pub struct Schedule<A, M> {
    actors: BTreeMap<ActorId, Scheduled<A, M>>,
    /// For each runner, its actors that are waiting.
    waiting: Vec<BTreeSet<(Instant, ActorId)>>,
    /// Waiting actors that have mail, in the order that it came.
    mailed: VecDeque<ActorId>,
}

impl<A, M> Schedule<A, M> {
    pub fn new(runners: usize) -> Self {
        Self { actors: BTreeMap::new(), waiting: vec![BTreeSet::new(); runners], mailed: VecDeque::new() }
    }

    pub fn add(&mut self, id: ActorId, actor: A, due: Instant) {
        let runner = (0..self.waiting.len()).min_by_key(|runner| self.waiting[*runner].len()).unwrap_or(0);
        self.actors.insert(id, Scheduled { actor: Some(actor), due, runner, mail: VecDeque::new() });
        self.waiting[runner].insert((due, id));
    }

    /// Forgets an actor that a runner has, with its mail.
    pub fn remove(&mut self, id: ActorId) {
        self.actors.remove(&id);
    }

    /// Drops the event if there is no such actor, or `limit` events are waiting for it.
    pub fn post(&mut self, id: ActorId, mail: M, limit: usize) {
        let Some(entry) = self.actors.get_mut(&id).filter(|entry| entry.mail.len() < limit) else { return };
        if entry.mail.is_empty() && entry.actor.is_some() {
            self.mailed.push_back(id);
        }
        entry.mail.push_back(mail);
    }

    pub fn has_mail(&self) -> bool {
        !self.mailed.is_empty()
    }

    /// Each runner's earliest tick, with the time from which `runner` may take it.
    fn ticks(&self, runner: usize) -> impl Iterator<Item = (Instant, (Instant, ActorId))> {
        let from = move |owner, due| if owner == runner { due } else { due + STEAL_AFTER };
        self.waiting
            .iter()
            .enumerate()
            .filter_map(move |(owner, ticks)| ticks.first().map(|tick| (from(owner, tick.0), *tick)))
    }

    /// When a runner that has no mail to serve next has work.
    pub fn next_tick(&self, runner: usize) -> Option<Instant> {
        self.ticks(runner).map(|(from, _)| from).min()
    }

    pub fn take(&mut self, runner: usize, now: Instant) -> Option<Turn<A, M>> {
        let tick = self.ticks(runner).filter(|(from, _)| *from <= now).map(|(_, tick)| tick).min();
        let id = tick.map(|(_, id)| id).or_else(|| self.mailed.front().copied())?;
        let until = self.next_tick(runner)?;
        let entry = self.actors.get_mut(&id)?;
        self.waiting[entry.runner].remove(&(entry.due, id));
        if !entry.mail.is_empty() {
            self.mailed.retain(|other| *other != id);
        }
        if tick.is_some() {
            entry.runner = runner;
        }
        Some(Turn { id, actor: entry.actor.take()?, mail: std::mem::take(&mut entry.mail), until })
    }

    /// Ends a turn. The mail that it did not get to keeps its place in line.
    pub fn give_back(&mut self, Turn { id, actor, mut mail, .. }: Turn<A, M>, due: Instant) {
        let Some(entry) = self.actors.get_mut(&id) else { return };
        mail.append(&mut entry.mail);
        if !mail.is_empty() {
            self.mailed.push_back(id);
        }
        (entry.actor, entry.mail, entry.due) = (Some(actor), mail, due);
        self.waiting[entry.runner].insert((due, id));
    }
}

#[cfg(test)]
#[expect(clippy::disallowed_methods, reason = "any instant will do as a start")]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn the_earliest_deadline_runs_first_and_ties_go_by_id() {
        let (start, mut schedule) = (Instant::now(), Schedule::<(), ()>::new(1));
        for (id, due) in [(3, 1), (1, 2), (2, 1), (4, 9)] {
            schedule.add(ActorId(id), (), start + MS * due);
        }
        let order: Vec<_> =
            std::iter::from_fn(|| schedule.take(0, start + MS * 5)).map(|turn| turn.id.0).collect();
        assert_eq!(order, [2, 3, 1]);
        assert_eq!(schedule.next_tick(0), Some(start + MS * 9));
    }

    #[test]
    fn a_region_keeps_its_runner_until_it_is_overdue() {
        let (start, mut schedule) = (Instant::now(), Schedule::<(), ()>::new(2));
        schedule.add(ActorId(1), (), start);
        assert!(schedule.take(1, start + MS * 2).is_none());
        let stolen = schedule.take(1, start + MS * 3).unwrap();
        schedule.give_back(stolen, start + MS * 50);
        assert!(schedule.take(0, start + MS * 50).is_none());
        assert!(schedule.take(1, start + MS * 50).is_some());
    }

    #[test]
    fn mail_is_served_between_ticks_in_order_and_up_to_a_bound() {
        let (start, mut schedule) = (Instant::now(), Schedule::new(1));
        schedule.add(ActorId(1), (), start + MS * 50);
        ["a", "b", "dropped"].into_iter().for_each(|mail| schedule.post(ActorId(1), mail, 2));

        let mut turn = schedule.take(0, start).unwrap();
        assert_eq!((turn.mail.pop_front(), turn.until), (Some("a"), start + MS * 50));
        schedule.post(ActorId(1), "c", 2);
        assert!(schedule.take(0, start).is_none(), "an actor is in one runner's hands at a time");
        schedule.give_back(turn, start + MS * 50);
        assert_eq!(schedule.take(0, start).unwrap().mail, ["b", "c"]);
    }
}
