//! The loop behind every write to the world, which makes it take effect once.
//!
//! Look in the store for the request's outcome and its subject; if there is no outcome, send the
//! write to the subject's owner along with the index of that look. The owner knows every request
//! that it has applied since then, or sends us to look again. Whatever else goes wrong (a move, a
//! crash, a timeout) also ends in looking again.

use std::time::{Duration, Instant};

use marchland_shared::{
    attempts::Attempts,
    model::{Direction, Handoff, HandoffId, Reason, Refusal, Request, Section, WorldName},
    protocol::{
        node::{Answer, Operation, Placed, Write},
        store::Outcome,
    },
    trace::{PastSpan, Trace},
};
use tracing::{Instrument, Span, info_span};

use super::Api;
use crate::{
    cluster::PATIENCE,
    store::{Found, Query, Stored, Whereabouts},
};

/// How long a write waits for another request's handoff of its entity before it is refused.
const TRANSIT_PATIENCE: Duration = Duration::from_secs(1);

/// A trace shows a write's first read of the store, and those later ones that take this many milliseconds.
const SLOW_READ: u64 = 20;

/// What to do, given what the store holds.
#[expect(clippy::large_enum_variant, reason = "it is matched at once, and the large one is the usual one")]
pub enum Step {
    Send(Section, Operation),
    Await(Box<Handoff>),
    /// Wait for the entity to arrive, however long that takes.
    AwaitPatiently,
}

impl Step {
    pub fn patiently(self) -> Self {
        if matches!(self, Self::Await(_)) { Self::AwaitPatiently } else { self }
    }

    pub fn at(entity: &Stored, operation: Operation) -> Self {
        match &entity.place {
            Whereabouts::Section(section) => Self::Send(*section, operation),
            Whereabouts::InTransit(handoff) => Self::Await(handoff.clone()),
        }
    }
}

pub enum Written {
    Now(Option<Box<Placed>>),
    Replied(Result<String, String>),
    /// The write was done by an earlier call, or by an earlier attempt of this one. This has the entity as it is now.
    Before(Box<Outcome>, Option<Box<Stored>>),
}

impl Api {
    pub(super) async fn write(
        &self,
        request: Request,
        query: Query,
        span: &Span,
        mut plan: impl FnMut(&Found) -> Result<Step, Refusal>,
    ) -> Result<Written, Refusal> {
        let (env, router, trace) = (&self.services.env, &self.services.router, Trace::of(span));
        let (query, mut gone) = (Query { request: Some(request.id), ..query }, None);
        let mut attempts = Attempts::new(trace.clone());
        let mut first_read = match span.is_none() || Trace::is_unsampled(trace.as_ref()) {
            true => Span::none(),
            false => info_span!(parent: span, "store.read"),
        };
        let (began, mut backoff, mut awaited, mut charge) = (env.now(), env.backoff(), None, None);
        loop {
            let reading = std::mem::replace(&mut first_read, Span::none());
            let untraced =
                trace.as_ref().filter(|_| reading.is_none()).map(|trace| (trace, env.wall_clock()));
            let mut found = self.look_up(&query).instrument(reading).await?;
            if let Some((trace, began_at)) =
                untraced.filter(|(_, began_at)| env.wall_clock() >= began_at + SLOW_READ)
            {
                trace.record_child(PastSpan { name: "store.read", began_at, attributes: Vec::new() });
            }
            // The budget is charged only before the first attempt, since a refusal promises that nothing was done.
            if charge.is_none() && found.outcome.is_none() {
                charge = Some(self.budget.charge(found.size())?);
            }
            if let Some(outcome) = found.outcome.take() {
                if outcome.request != request {
                    return Err(Refusal::request_id_reused());
                }
                if let Some(refusal) = outcome.refusal {
                    return Err(refusal);
                }
                match found.entity.as_ref().map(|entity| &entity.place) {
                    Some(Whereabouts::InTransit(own)) if Some(own.id) == outcome.handoff => {
                        env.timeout(PATIENCE, router.place(own, Direction::Onward)).await;
                    }
                    _ => return Ok(Written::Before(outcome.into(), found.entity.map(Box::new))),
                }
            } else {
                match plan(&found)? {
                    Step::AwaitPatiently => {}
                    Step::Await(handoff) => self.await_handoff(&handoff, &mut awaited).await?,
                    Step::Send(section, operation) => {
                        let destination = if let Operation::Teleport { to, .. } = &operation {
                            WorldName::of(to)
                        } else {
                            section.world
                        };
                        if gone == Some(destination) {
                            return Err(Refusal::no_instance(destination));
                        } else if self.is_gone(destination).await? {
                            // An earlier attempt may have applied just before it closed, which one more look shows.
                            gone = Some(destination);
                            continue;
                        }
                        // Updates and deletions pass even in quarantine, since they run no hook and may be what mends
                        // the region.
                        if !matches!(operation, Operation::Update { .. } | Operation::Delete(_))
                            || self.services.mirror.read().owner(section).is_none()
                        {
                            self.check_quarantine(section)?;
                        }
                        match router
                            .attempt(
                                section,
                                &mut attempts,
                                Write { request, checked_at: found.index, operation },
                            )
                            .await
                        {
                            Answer::Done(placed) => return Ok(Written::Now(placed)),
                            Answer::Refused(Refusal { reason: Reason::InstanceNotFound, .. }) => {}
                            Answer::Refused(refusal) => return Err(refusal),
                            Answer::Replied(reply) => return Ok(Written::Replied(reply)),
                            Answer::Again
                            | Answer::Declined
                            | Answer::Seen(_)
                            | Answer::Measured(_)
                            | Answer::Profiled(_)
                            | Answer::Rows(_)
                            | Answer::Attached(_) => {}
                        }
                    }
                }
            }
            self.check_for_nodes(began)?;
            backoff.pause().await;
        }
    }

    /// Ends a call that has waited for long, if there is no node to wait for.
    pub(super) fn check_for_nodes(&self, began: Instant) -> Result<(), Refusal> {
        if self.services.env.now() - began > PATIENCE && self.services.mirror.read().roster.nodes.is_empty() {
            return Err(Reason::NoNode
                .because("no node is running; start one, and repeat the call with the same request_id"));
        }
        Ok(())
    }

    /// Whether a world is an instance that does not exist.
    async fn is_gone(&self, world: WorldName) -> Result<bool, Refusal> {
        Ok(world.is_instance() && self.services.groups.retry(|| self.services.store.is_gone(world)).await?)
    }

    pub(super) fn check_quarantine(&self, section: Section) -> Result<(), Refusal> {
        self.services.mirror.read().quarantine_at(section).map_or(Ok(()), |region| {
            let why = format!(
                "region {region} kept crashing and is quarantined; `marchland retry {region}` starts it again"
            );
            Err(Reason::Quarantined.because(why))
        })
    }

    pub(super) async fn look_up(&self, query: &Query) -> Result<Found, Refusal> {
        self.services.groups.retry(|| self.services.look_ups.ask(query.clone())).await
    }

    /// Waits for a handoff to end. Most have by the second look, and this calls `Place` for one that has not.
    async fn await_handoff(
        &self,
        handoff: &Handoff,
        awaited: &mut Option<(HandoffId, Instant)>,
    ) -> Result<(), Refusal> {
        let now = self.services.env.now();
        match *awaited {
            Some((id, since)) if id == handoff.id && now - since >= TRANSIT_PATIENCE => {
                let (entity, to) = (
                    handoff.entities.first().map(ToString::to_string).unwrap_or_default(),
                    handoff.destination,
                );
                Err(Reason::InTransit
                    .because(format!("entity {entity} is in transit to {to}; try again once it has arrived")))
            }
            Some((id, _)) if id == handoff.id => {
                self.services
                    .env
                    .timeout(TRANSIT_PATIENCE, self.services.router.place(handoff, Direction::Onward))
                    .await;
                Ok(())
            }
            _ => {
                *awaited = Some((handoff.id, now));
                Ok(())
            }
        }
    }
}
