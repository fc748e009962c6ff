//! When a region commits, and what waits for each commit.
//!
//! A region keeps one commit in flight and ticks on. Whatever must not be seen before it is durable, such as a
//! reply or a handoff, waits in a [`Batch`] until that commit's receipt comes.

use std::{
    collections::{BTreeSet, VecDeque},
    time::{Duration, Instant},
};

use marchland_shared::{
    model::{
        EntityId, Globals, HandoffId, Owner, Progress, Publication, RequestId, Route, SectionPos, StoreIndex,
        limits::ByteBudget,
    },
    protocol::{
        node::Answer,
        store::{Commit, Offer, Outstanding},
    },
    wire::Shared,
};
use tokio::sync::oneshot;
use tracing::{Span, info_span};

use super::{dedup::DedupWindow, pending_routes::PendingRoutes, running_jobs::JobRun};
use crate::{
    actor::calls::{Departure, Rpc},
    poison::Culprit,
    state::{Note, NoteKey, RegionState, SectionTransfer},
};

/// With nobody waiting, changes are committed when the oldest is this old.
const COMMIT_AFTER: Duration = Duration::from_millis(200);
/// A region stops ticking rather than have more than this to lose.
const UNCOMMITTED_LIMIT: Duration = Duration::from_secs(1);
const CHECKPOINT_EVERY: Duration = Duration::from_millis(4500);

/// What waits for one commit.
#[derive(Default)]
pub struct Batch {
    pub waiters: Vec<(Waiter, CommitSpan)>,
    pub offers: VecDeque<Offered>,
    /// Arrivals by portal. The commit asks the store whether their handoffs are still under way.
    pub portals: Vec<(HandoffId, Rpc)>,
    /// The suspects that the commit deals with.
    pub acquitted: Vec<Culprit>,
    /// The globals that the commit holds, to be published.
    pub globals: Option<Shared<Globals>>,
    pub publications: Vec<Publication>,
    /// The sections that go cold with the commit.
    pub released: Vec<SectionPos>,
    /// The sections that leave for other regions with the commit, one list for each region.
    pub shed: Vec<Vec<SectionTransfer>>,
    requests: Vec<RequestId>,
    /// The routes that the commit asks the store about.
    routes: Vec<Route>,
    urgent: bool,
    oldest_change: Option<Instant>,
}

impl Batch {
    fn waiting(&self) -> usize {
        self.waiters.len() + self.offers.len() + self.portals.len()
    }
}

pub enum Waiter {
    Reply(oneshot::Sender<Answer>, Answer),
    Depart(Box<Departure>),
    /// A job to start, with its message.
    Job(JobRun, String),
    /// Players whose frames wait: see [`super::Feeds::withhold`].
    Withheld,
}

/// A part of a commit that the store may decline: a spawn, a new ticket or an arrival.
pub struct Offered {
    pub section: SectionPos,
    pub offer: Offer,
    /// The bytes that the offer adds to the commit's reply.
    pub size: usize,
    /// A member of a tree that is pinned until the store's verdict.
    pub pinned: Option<EntityId>,
    /// Where an arrival comes from.
    pub source: Option<Owner>,
    pub reply: oneshot::Sender<Answer>,
    pub _span: CommitSpan,
}

/// The span of a teleport's phase, and beneath it a `commit` span. Dropping this ends both.
pub struct CommitSpan {
    _commit: Span,
    _phase: Span,
}

impl CommitSpan {
    pub fn under(phase: Span) -> Self {
        let commit = if phase.is_none() { Span::none() } else { info_span!(parent: &phase, "commit") };
        Self { _commit: commit, _phase: phase }
    }
}

/// The sections that a commit may take out of its region.
pub enum Leaving<'a> {
    /// Those of these that nothing uses go cold.
    Dead(&'a BTreeSet<SectionPos>),
    /// Each of these lists goes to another region.
    Parts(Vec<Vec<SectionPos>>),
    /// The actor is parking, so the commit holds all soft changes too.
    All,
}

pub enum Started {
    /// Send this to the store. Its batch comes back from [`Commits::finish`].
    Commit(Commit),
    /// There was nothing to store, so the batch need not wait.
    Nothing(Box<Batch>),
}

pub struct Commits {
    next: Batch,
    in_flight: Option<Batch>,
    /// The store's index at the last receipt.
    committed: StoreIndex,
    last_checkpoint: Instant,
    applied: DedupWindow,
    routes: PendingRoutes,
    /// How many commits and checkpoints have been started.
    progress: Progress,
    /// The section whose note has that, if the region has had players.
    progress_home: Option<SectionPos>,
}

impl Commits {
    /// `run` is a random number.
    pub fn new(now: Instant, run: u32) -> Self {
        let (next, in_flight, committed, applied, routes) = Default::default();
        let progress = Progress { run, ..Progress::default() };
        Self {
            next,
            in_flight,
            committed,
            last_checkpoint: now,
            applied,
            routes,
            progress,
            progress_home: None,
        }
    }

    /// The commit that holds every durable change so far, and the checkpoint that will hold the next soft one.
    pub fn saved_by(&self, state: &RegionState) -> Progress {
        let Progress { run, commits, checkpoints } = self.progress;
        Progress {
            run,
            commits: commits.wrapping_add(state.has_changes().into()),
            checkpoints: checkpoints + 1,
        }
    }

    /// Numbers the commit that is being built. If players watch, it stores that number, to compare their beats with.
    fn count_commit(&mut self, state: &mut RegionState, is_checkpoint: bool, is_watched: bool) {
        self.progress.commits = self.progress.commits.wrapping_add(1);
        self.progress.checkpoints += u32::from(is_checkpoint);
        if is_watched {
            self.progress_home = self
                .progress_home
                .filter(|home| state.owns(*home))
                .or_else(|| state.sections().positions().next());
            self.progress_home
                .map(|home| state.put_note(home, NoteKey::Progress, Some(Note::Progress(self.progress))));
        }
    }

    pub fn committed(&self) -> StoreIndex {
        self.committed
    }

    pub fn is_in_flight(&self) -> bool {
        self.in_flight.is_some()
    }

    /// How many callers, departures and jobs wait for the next commit.
    pub fn waiting(&self) -> usize {
        self.next.waiting()
    }

    /// When the next checkpoint is due, if no commit is in flight or needed before then.
    pub fn idle_until(&self) -> Option<Instant> {
        let is_needed = self.next.oldest_change.is_some() || self.next.urgent || self.waiting() > 0;
        (!is_needed && !self.is_in_flight()).then(|| self.last_checkpoint + CHECKPOINT_EVERY)
    }

    /// Whether something waits for a commit that only a checkpoint would bring about.
    pub fn awaits_checkpoint(&self) -> bool {
        !self.next.acquitted.is_empty()
    }

    /// Whether a checkpoint is due. If so, the next is counted from now.
    pub fn take_checkpoint_if_due(&mut self, now: Instant) -> bool {
        let is_due = now - self.last_checkpoint >= CHECKPOINT_EVERY;
        if is_due {
            self.last_checkpoint = now;
        }
        is_due
    }

    /// Whether the region has as much to lose in a crash as it may, and so must not tick.
    pub fn is_too_far_ahead(&self, now: Instant) -> bool {
        let oldest =
            self.in_flight.as_ref().and_then(|batch| batch.oldest_change).or(self.next.oldest_change);
        oldest.is_some_and(|since| now - since >= UNCOMMITTED_LIMIT)
    }

    /// The requests and letters that this actor has applied.
    pub fn applied(&self) -> &DedupWindow {
        &self.applied
    }

    pub fn routes(&mut self) -> &mut PendingRoutes {
        &mut self.routes
    }

    /// Notes that the next commit holds the effect of a request or a letter.
    pub fn note_applied(&mut self, request: RequestId) {
        self.applied.apply(request);
        self.next.requests.push(request);
    }

    /// Has the next commit go as soon as it can, although nobody waits for it.
    pub fn hurry(&mut self) {
        self.next.urgent = true;
    }

    /// `phase` is the span of the teleport's phase that waits, if any.
    pub fn wait(&mut self, waiter: Waiter, phase: Span) {
        self.next.waiters.push((waiter, CommitSpan::under(phase)));
    }

    pub fn offer(&mut self, offered: Offered) -> &mut Offered {
        self.next.offers.push_back_mut(offered)
    }

    pub fn confirm_handoff(&mut self, handoff: HandoffId, arrival: Rpc) {
        self.next.portals.push((handoff, arrival));
    }

    pub fn acquit_once_committed(&mut self, culprit: Culprit) {
        self.next.acquitted.push(culprit);
    }

    pub fn publish_once_committed(&mut self, globals: Shared<Globals>) {
        (self.next.globals, self.next.urgent) = (Some(globals), true);
    }

    /// Whether the next commit could take sections out of the region. What it offers to one would arrive too late.
    pub fn can_shed(&self, is_leaving: impl Fn(SectionPos) -> bool) -> bool {
        !self.is_in_flight() && !self.next.offers.iter().any(|offered| is_leaving(offered.section))
    }

    /// Starts a commit if one is due. `is_finalized` is whether the cluster's version is 2 or later.
    pub fn start_if_due(
        &mut self,
        state: &mut RegionState,
        leaving: Leaving,
        is_finalized: bool,
        has_players: bool,
        now: Instant,
    ) -> Option<Started> {
        if state.has_changes() {
            self.next.oldest_change.get_or_insert(now);
        }
        if self.is_in_flight() {
            return None;
        }
        let parking = matches!(leaving, Leaving::All);
        let (released, parts): (Vec<_>, _) = match leaving {
            Leaving::Dead(dead) => {
                (dead.iter().copied().filter(|pos| self.can_release(state, *pos)).collect(), Vec::new())
            }
            Leaving::Parts(parts) => (Vec::new(), parts),
            Leaving::All => Default::default(),
        };
        self.next.urgent |= !parts.is_empty() || state.has_awaited_changes();
        let checkpoint = self.take_checkpoint_if_due(now) || parking;
        let aged = self.next.oldest_change.is_some_and(|since| now - since >= COMMIT_AFTER);
        if !(checkpoint || aged || self.next.urgent || self.waiting() > 0 || !released.is_empty()) {
            return None;
        }
        if checkpoint {
            state
                .sections()
                .positions()
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|pos| state.checkpoint(pos));
        }
        released.iter().chain(parts.iter().flatten()).for_each(|pos| state.checkpoint(*pos));
        state.evacuate_locals(&released);

        let (mut batch, mut budget) =
            (Batch { released, ..std::mem::take(&mut self.next) }, ByteBudget::default());
        let fitting = batch.offers.iter().take_while(|offered| budget.take(offered.size));
        self.next.offers = batch.offers.split_off(fitting.count());
        batch.offers.iter().for_each(|offered| state.touch(offered.section));
        if state.has_changes() {
            self.count_commit(state, checkpoint, is_finalized && has_players);
        }
        let mut commit;
        (commit, batch.publications) =
            state.take_commit(batch.offers.iter().map(|offered| offered.offer.clone()).collect());
        batch.released.iter().for_each(|pos| drop(state.give_up(*pos)));
        batch.shed = parts
            .into_iter()
            .map(|part| part.into_iter().filter_map(|pos| state.give_up(pos)).collect())
            .collect();
        if commit.sections.is_empty() {
            return Some(Started::Nothing(batch.into()));
        }
        if is_finalized {
            batch.routes = self.routes.ask();
            let handoffs = batch.portals.iter().map(|(id, _)| *id).collect();
            commit.inquiry = Some(Outstanding { routes: batch.routes.clone(), handoffs });
        } else {
            commit.keep_to_first_version();
        }
        batch.oldest_change.get_or_insert(now);
        self.in_flight = Some(batch);
        Some(Started::Commit(commit))
    }

    fn can_release(&self, state: &RegionState, pos: SectionPos) -> bool {
        state.owns(pos)
            && !state.chunks().wanted().contains_key(&pos)
            && state.jobs().all(|(home, ..)| home != pos)
            && self.next.offers.iter().all(|offered| offered.section != pos)
            && self.next.portals.iter().all(|(_, arrival)| arrival.section != pos)
    }

    /// Returns what waited for the commit that the store has applied at `index`. `due` are the routes that still
    /// have letters.
    pub fn finish(&mut self, index: StoreIndex, due: &[Route]) -> Option<Batch> {
        let mut batch = self.in_flight.take()?;
        self.committed = index;
        self.applied.commit(index, std::mem::take(&mut batch.requests));
        self.routes.answer(&batch.routes, due);
        Some(batch)
    }
}
