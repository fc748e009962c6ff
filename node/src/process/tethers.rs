//! A call that stays open at each coordinator. When this process dies they all close, and nobody need wait for its lease.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use marchland_shared::{
    env::Env,
    model::NodeId,
    net::{Address, Coordinators, Peers},
    protocol::{
        Fault,
        directory::{TETHER_WAIT, Tether},
    },
};

const LOOK_FOR_COORDINATORS_EVERY: Duration = Duration::from_secs(1);
/// Coordinators give a tether that has broken 100 ms to return, so for twice that it is tried often.
const SOON: Duration = Duration::from_millis(10);
const TRIES_SOON: u32 = 20;
const LATER: Duration = Duration::from_millis(500);
/// A call that fails after this long had reached its coordinator.
const HELD: Duration = Duration::from_millis(50);

pub struct Tethers {
    peers: Peers,
    node: NodeId,
    /// When a tether last broke, in milliseconds since 1970.
    broke_at: AtomicU64,
}

impl Tethers {
    /// Keeps them open until the scope of `env` ends.
    pub fn start(env: &Env, peers: Peers, coordinators: Arc<Coordinators>, node: NodeId) -> Arc<Self> {
        let this = Arc::new(Self { peers, node, broke_at: AtomicU64::new(0) });
        env.spawn(this.clone().hold_all(env.clone(), coordinators));
        this
    }

    /// Whether a coordinator may have died since this many milliseconds after 1970. For traces only.
    pub fn broke_since(&self, time: u64) -> bool {
        self.broke_at.load(Ordering::Relaxed) >= time
    }

    async fn hold_all(self: Arc<Self>, env: Env, coordinators: Arc<Coordinators>) {
        let mut held = BTreeMap::new();
        loop {
            let known = coordinators.known();
            held.retain(|address, _| known.contains(address));
            for address in known {
                held.entry(address.clone()).or_insert_with(|| {
                    let (env, scope) = env.scope();
                    env.spawn_urgent(self.clone().hold(env.clone(), address));
                    scope
                });
            }
            env.sleep(LOOK_FOR_COORDINATORS_EVERY).await;
        }
    }

    async fn hold(self: Arc<Self>, env: Env, coordinator: Address) {
        let mut failures = 0_u32;
        loop {
            let sent = env.now();
            let result = self.peers.call(&coordinator, &Tether(self.node), TETHER_WAIT * 2).await;
            if env.now() - sent < HELD {
                failures = failures.saturating_add(1);
                env.sleep(if failures < TRIES_SOON { SOON } else { LATER }).await;
                continue;
            }
            failures = 0;
            if let Err(Fault::Unreachable(_)) = result {
                self.broke_at.store(env.wall_clock(), Ordering::Relaxed);
            }
        }
    }
}
