//! The directory's leader founds the cluster, and proposes each timeout when it is due.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::future::join_all;
use marchland_shared::{
    atlas::Cluster,
    env::Env,
    metrics::Counter,
    mirror::Mirror,
    model::{ClusterId, ClusterVersion, SectionSize, random_uuid},
    protocol::directory::{Command, Timer},
};

use crate::{
    directory::{Replica, Timers},
    raft::Group,
};

const CHECK_EVERY: Duration = Duration::from_millis(250);

/// `section_size` is for a new cluster. `expiries` counts the leases that this coordinator ends.
pub async fn run(
    env: Env,
    directory: Group<Replica>,
    mirror: Arc<Mirror>,
    section_size: SectionSize,
    expiries: Counter,
) {
    let (mut timers, mut term_began) = (Timers::default(), (0, Duration::ZERO));
    loop {
        env.sleep(CHECK_EVERY).await;
        let Ok(running) = directory.peek(|view| Ok(view.machine.directory.timers())).await else { continue };
        let (leads, term, now) = {
            let status = directory.status();
            (status.leads, status.term, status.led_for)
        };
        if term != term_began.0 {
            term_began = (term, now);
        }
        let due = timers.due(running, now, now - term_began.1);
        if !leads {
            continue;
        }
        let found = mirror.read().roster.cluster.is_none().then(|| {
            let id = ClusterId::from_bytes(random_uuid(env.random()));
            Command::Found(Cluster { id, section_size }, Some(ClusterVersion::NEWEST))
        });
        let commands: Vec<_> = found.into_iter().chain(due.into_iter().map(Command::Timeout)).collect();
        let late = |command: &Command| match command {
            Command::Timeout(Timer::Lease { node, .. } | Timer::Silence { node, .. }) => Some(*node),
            _ => None,
        };
        let late: BTreeSet<_> = commands.iter().filter_map(late).collect();
        join_all(commands.iter().map(|command| directory.decide(command))).await;
        let roster = &mirror.read().roster;
        expiries.inc_by(late.into_iter().filter(|node| roster.state(*node).is_none()).count() as u64);
    }
}
