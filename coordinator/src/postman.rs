//! Getting letters from their mailboxes to the regions that they are for.
//!
//! The coordinator that took a commit delivers its letters, and the store's leader looks for any
//! that were left. Two may deliver at once: as with a caller's write, the owner is told the index
//! at which the letters were still waiting, and knows what it has handled since.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use marchland_shared::{
    model::Mailbox,
    protocol::{
        Fault,
        node::{Answer, Deliver},
        store::{Change, Command, Reply},
    },
};
use tokio::sync::mpsc;

use crate::{
    parts::Parts,
    store::{Query, Stored, Whereabouts},
};

/// Mailboxes that one coordinator serves at a time. A sweep finds the rest.
pub const ROUNDS: usize = 4096;
const ROUND_LIMIT: Duration = Duration::from_secs(10);
const SWEEP_EVERY: Duration = Duration::from_secs(2);

pub fn mailboxes_of(command: &Command) -> impl Iterator<Item = Mailbox> {
    let commits = if let Command::Commit(commits) = command { &commits[..] } else { &[] };
    commits.iter().flat_map(|commit| &commit.changes).filter_map(|change| match change {
        Change::Post(mailbox, _) => Some(*mailbox),
        _ => None,
    })
}

impl Parts {
    pub fn ring(&self, mailbox: Mailbox) {
        let _ = self.doorbell.try_send(mailbox);
    }
}

pub async fn run(parts: Arc<Parts>, mut rung: mpsc::Receiver<Mailbox>) {
    // Each mailbox that is being served, and whether more has come for it meanwhile.
    let (mut serving, mut rounds) = (BTreeMap::new(), FuturesUnordered::new());
    let round = |mailbox| {
        let (inner, (done, ended)) = (parts.clone(), tokio::sync::oneshot::channel::<()>());
        parts.env.spawn(async move {
            inner.env.timeout(ROUND_LIMIT, empty(&inner, mailbox)).await;
            drop(done);
        });
        futures::FutureExt::map(ended, move |_| mailbox)
    };
    loop {
        tokio::select! {
            biased;
            Some(mailbox) = rounds.next() => if serving.remove(&mailbox) == Some(true) {
                parts.ring(mailbox);
            },
            Some(mailbox) = rung.recv(), if serving.len() < ROUNDS => {
                serving.entry(mailbox).and_modify(|more| *more = true).or_insert_with(|| {
                    rounds.push(round(mailbox));
                    false
                });
            }
            else => return,
        }
    }
}

async fn empty(parts: &Parts, mailbox: Mailbox) -> Result<(), Fault> {
    let entity = if let Mailbox::Entity(id) = mailbox { Some(id) } else { None };
    let mut backoff = parts.env.backoff();
    loop {
        let found = parts.mail.ask(Query { entity, mailbox: Some(mailbox), ..Query::default() }).await?;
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
                let size = parts.mirror.wait_for_roster(|roster| roster.cluster).await.section_size;
                if let Reply::Bounced(senders) = parts.store.execute(&Command::Bounce(id, size)).await? {
                    senders.into_iter().for_each(|sender| parts.ring(sender));
                }
                continue;
            }
        };
        if parts.mirror.read().quarantine_at(section).is_some() {
            return Ok(());
        }
        let letters = Deliver { checked_at: found.index, mailbox, letters: found.letters };
        match parts.router.send(section, None, letters).await {
            Answer::Done(_) => backoff = parts.env.backoff(),
            // The first is held back. The next sweep asks again.
            Answer::Refused(_) => return Ok(()),
            _ => backoff.pause().await,
        }
    }
}

pub async fn sweep(parts: Arc<Parts>) {
    loop {
        parts.env.sleep(SWEEP_EVERY).await;
        let mut after = None;
        while parts.embedded.status().leads
            && let Ok(page) = parts.store.mailboxes(after, 256).await
        {
            after = page.items.last().copied();
            for mailbox in page.items {
                let _ = parts.doorbell.send(mailbox).await;
            }
            if !page.more {
                break;
            }
            // A backlog, as after an outage, is not taken up all at once.
            parts.env.sleep(SWEEP_EVERY / 40).await;
        }
    }
}
