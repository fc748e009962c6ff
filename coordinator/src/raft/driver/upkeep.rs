//! What a driver does as time passes: elections, snapshots, and the care of its members.

use marchland_shared::model::CoordinatorId;
use raft::{ProgressState, SnapshotStatus, StateRole, eraftpb::Message};
use tokio::sync::mpsc;

use super::{Driver, ELECTION_TICKS, HEARTBEAT_TICKS};
use crate::{
    disk,
    raft::{
        Halt, Machine, MemberChange, TICK,
        log::Manifest,
        snapshots::{self, Finished},
    },
};

/// Chores that may be lost on the way are repeated this often.
const CHORE_TICKS: u64 = 5;
/// How long a snapshot is kept after a member last fetched a piece of it.
const HOLD_TICKS: u64 = 200;
/// A member that is this many entries behind has caught up, and is not sent a snapshot.
const NEARLY: u64 = 64;
/// How many times longer a log may grow while its machine is being filled.
const WHILE_FILLING: u64 = 8;

pub struct Upkeep {
    ticks: u64,
    /// The weight of the entries applied since the last snapshot.
    pub applied_bytes: u64,
    /// The process is stopping, so this member should not lead.
    pub retiring: bool,
    hold_until: u64,
    /// A snapshot job is running. Only one at a time may touch the snapshot files.
    pub busy: bool,
    untidy: bool,
    jobs: mpsc::Sender<disk::Result<Finished>>,
    /// The election timeout in ticks, and the term and role that it was drawn for.
    timeout: (usize, Option<(u64, raft::StateRole)>),
}

impl Upkeep {
    pub fn new(jobs: mpsc::Sender<disk::Result<Finished>>) -> Self {
        let timeout = (ELECTION_TICKS, None);
        Self {
            ticks: 0,
            applied_bytes: 0,
            retiring: false,
            hold_until: 0,
            busy: false,
            untidy: true,
            jobs,
            timeout,
        }
    }

    pub fn hold_snapshot(&mut self) {
        self.hold_until = self.ticks + HOLD_TICKS;
    }

    pub fn rebased(&mut self) {
        self.untidy = true;
    }
}

impl<M: Machine> Driver<M> {
    /// How many ticks can pass before one does anything. Waking costs more than all else when idle.
    pub(super) fn ticks_to_sleep(&self) -> u32 {
        let raft = &self.raft.raft;
        let left = match self.leads() {
            true => HEARTBEAT_TICKS.saturating_sub(raft.heartbeat_elapsed()),
            false => self.upkeep.timeout.0.saturating_sub(raft.election_elapsed),
        };
        left.clamp(1, ELECTION_TICKS / 2) as u32
    }

    pub(super) fn tick(&mut self) -> disk::Result<()> {
        self.contact_members();
        if self.founding_poll.is_some() {
            return Ok(());
        }
        self.draw_election_timeout();
        self.raft.tick();
        self.reads.tick();
        self.upkeep.ticks += 1;
        if self.leader().is_some() {
            // `led_for` changes each tick and nobody waits for it, so the status's watchers are not woken.
            self.status.send_if_modified(|status| {
                status.led_for += TICK;
                false
            });
        }
        if self.upkeep.ticks.is_multiple_of(CHORE_TICKS) {
            self.proposals.retain(|_, caller| !caller.is_closed());
            self.introduce_self();
            self.tend_members();
            self.tend_scrub()?;
            self.tend_snapshot()?;
        }
        self.scrub_rows()?;
        if self.upkeep.retiring {
            self.hand_over();
        }
        Ok(())
    }

    /// Followers stand for election in turn, since after a split vote the next round ends so late that regions pause.
    /// Later rounds are at random. raft-rs would use the thread's randomness, and a simulation could not be replayed.
    fn draw_election_timeout(&mut self) {
        let raft = &mut self.raft.raft;
        let round = Some((raft.term, raft.state));
        if self.upkeep.timeout.1 != round || raft.election_elapsed == 0 {
            let voters = || self.state.members.voters();
            let turn = voters().position(|id| id.0 == raft.id).filter(|_| raft.state == StateRole::Follower);
            let delay = match turn {
                Some(turn) => {
                    (turn + raft.term as usize) % voters().count() * ELECTION_TICKS / voters().count()
                }
                None => self.handle.env.random() as usize % ELECTION_TICKS,
            };
            self.upkeep.timeout = (ELECTION_TICKS + delay, round);
        }
        raft.set_randomized_election_timeout(self.upkeep.timeout.0);
    }

    pub(super) fn hand_over(&mut self) {
        let progress = self.raft.raft.prs();
        let others = self.state.members.voters().filter(|id| *id != self.id());
        let awake = |id| self.link.has_heard(id, ELECTION_TICKS as u64);
        let best = others.max_by_key(|id| (awake(*id), progress.get(id.0).map(|peer| peer.matched)));
        if let Some(best) = best.filter(|_| self.leads()) {
            self.raft.transfer_leader(best.0);
        }
    }

    fn introduce_self(&mut self) {
        let (address, disk) = (&self.link.options.address, self.link.disk);
        let known = self.state.members.current.get(&self.id());
        if known.is_some_and(|known| known.disk != Some(disk) || known.address != *address) {
            self.propose_change(MemberChange::Introduce(self.id(), address.clone(), disk));
        }
    }

    fn tend_members(&mut self) {
        if !self.leads() {
            return;
        }
        let (progress, committed) = (self.raft.raft.prs(), self.raft.raft.raft_log.committed);
        let caught_up = |id: &CoordinatorId| {
            progress.get(id.0).is_some_and(|peer| peer.matched > 0 && peer.matched + NEARLY >= committed)
        };
        let members = &self.state.members;
        // A learner votes only once its disk is known, or another disk could take its place and its vote.
        let promoted =
            members.with_vote(false).filter(|id| members.current[id].disk.is_some()).find(caught_up);
        let offered =
            progress.iter().filter(|(_, peer)| peer.state == ProgressState::Snapshot).map(|(id, _)| *id);
        // Reporting a failure has raft offer the snapshot again. That is cheap, since an offer is only the manifest.
        for id in offered.collect::<Vec<_>>() {
            self.raft.report_snapshot(id, SnapshotStatus::Failure);
        }
        if let Some(id) = promoted {
            self.propose_change(MemberChange::Promote(id));
        }
    }

    fn tend_snapshot(&mut self) -> disk::Result<()> {
        let (snapshot, disk) = (&self.raft.store().base.snapshot, self.handle.disk.clone());
        let (bytes, enough) =
            (self.upkeep.applied_bytes, snapshot.bytes.max(self.link.options.compact_after));
        let grown = bytes > enough && (bytes / WHILE_FILLING > enough || !M::is_filling(&*self.state.rows)?);
        // Raft gives a member only a snapshot that names it.
        let newcomer = self.state.members.current.keys().any(|id| !snapshot.members.current.contains_key(id));
        let index = snapshot.index;
        if self.upkeep.busy {
            return Ok(());
        }
        if std::mem::take(&mut self.upkeep.untidy) {
            self.begin(async move { disk.tidy(index).map(|()| Finished::Nothing) });
        } else if (grown || newcomer || self.scrub.needs_snapshot_after(index))
            && self.upkeep.ticks >= self.upkeep.hold_until
            && self.state.index > index
        {
            let cut = self.state.cut()?;
            self.begin(snapshots::write(self.handle.clone(), cut));
        }
        Ok(())
    }

    pub(super) fn fetch_snapshot(&mut self, offer: Message) {
        let leader = self.link.address(CoordinatorId(offer.from), &self.state.members).cloned();
        if let Some(leader) = leader.filter(|_| !self.upkeep.busy && offer.term >= self.raft.raft.term) {
            self.upkeep.untidy = true;
            self.begin(snapshots::fetch(self.link.options.clone(), leader, offer));
        }
    }

    pub(super) fn begin(&mut self, job: impl Future<Output = disk::Result<Finished>> + Send + 'static) {
        self.upkeep.busy = true;
        let jobs = self.upkeep.jobs.clone();
        self.handle.env.spawn_dedicated("snapshot", async move { drop(jobs.send(job.await).await) });
    }

    pub(super) fn finish(&mut self, job: Finished) -> Result<(), Halt> {
        self.upkeep.busy = false;
        match job {
            Finished::Written(snapshot) => self.compact(snapshot)?,
            Finished::Fetched(offer, rows) => {
                self.fetched = Some(rows);
                self.step(*offer);
                self.advance()?;
            }
            Finished::Scrubbed(through) => self.files_are_scrubbed(through)?,
            Finished::Nothing => {}
        }
        Ok(())
    }

    /// Adopts a new snapshot and drops old entries. It keeps those that a lagging member needs, back to the snapshot
    /// before.
    fn compact(&mut self, snapshot: Manifest) -> Result<(), Halt> {
        let matched = self.raft.raft.prs().iter().map(|(_, peer)| peer.matched).filter(|_| self.leads());
        let previous = self.raft.store().base.snapshot.index;
        let needed = matched.filter(|matched| *matched >= previous).min().unwrap_or(u64::MAX);
        let through = needed.min(snapshot.index.saturating_sub(NEARLY)).max(previous);
        self.raft.mut_store().compact(snapshot, through)?;
        self.upkeep.applied_bytes = 0;
        self.upkeep.rebased();
        Ok(())
    }
}
