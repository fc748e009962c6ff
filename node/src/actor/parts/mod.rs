//! The parts of an actor. Each owns its state, and none knows of the actor.

mod claims;
mod clock;
mod commits;
mod dedup;
mod feeds;
mod hook_runner;
mod meter;
mod pending_routes;
mod running_jobs;
mod triage;

pub use self::{
    claims::Claims,
    clock::{TICK, TICK_GRID, TickClock},
    commits::{Batch, CommitSpan, Commits, Leaving, Offered, Started, Waiter},
    feeds::{Feeds, Pacing, Request},
    hook_runner::{Failure, HookRunner, UNKNOWN_SUBJECT, brief},
    meter::Meter,
    running_jobs::{JobRun, RunningJobs},
    triage::{NodeContext, Pending, Triage, Verdict, VersionRules},
};
