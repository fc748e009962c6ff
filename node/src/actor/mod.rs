//! A region's actor: a state machine that takes mail and the time, and gives back effects.
//!
//! It keeps one commit in flight and ticks on. Whatever must not be seen before it is durable, a
//! reply or a handoff, waits in a [`Batch`] and is let go by the commit's receipt.

mod chunks;
mod commits;
mod global;
mod hooks;
mod jobs;
mod ledger;
mod letters;
mod meter;
mod off_tick;
mod players;
mod posted;
mod shape;
mod teleport;
#[cfg(test)]
mod tests;
mod tick;
mod triage;

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use marchland_shared::{
    atlas::Region,
    model::{
        ChunkPos, ClusterVersion, Handoff, RegionId, RequestId, Route, SectionPos, SectionSize, StoreIndex,
        World,
    },
    protocol::{
        directory::Command,
        node::{Answer, Deliver, Measure, Observe, Place, Write},
        play::Attend,
        store::{Commit, Receipt},
    },
    trace::Trace,
    wire::Shared,
};
use tokio::sync::oneshot;
use tracing::Span;

use self::{commits::Batch, ledger::Ledger, posted::Posted, shape::Shape};
pub use self::{
    teleport::{place_span, remove_span},
    triage::Terms,
};
use crate::{
    audience::{Audience, Pacing},
    game::{Draft, Result, Rules, Scene, Visit},
    land::{Land, Order, Parcel},
    line::Line,
    poison::{HeldBack, Spotlight, Suspects},
};

pub const TICK: Duration = Duration::from_millis(50);
/// A node's ticks fall on multiples of this, so that one wake-up of a runner serves many small regions.
pub const BEAT: Duration = Duration::from_millis(10);

/// After a blamed crash: longer than what it undid, which is likely to be done again.
const WARY_TICKS: u32 = 60;

/// What the actors of a node have in common.
pub struct Outside {
    pub pacing: Pacing,
    pub suspects: Suspects,
    pub held: HeldBack,
}

impl Outside {
    pub fn new(pacing: Pacing) -> Arc<Self> {
        Arc::new(Self { pacing, suspects: Suspects::default(), held: HeldBack::default() })
    }
}

pub enum Mail {
    Job(Box<Job>),
    /// The directory's latest word on the region.
    Shape(Shared<Region>),
    /// Sections that the region has grown by, or taken in by a merge.
    Adopt(Vec<Parcel>),
    /// `None` if the commit in flight was refused.
    Committed(Option<Receipt>),
    /// Stop, commit everything, and hand the sections back. They are to be in these groups.
    Park(Vec<Vec<SectionPos>>),
    /// With the number of its order.
    Generated(ChunkPos, u64, Result<Draft>),
    /// The result of an off-tick job.
    Finished(SectionPos, u64, Result<String>),
}

/// Dropping a job tells its sender to look again.
pub struct Job {
    pub section: SectionPos,
    pub work: Work,
    pub reply: oneshot::Sender<Answer>,
    /// The `teleport` span, if it is part of one.
    pub trace: Option<Trace>,
    /// This phase of the teleport, which ends with its commit.
    pub span: Span,
    /// Ends when the job is taken up.
    pub queued: Span,
}

#[derive(derive_more::From)]
pub enum Work {
    Write(Write),
    Place(Place),
    Observe(Observe),
    Deliver(Deliver),
    Measure(Measure),
    Visit(Visit),
    /// With the region's end of the line, if it is to attach one.
    #[from(skip)]
    Attend(Attend, Option<Line>),
}

pub enum Effect {
    Commit(Commit),
    /// To be tried once. The actor asks again if it has to.
    Propose(Command),
    /// A removal is committed, and its second phase can begin.
    Depart(Box<Departure>),
    Report(Report),
    /// Chunks to generate, and orders to cancel.
    Generate(Vec<Order>, Vec<u64>),
    /// An off-tick job to run.
    Run(SectionPos, u64, String),
}

pub struct Departure {
    pub handoff: Handoff,
    pub reply: Option<oneshot::Sender<Answer>>,
    /// The `teleport` span, if the game began it.
    pub span: Span,
}

/// For the supervisor.
pub enum Report {
    /// These sections are committed, and the actor has forgotten them.
    Released(Vec<SectionPos>),
    /// The actor has ended, with everything committed.
    Parked(Vec<Parcel>, Pace),
    /// The actor has ended, and what it held is not to be trusted.
    Lost { crashed: bool },
    /// The same after a crash that has been blamed on one thing, which the next actor leaves out.
    Poisoned,
}

/// Where a region was in time, for the actors that follow it after a split or a cancelled move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pace {
    pub tick: u64,
    pub due: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// It serves mail but does not tick: it is on its way into a merge, split or move.
    Transient,
    Ready,
    Ticking,
    Dead,
}

/// What the outside world is like at one moment.
#[derive(Clone, Copy)]
pub struct Now {
    pub instant: Instant,
    pub wall_clock: u64,
}

pub struct Actor {
    state: State,
    scene: Scene,
    /// The scene's, again, so that a hook can be called on it.
    rules: Arc<Rules>,
    /// With its border where the game declares it.
    declared: World,
    pub meter: meter::Meter,
    pub spotlight: Arc<Spotlight>,
    outside: Arc<Outside>,
    terms: Terms,
    /// Its region is quarantined: it runs no hook, and only changes and deletes entities for callers.
    frozen: bool,
    /// Whether this version of the game declares its world.
    knows_world: bool,
    /// For this many ticks whatever hooks send or make is committed before it runs, so that it can be blamed.
    wary: u32,
    /// The global region's tick is left out for this many.
    global_rest: u32,
    posted: Posted,
    /// While it parks: one section of each part that it falls into, to carry `posted`.
    heirs: Vec<SectionPos>,
    audience: Audience,
    /// The off-tick jobs that have been started.
    jobs: BTreeSet<(SectionPos, u64)>,
    /// Something has come that a deferred job may have been waiting for.
    stirred: bool,
    /// When it started, until its first tick.
    warming: Option<Instant>,
    shape: Shape,
    ledger: Ledger,
    due: Instant,
    /// What waits for the next commit.
    next: Batch,
    in_flight: Option<Batch>,
    /// Jobs that wait for room in a commit, for a tree to be unpinned, or for a place to load.
    deferred: Vec<Job>,
    committed: StoreIndex,
    checkpointed: Instant,
    last_complaint: Option<Instant>,
    effects: Vec<Effect>,
}

impl Actor {
    pub fn new(
        rules: Arc<Rules>,
        world: World,
        size: SectionSize,
        region: Shared<Region>,
        pace: Pace,
        seed: u128,
        outside: Arc<Outside>,
    ) -> Self {
        let knows_world = region.is_global() || rules.manifest.world(world.name.as_str()).is_ok();
        let terrain = rules.stages > 0 && !region.is_global() && knows_world;
        let land = Land::new(world, size, terrain.then(|| rules.manifest.reach.div_ceil(16)));
        Self {
            state: State::Ready,
            scene: Scene::new(land, rules.clone(), seed, pace.tick),
            rules,
            declared: world,
            meter: meter::Meter::default(),
            spotlight: Arc::default(),
            terms: Terms::default(),
            frozen: region.quarantined,
            knows_world,
            wary: if outside.suspects.take_restart(region.id) { WARY_TICKS } else { 0 },
            global_rest: 0,
            posted: Posted::default(),
            heirs: Vec::new(),
            audience: Audience::new(outside.pacing),
            outside,
            jobs: BTreeSet::new(),
            stirred: false,
            warming: Some(pace.due),
            shape: Shape::new(region, pace.due),
            ledger: Ledger::default(),
            due: pace.due,
            next: Batch::default(),
            in_flight: None,
            deferred: Vec::new(),
            committed: StoreIndex(0),
            checkpointed: pace.due,
            last_complaint: None,
            effects: Vec::new(),
        }
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn region(&self) -> RegionId {
        self.shape.region.id
    }

    /// When its next tick should start.
    pub fn due(&self) -> Instant {
        self.due
    }

    pub fn handle(&mut self, mail: Mail, now: Now) {
        self.scene.wall_clock = now.wall_clock;
        self.stirred |= !matches!(mail, Mail::Job(_));
        match mail {
            _ if self.state == State::Dead => {}
            Mail::Job(job) => self.take_job(*job, false, now),
            Mail::Shape(region) => self.shape.update(region),
            Mail::Adopt(parcels) => self.adopt(parcels, now),
            Mail::Committed(Some(receipt)) => self.take_receipt(receipt, now),
            Mail::Committed(None) => self.end(Report::Lost { crashed: false }),
            Mail::Park(parts) => {
                self.empty_outbox(now);
                self.heirs = parts
                    .iter()
                    .filter_map(|part| part.iter().copied().find(|pos| self.scene.land.holds(*pos)))
                    .collect();
                if !self.frozen {
                    self.scene.land.split_locals(parts, &self.rules);
                    self.seal_stays();
                }
                self.state = State::Transient;
            }
            // Whoever has the land next does these again.
            Mail::Generated(..) | Mail::Finished(..) if self.state == State::Transient => {}
            Mail::Generated(chunk, order, draft) => self.take_chunk(chunk, order, draft, now),
            Mail::Finished(pos, number, result) => self.finish_job(pos, number, result, now),
        }
    }

    fn adopt(&mut self, parcels: Vec<Parcel>, now: Now) {
        let ids: Vec<_> =
            parcels.iter().flat_map(|parcel| &parcel.entities).map(|entity| entity.id).collect();
        for mut parcel in parcels {
            let pos = parcel.pos;
            std::mem::take(&mut parcel.routes).into_iter().for_each(|route| self.posted.add(route, None));
            self.scene.land.adopt(parcel);
            if !self.frozen {
                self.scene.land.merge_locals(pos, &self.rules);
            }
        }
        if self.frozen {
            return;
        }
        self.resume_stays(&ids);
        self.load_globals(now);
        self.welcome(&ids, now);
        self.shape.review();
    }

    /// Call after a round of mail or a tick, so that one commit serves all of it.
    pub fn poll(&mut self, now: Now) -> Vec<Effect> {
        if std::mem::take(&mut self.stirred) {
            self.take_deferred(now);
        }
        if self.state != State::Dead {
            self.empty_outbox(now);
            self.save_globals();
        }
        if self.state == State::Ready && !self.frozen {
            self.converge(now.instant);
            let (orders, cancelled) = self.scene.land.settle_terrain();
            if !orders.is_empty() || !cancelled.is_empty() {
                self.effects.push(Effect::Generate(orders, cancelled));
            }
        }
        if self.state != State::Dead {
            let waiting = self.next.waiting();
            self.commit_if_due(now.instant);
            // Before any that come later can take the room.
            (self.next.waiting() < waiting).then(|| self.take_deferred(now));
        }
        if self.state == State::Transient && self.in_flight.is_none() {
            let (land, committed) = (&mut self.scene.land, self.committed);
            let parcels = land
                .sections()
                .collect::<Vec<_>>()
                .into_iter()
                .filter_map(|pos| land.give_up(pos, committed));
            let mut parcels: Vec<_> = parcels.collect();
            for parcel in parcels.iter_mut().filter(|parcel| self.heirs.contains(&parcel.pos)) {
                parcel.routes = self.posted.routes().collect();
            }
            let report = Report::Parked(parcels, Pace { tick: self.scene.tick, due: self.due });
            self.end(report);
        }
        std::mem::take(&mut self.effects)
    }

    /// Has later letters on a route go by post. Before version 2 the store cannot say when that may stop.
    fn mind_order(&mut self, route: Route, last_letter: Option<RequestId>) {
        if self.terms.allow(ClusterVersion::SECOND) {
            self.posted.add(route, last_letter);
        }
    }

    fn take_deferred(&mut self, now: Now) {
        std::mem::take(&mut self.deferred).into_iter().for_each(|job| self.take_job(job, false, now));
    }

    fn end(&mut self, report: Report) {
        self.state = State::Dead;
        self.effects.push(Effect::Report(report));
    }
}
