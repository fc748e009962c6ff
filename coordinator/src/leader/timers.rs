//! The directory's leader founds the cluster, sets its lease, and proposes each timeout when it is due.

use std::time::Duration;

use futures::future::join_all;
use marchland_shared::{
    atlas::Cluster,
    model::{ClusterId, ClusterVersion, SectionSize, random_uuid},
    protocol::directory::{Command, LEASE, Timer},
};

use crate::{
    cluster::Groups,
    directory::Timers,
    liveness::{Evidence, Leases},
};

/// The longest time between two checks. A short lease is checked more often.
const CHECK_EVERY: Duration = Duration::from_millis(250);

/// `section_size` is for a new cluster. `wanted_lease` becomes the cluster's while this coordinator leads.
pub async fn run(groups: Groups, leases: Leases, section_size: SectionSize, wanted_lease: Duration) {
    let Groups { env, directory, mirror, .. } = &groups;
    let (mut timers, mut term_began) = (Timers::default(), (0, Duration::ZERO));
    let lease = || mirror.read().roster.lease.unwrap_or(LEASE);
    loop {
        env.sleep(CHECK_EVERY.min(lease() / 12)).await;
        let Ok(running) = directory.peek(|view| Ok(view.machine.directory.timers())).await else { continue };
        let (leads, term, now) = {
            let status = directory.status();
            (status.leads, status.term, status.led_for)
        };
        if term != term_began.0 {
            term_began = (term, now);
        }
        let due = timers.due(running, now, now - term_began.1, lease());
        if !leads {
            continue;
        }
        let found = mirror.read().roster.cluster.is_none().then(|| {
            let id = ClusterId::from_bytes(random_uuid(env.random()));
            Command::Found(Cluster { id, section_size }, Some(ClusterVersion::NEWEST))
        });
        let sets_lease = lease() != wanted_lease && mirror.read().roster.version() >= ClusterVersion::SECOND;
        let set_lease = sets_lease.then_some(Command::SetLease(wanted_lease));
        let decide = async |command| match command {
            Command::Timeout(timer @ (Timer::Lease { node, .. } | Timer::Silence { node, .. })) => {
                leases.end(node, timer, Evidence::Silence).await;
            }
            command => drop(directory.decide(&command).await),
        };
        let commands = found.into_iter().chain(set_lease).chain(due.into_iter().map(Command::Timeout));
        join_all(commands.map(decide).collect::<Vec<_>>()).await;
    }
}
