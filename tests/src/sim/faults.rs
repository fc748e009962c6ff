//! What a seed may do to a cluster. Each fault ends by itself.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::OptionFuture};
use marchland_coordinator::Mishap;
use marchland_shared::protocol::{Method, directory::LEASE};

use super::{
    Cluster,
    network::{CLIENT, Fate, Packet},
};

use crate::ground::Panic;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// SIGTERM, and a start.
    Restart,
    Crash,
    /// A crash that closes no connection, as when a machine is switched off.
    Unplug,
    /// A node that is alive and well has its tethers broken, and its port refuses to say who it is.
    FalseDeath,
    CrashAll,
    /// A crash in the middle of a write, so that what was not synced is lost.
    PowerCut,
    Pause,
    DiskStall,
    Clock,
    Partition,
    OneWayCut,
    /// One process loses one kind of call, or its replies.
    MethodCut,
    /// Messages are dropped, doubled and late.
    BadWeather,
    Panic,
    /// Transactions conflict, and their results are lost.
    FlakyDatabase,
    DatabaseOutage,
    /// The standby falls behind, and then takes over.
    DatabaseFailover,
    /// An old copy answers for a while.
    StaleDatabase,
}

impl Fault {
    pub const ALL: [Self; 14] = [
        Self::Restart,
        Self::Crash,
        Self::Unplug,
        Self::FalseDeath,
        Self::CrashAll,
        Self::PowerCut,
        Self::Pause,
        Self::DiskStall,
        Self::Clock,
        Self::Partition,
        Self::OneWayCut,
        Self::MethodCut,
        Self::BadWeather,
        Self::Panic,
    ];

    pub const OF_DATABASES: [Self; 4] =
        [Self::FlakyDatabase, Self::DatabaseOutage, Self::DatabaseFailover, Self::StaleDatabase];

    pub async fn inflict(self, cluster: Arc<Cluster>) {
        let (api, net, all) = (&cluster.api, &cluster.net, cluster.processes());
        let any = |names: &[&'static str]| *api.pick(names).expect("a process");
        // From far less than a lease to well over one.
        let long = Duration::from_millis((api.number(1..100) * any_of(&cluster, [1, 10, 40, 80])) as u64);
        let (victim, coordinator) = (any(&all), any(cluster.coordinators()));
        tracing::warn!(victim, coordinator, ?long, "fault: {self:?}");
        let suffer = |mishap| {
            OptionFuture::from(cluster.database.as_ref().map(|it| it.suffer(mishap, long))).map(drop)
        };
        let _imposed = match self {
            Self::FlakyDatabase => return suffer(Mishap::Flaky).await,
            Self::DatabaseOutage => return suffer(Mishap::Outage).await,
            Self::DatabaseFailover => return suffer(Mishap::Failover).await,
            Self::StaleDatabase => return suffer(Mishap::StaleCopy).await,
            Self::Restart => return cluster.terminate(victim, long).await,
            Self::Crash => return cluster.kill(victim, long),
            Self::Unplug => return cluster.unplug(victim, long),
            Self::FalseDeath => {
                let node = any(cluster.nodes());
                net.reset(node);
                net.impose(move |it| match it.method {
                    Some(Method::Tether | Method::Describe) if [it.from, it.to].contains(&node) => {
                        Fate::Refuse
                    }
                    _ => Fate::Pass,
                })
            }
            Self::CrashAll => {
                return all.iter().for_each(|name| cluster.kill(name, long * api.number(0..3) as u32 / 2));
            }
            Self::PowerCut => return cluster.cut_power(coordinator, long),
            Self::Panic => {
                let how = *api.pick(&[Panic::Undoable, Panic::BeyondUndo]).expect("a way");
                return cluster.probe.lock().panic = Some((how, None));
            }
            Self::Pause => return cluster.machine(victim).iter().for_each(|it| it.pause(long)),
            Self::DiskStall => return cluster.machine(coordinator).iter().for_each(|it| it.stall_disk(long)),
            Self::Clock => {
                let Some(machine) = cluster.machine(victim) else { return };
                *cluster.probe.lock().wrong_clocks.entry(victim).or_default() += 1;
                machine
                    .set_clock(long * any_of(&cluster, [0, 0, 1]), any_of(&cluster, [0, 30, 90, 110, 300]));
                cluster.env.sleep(long).await;
                machine.set_clock(Duration::ZERO, 100);
                // Until then it may believe in a lease that it counted by the wrong clock.
                cluster.env.sleep(LEASE).await;
                cluster.probe.lock().wrong_clocks.entry(victim).and_modify(|faults| *faults -= 1);
                return;
            }
            Self::Partition => {
                let side: Vec<_> =
                    all.iter().copied().filter(|name| *name == victim || api.number(0..4) == 0).collect();
                net.cut(move |it| {
                    ![it.from, it.to].contains(&CLIENT) && side.contains(&it.from) != side.contains(&it.to)
                })
            }
            Self::OneWayCut => {
                let (other, kind) = (any(&all), api.number(0..3));
                net.cut(move |it| match kind {
                    0 => it.from == victim && it.to != CLIENT,
                    1 => it.to == victim && it.from != CLIENT,
                    _ => (it.from, it.to) == (victim, other),
                })
            }
            Self::MethodCut => {
                let methods = [
                    Method::Directory,
                    Method::Follow,
                    Method::Store,
                    Method::Load,
                    Method::Write,
                    Method::Place,
                ];
                let (method, replies) = (Some(any_of(&cluster, methods)), api.number(0..2) == 0);
                net.cut(move |it| {
                    [it.from, it.to].contains(&victim) && (it.method, it.is_reply) == (method, replies)
                })
            }
            Self::BadWeather => {
                let (api, odds) = (api.clone(), any_of(&cluster, [10, 30, 100]));
                net.impose(move |_: Packet| {
                    let late = || {
                        Duration::from_millis(
                            (api.number(1..100) * [1, 10, 60][api.number(0..3) as usize]) as u64,
                        )
                    };
                    match api.number(0..odds) {
                        0 => Fate::Drop,
                        1 => Fate::Delay(late()),
                        2 | 3 => Fate::Double(late()),
                        _ => Fate::Pass,
                    }
                })
            }
        };
        cluster.env.sleep(long).await;
    }
}

fn any_of<T: Copy, const N: usize>(cluster: &Cluster, choices: [T; N]) -> T {
    choices[cluster.env.random() as usize % N]
}
