//! The API's writes. Each is checked in full before anything changes, and its outcome commits with its effect.

use marchland_shared::{
    model::{
        Addition, Channel, Content, EntityId, EntityRecord, Facing, Payload, Reason, Recipient, Refusal,
        Request, SectionPos, StoreIndex, Tick, limits,
    },
    protocol::{
        node::{Answer, Operation, Write},
        store::{Change, HeldTicket, Offer, Outcome},
    },
    trace,
};

use super::{Actor, Caller, Now, parts::Failure};
use crate::{
    game::{Hook, Subject},
    poison::Culprit,
    state::{Attrs, EntityKey, Save},
};

/// The entity that must be in the region for a write to apply.
pub(super) fn entity_of(operation: &Operation) -> Option<EntityId> {
    match operation {
        Operation::Spawn(record) => record.vehicle,
        Operation::Update { id, .. }
        | Operation::Delete(id)
        | Operation::Kick(id, _)
        | Operation::Teleport { id, .. } => Some(*id),
        Operation::CreateTicket(_)
        | Operation::DeleteTicket(_)
        | Operation::Send(..)
        | Operation::Publish(..) => None,
    }
}

impl Actor {
    /// A write that may be a repeat, or whose subject is not here, gets no answer. Its sender then looks in the
    /// store again.
    pub(super) fn write(
        &mut self,
        section: SectionPos,
        subject: Option<Subject>,
        write: Write,
        caller: Caller,
        now: Now,
    ) {
        let (state, request) = (&self.scene.state, write.request);
        let is_new = |since| self.commits.applied().is_new(request.id, write.checked_at, since);
        let key =
            entity_of(&write.operation).and_then(|id| state.key(id)).filter(|key| is_new(state[*key].since));
        match (write.operation, key) {
            (Operation::Send(to, json), _) => {
                if let Some(subject) = subject.filter(|subject| is_new(self.since(*subject))) {
                    match self.check_message(to, &json) {
                        Ok(()) => self.message((to, subject), request, &json, caller, now),
                        Err(refusal) => caller.refuse(refusal),
                    }
                }
            }
            (Operation::Spawn(record), _)
                if let Err(refusal) = self.scene.declared.check_has_place(&record.class) =>
            {
                caller.refuse(refusal)
            }
            (Operation::Spawn(record), None) if record.vehicle.is_none() => {
                self.offer_entity(section, request, record, caller)
            }
            (Operation::Spawn(record), Some(vehicle)) => self.spawn_rider(vehicle, request, record, caller),
            (Operation::Update { remove, patch, expected_version, facing, additions, .. }, Some(key)) => {
                let record = state[key].record(state.world().name);
                let class = self.scene.declared.classes.get(&record.class);
                match record
                    .check_version(expected_version)
                    .and_then(|()| class.declared.updated(record, &remove, patch))
                    .map(|record| Addition::apply_all(&additions, &class.declared, record))
                {
                    Ok(Ok(record)) => {
                        let facing = facing.map_or(record.facing, Facing::unless_default);
                        self.update(key, request, EntityRecord { facing, ..record }, caller, now)
                    }
                    Ok(Err(refusal)) => self.refuse_for_good(key, request, refusal, caller),
                    Err(refusal) => self.refuse_as_owner(key, refusal, caller),
                }
            }
            (Operation::Delete(_), Some(key)) if let Err(refusal) = state.check_deletable(key) => {
                self.refuse_as_owner(key, refusal, caller)
            }
            (Operation::Delete(_), Some(key)) => {
                let home = state.home(key);
                self.triage.pardon(state[key].id);
                self.driver(now).despawn(key);
                self.acknowledge(home, Outcome::of(request, None), caller, Answer::Done(None));
            }
            (Operation::Kick(_, why), Some(key)) => {
                let home = state.home(key);
                self.driver(now).log_out(key, Some(why));
                self.acknowledge(home, Outcome::of(request, None), caller, Answer::Done(None));
            }
            (Operation::Teleport { to, dismount, .. }, Some(key)) => {
                self.teleport_for(caller, request, key, to, dismount, now)
            }
            (Operation::Publish(topic, key, json), _) if is_new(self.since(Subject::Global)) => {
                match self.publish(&topic, key.as_deref(), json) {
                    Ok(()) => {
                        self.acknowledge(section, Outcome::of(request, None), caller, Answer::Done(None))
                    }
                    Err(refusal) => caller.refuse(refusal),
                }
            }
            (Operation::CreateTicket(ticket), _) => {
                let expires = (ticket.ttl_ticks > 0)
                    .then(|| Tick(state.clock(section).0.saturating_add(ticket.ttl_ticks)));
                let held = HeldTicket { ticket, home: state.section(section), expires };
                self.offer(section, Offer::Ticket(request, held), 512, caller);
            }
            (Operation::DeleteTicket(id), _) => {
                let ticket = state.sections().get(section).and_then(|section| section.tickets.get(&id));
                if ticket.is_some_and(|ticket| is_new(ticket.since)) {
                    self.scene.state.remove_ticket(section, &id);
                    self.acknowledge(section, Outcome::of(request, None), caller, Answer::Done(None));
                }
            }
            _ => {}
        }
    }

    /// The store's index by which every request that other regions applied to a subject was committed.
    pub(super) fn since(&self, subject: Subject) -> StoreIndex {
        match subject {
            Subject::Entity(key) => self.scene.state[key].since,
            _ => {
                self.scene
                    .state
                    .sections()
                    .get(self.scene.home(subject))
                    .expect("a subject is in its region")
                    .since
            }
        }
    }

    fn publish(&mut self, topic: &str, key: Option<&str>, json: String) -> Result<(), Refusal> {
        let topic = self.scene.declared.topic(topic, key)?;
        limits::check_notice_size(json.len())?;
        serde_json::from_str::<serde::de::IgnoredAny>(&json)
            .map_err(|error| Reason::Malformed.because(format!("json is not JSON: {error}")))?;
        self.scene.publish(Subject::Global, Channel::Topic(topic), Payload::Notice(json))
    }

    fn check_message(&self, to: Recipient, json: &str) -> Result<(), Refusal> {
        if let Recipient::Thing(thing) = &to {
            self.scene.declared.class_of(thing)?;
        }
        self.hooks.rules().logic.check_from_api(json)
    }

    fn message(
        &mut self,
        (to, subject): (Recipient, Subject),
        request: Request,
        json: &str,
        caller: Caller,
        now: Now,
    ) {
        let made = self.make_if_absent(to, subject);
        let subject = made.map_or(subject, Subject::Entity);
        let (home, culprit) = (self.scene.home(subject), Culprit::Message(request.id));
        let reply = match (subject, self.triage.blamed_for(culprit)) {
            (_, Some(reason)) => {
                self.commits.acquit_once_committed(culprit);
                Err(Failure::Panicked(reason))
            }
            _ if self.scene.has_too_much_unsent(subject) => return,
            (Subject::Entity(key), _) if self.scene.state[key].is_offline() => {
                let to = self.scene.recipient(subject);
                self.scene.send(to, to, Content::Message(json.into()));
                Ok(String::new())
            }
            _ => self
                .driver(now)
                .run(subject, None, Hook::Message(request.id, json))
                .map(Option::unwrap_or_default),
        };
        self.unmake_if_blank(made.filter(|_| reply.is_err()), now);
        let reply = reply.map_err(|failure| match failure {
            Failure::Returned(error) => Reason::Refused.because(error.to_string()).message,
            Failure::Panicked(reason) => {
                Reason::Refused.because(format!("{reason}; the message had no effect")).message
            }
        });
        let outcome = Outcome { reply: Some(reply.clone()), ..Outcome::of(request, None) };
        self.acknowledge(home, outcome, caller, Answer::Replied(reply));
    }

    fn update(&mut self, key: EntityKey, request: Request, record: EntityRecord, caller: Caller, now: Now) {
        let (id, outcome, state) = (record.id, Outcome::of(request, Some(&record)), &mut self.scene.state);
        if !state[key].class.known {
            // If its migration has failed, this gives it another try.
            state.set_class(key, self.scene.declared.classes.get(&record.class));
        }
        let attrs = Attrs::new(&state[key].class, record.attributes);
        state.set_facing(key, record.facing.unwrap_or_default());
        state.replace_attributes(key, attrs, state[key].game_version, Save::AsNewVersion);
        self.acknowledge(
            self.scene.state.home(key),
            outcome,
            caller,
            Answer::Done(Some(self.placed(key, None))),
        );
        self.triage.pardon(id);
        if self.scene.state.reinstate(key) && !self.quarantined {
            self.driver(now).run_arrival_hooks(&[id]);
        }
    }

    /// Commits the refusal. Otherwise a late copy of a debit could take gold from a caller who was told no.
    fn refuse_for_good(&mut self, key: EntityKey, request: Request, refusal: Refusal, caller: Caller) {
        let outcome = Outcome { refusal: Some(refusal.clone()), ..Outcome::of(request, None) };
        self.acknowledge(self.scene.state.home(key), outcome, caller, Answer::Refused(refusal));
    }

    /// Refuses because of an entity's state, once a commit has shown that the state lasts and is still this region's.
    pub(super) fn refuse_as_owner(&mut self, key: EntityKey, refusal: Refusal, caller: Caller) {
        trace::mark_failed(&caller.span, &refusal.message);
        self.scene.state.touch(self.scene.state.home(key));
        self.answer_after_commit(caller, Answer::Refused(refusal));
    }

    fn spawn_rider(&mut self, vehicle: EntityKey, request: Request, record: EntityRecord, caller: Caller) {
        let state = &mut self.scene.state;
        if state[vehicle].is_offline() {
            let refusal = Reason::Refused.because("the vehicle is a character who is offline");
            return self.refuse_as_owner(vehicle, refusal, caller);
        }
        if state.tree(state.root(vehicle)).len() >= limits::TREE_ENTITIES {
            let why =
                format!("the vehicle's passenger tree is at its limit of {} entities", limits::TREE_ENTITIES);
            return self.refuse_as_owner(vehicle, Reason::OverLimit.because(why), caller);
        }
        state.pin(vehicle, true);
        let (home, location) = (state.home(vehicle), state.location(vehicle));
        self.offer_entity(home, request, EntityRecord { location, ..record }, caller);
    }

    fn offer_entity(&mut self, section: SectionPos, request: Request, record: EntityRecord, caller: Caller) {
        let (size, vehicle) = (record.size(), record.vehicle);
        let offer = Offer::Entity(self.scene.state.section(section), request, record);
        self.offer(section, offer, size, caller).pinned = vehicle;
    }

    /// Has a request's outcome commit with its effect.
    pub(super) fn record_outcome(&mut self, home: SectionPos, outcome: Outcome) {
        self.commits.note_applied(outcome.request.id);
        self.scene.state.log(home, Change::Outcome(outcome));
    }

    pub(super) fn acknowledge(&mut self, home: SectionPos, outcome: Outcome, caller: Caller, answer: Answer) {
        self.record_outcome(home, outcome);
        self.answer_after_commit(caller, answer);
    }
}
