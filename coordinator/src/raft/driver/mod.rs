//! The loop that feeds raft and does what it says.

mod membership;
mod ready;
mod scrub;
mod upkeep;

use std::collections::BTreeMap;

use marchland_shared::{model::CoordinatorId, net::SendRequest, wire};
use minicbor::{Decode, Encode};
use raft::{
    Config, RawNode, StateRole,
    eraftpb::{Message, MessageType},
};
use tokio::sync::{mpsc, oneshot, watch};

use super::{
    Group, Halt, Machine, MemberChange, Options, Status, TICK,
    founding::FoundingPoll,
    handle::{Input, Task},
    link::{Link, Received},
    log::Log,
    reads::Reads,
    snapshots::{self, Finished},
    state::State,
};
use crate::disk::{self, DiskError, Kv};

const HEARTBEAT_TICKS: usize = 2;
/// An election starts after this many ticks of silence, or up to twice as many.
/// So a new leader commits before any region has a second to lose, and has to pause.
const ELECTION_TICKS: usize = 6;
/// The bound on each queue into the driver, and on the proposals and reads that wait in it.
const QUEUE: usize = 8192;
/// How much input is taken before the log is synced.
const BATCH: usize = 512;

/// Travels with a log entry, so that the member that proposed the entry can answer its caller once it applies.
#[derive(Encode, Decode)]
pub(super) struct Label {
    #[n(0)]
    boot: u64,
    #[n(1)]
    number: u64,
    #[n(2)]
    pub change: Option<MemberChange>,
}

struct Driver<M: Machine> {
    raft: RawNode<Log>,
    state: State<M>,
    link: Link,
    handle: Group<M>,
    status: watch::Sender<Status>,
    /// A random number for this run of the process. It tells this member's labels and read requests from those of
    /// other members, and of its own earlier runs.
    boot: u64,
    proposed: u64,
    /// The last entry whose commit somebody at a follower may be waiting for.
    announced: u64,
    proposals: BTreeMap<u64, oneshot::Sender<M::Reply>>,
    reads: Reads<Task<M>>,
    /// The rows of a snapshot that has been fetched, until raft says to install it.
    fetched: Option<Box<dyn Kv>>,
    upkeep: upkeep::Upkeep,
    scrub: scrub::Scrub,
    /// Set while a blank member asks the other founders. Until that ends, it neither ticks nor hears raft's messages.
    founding_poll: Option<FoundingPoll>,
    leaderless_ticks: u64,
}

struct Inbox<M: Machine> {
    frames: mpsc::Receiver<SendRequest>,
    inputs: mpsc::Receiver<Input<M>>,
    jobs: mpsc::Receiver<disk::Result<Finished>>,
}

fn config(id: CoordinatorId, applied: u64) -> Config {
    Config {
        id: id.0,
        applied,
        election_tick: ELECTION_TICKS,
        heartbeat_tick: HEARTBEAT_TICKS,
        pre_vote: true,
        check_quorum: true,
        // raft-rs adds entries to a queued message without checking that an empty one leads up to them.
        batch_append: false,
        max_size_per_msg: 1 << 20,
        max_inflight_msgs: 64,
        max_committed_size_per_ready: 256 << 10,
        max_uncommitted_size: 64 << 20,
        ..Config::default()
    }
}

/// Rebuilds the machine from the disk, which blocks, and then runs the group until the scope ends.
pub fn start<M: Machine>(options: Options, machine: M) -> Result<Group<M>, Halt> {
    let (env, disk) = (options.env.clone(), options.disk.clone());
    let log = Log::open(&options)?;
    let state = State::new(machine, &log.base.snapshot, snapshots::load(&*disk, &log.base.snapshot)?)?;
    let config = config(options.id, state.index);
    let founding_poll =
        log.is_unfounded().then(|| FoundingPoll::new(options.id, log.base.disk, state.members.voters()));
    let link = Link::new(options, log.base.disk);
    let raft = RawNode::new(&config, log, &slog::Logger::root(slog::Discard, slog::o!()))
        .map_err(|error| DiskError(format!("raft cannot start from this log: {error}")))?;

    let ((frames_in, frames), (inputs_in, inputs)) = (mpsc::channel(QUEUE), mpsc::channel(QUEUE));
    let ((jobs_in, jobs), (status, status_out), (halt, halt_out)) =
        (mpsc::channel(1), watch::channel(Status::default()), watch::channel(None));
    let handle = Group {
        env: env.clone(),
        inputs: inputs_in,
        frames: frames_in,
        status: status_out,
        halt: halt_out,
        disk,
    };
    let mut driver = Driver {
        raft,
        state,
        link,
        handle: handle.clone(),
        status,
        boot: env.random() as u64,
        proposed: 0,
        announced: 0,
        proposals: BTreeMap::new(),
        reads: Reads::default(),
        fetched: None,
        upkeep: upkeep::Upkeep::new(jobs_in),
        scrub: scrub::Scrub::default(),
        founding_poll,
        leaderless_ticks: 0,
    };
    driver.conclude_founding_poll()?;
    driver.publish_members();
    while driver.raft.has_ready() {
        driver.advance()?;
    }
    if driver.state.members.voters().eq([driver.id()]) {
        let _ = driver.raft.campaign();
    }
    env.spawn_dedicated(format!("raft {:?}", driver.link.options.group).to_lowercase(), async move {
        let Err(why) = driver.run(Inbox { frames, inputs, jobs }).await;
        halt.send_replace(Some(why));
    });
    Ok(handle)
}

impl<M: Machine> Driver<M> {
    async fn run(&mut self, mut inbox: Inbox<M>) -> Result<std::convert::Infallible, Halt> {
        let env = self.handle.env.clone();
        // Members that tick in step would split their votes more often.
        let mut next_tick = env.now() + TICK * (env.random() % 100) as u32 / 100;
        loop {
            let (stride, mut first) = (self.ticks_to_sleep(), None);
            let wake = next_tick + TICK * (stride - 1);
            if self.raft.has_ready() {
                tokio::task::yield_now().await;
            } else {
                tokio::select! {
                    biased;
                    frame = inbox.frames.recv() => first = frame,
                    Some(input) = inbox.inputs.recv() => self.take(input)?,
                    Some(finished) = inbox.jobs.recv() => self.finish(finished?)?,
                    () = env.sleep_until(wake) => {}
                }
            }
            // Ticks that a stall has missed are skipped, or this member would take its own stall for the leader's
            // silence.
            if let Some(late) = env.now().checked_duration_since(next_tick) {
                let due =
                    u32::try_from(late.as_nanos() / TICK.as_nanos()).unwrap_or(u32::MAX).saturating_add(1);
                next_tick = if due > stride { env.now() + TICK } else { next_tick + TICK * due };
                if let Ok(finished) = inbox.jobs.try_recv() {
                    self.finish(finished?)?;
                }
                (0..due.min(stride)).try_for_each(|_| self.tick())?;
            }
            for frame in
                std::iter::from_fn(|| first.take().or_else(|| inbox.frames.try_recv().ok())).take(BATCH)
            {
                self.receive(&frame)?;
            }
            for input in std::iter::from_fn(|| inbox.inputs.try_recv().ok()).take(BATCH) {
                self.take(input)?;
            }
            if let Some(question) = self.reads.poll_question() {
                self.raft.read_index(wire::encode(&(self.boot, question)));
            }
            self.advance()?;
        }
    }

    fn id(&self) -> CoordinatorId {
        self.link.options.id
    }

    fn leader(&self) -> Option<CoordinatorId> {
        Some(self.raft.raft.leader_id).filter(|id| *id != raft::INVALID_ID).map(CoordinatorId)
    }

    fn leads(&self) -> bool {
        self.raft.raft.state == StateRole::Leader
    }

    fn receive(&mut self, frame: &SendRequest) -> Result<(), Halt> {
        let led = self.leader().is_some();
        let received = self.link.receive(frame, &self.state.members, led)?;
        if self.link.take_moved() {
            self.publish_members();
        }
        let message = match received {
            Received::Message(message) if self.founding_poll.is_none() => *message,
            Received::Question(asker) => {
                self.link.answer(&asker, self.poll_answer_for(asker.id));
                return Ok(());
            }
            Received::Answer(from, answer) => {
                if let Some(founding_poll) = &mut self.founding_poll {
                    founding_poll.hear(from, answer);
                }
                return self.conclude_founding_poll();
            }
            Received::Message(_) | Received::Nothing => return Ok(()),
        };
        if message.msg_type == MessageType::MsgPropose && !self.allows_proposal(&message) {
            return Ok(());
        }
        let log = &self.raft.raft.raft_log;
        match message.msg_type {
            // A leader's heartbeat commits only entries that this member has confirmed having. If they are gone, data
            // was lost.
            MessageType::MsgHeartbeat if message.commit > log.last_index() => {
                return Err(Halt::LostData(self.id()));
            }
            MessageType::MsgSnapshot if message.get_snapshot().get_metadata().index > log.committed => {
                self.fetch_snapshot(message);
            }
            MessageType::MsgTimeoutNow if self.upkeep.retiring => {}
            _ => self.step(message),
        }
        Ok(())
    }

    /// Gives raft a message. Raft's errors are ignored, since each only says that the message was of no use.
    fn step(&mut self, message: Message) {
        let (proposes, quiet) = (
            message.msg_type == MessageType::MsgPropose,
            self.raft.raft.raft_log.committed >= self.announced,
        );
        self.raft.skip_bcast_commit(quiet);
        let _ = self.raft.step(message);
        if proposes {
            self.announce();
        }
    }

    /// Has followers told at once when the log so far is committed, instead of by the next heartbeat.
    fn announce(&mut self) {
        self.announced = self.raft.raft.raft_log.last_index();
        self.raft.skip_bcast_commit(false);
    }

    /// Takes one input. One that cannot be served is dropped, and its caller then hears that there is no leader.
    fn take(&mut self, input: Input<M>) -> Result<(), Halt> {
        match input {
            Input::Propose { command, only_as_leader, quiet, reply } => {
                let label = self.label(None);
                if (self.leads() || !only_as_leader)
                    && self.proposals.len() < QUEUE
                    && self.raft.propose(label, command).is_ok()
                {
                    self.proposals.insert(self.proposed, reply);
                    if !quiet {
                        self.announce();
                    }
                }
            }
            Input::Change(change) => self.propose_change(change),
            Input::Run { linearizable: false, task } => task(&mut self.state)?,
            Input::Run { task, .. } if self.leader().is_some() && self.reads.len() < QUEUE => {
                self.reads.push(task)
            }
            Input::Run { .. } => {}
            Input::Fetching => self.upkeep.hold_snapshot(),
            Input::StepDown => {
                self.upkeep.retiring = true;
                self.hand_over();
            }
        }
        Ok(())
    }

    fn label(&mut self, change: Option<MemberChange>) -> Vec<u8> {
        self.proposed += 1;
        wire::encode(&Label { boot: self.boot, number: self.proposed, change })
    }
}

#[cfg(test)]
mod tests {
    use raft::storage::MemStorage;

    use super::*;

    /// A follower stores entries in the places after a message's index, whatever their own numbers say.
    #[test]
    fn the_entries_of_each_message_follow_its_index_even_after_a_refusal() {
        let storage = MemStorage::new_with_conf_state((vec![1, 2], vec![]));
        let logger = slog::Logger::root(slog::Discard, slog::o!());
        let mut leader = raft::Raft::new(&config(CoordinatorId(1), 0), storage, &logger).unwrap();
        leader.become_candidate();
        leader.become_leader();
        let answer = |index, reject| Message {
            msg_type: MessageType::MsgAppendResponse,
            from: 2,
            to: 1,
            term: 1,
            index,
            reject,
            reject_hint: 1,
            ..Default::default()
        };
        leader.step(answer(1, false)).unwrap();
        assert!(leader.append_entry(&mut [Default::default(), Default::default()]));
        leader.bcast_append();
        // Those entries are lost on the way. An empty message is still queued when the follower says so.
        leader.msgs.clear();
        leader.bcast_append();
        leader.step(answer(3, true)).unwrap();
        let sent: Vec<_> =
            leader.msgs.iter().map(|it| (it.index, it.entries.iter().map(|it| it.index).collect())).collect();
        assert_eq!(sent, [(3, vec![]), (1, vec![2, 3])]);
    }
}
