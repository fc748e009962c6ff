//! What a leader does unasked. Each duty is safe if two coordinators both think it is theirs.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use marchland_shared::{
    atlas::{Cluster, Roster},
    model::{
        ClusterId, ClusterVersion, Handoff, SectionSize, StoreIndex, Way, limits::REQUEST_MEMORY, random_uuid,
    },
    protocol::{
        Fault,
        directory::{Command, Timer},
        store,
    },
};

use crate::{
    directory::Timers,
    parts::Parts,
    store::{Books, Embedded},
};

const TIMERS_EVERY: Duration = Duration::from_millis(250);
const SWEEP_EVERY: Duration = Duration::from_secs(1);
/// Handoffs that a sweep reads, and places, at once.
const SWEEP_BATCH: usize = 256;
/// A traveller who has no exit after this many is sent back to the entrance.
const PORTAL_SWEEPS: u32 = 5;
const WAKE_BATCH: usize = 2048;
const FORGET_EVERY: Duration = Duration::from_secs(10);

pub fn spawn(parts: &Arc<Parts>, section_size: SectionSize) {
    parts.env.spawn(run_timers(parts.clone(), section_size));
    parts.env.spawn(sweep_handoffs(parts.clone()));
    parts.env.spawn(wake_sections(parts.clone()));
    parts.env.spawn(forget_outcomes(parts.clone()));
    parts.env.spawn(keep_books(parts.clone()));
}

/// Has the store follow the directory to a finalized version, and then reports its counts.
async fn keep_books(parts: Arc<Parts>) {
    let upgraded = |roster: &Roster| Some((roster.version?, roster.cluster?.section_size));
    let (version, size) = parts.mirror.wait_for_roster(upgraded).await;
    loop {
        match parts.embedded.peek(|view| Books::complete(view.rows)).await {
            Ok(Some(books)) => {
                parts.metrics.count_letters(&books);
                parts.env.sleep(SWEEP_EVERY * 5).await;
            }
            _ if parts.embedded.decide(&store::Command::Upgrade(version, size)).await.is_ok() => {}
            _ => parts.env.sleep(TIMERS_EVERY).await,
        }
    }
}

/// Founds the cluster, and then proposes the directory's timeouts.
async fn run_timers(parts: Arc<Parts>, section_size: SectionSize) {
    let (mut timers, mut term_began) = (Timers::default(), (0, Duration::ZERO));
    loop {
        parts.env.sleep(TIMERS_EVERY).await;
        let Ok(running) = parts.directory.peek(|view| Ok(view.machine.directory.timers())).await else {
            continue;
        };
        let (leads, term, now) = {
            let status = parts.directory.status();
            (status.leads, status.term, status.led_for)
        };
        if term != term_began.0 {
            term_began = (term, now);
        }
        let due = timers.due(running, now, now - term_began.1);
        if leads {
            let id = || ClusterId::from_bytes(random_uuid(parts.env.random()));
            let found =
                parts.mirror.read().roster.cluster.is_none().then(|| {
                    Command::Found(Cluster { id: id(), section_size }, Some(ClusterVersion::NEWEST))
                });
            let commands: Vec<_> = found.into_iter().chain(due.into_iter().map(Command::Timeout)).collect();
            let late = |command: &Command| match command {
                Command::Timeout(Timer::Lease { node, .. } | Timer::Silence { node, .. }) => Some(*node),
                _ => None,
            };
            let late: BTreeSet<_> = commands.iter().filter_map(late).collect();
            join_all(commands.iter().map(|command| parts.directory.decide(command))).await;
            let roster = &parts.mirror.read().roster;
            parts
                .metrics
                .expiries
                .inc_by(late.into_iter().filter(|node| roster.state(*node).is_none()).count() as u64);
        }
    }
}

/// Finishes the handoffs whose source has crashed or given up: those that two sweeps in a row find.
async fn sweep_handoffs(parts: Arc<Parts>) {
    // With how many sweeps had found each before.
    let mut seen = BTreeMap::<_, u32>::new();
    loop {
        parts.env.sleep(SWEEP_EVERY).await;
        let (before, mut after, mut oldest) = (std::mem::take(&mut seen), None, u64::MAX);
        while parts.embedded.status().leads
            && let Ok(page) = parts.store.handoffs(after, SWEEP_BATCH).await
        {
            seen.extend(
                page.items.iter().map(|it| (it.id, before.get(&it.id).map_or(0, |sweeps: &u32| sweeps + 1))),
            );
            after = page.items.last().map(|handoff| handoff.id);
            oldest = page.items.iter().map(|handoff| handoff.began_at).fold(oldest, u64::min);
            let (parts, left_behind) =
                (&parts, page.items.into_iter().filter(|handoff| before.contains_key(&handoff.id)));
            let place = |handoff: Handoff| {
                let way = if handoff.portal && seen[&handoff.id] >= PORTAL_SWEEPS {
                    Way::Back
                } else {
                    Way::Onward
                };
                async move { drop(parts.env.timeout(SWEEP_EVERY, parts.router.place(&handoff, way)).await) }
            };
            join_all(left_behind.map(place).collect::<Vec<_>>()).await;
            if !page.more {
                break;
            }
        }
        parts.metrics.oldest_handoff.set(parts.env.wall_clock().saturating_sub(oldest) as f64 / 1000.0);
    }
}

/// Activates the cold sections that hold a ticket or a job. Their owners then claim the rest that it covers.
async fn wake_sections(parts: Arc<Parts>) {
    loop {
        parts.env.sleep(SWEEP_EVERY * 2).await;
        if parts.embedded.status().leads
            && let Ok(sleepers) = parts.store.sleepers(WAKE_BATCH).await
        {
            for sections in sleepers.items.chunk_by(|a, b| a.world == b.world) {
                let (world, sections) = (sections[0].world, sections.iter().map(|it| it.pos).collect());
                let _ = parts.directory.propose(&Command::Activate { world, sections }).await;
            }
        }
    }
}

/// Forgets what this process saw applied over ten minutes ago, so no two clocks are ever compared.
async fn forget_outcomes(parts: Arc<Parts>) {
    let mut marks = VecDeque::new();
    loop {
        if let Ok(index) = parts.embedded.peek(|view| Ok(StoreIndex(view.index))).await {
            marks.push_back((parts.env.now(), index));
        }
        parts.env.sleep(FORGET_EVERY).await;
        let now = parts.env.now();
        let old = std::iter::from_fn(|| marks.pop_front_if(|(at, _)| now - *at > REQUEST_MEMORY)).last();
        if let Some((_, through)) = old {
            // A failure leaves the rest to the next round.
            let _ = forget_through(&parts, through).await;
        }
    }
}

async fn forget_through(parts: &Parts, through: StoreIndex) -> Result<(), Fault> {
    while parts.embedded.peek(move |view| Embedded::has_outcomes(view.rows, through)).await? {
        parts.embedded.decide(&store::Command::Forget(through)).await?;
    }
    Ok(())
}
