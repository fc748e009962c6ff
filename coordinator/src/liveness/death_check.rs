//! Finding out whether a node whose tether has broken is dead.
//!
//! It is, if its port does not answer for it, and no coordinator within reach has a tether from it a moment later.
//! Either alone proves nothing: a connection may be reset, and a proxy in front of the port may restart.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, future::join_all};
use marchland_shared::{
    model::{BootId, NodeId},
    net::{Address, Peers},
    protocol::{Describe, Fault},
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::{Evidence, IsTethered, Leases, Tethers};
use crate::cluster::{Groups, Processes};

/// How long a node has to connect again.
const GRACE: Duration = Duration::from_millis(100);
/// A coordinator that takes longer to answer is out of reach.
const COORDINATOR_LIMIT: Duration = Duration::from_millis(100);
/// A port that takes longer may be a frozen node's, which is left to its lease.
const PORT_LIMIT: Duration = Duration::from_secs(1);
/// A renewal that was on its way when the node died voids the first round.
const ROUNDS: usize = 2;
const AT_ONCE: usize = 256;

pub struct DeathCheck {
    pub groups: Groups,
    pub peers: Peers,
    pub processes: Processes,
    pub tethers: Arc<Tethers>,
    pub leases: Leases,
}

impl DeathCheck {
    /// Every coordinator does this, since the leader may have died with the node.
    pub async fn run(self, broken: mpsc::Receiver<NodeId>) {
        ReceiverStream::new(broken).for_each_concurrent(AT_ONCE, |node| self.check(node)).await;
    }

    async fn check(&self, node: NodeId) {
        let Groups { env, directory, .. } = &self.groups;
        for _ in 0..ROUNDS {
            // Read before the evidence is, so that any later renewal voids the timeout.
            let lease = || directory.read(move |view| Ok(view.machine.directory.lease_of(node)));
            let Ok(Some((who, boot, timer))) = self.groups.retry(lease).await else { return };
            // The first call to the port may only find an old connection that has broken, so there are two.
            if self.tethers.has(node) || !self.is_gone_from(&who.address, boot).await {
                return;
            }
            env.sleep(GRACE).await;
            let (is_gone, is_tethered) =
                tokio::join!(self.is_gone_from(&who.address, boot), self.is_tethered(node));
            if !is_gone || is_tethered || self.leases.end(node, timer, Evidence::Death).await {
                return;
            }
        }
    }

    /// Whether a port refuses, or another process has it by now.
    async fn is_gone_from(&self, address: &Address, boot: BootId) -> bool {
        match self.peers.call(address, &Describe, PORT_LIMIT).await {
            Ok((description, _)) => description.boot != Some(boot),
            Err(fault) => matches!(fault, Fault::Unreachable(_)),
        }
    }

    /// A coordinator of the first release cannot tell, and so counts as having a tether.
    async fn is_tethered(&self, node: NodeId) -> bool {
        let ask = async |address: Address| match self
            .peers
            .call(&address, &IsTethered(node), COORDINATOR_LIMIT)
            .await
        {
            Ok((is_tethered, _)) => is_tethered,
            Err(fault) => matches!(fault, Fault::NotUnderstood(_)),
        };
        let others = self.processes.coordinators().into_iter().filter(|(id, _)| *id != self.groups.id);
        let answers = join_all(others.map(|(_, address)| ask(address)).collect::<Vec<_>>()).await;
        answers.contains(&true) || self.tethers.has(node)
    }
}
