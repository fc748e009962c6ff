//! The parts of an actor. Each owns its state, and none knows of the actor.

mod claims;
mod clock;
mod commits;
mod dedup;
mod feeds;
mod hook_runner;
mod hook_timer;
mod meter;
mod node;
mod pending_routes;
mod profiler;
mod running_jobs;
mod tile_policy;
mod triage;

pub use self::{
    claims::Claims,
    clock::{TICK, TICK_GRID, TickClock},
    commits::{Batch, CommitSpan, Commits, Leaving, Offered, Started, Waiter},
    feeds::{Feeds, Pacing, Request, Requests},
    hook_runner::{Failure, HookRunner, UNKNOWN_SUBJECT, brief},
    hook_timer::{HookTimer, Serial},
    meter::Meter,
    node::NodeContext,
    profiler::{Profiler, Stage},
    running_jobs::{JobRun, RunningJobs},
    tile_policy::{TileMode, TilePolicy},
    triage::{Pending, Triage, Verdict, VersionRules},
};
