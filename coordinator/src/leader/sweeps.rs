//! The store's leader looks for work that a crash or a restore has left behind.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::join_all;
use marchland_shared::{
    env::Env,
    metrics::Level,
    mirror::Mirror,
    model::{Direction, Handoff},
    protocol::directory::Command,
    router::Router,
};

use crate::{cluster::ClaimQueue, mail::Notifier, store::Store};

const HANDOFFS_EVERY: Duration = Duration::from_secs(1);
const MAILBOXES_EVERY: Duration = Duration::from_secs(2);
const WAKE_EVERY: Duration = Duration::from_secs(2);
/// How many handoffs or mailboxes a sweep reads at once.
const PAGE: usize = 256;
/// A traveller who has no exit after this many sweeps is sent back to the entrance.
const PORTAL_SWEEPS: u32 = 5;
const WAKE_BATCH: usize = 2048;

/// Finishes the handoffs whose source has lost its lease, or has given up. The latter are those that two sweeps in a
/// row find.
pub async fn finish_handoffs(
    env: Env,
    store: Store,
    mirror: Arc<Mirror>,
    router: Arc<Router>,
    oldest_age: Level,
) {
    // How many earlier sweeps have found each handoff.
    let mut seen = BTreeMap::<_, u32>::new();
    loop {
        let leased: Vec<_> = mirror.read().roster.nodes.keys().copied().collect();
        let one_is_lost = mirror.wait_for_roster(|roster| {
            roster.lost().iter().any(|it| leased.contains(&it.who.id)).then_some(())
        });
        env.timeout(HANDOFFS_EVERY, one_is_lost).await;
        let (before, mut after, mut oldest) = (std::mem::take(&mut seen), None, u64::MAX);
        while store.is_swept_here()
            && let Ok(page) = store.handoffs(after, PAGE).await
        {
            seen.extend(
                page.items.iter().map(|it| (it.id, before.get(&it.id).map_or(0, |sweeps: &u32| sweeps + 1))),
            );
            after = page.items.last().map(|handoff| handoff.id);
            oldest = page.items.iter().map(|handoff| handoff.began_at).fold(oldest, u64::min);
            let is_orphan = |handoff: &Handoff| mirror.read().roster.named(&handoff.source.node).is_none();
            let left_behind =
                page.items.into_iter().filter(|it| before.contains_key(&it.id) || is_orphan(it));
            let (env, router) = (&env, &router);
            let place = |handoff: Handoff| {
                let gives_up = handoff.portal && seen[&handoff.id] >= PORTAL_SWEEPS;
                let way = if gives_up { Direction::Back } else { Direction::Onward };
                async move { drop(env.timeout(HANDOFFS_EVERY, router.place(&handoff, way)).await) }
            };
            join_all(left_behind.map(place).collect::<Vec<_>>()).await;
            if !page.more {
                break;
            }
        }
        oldest_age.set(env.wall_clock().saturating_sub(oldest) as f64 / 1000.0);
    }
}

/// Tells the dispatcher of every mailbox that has letters to deliver.
pub async fn find_due_mailboxes(env: Env, store: Store, notifier: Notifier) {
    loop {
        env.sleep(MAILBOXES_EVERY).await;
        let mut after = None;
        while store.is_swept_here()
            && let Ok(page) = store.mailboxes(after, PAGE).await
        {
            after = page.items.last().copied();
            for mailbox in page.items {
                notifier.notify_when_free(mailbox).await;
            }
            if !page.more {
                break;
            }
            // A backlog, as after an outage, is not taken up all at once.
            env.sleep(MAILBOXES_EVERY / 40).await;
        }
    }
}

/// Activates the cold sections that hold a ticket or a job. Their owners then claim whatever else the tickets cover.
pub async fn wake_sections(env: Env, store: Store, claims: ClaimQueue) {
    loop {
        env.sleep(WAKE_EVERY).await;
        if store.is_swept_here()
            && let Ok(cold) = store.sections_to_wake(WAKE_BATCH).await
        {
            for sections in cold.items.chunk_by(|a, b| a.world == b.world) {
                let (world, sections) = (sections[0].world, sections.iter().map(|it| it.pos).collect());
                let _ = claims.propose(Command::Activate { world, sections }).await;
            }
        }
    }
}
