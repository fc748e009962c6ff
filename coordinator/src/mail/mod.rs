//! Getting letters from their mailboxes to the regions that they are for.
//!
//! The coordinator that took a commit delivers its letters, and the store's leader looks for any
//! that were left. Two may deliver at once: as with a caller's write, the owner is told the index
//! at which the letters were still waiting, and knows what it has handled since.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, TryStreamExt, stream::FuturesUnordered};
use marchland_shared::{
    env::Env,
    mirror::Mirror,
    model::{
        Content, Letter, Mailbox, Who,
        limits::{self, ByteBudget},
    },
    protocol::{
        Fault,
        node::{Answer, Deliver},
        store::{Change, Command, Reply},
    },
    router::Router,
};
use tokio::sync::{mpsc, oneshot};

use crate::store::{Found, Query, ReadBatcher, Store, Stored, Whereabouts};

/// How many mailboxes one coordinator serves at a time. The store's leader sweeps for the rest.
const ROUNDS: usize = 4096;
const FINDS_AT_ONCE: usize = 16;
const ROUND_LIMIT: Duration = Duration::from_secs(10);

/// Tells the [`Dispatcher`] of mailboxes that may have letters.
#[derive(Clone)]
pub struct Notifier(mpsc::Sender<Mailbox>);

impl Notifier {
    pub fn channel() -> (Self, mpsc::Receiver<Mailbox>) {
        let (sender, receiver) = mpsc::channel(ROUNDS);
        (Self(sender), receiver)
    }

    /// Does nothing if the dispatcher is busy. A sweep then finds the mailbox.
    pub fn notify(&self, mailbox: Mailbox) {
        let _ = self.0.try_send(mailbox);
    }

    pub async fn notify_when_free(&self, mailbox: Mailbox) {
        let _ = self.0.send(mailbox).await;
    }

    /// Notifies of each mailbox that a command has posted to.
    pub fn notify_of_posts(&self, command: &Command) {
        let Command::Commit(commits) = command else { return };
        for change in commits.iter().flat_map(|commit| &commit.changes) {
            if let Change::Post(mailbox, _) = change {
                self.notify(*mailbox);
            }
        }
    }
}

pub struct Dispatcher {
    pub env: Env,
    pub mirror: Arc<Mirror>,
    pub router: Arc<Router>,
    pub store: Store,
    pub look_ups: ReadBatcher<Query, Found>,
    pub notifier: Notifier,
}

impl Dispatcher {
    pub async fn run(self, mut notified: mpsc::Receiver<Mailbox>) {
        // Each mailbox that is being served, and whether more has come for it meanwhile.
        let (this, mut serving, mut rounds) = (Arc::new(self), BTreeMap::new(), FuturesUnordered::new());
        let round = |mailbox| {
            let (inner, (done, ended)) = (this.clone(), oneshot::channel::<()>());
            this.env.spawn(async move {
                inner.env.timeout(ROUND_LIMIT, inner.deliver_all(mailbox)).await;
                drop(done);
            });
            ended.map(move |_| mailbox)
        };
        loop {
            tokio::select! {
                biased;
                Some(mailbox) = rounds.next() => if serving.remove(&mailbox) == Some(true) {
                    this.notifier.notify(mailbox);
                },
                Some(mailbox) = notified.recv(), if serving.len() < ROUNDS => {
                    serving.entry(mailbox).and_modify(|more| *more = true).or_insert_with(|| {
                        rounds.push(round(mailbox));
                        false
                    });
                }
                else => return,
            }
        }
    }

    /// Answers the letters that ask for characters. Those that no longer fit in one call wait for the next.
    async fn with_answers(&self, letters: Vec<(u64, Letter)>) -> Result<Vec<(u64, Letter)>, Fault> {
        let answer = |(number, mut letter): (u64, Letter)| async move {
            if let Content::Find(message, who) = letter.content {
                // The index of names is whole only after the census. The round has a deadline.
                let mut backoff = self.env.backoff();
                while matches!(*who, Who::Name(_)) && self.store.counters().await?.is_none() {
                    backoff.pause().await;
                }
                let found = self.store.characters(*who, None, limits::FOUND_CHARACTERS).await?;
                letter.content = Content::Found(message, found.items);
            }
            Ok::<_, Fault>((number, letter))
        };
        let mut room = ByteBudget::default();
        let answered = futures::stream::iter(letters).map(answer).buffered(FINDS_AT_ONCE);
        answered
            .try_take_while(|(_, letter)| std::future::ready(Ok(room.take(letter.size()))))
            .try_collect()
            .await
    }

    /// Returns when the mailbox is empty, or its recipient can take no more for now.
    async fn deliver_all(&self, mailbox: Mailbox) -> Result<(), Fault> {
        let entity = if let Mailbox::Entity(id) = mailbox { Some(id) } else { None };
        let mut backoff = self.env.backoff();
        loop {
            let found =
                self.look_ups.ask(Query { entity, mailbox: Some(mailbox), ..Query::default() }).await?;
            let section = match (mailbox, found.entity) {
                _ if found.letters.is_empty() => return Ok(()),
                (_, Some(stored)) if stored.record.is_offline() => return Ok(()),
                (Mailbox::Section(section), _)
                | (_, Some(Stored { place: Whereabouts::Section(section), .. })) => section,
                (_, Some(_in_transit)) => {
                    backoff.pause().await;
                    continue;
                }
                (Mailbox::Entity(id), None) => {
                    let size = self.mirror.wait_for_roster(|roster| roster.cluster).await.section_size;
                    if let Reply::Bounced(senders) = self.store.execute(&Command::Bounce(id, size)).await? {
                        senders.into_iter().for_each(|sender| self.notifier.notify(sender));
                    }
                    continue;
                }
            };
            if self.mirror.read().quarantine_at(section).is_some() {
                return Ok(());
            }
            let letters = Deliver {
                checked_at: found.index,
                mailbox,
                letters: self.with_answers(found.letters).await?,
            };
            match self.router.send(section, None, letters).await {
                Answer::Done(_) => backoff = self.env.backoff(),
                // The node is holding the first letter back. The next sweep asks again.
                Answer::Refused(_) => return Ok(()),
                _ => backoff.pause().await,
            }
        }
    }
}
