//! Where calls from other processes come in, and wait for the actor of their section.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use marchland_shared::{
    model::{BootId, DirectoryIndex, Refusal, Section, random_uuid},
    net::{CallRequest, CallResponse, Endpoint, serve},
    protocol::{
        Describe, Description, Fault, Method,
        node::{
            Answer, Deliver, GetNodeReport, Measure, NodeReport, Observe, Operation, Place, PrepareMove,
            ReadRows, Routed, StandDown, Write,
        },
        play::{OpenFeed, PlayerCall, Step},
        profile::TakeProfile,
    },
};
use parking_lot::RwLock;
use tokio::sync::{Semaphore, oneshot};
use tracing::{Span, info_span};

use super::{incarnation::Incarnation, services::Process};
use crate::{
    actor::{Caller, Event, Rpc, Work, place_span, remove_span},
    line::Relay,
    runner::ActorId,
    topics::Broadcast,
    views::Visit,
};

const CALLS: usize = 32_768;
/// Less than the sender's own limit.
const ANSWER_LIMIT: Duration = Duration::from_secs(9);

pub struct RpcRouter {
    process: Arc<Process>,
    current: RwLock<Option<Arc<Incarnation>>>,
    /// Of the registration that the node has made last, or will make first.
    boot: RwLock<BootId>,
    calls: Semaphore,
}

impl RpcRouter {
    pub fn new(process: Arc<Process>) -> Self {
        Self {
            boot: RwLock::new(new_boot(&process)),
            process,
            current: RwLock::default(),
            calls: Semaphore::new(CALLS),
        }
    }

    pub fn boot(&self) -> BootId {
        *self.boot.read()
    }

    pub fn begin_incarnation(&self, incarnation: Arc<Incarnation>) {
        *self.current.write() = Some(incarnation);
    }

    pub fn end_incarnation(&self) {
        *self.current.write() = None;
        *self.boot.write() = new_boot(&self.process);
    }

    async fn take_player_call(&self, call: Routed<PlayerCall>) -> Result<Answer, Fault> {
        let Routed { section, work: PlayerCall { entity, holder, step: Step::Attach(attach) }, .. } = call
        else {
            return self.take(call).await;
        };
        // The gateway may be of the first release, whose clients speak at most version 2 of the protocol.
        let visit = Visit { entity, holder, section, attach: *attach, version: 2, follows: false };
        Ok(self
            .process
            .views
            .attach(visit)
            .await
            .map_or(Answer::Again, |attached| Answer::Attached(attached.into())))
    }

    async fn open_feed(
        &self,
        Routed { section, seen, trace, work }: Routed<OpenFeed>,
    ) -> Result<Answer, Fault> {
        let mut line = self.process.lines.open();
        self.process.lines.connect(&mut line, &work.node, work.line);
        self.take(Routed { section, seen, trace, work: line }).await
    }

    async fn prepare_move(&self, call: PrepareMove) -> Result<(), Fault> {
        let node = self.current.read().clone();
        if let Some(node) = node {
            node.env.until_ended(node.move_copies.prepare(call)).await;
        }
        Ok(())
    }

    fn survey(&self, GetNodeReport { teleports, id_prefix }: GetNodeReport) -> NodeReport {
        NodeReport {
            runners: self.process.runners as u32,
            busy: self.current.read().as_ref().map(|node| node.runners.busy()).unwrap_or_default(),
            held: self.process.context.held.list(self.process.env.now()),
            teleports: if teleports { self.process.metrics.trips(id_prefix.as_deref()) } else { Vec::new() },
            boot: Some(self.boot()),
        }
    }

    pub async fn take<T: Into<Work>>(&self, call: Routed<T>) -> Result<Answer, Fault> {
        let (_slot, node) = (self.calls.try_acquire().map_err(|_| Fault::Busy)?, self.current.read().clone());
        let Some(node) = node else { return Ok(Answer::Again) };
        let Routed { section, seen, trace, work } = call;
        let work = work.into();
        let span = match &work {
            Work::Write(Write { operation: Operation::Teleport { id, .. }, .. }) => {
                remove_span(trace.as_ref(), *id)
            }
            Work::Place(Place(handoff, _)) => handoff
                .entities
                .first()
                .map_or_else(Span::none, |id| place_span(trace.as_ref(), *id, &handoff.source)),
            _ => Span::none(),
        };
        let answer = std::pin::pin!(node.env.timeout(ANSWER_LIMIT, async {
            let Some(actor) = route(&node, section, seen, &span).await else {
                let is_gone = node.supervisor.lock().is_gone(section.world);
                return is_gone.then(|| Answer::Refused(Refusal::no_instance(section.world)));
            };
            let queued = if span.is_none() { Span::none() } else { info_span!(parent: &span, "mailbox") };
            let (reply, answer) = oneshot::channel();
            node.runners.post(
                actor,
                Event::Rpc(Box::new(Rpc {
                    section: section.pos,
                    work,
                    caller: Caller { reply, trace, span },
                    queued,
                })),
            );
            answer.await.ok()
        }));
        Ok(node.env.until_ended(answer).await.flatten().flatten().unwrap_or(Answer::Again))
    }
}

fn new_boot(process: &Process) -> BootId {
    BootId::from_bytes(random_uuid(process.env.random()))
}

/// Waits out a load, merge, split or move. `None` if the section is not this node's.
async fn route(node: &Incarnation, section: Section, seen: DirectoryIndex, span: &Span) -> Option<ActorId> {
    let (mut converged, mut waiting) = (node.converged.subscribe(), None);
    loop {
        if let Some(actor) = node.supervisor.lock().route(section) {
            return Some(actor);
        }
        let unloadable = node.supervisor.lock().unloadable().clone();
        let moving = {
            let atlas = node.process.mirror.read();
            let ours = atlas
                .owner(section)
                .filter(|region| region.node_id() == Some(node.id) && !unloadable.contains(&region.id));
            if ours.is_none() && atlas.index >= seen {
                return None;
            }
            ours.is_some_and(|region| region.moving.is_some())
        };
        if !span.is_none() {
            let cause = if moving { "move" } else { "load, merge or split" };
            waiting.get_or_insert_with(|| info_span!(parent: span, "region.wait", marchland.cause = cause));
        }
        converged.changed().await.ok()?;
    }
}

#[async_trait]
impl Endpoint for RpcRouter {
    async fn answer(&self, request: CallRequest) -> CallResponse {
        match request.method() {
            _ if self.process.peers.is_foreign(&request.cluster_id) => Fault::ForeignCluster.into(),
            Method::Write => serve(&request, |call: Routed<Write>| self.take(call)).await,
            Method::Place => serve(&request, |call: Routed<Place>| self.take(call)).await,
            Method::Deliver => serve(&request, |call: Routed<Deliver>| self.take(call)).await,
            Method::Measure => serve(&request, |call: Routed<Measure>| self.take(call)).await,
            Method::Profile => serve(&request, |call: Routed<TakeProfile>| self.take(call)).await,
            Method::ReadRows => serve(&request, |call: Routed<ReadRows>| self.take(call)).await,
            Method::Observe => serve(&request, |call: Routed<Observe>| self.take(call)).await,
            Method::Attend => serve(&request, |call| self.take_player_call(call)).await,
            Method::OpenFeed => serve(&request, |call| self.open_feed(call)).await,
            Method::Relay => {
                serve(&request, async |call: Relay| {
                    self.process.lines.deliver(call);
                    Ok(())
                })
                .await
            }
            Method::Broadcast => {
                serve(&request, async |call: Broadcast| {
                    self.process.backlog.receive(call, self.process.env.now());
                    Ok(())
                })
                .await
            }
            Method::Describe => {
                let game = self.process.rules.declared.manifest.version;
                serve(&request, async |_: Describe| {
                    Ok(Description::of_this_node(game, self.boot(), self.process.runners as u32))
                })
                .await
            }
            Method::StandDown => {
                serve(&request, async |_: StandDown| {
                    self.current.read().iter().for_each(|node| node.standing_down.cancel());
                    Ok(())
                })
                .await
            }
            Method::PrepareMove => serve(&request, |call| self.prepare_move(call)).await,
            Method::Survey => serve(&request, async |call| Ok(self.survey(call))).await,
            method => {
                Fault::NotUnderstood(format!("{method:?} is for a coordinator, and this is a node")).into()
            }
        }
    }

    fn is_ready(&self) -> bool {
        self.current.read().as_ref().is_some_and(|node| node.runners.is_leased())
    }

    fn metrics(&self) -> String {
        let Process { env, metrics, context, .. } = &*self.process;
        metrics.held_back.set(context.held.list(env.now()).len() as i64);
        metrics.text(self.is_ready(), env.now())
    }
}
