//! Work from outside, done between ticks. A job is checked in full before anything changes.

use marchland_shared::{
    model::{
        ClusterVersion, Content, EntityId, EntityRecord, Handoff, Reason, Refusal, Request, SectionPos,
        StoreIndex, Tick, Way, limits,
    },
    protocol::{
        node::{Answer, Observe, Operation, Place, Sighting, Write},
        store::{Change, HeldTicket, Offer, Outcome},
    },
    trace::{self, End},
};

use super::{
    Actor, Job, Now, State, Work,
    commits::{Offered, Phase, Waiter},
    letters::Presence,
    teleport::Caller,
};
use crate::{
    game::{Error, Hook, Subject, Visit},
    land::{Attrs, Key},
    poison::Culprit,
};

/// Jobs that may wait for a commit. More are turned away, and their senders try again.
const WAITING: usize = 8192;
/// Callers' jobs in one commit. A larger one would keep the store's leader from its heartbeats.
const IN_ONE_COMMIT: usize = 256;

impl Actor {
    /// `confirmed` is whether the store has just said that the job's handoff is still under way.
    pub(super) fn take_job(&mut self, job: Job, confirmed: bool, now: Now) {
        let mends = matches!(
            job.work,
            Work::Write(Write { operation: Operation::Update { .. } | Operation::Delete(_), .. })
        );
        if self.frozen && !mends {
            return;
        }
        let full = self.next.waiting() + self.deferred.len() >= WAITING;
        if self.state != State::Ready || full || job.reply.is_closed() || !self.scene.land.holds(job.section)
        {
            return;
        }
        if self.next.waiting() >= IN_ONE_COMMIT && matches!(job.work, Work::Write(_) | Work::Place(_)) {
            return self.deferred.push(job);
        }
        let presence = match &job.work {
            Work::Write(Write { operation: Operation::Send(to, _), .. }) | Work::Visit(Visit { to, .. }) => {
                Some(self.presence(*to, true))
            }
            Work::Write(write) => subject_of(&write.operation).map(|id| self.presence(id.into(), false)),
            Work::Attend(attend, _) => Some(self.presence(attend.entity.into(), false)),
            Work::Place(Place(handoff, Way::Onward))
                if !self.preloads(&handoff.destination, handoff.preload) =>
            {
                Some(Presence::Soon)
            }
            Work::Place(Place(handoff, Way::Onward)) if handoff.portal => {
                Some(self.presence(handoff.destination.into(), true))
            }
            Work::Deliver(deliver) => deliver.letters.first().map(|(_, letter)| self.presence_for(letter)),
            Work::Place(_) | Work::Observe(_) | Work::Measure(_) => None,
        };
        let subject = match presence {
            Some(Presence::Soon) => return self.deferred.push(job),
            Some(Presence::Here(subject) | Presence::Offline(subject)) => Some(subject),
            _ => None,
        };
        // Looking for an exit may build one, which a late copy of the call must not do.
        if let Work::Place(Place(handoff, Way::Onward)) = &job.work
            && handoff.portal
            && !confirmed
            && self.terms.allow(ClusterVersion::SECOND)
        {
            self.scene.land.touch(job.section);
            return self.next.portals.push((handoff.id, job));
        }
        let Job { section, work, reply, trace, span, queued } = job;
        drop(queued);
        let caller = Caller { reply, trace, span };
        match work {
            Work::Observe(Observe(ids)) => drop(caller.reply.send(Answer::Seen(self.sightings(&ids)))),
            Work::Measure(_) => drop(caller.reply.send(Answer::Measured(self.workload(now.instant).into()))),
            Work::Deliver(deliver) => self.deliver(section, deliver, caller, now),
            Work::Place(Place(handoff, way)) => self.place(section, handoff, way, caller, now),
            Work::Write(write) => {
                self.shape.keep_active(section);
                self.write(section, subject, write, caller, now);
            }
            Work::Attend(attend, line) => {
                if let Some(Subject::Entity(key)) = subject {
                    self.shape.keep_active(section);
                    self.attend(key, attend, line, caller, now);
                }
            }
            Work::Visit(visit) => {
                if let Some(subject) = subject {
                    self.run_unheard(subject, None, Hook::Visit(visit), now);
                }
                self.answer_after_commit(caller, Answer::Done(None));
            }
        }
    }

    fn place(&mut self, mut section: SectionPos, handoff: Handoff, way: Way, caller: Caller, now: Now) {
        self.shape.keep_active(section);
        trace::name_owner(&caller.span, End::Destination, &self.shape.owner());
        let mut exit = (handoff.portal && way == Way::Onward).then_some(handoff.destination);
        if let Some(exit) = &mut exit {
            // Jobs run one at a time, so the next traveller finds what this one builds.
            if let Some(charge) = self.outside.suspects.charge(Culprit::Exit(handoff.id)) {
                return caller.refuse(Reason::Refused.because(charge));
            } else if let Err(error) =
                self.run(Subject::Place(*exit), None, Hook::Exit(handoff.id, exit), now)
            {
                return caller.refuse(Reason::Refused.because(error.to_string()));
            }
            section = self.scene.land.size.of_location(exit).pos;
        }
        let offer = Offer::Accept(self.scene.land.section(section), handoff.id, way, exit);
        self.offer(section, offer, handoff.size, caller).source = Some(handoff.source);
    }

    /// Every request that was applied to it elsewhere is committed by this index.
    pub(super) fn since(&self, subject: Subject) -> StoreIndex {
        match subject {
            Subject::Entity(key) => self.scene.land[key].since,
            _ => self.scene.land.since(self.scene.home(subject)),
        }
    }

    fn message(&mut self, subject: Subject, request: Request, json: &str, caller: Caller, now: Now) {
        if let Err(error) = self.rules.logic.check(json) {
            return caller.refuse(Reason::Malformed.because(error.to_string()));
        }
        let home = self.scene.home(subject);
        let charge = self.outside.suspects.charge(Culprit::Message(request.id));
        self.next.acquitted.extend(charge.as_ref().map(|_| Culprit::Message(request.id)));
        let reply = match (subject, charge) {
            (_, Some(charge)) => Err(Error::refuse(format!("{charge}, and the message had no effect"))),
            _ if self.is_swamped(subject) => return,
            (Subject::Entity(key), _) if self.scene.land[key].is_offline() => {
                let to = self.scene.recipient(subject);
                self.enqueue(to, to, Content::Message(json.into()));
                Ok(String::new())
            }
            _ => self.run(subject, None, Hook::Message(request.id, json), now).map(Option::unwrap_or_default),
        };
        let reply = reply.map_err(|error| Reason::Refused.because(error.to_string()).message);
        let outcome = Outcome { reply: Some(reply.clone()), ..Outcome::of(request, None) };
        self.acknowledge(home, outcome, caller, Answer::Replied(reply));
    }

    fn sightings(&self, ids: &[EntityId]) -> Vec<Sighting> {
        let land = &self.scene.land;
        let sight = |key| Sighting {
            id: land[key].id,
            version: land[key].version,
            motion: land[key].motion(),
            live: land.is_live(key),
            failure: land[key].failure().map(Into::into),
        };
        ids.iter().filter_map(|id| land.key(*id)).map(sight).collect()
    }

    /// Returning with no answer tells the caller to look again.
    fn write(
        &mut self,
        section: SectionPos,
        subject: Option<Subject>,
        write: Write,
        caller: Caller,
        now: Now,
    ) {
        let (land, request) = (&self.scene.land, write.request);
        let is_new = |since| self.ledger.is_new(request.id, write.checked_at, since);
        let key =
            subject_of(&write.operation).and_then(|id| land.key(id)).filter(|key| is_new(land[*key].since));
        match (write.operation, key) {
            (Operation::Send(_, json), _) => {
                if let Some(subject) = subject.filter(|subject| is_new(self.since(*subject))) {
                    self.message(subject, request, &json, caller, now);
                }
            }
            (Operation::Spawn(record), None) if record.vehicle.is_none() => {
                self.offer_entity(section, request, record, caller)
            }
            (Operation::Spawn(record), Some(vehicle)) => self.spawn_rider(vehicle, request, record, caller),
            (Operation::Update { remove, patch, expected_version, .. }, Some(key)) => {
                let (entity, record) = (&land[key], land[key].record(land.world.name));
                match record
                    .check_version(expected_version)
                    .and_then(|()| entity.class.declared.updated(record, &remove, patch))
                {
                    Ok(record) => self.update(key, request, record, caller, now),
                    Err(refusal) => caller.refuse(refusal),
                }
            }
            (Operation::Delete(_), Some(key)) => {
                let home = land.home(key);
                self.pardon(land[key].id);
                self.despawn(key);
                self.acknowledge(home, Outcome::of(request, None), caller, Answer::Done(None));
            }
            (Operation::Teleport { to, dismount, .. }, Some(key)) => {
                self.teleport_for(caller, request, key, to, dismount, now)
            }
            (Operation::CreateTicket(ticket), _) => {
                let expires = (ticket.ttl_ticks > 0)
                    .then(|| Tick(land.clock(section).0.saturating_add(ticket.ttl_ticks)));
                let held = HeldTicket { ticket, home: land.section(section), expires };
                self.offer(section, Offer::Ticket(request, held), 512, caller);
            }
            (Operation::DeleteTicket(id), _)
                if land.ticket(section, &id).is_some_and(|held| is_new(held.since)) =>
            {
                self.scene.land.remove_ticket(section, &id);
                self.acknowledge(section, Outcome::of(request, None), caller, Answer::Done(None));
            }
            _ => {}
        }
    }

    fn update(&mut self, key: Key, request: Request, record: EntityRecord, caller: Caller, now: Now) {
        let (id, outcome) = (record.id, Outcome::of(request, Some(&record)));
        let entity = self.scene.land.change(key);
        entity.attrs = Attrs::new(&entity.class, record.attributes);
        self.acknowledge(
            self.scene.land.home(key),
            outcome,
            caller,
            Answer::Done(Some(self.placed(key, None))),
        );
        self.pardon(id);
        if self.scene.land.reinstate(key) && !self.frozen {
            self.welcome(&[id], now);
        }
    }

    fn spawn_rider(&mut self, vehicle: Key, request: Request, record: EntityRecord, caller: Caller) {
        let land = &mut self.scene.land;
        if land[vehicle].is_offline() {
            return caller.refuse(Reason::Refused.because("the vehicle is a character who is offline"));
        }
        if land.tree(land.root(vehicle)).len() >= limits::TREE_ENTITIES {
            let why =
                format!("the vehicle's passenger tree is at its limit of {} entities", limits::TREE_ENTITIES);
            return caller.refuse(Reason::OverLimit.because(why));
        }
        land.pin(vehicle, true);
        let (home, location) = (land.home(vehicle), land.location(vehicle));
        self.offer_entity(home, request, EntityRecord { location, ..record }, caller);
    }

    fn offer_entity(&mut self, section: SectionPos, request: Request, record: EntityRecord, caller: Caller) {
        let (size, vehicle) = (record.size(), record.vehicle);
        self.offer(section, Offer::Entity(self.scene.land.section(section), request, record), size, caller)
            .pinned = vehicle;
    }

    fn offer(&mut self, section: SectionPos, offer: Offer, size: usize, caller: Caller) -> &mut Offered {
        let (reply, _phase) = (caller.reply, Phase::committing(caller.span));
        self.next.offers.push_back_mut(Offered {
            section,
            offer,
            size,
            pinned: None,
            source: None,
            reply,
            _phase,
        })
    }

    /// Has a request's outcome commit with its effect.
    pub(super) fn record(&mut self, home: SectionPos, outcome: Outcome) {
        self.ledger.apply(outcome.request.id);
        self.next.requests.push(outcome.request.id);
        self.scene.land.log(home, Change::Outcome(outcome));
    }

    pub(super) fn acknowledge(&mut self, home: SectionPos, outcome: Outcome, caller: Caller, answer: Answer) {
        self.record(home, outcome);
        self.answer_after_commit(caller, answer);
    }

    pub(super) fn answer_after_commit(&mut self, caller: Caller, answer: Answer) {
        self.next.waiters.push((Waiter::Reply(caller.reply, answer), Phase::committing(caller.span)));
    }
}

fn subject_of(operation: &Operation) -> Option<EntityId> {
    match operation {
        Operation::Spawn(record) => record.vehicle,
        Operation::Update { id, .. } | Operation::Delete(id) | Operation::Teleport { id, .. } => Some(*id),
        Operation::CreateTicket(_) | Operation::DeleteTicket(_) | Operation::Send(..) => None,
    }
}

impl Caller {
    pub(super) fn refuse(self, refusal: Refusal) {
        trace::mark_failed(&self.span, &refusal.message);
        let _ = self.reply.send(Answer::Refused(refusal));
    }
}
