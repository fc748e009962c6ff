//! The node's side of the store: loading sections, and committing for all of its regions.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use marchland_shared::{
    env::Env,
    model::{
        Section, Sequence, Tick, Token,
        limits::{ByteBudget, PART_BYTES},
    },
    net::Coordinators,
    protocol::{
        Call, Fault,
        store::{Command, Commit, Item, Load, Part, Receipt, Rejection, Reply},
    },
    wire,
};
use tokio::sync::{Semaphore, mpsc};

use crate::{
    game::Rules,
    metrics::Metrics,
    runner::ActorId,
    state::{Entity, LoadedTicket, Note, NoteKey, Saved, SectionTransfer},
};

/// While this many batches are on their way, commits gather into the next.
const BATCHES_IN_FLIGHT: usize = 2;
/// How many sections may be being opened or read at once. More would only wait in the store, ahead of the commits.
const SECTIONS_IN_FLIGHT: usize = 4096;

pub enum NotLoaded {
    /// A later owner has opened one of the sections.
    Fenced,
    NoInstance,
}

pub struct StoreClient {
    coordinators: Arc<Coordinators>,
    failing: AtomicBool,
    database_is_down: AtomicBool,
    room_to_load: Semaphore,
    metrics: Arc<Metrics>,
}

impl StoreClient {
    pub fn new(coordinators: Arc<Coordinators>, metrics: Arc<Metrics>) -> Self {
        Self {
            coordinators,
            metrics,
            failing: AtomicBool::new(false),
            database_is_down: AtomicBool::new(false),
            room_to_load: Semaphore::new(SECTIONS_IN_FLIGHT),
        }
    }

    /// Whether the latest attempt to reach the store failed, and another node might do better. That is not so if a
    /// coordinator has said, since this was last called, that its database is down.
    pub fn is_cut_off(&self) -> bool {
        !self.database_is_down.swap(false, Ordering::Relaxed) && self.failing.load(Ordering::Relaxed)
    }

    /// A call that times out is sent again unchanged, since it may have applied.
    async fn call_until_answered<C: Call>(&self, call: &C) -> C::Reply {
        let failed = |fault: &Fault| {
            self.failing.store(true, Ordering::Relaxed);
            self.database_is_down.fetch_or(matches!(fault, Fault::StoreDown(_)), Ordering::Relaxed);
        };
        let reply = self.coordinators.call_until_answered(call, failed).await;
        self.failing.store(false, Ordering::Relaxed);
        reply
    }

    /// Makes a call for this many sections once there is room. One large call leaves room for others.
    async fn call_in_turn<C: Call>(&self, call: &C, sections: usize) -> C::Reply {
        let _room = self.room_to_load.acquire_many(sections.min(SECTIONS_IN_FLIGHT / 2) as u32).await;
        self.call_until_answered(call).await
    }

    /// Reads only after the open has applied, so no earlier owner's commit can come after the read.
    pub async fn load(
        &self,
        rules: &Rules,
        sections: &[(Section, Token)],
    ) -> Result<Vec<SectionTransfer>, NotLoaded> {
        let open = Command::Open(sections.to_vec());
        match self.call_in_turn(&open, sections.len()).await {
            Reply::Opened(clocks) => self.read(rules, sections, clocks).await.ok_or(NotLoaded::Fenced),
            Reply::NoInstance => Err(NotLoaded::NoInstance),
            _ => Err(NotLoaded::Fenced),
        }
    }

    /// Reads sections that are open under these tokens. `None` if one is not. Unless nobody commits to them meanwhile,
    /// the result is no consistent cut. A section without one of `clocks` gets the clock 0.
    pub async fn read(
        &self,
        rules: &Rules,
        sections: &[(Section, Token)],
        clocks: Vec<Tick>,
    ) -> Option<Vec<SectionTransfer>> {
        let clocks = clocks.into_iter().chain(std::iter::repeat(Tick(0)));
        let empty = |(&(section, token), clock): (&(Section, Token), _)| {
            SectionTransfer::empty(section.pos, token, clock)
        };
        let mut transfers: Vec<_> = sections.iter().zip(clocks).map(empty).collect();
        let (mut complete, mut after, mut unindexed) = (0, None, 0);
        while complete < sections.len() {
            let load = Load { sections: sections[complete..].to_vec(), after };
            let page = self.call_in_turn(&load, load.sections.len()).await?;
            let mut at = complete;
            for transfer in transfers.iter_mut().skip(complete).take(page.complete + 1) {
                transfer.routes.extend(&page.routes);
            }
            transfers
                .iter_mut()
                .skip(complete)
                .take(page.complete)
                .for_each(|transfer| transfer.since = page.index);
            for (section, since, item) in page.items {
                at += sections[at..].iter().position(|(asked, _)| *asked == section)?;
                match item {
                    // A note that only a later version can read stays in the store as it is.
                    Item::Note(name, note) => {
                        let mut note = wire::decode(&name).ok().zip(wire::decode(&note).ok());
                        if let Some((NoteKey::Row(name), Note::Row(row))) = &mut note {
                            unindexed += u64::from(!rules.declared.indexes.restore(name, row));
                        }
                        transfers[at].notes.extend(note);
                    }
                    Item::Ticket(stored) => transfers[at].tickets.push(LoadedTicket { stored, since }),
                    Item::Entity { record, drifted } => {
                        let saved = match drifted {
                            // Our next checkpoint would leave out the volatile attributes that a later version has added.
                            true if record.game_version > rules.declared.manifest.version => Saved::Stale,
                            true => Saved::Checkpointed,
                            false => Saved::Whole,
                        };
                        // Not its row's index: a message can take effect without changing its receiver.
                        transfers[at].entities.push(Entity::new(
                            &rules.declared.classes,
                            record,
                            page.index,
                            saved,
                        ));
                    }
                }
            }
            (complete, after) = (complete + page.complete, page.after);
        }
        if unindexed > 0 {
            tracing::warn!(
                "{unindexed} rows of a thing are in no index, since this version of the game cannot read them"
            );
        }
        Some(transfers)
    }

    /// Numbers, batches and sends commits. Each actor has at most one in `commits`.
    pub async fn commit_all(
        self: Arc<Self>,
        env: Env,
        mut commits: mpsc::UnboundedReceiver<(ActorId, Commit)>,
        done: impl Fn(ActorId, Result<Receipt, Rejection>) + Clone + Send + Sync + 'static,
    ) {
        let (slots, mut sequence) = (Arc::new(Semaphore::new(BATCHES_IN_FLIGHT)), Sequence(0));
        while let (Ok(slot), Some(first)) = (slots.clone().acquire_owned().await, commits.recv().await) {
            let (mut batch, mut bytes, mut next) = (Vec::new(), 0, Some(first));
            while let Some((actor, mut commit)) = next {
                sequence.0 += 1;
                commit.sequence = sequence;
                let (link, done, size) = (self.clone(), done.clone(), commit.size());
                self.metrics.commit_bytes.inc_by(size as u64);
                if size > 2 * PART_BYTES {
                    // A large commit goes by itself, so that it holds up no other region.
                    let timed = self.metrics.committing(&env);
                    env.spawn(async move {
                        done(actor, link.commit_in_parts(commit).await);
                        drop(timed);
                    });
                } else {
                    bytes += size;
                    batch.push((actor, commit));
                }
                next = (bytes < PART_BYTES / 4).then(|| commits.try_recv().ok()).flatten();
            }
            let (link, done, timed) = (self.clone(), done.clone(), self.metrics.committing(&env));
            env.spawn_urgent(async move {
                let (actors, commits): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
                let answers = link.commit(commits).await;
                drop((slot, timed));
                actors.into_iter().zip(answers).for_each(|(actor, answer)| done(actor, answer));
            });
        }
    }

    /// Gives one answer for each commit.
    async fn commit(&self, commits: Vec<Commit>) -> Vec<Result<Receipt, Rejection>> {
        match commits.len() {
            0 => Vec::new(),
            count => self.call_until_answered(&Command::Commit(commits)).await.into_answers(count),
        }
    }

    async fn commit_in_parts(&self, mut commit: Commit) -> Result<Receipt, Rejection> {
        let mut changes = std::mem::take(&mut commit.changes).into_iter().peekable();
        while changes.peek().is_some() {
            let mut room = ByteBudget::default();
            let part = std::iter::from_fn(|| changes.next_if(|change| room.take(change.size())));
            let part = Part {
                sequence: commit.sequence,
                section: *commit
                    .sections
                    .first()
                    .ok_or_else(|| Rejection::Invalid("it names no section".into()))?,
                number: commit.parts,
                changes: part.collect(),
            };
            // If a part is refused, so is the commit.
            self.call_until_answered(&Command::Stage(part)).await;
            commit.parts += 1;
        }
        self.commit(vec![commit]).await.remove(0)
    }
}
