//! Getting work to whichever node owns a section, through moves, merges and failovers.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use tracing::{Instrument, Span, info_span};

use crate::{
    atlas::{Atlas, NodeRef},
    attempts::Attempts,
    env::Env,
    mirror::Mirror,
    model::{Direction, DirectoryIndex, Handoff, Section},
    net::Peers,
    protocol::{
        Call, Fault,
        directory::Command,
        node::{Answer, Place, Placed, Routed},
    },
    trace::Trace,
};

/// How long one attempt at a node may take. The attempt ends sooner if the node loses its lease.
const ATTEMPT: Duration = Duration::from_secs(10);
/// How long to wait for an activation to show before asking for it again.
const ACTIVATION: Duration = Duration::from_millis(500);

/// A way to the directory's log: a raft group on a coordinator, the network on a node.
#[async_trait]
pub trait Proposer: Send + Sync + 'static {
    /// Proposes a command once. The atlas shows whether it has applied.
    async fn propose(&self, command: Command);
}

pub struct Router {
    env: Env,
    peers: Peers,
    mirror: Arc<Mirror>,
    directory: Arc<dyn Proposer>,
    /// A crowd bound for the same cold land asks for it once.
    activating: Mutex<BTreeSet<Section>>,
}

struct Activating<'a>(&'a Router, Section);

impl Drop for Activating<'_> {
    fn drop(&mut self) {
        self.0.activating.lock().remove(&self.1);
    }
}

fn node_of(atlas: &Atlas, section: Section) -> Option<(NodeRef, DirectoryIndex)> {
    Some((atlas.owner(section)?.node.clone()?, atlas.index))
}

impl Router {
    pub fn new(env: Env, peers: Peers, mirror: Arc<Mirror>, directory: Arc<dyn Proposer>) -> Self {
        Self { env, peers, mirror, directory, activating: Mutex::default() }
    }

    /// Sends work to a section's owner once, after activating the section if it is cold.
    pub async fn send<T>(&self, section: Section, trace: Option<Trace>, work: T) -> Answer
    where
        Routed<T>: Call<Reply = Answer>,
    {
        self.attempt(section, &mut Attempts::new(trace), work).await
    }

    /// [`Self::send`] for a call that is repeated until it is answered.
    pub async fn attempt<T>(&self, section: Section, attempts: &mut Attempts, work: T) -> Answer
    where
        Routed<T>: Call<Reply = Answer>,
    {
        let trace = attempts.trace();
        if node_of(&self.mirror.read(), section).is_none() {
            let span = match trace {
                Some(_) => {
                    Trace::adopt(trace, info_span!(parent: None, "activate", marchland.section = %section))
                }
                None => Span::none(),
            };
            self.env.timeout(ACTIVATION, self.activate(section)).instrument(span).await;
        }
        self.attempt_if_owned(section, attempts, work).await
    }

    /// Sends work to a section's owner once. A cold section stays cold.
    pub async fn send_if_owned<T>(&self, section: Section, trace: Option<Trace>, work: T) -> Answer
    where
        Routed<T>: Call<Reply = Answer>,
    {
        self.attempt_if_owned(section, &mut Attempts::new(trace), work).await
    }

    async fn attempt_if_owned<T>(&self, section: Section, attempts: &mut Attempts, work: T) -> Answer
    where
        Routed<T>: Call<Reply = Answer>,
    {
        let (node, seen, span) = {
            let atlas = self.mirror.read();
            let Some((node, seen)) = node_of(&atlas, section) else { return Answer::Again };
            let span = attempts.begin(Routed::<T>::METHOD, &node, &atlas.roster, || self.env.wall_clock());
            (node, seen, span)
        };
        let call = Routed { section, seen, trace: attempts.trace().cloned(), work };
        let result = tokio::select! {
            biased;
            result = self.peers.call(&node.address, &call, ATTEMPT) => result.map(|(answer, _)| answer),
            () = self.mirror.wait_for_roster(|roster| roster.state(node.id).is_none().then_some(())) => {
                Err(Fault::Unreachable("the node has lost its lease".into()))
            }
        };
        match &result {
            Ok(Answer::Again) => Attempts::end(span, Some("the node cannot take it now")),
            result => Attempts::end(span, result.as_ref().err()),
        }
        result.unwrap_or(Answer::Again)
    }

    async fn activate(&self, section: Section) {
        let first = self.mirror.read().owner(section).is_none() && self.activating.lock().insert(section);
        let _asking = first.then(|| Activating(self, section));
        if first {
            self.directory
                .propose(Command::Activate { world: section.world, sections: vec![section.pos] })
                .await;
        }
        self.mirror.wait(|atlas| node_of(atlas, section)).await;
    }

    /// Repeats `Place` until the handoff has been accepted: `None` if that was by another call,
    /// or at its origin. The caller sets the deadline, and may stop at any point.
    pub async fn place(&self, handoff: &Handoff, mut way: Direction) -> Option<Box<Placed>> {
        let size = self.mirror.wait_for_roster(|roster| roster.cluster).await.section_size;
        let (mut backoff, mut attempts) = (self.env.backoff(), Attempts::new(handoff.trace.clone()));
        loop {
            let quarantine = self.mirror.read().quarantine_at(size.of_location(&handoff.destination));
            let now = if quarantine.is_some() { Direction::Back } else { way };
            match self
                .attempt(size.of_location(&handoff.end(now)), &mut attempts, Place(handoff.clone(), now))
                .await
            {
                Answer::Done(placed) => {
                    if self
                        .mirror
                        .read()
                        .roster
                        .lost()
                        .iter()
                        .any(|lost| lost.who.name == handoff.source.node)
                    {
                        handoff.trace_loss_of_source();
                    }
                    return placed.filter(|_| now == Direction::Onward);
                }
                Answer::Declined => return None,
                // A portal that has no exit, and can have none.
                Answer::Refused(_) if way == Direction::Onward => way = Direction::Back,
                _ => backoff.pause().await,
            }
        }
    }
}
