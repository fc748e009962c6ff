//! A region's actor: a state machine that is given events and the time, and gives back effects.
//!
//! A runner calls [`Actor::handle`] for each event, [`Actor::tick`] when a tick is due, and then [`Actor::poll`].
//! The actor's state is in its [`parts`] and in the region's `state`. Each other file here is one thing that an
//! actor does with those:
//!
//! | File | Does |
//! | --- | --- |
//! | [`tick`] | One tick, in order |
//! | [`tiles`] | Ticks a large region's entities on several threads |
//! | [`driver`] | Runs a hook, an entity's tasks or its whole tick, and does what follows from that |
//! | [`sleep`] | Skips the ticks in which nothing would happen |
//! | [`rpcs`], [`writes`] | Takes calls from other processes, and applies the API's writes |
//! | [`teleport`] | Removes a traveller, and places one |
//! | [`letters`], [`jobs`] | Delivers messages, and starts the game's jobs |
//! | [`things`] | Makes things, and reads their tables for the API |
//! | [`players`] | Logins, inputs and logouts |
//! | [`receipts`] | Starts commits, and lets go of what waited for each |
//! | [`handover`] | Takes sections in, and hands them back for a merge, split or move |
//! | [`chunks`], [`global`] | Takes in generated terrain, and keeps the global region's values |
//! | [`profile`] | Times all of that for an operator |

mod calls;
mod chunks;
mod driver;
mod global;
mod handover;
mod jobs;
mod letters;
mod messages;
mod parts;
mod players;
mod profile;
mod receipts;
mod rpcs;
mod sleep;
mod teleport;
#[cfg(test)]
mod tests;
mod things;
mod tick;
mod tiles;
mod writes;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use marchland_shared::{
    atlas::Region,
    model::{RegionId, SectionPos, SectionSize, World},
    wire::Shared,
};

pub use self::{
    calls::{Caller, Departure, Rpc, Work},
    driver::{place_span, remove_span},
    messages::{Effect, Event, Loss, Now, Report, TickPosition},
    parts::{JobRun, NodeContext, Pacing, TICK, TICK_GRID, TileMode, VersionRules},
    tiles::{Crew, Pass},
};
use self::{
    driver::{Driver, Errands},
    parts::{
        Claims, Commits, Feeds, HookRunner, Meter, Profiler, RunningJobs, Stage, TickClock, TilePolicy,
        Triage,
    },
};
use crate::{
    game::{Rules, Scene},
    poison::CurrentHook,
    state::{RegionState, Slot},
};

#[derive(Debug, PartialEq)]
enum Phase {
    Running,
    /// The actor is committing everything, to hand its sections back. Each list will be one region.
    Parking(Vec<Vec<SectionPos>>),
    /// Everything is committed, and the actor waits for [`Event::HandBack`].
    Stopped(Vec<Vec<SectionPos>>),
    Ended,
}

pub struct Actor {
    phase: Phase,
    /// The region is quarantined: the actor runs no hook, and only changes and deletes entities for callers.
    quarantined: bool,
    /// The region's world, with its border where the game declares it.
    declared_world: World,
    scene: Scene,
    hooks: HookRunner,
    triage: Triage,
    clock: TickClock,
    claims: Claims,
    commits: Commits,
    feeds: Feeds,
    meter: Meter,
    profiler: Option<Box<Profiler>>,
    tiles: TilePolicy,
    /// For a tick that has no passes.
    tick_order: Vec<Slot>,
    running_jobs: RunningJobs,
    /// The sections that a split has given to other regions, each with the first section of its part.
    shedding: BTreeMap<SectionPos, SectionPos>,
    /// The actor has been told to park, into these parts. Its players are sent one more frame first, so that their gap
    /// begins with the parking, and not up to a tick before it.
    parks_after_tick: Option<Vec<Vec<SectionPos>>>,
    /// Calls that wait for room in a commit, for a tree to be unpinned, or for terrain to load.
    deferred: Vec<Rpc>,
    /// Something has happened that a deferred call may have been waiting for.
    retry_deferred: bool,
    effects: Vec<Effect>,
}

impl Actor {
    /// The actor starts with no sections. They come in an [`Event::Adopt`].
    pub fn new(
        rules: Arc<Rules>,
        world: World,
        size: SectionSize,
        region: Shared<Region>,
        position: TickPosition,
        seed: u128,
        node: Arc<NodeContext>,
    ) -> Self {
        let manifest = &rules.declared.manifest;
        let knows_world = world.name.is_placeless() || manifest.world(world.name.as_str()).is_ok();
        let has_terrain = rules.stages > 0 && !world.name.is_placeless() && knows_world;
        let state = RegionState::new(world, size, manifest.reach, has_terrain);
        Self {
            phase: Phase::Running,
            quarantined: region.quarantined,
            declared_world: world,
            scene: Scene::new(state, rules.declared.clone(), seed, position.tick),
            hooks: HookRunner::new(rules, knows_world),
            feeds: Feeds::new(node.pacing),
            tiles: TilePolicy::new(node.tiles, node.suspects.last_crash(region.id)),
            triage: Triage::new(node, region.id),
            profiler: None,
            clock: TickClock::new(position.due),
            claims: Claims::new(region, position.due),
            commits: Commits::new(position.due, seed as u32),
            meter: Meter::default(),
            tick_order: Vec::new(),
            running_jobs: RunningJobs::default(),
            shedding: BTreeMap::new(),
            parks_after_tick: None,
            deferred: Vec::new(),
            retry_deferred: false,
            effects: Vec::new(),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.phase == Phase::Ended
    }

    pub fn region(&self) -> RegionId {
        self.claims.region().id
    }

    /// When the next tick should start.
    pub fn due(&self) -> Instant {
        self.clock.due()
    }

    /// Shows which hook the actor is in, to a watchdog on another thread.
    pub fn current_hook(&self) -> &Arc<CurrentHook> {
        self.hooks.current()
    }

    /// Records a turn that began at `began` and took `busy`. `tick` is how long its tick took, if it had one.
    pub fn record_turn(&mut self, began: Instant, busy: Duration, tick: Option<Duration>) {
        self.meter.record(began, busy, tick);
    }

    /// How many hooks have panicked and been undone since this was last called.
    pub fn take_panics(&mut self) -> u64 {
        self.hooks.take_panics()
    }

    /// How many ticks it has skipped since this was last called.
    pub fn take_skipped_ticks(&mut self) -> u64 {
        self.clock.take_skipped()
    }

    /// How long all of the actor's turns have taken, on all threads.
    pub fn busy(&self) -> Duration {
        self.meter.total()
    }

    pub fn handle(&mut self, event: Event, now: Now) {
        self.profiled(Stage::Mail, |this| this.take_event(event, now));
    }

    fn take_event(&mut self, event: Event, now: Now) {
        self.wake(now.instant);
        self.scene.wall_clock = now.wall_clock;
        self.retry_deferred |= !matches!(event, Event::Rpc(_));
        match event {
            _ if self.has_ended() => {}
            Event::Rpc(rpc) => self.take_rpc(*rpc, false, now),
            Event::Shape(region) => self.claims.update(region),
            Event::Adopt(sections) => self.adopt(sections, now),
            Event::Committed(Ok(receipt)) => self.take_receipt(receipt, now),
            Event::Committed(Err(rejection)) => self.end(Report::Lost(Loss::Rejected(rejection))),
            Event::Shed(parts) => self.shed_soon(parts),
            Event::Park(parts) if self.feeds.players() > 0 => self.parks_after_tick = Some(parts),
            Event::Park(parts) => self.begin_parking(parts, now),
            Event::HandBack => self.hand_back(),
            // Whichever actor has the sections next does these again.
            Event::Generated(..) | Event::Finished(..) if self.phase != Phase::Running => {}
            Event::Generated(chunk, order, generated) => self.take_chunk(chunk, order, generated, now),
            Event::Finished(run, result) => self.finish_job(run, result, now),
        }
    }

    /// Call after a round of events or a tick, so that one commit serves all of it.
    pub fn poll(&mut self, now: Now) -> Vec<Effect> {
        if std::mem::take(&mut self.retry_deferred) {
            self.profiled(Stage::Mail, |this| this.take_deferred(now));
        }
        if matches!(self.phase, Phase::Running | Phase::Parking(_)) {
            self.profiled(Stage::Letters, |this| this.empty_outbox(now));
            self.save_globals();
            if self.phase == Phase::Running && !self.quarantined {
                self.profiled(Stage::Land, |this| this.review_land(now));
            }
            let waiting = self.commits.waiting();
            self.profiled(Stage::Commits, |this| this.commit_if_due(now.instant));
            if self.commits.waiting() < waiting {
                // Now, before calls that come later can take the room in the next commit.
                self.profiled(Stage::Mail, |this| this.take_deferred(now));
            }
            self.stop_once_committed();
        }
        self.end_profile_if_over(now);
        std::mem::take(&mut self.effects)
    }

    fn review_land(&mut self, now: Now) {
        let commands = self.claims.review(&mut self.scene.state, self.feeds.players() > 0, now.instant);
        self.effects.extend(commands.into_iter().map(Effect::Propose));
        self.order_terrain();
    }

    fn driver(&mut self, now: Now) -> Driver<'_> {
        let Self { scene, hooks, triage, claims, feeds, commits, .. } = self;
        let (region, arrival) = (claims.region(), feeds.arrival());
        Driver { scene, hooks, triage, region, arrival, now, errands: Errands::AtOnce(feeds, commits) }
    }

    fn end(&mut self, report: Report) {
        self.phase = Phase::Ended;
        self.effects.push(Effect::Report(report));
    }
}
