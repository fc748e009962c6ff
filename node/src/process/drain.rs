//! Stopping without losing anything.

use std::time::Duration;

use futures::future::join_all;
use marchland_shared::{
    atlas::{Atlas, NodeState},
    protocol::{Describe, directory::Command},
};

use super::{incarnation::Incarnation, services::Process};
use crate::supervisor::Supervisor;

/// After this, whatever is left fails over.
pub const DRAIN_LIMIT: Duration = Duration::from_secs(25);
/// How long to wait for the handoffs begun here, before leaving them to the sweeper.
const HANDOFF_LIMIT: Duration = Duration::from_secs(2);
/// A node with nothing to save does not wait longer for coordinators that may be gone.
const COURTESY: Duration = Duration::from_secs(1);

pub async fn drain(node: &Incarnation) {
    let process = &node.process;
    let moved = async {
        process.coordinators.call_until_answered(&Command::Drain(node.id), |_| ()).await;
        let over = |atlas: &Atlas| {
            let nowhere = !atlas.roster.any(NodeState::Active);
            let draining = atlas.roster.state(node.id) == Some(NodeState::Draining);
            (draining && (nowhere || atlas.regions_on(node.id).next().is_none())).then_some(())
        };
        process.mirror.wait(over).await;
    };
    // With no quorum there is nowhere to move to either, and our lease shows that.
    let cut_off = async {
        node.env.sleep(COURTESY).await;
        let has_regions = || {
            !node.supervisor.lock().is_idle() || process.mirror.read().regions_on(node.id).next().is_some()
        };
        while node.runners.is_leased() && has_regions() {
            node.env.sleep(COURTESY / 10).await;
        }
    };
    tokio::select! {
        biased;
        () = moved => {}
        () = cut_off => {}
    }

    // Regions that are still here go on taking in handoffs, while they begin no more of their own.
    node.runners.halt();
    if node.env.timeout(HANDOFF_LIMIT, node.handoff_driver.idle()).await.is_none() {
        node.handoff_driver.recall();
        node.env.timeout(COURTESY, node.handoff_driver.idle()).await;
    }
    let mut converged = node.converged.subscribe();
    node.tell_supervisor(Supervisor::close);
    while node.supervisor.lock().holds_land() && converged.changed().await.is_ok() {}
    // The global region has nothing to lose but the last second.
    node.env
        .timeout(COURTESY, async {
            while !node.supervisor.lock().is_idle() && converged.changed().await.is_ok() {}
        })
        .await;
    if process.mirror.read().roster.any(NodeState::Active) {
        node.env.timeout(HANDOFF_LIMIT, node.handoff_driver.idle()).await;
    }
    leave(node).await;
}

/// Saves the wait for the lease to expire.
pub async fn leave(node: &Incarnation) {
    node.env
        .timeout(COURTESY, node.process.coordinators.call_until_answered(&Command::Leave(node.id), |_| ()))
        .await;
}

/// Returns once no coordinator says that it is stopping. A node that joined before then would be given regions, and
/// could not save them.
pub async fn outlast_retiring_coordinators(process: &Process) {
    let is_retiring = async |address| {
        process
            .peers
            .call(&address, &Describe, COURTESY)
            .await
            .is_ok_and(|(description, _)| description.is_retiring)
    };
    while join_all(process.coordinators.known().into_iter().map(is_retiring).collect::<Vec<_>>())
        .await
        .contains(&true)
    {
        process.env.sleep(COURTESY / 10).await;
    }
}
