//! When to commit, and what a receipt lets go.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use marchland_shared::{
    atlas::{Owner, Published},
    model::{
        ClusterVersion, EntityId, Globals, HandoffId, RequestId, Route, SectionPos, StoreIndex, limits::Room,
    },
    protocol::{
        directory::Command,
        node::{Answer, Placed},
        store::{Offer, Outstanding, Receipt, Verdict},
    },
    wire::Shared,
};
use tokio::sync::oneshot;
use tracing::{Span, info_span};

use super::{Actor, Departure, Effect, Job, Now, Report, State};
use crate::{
    land::{Entity, Held, Key, Saved},
    poison::Culprit,
};

/// With nobody waiting, changes are committed when the oldest is this old.
const COMMIT_AFTER: Duration = Duration::from_millis(200);
/// A region stops ticking rather than have more than this to lose.
const UNCOMMITTED_LIMIT: Duration = Duration::from_secs(1);
const CHECKPOINT_EVERY: Duration = Duration::from_millis(4500);

/// What waits for one commit.
#[derive(Default)]
pub(super) struct Batch {
    pub waiters: Vec<(Waiter, Phase)>,
    pub offers: VecDeque<Offered>,
    pub requests: Vec<RequestId>,
    /// Arrivals by portal, whose handoffs it asks about.
    pub portals: Vec<(HandoffId, Job)>,
    /// The routes that it asks about.
    routes: Vec<Route>,
    /// Suspects that it deals with.
    pub acquitted: Vec<Culprit>,
    /// It holds a letter, or something to publish.
    pub urgent: bool,
    pub globals: Option<Shared<Globals>>,
    released: Vec<SectionPos>,
    /// When the oldest of its changes was made.
    since: Option<Instant>,
}

pub(super) enum Waiter {
    Reply(oneshot::Sender<Answer>, Answer),
    Depart(Box<Departure>),
    Job(SectionPos, u64, String),
}

pub(super) struct Offered {
    pub section: SectionPos,
    pub offer: Offer,
    /// The bytes that the offer adds to the commit's reply.
    pub size: usize,
    /// A member of a tree that is pinned until the verdict.
    pub pinned: Option<EntityId>,
    pub source: Option<Owner>,
    pub reply: oneshot::Sender<Answer>,
    pub _phase: Phase,
}

/// A phase of a teleport, and beneath it the commit that it waits for. Dropping this ends both.
pub(super) struct Phase {
    _commit: Span,
    _phase: Span,
}

impl Phase {
    pub fn committing(phase: Span) -> Self {
        let commit = if phase.is_none() { Span::none() } else { info_span!(parent: &phase, "commit") };
        Self { _commit: commit, _phase: phase }
    }
}

impl Batch {
    pub fn waiting(&self) -> usize {
        self.waiters.len() + self.offers.len() + self.portals.len()
    }
}

impl Actor {
    pub(super) fn is_too_far_ahead(&self, now: Instant) -> bool {
        let oldest = self.in_flight.as_ref().and_then(|batch| batch.since).or(self.next.since);
        oldest.is_some_and(|since| now - since >= UNCOMMITTED_LIMIT)
    }

    pub(super) fn commit_if_due(&mut self, now: Instant) {
        if self.scene.land.has_changes() {
            self.next.since.get_or_insert(now);
        }
        if self.in_flight.is_some() {
            return;
        }
        let released = self.releasable();
        let (land, parking) = (&mut self.scene.land, self.state == State::Transient);
        let checkpoint = parking || now - self.checkpointed >= CHECKPOINT_EVERY;
        let aged = self.next.since.is_some_and(|since| now - since >= COMMIT_AFTER);
        if !(checkpoint || aged || self.next.urgent || self.next.waiting() > 0 || !released.is_empty()) {
            return;
        }
        if checkpoint {
            self.checkpointed = now;
            land.sections().collect::<Vec<_>>().into_iter().for_each(|pos| land.checkpoint(pos));
        }
        released.iter().for_each(|pos| land.checkpoint(*pos));
        land.rehouse_locals(&released);

        let mut batch = Batch { released, ..std::mem::take(&mut self.next) };
        let mut room = Room::default();
        let fitting = batch.offers.iter().take_while(|offered| room.take(offered.size));
        self.next.offers = batch.offers.split_off(fitting.count());
        batch.offers.iter().for_each(|offered| land.touch(offered.section));
        let mut commit = land.take_commit(batch.offers.iter().map(|offered| offered.offer.clone()).collect());
        batch.released.iter().for_each(|pos| drop(land.give_up(*pos, StoreIndex(0))));

        if commit.sections.is_empty() {
            self.let_go(batch);
        } else {
            if self.terms.allow(ClusterVersion::SECOND) {
                batch.routes = self.posted.ask();
                let (routes, handoffs) =
                    (batch.routes.clone(), batch.portals.iter().map(|(id, _)| *id).collect());
                commit.inquiry = Some(Outstanding { routes, handoffs });
            } else {
                commit.turnover = None;
            }
            batch.since.get_or_insert(now);
            self.effects.push(Effect::Commit(commit));
            self.in_flight = Some(batch);
        }
    }

    pub(super) fn take_receipt(&mut self, receipt: Receipt, now: Now) {
        let Some(mut batch) = self.in_flight.take() else { return };
        self.committed = receipt.index;
        self.ledger.commit(receipt.index, std::mem::take(&mut batch.requests));
        let outstanding = receipt.outstanding.unwrap_or_default();
        self.posted.answer(&batch.routes, &outstanding.routes);
        for (handoff, job) in std::mem::take(&mut batch.portals) {
            match outstanding.handoffs.contains(&handoff) {
                true => self.take_job(job, true, now),
                false => drop(job.reply.send(Answer::Declined)),
            }
        }
        for (offered, verdict) in batch.offers.drain(..).zip(receipt.verdicts) {
            self.take_verdict(offered, verdict, now);
        }
        if let Some(globals) = batch.globals.take() {
            self.effects
                .push(Effect::Propose(Command::Publish(Published { committed: receipt.index, globals })));
        }
        self.let_go(batch);
    }

    fn take_verdict(&mut self, offered: Offered, verdict: Verdict, now: Now) {
        let mut arrived = Vec::new();
        let (land, since) = (&mut self.scene.land, self.committed);
        if let Some(member) = offered.pinned.and_then(|id| land.key(id)) {
            land.pin(member, false);
        }
        let answer = match (verdict, offered.offer) {
            (Verdict::Declined, _) => Answer::Declined,
            (Verdict::Taken(_), Offer::Ticket(_, stored)) => {
                land.add_ticket(Held { stored, since });
                Answer::Done(None)
            }
            (Verdict::Taken(records), _) => {
                arrived.extend(records.iter().map(|record| record.id));
                let (root, classes) = (records.first().map(|record| record.id), &self.scene.rules.classes);
                land.admit(
                    records
                        .into_iter()
                        .map(|record| Entity::new(classes, record, since, Saved::Whole))
                        .collect(),
                );
                let root = root.and_then(|id| land.key(id));
                Answer::Done(root.map(|key| self.placed(key, offered.source)))
            }
        };
        let _ = offered.reply.send(answer);
        self.welcome(&arrived, now);
    }

    fn let_go(&mut self, batch: Batch) {
        batch.acquitted.into_iter().for_each(|culprit| self.outside.suspects.acquit(culprit));
        for (waiter, _) in batch.waiters {
            match waiter {
                Waiter::Reply(reply, answer) => drop(reply.send(answer)),
                Waiter::Job(pos, number, message) => self.effects.push(Effect::Run(pos, number, message)),
                Waiter::Depart(departure) => self.effects.push(Effect::Depart(departure)),
            }
        }
        if !batch.released.is_empty() {
            self.effects.push(Effect::Report(Report::Released(batch.released)));
        }
    }

    pub(super) fn placed(&self, key: Key, source: Option<Owner>) -> Box<Placed> {
        let land = &self.scene.land;
        Box::new(Placed {
            record: land[key].record(land.world.name),
            live: land.is_live(key) && !self.frozen,
            owner: self.shape.owner(),
            source,
        })
    }
}
