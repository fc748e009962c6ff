//! What a coordinator does before it exits, so that stopping everything loses nothing, in whatever order.

use std::time::Duration;

use marchland_shared::atlas::{NodeState, Roster};

use super::{Groups, Processes};

/// How long it waits to hear of others that were signalled at the same moment.
const NOTICE: Duration = Duration::from_millis(200);
/// How long it waits for nodes to finish draining, since they cannot commit without it.
const DRAIN_LIMIT: Duration = Duration::from_secs(20);

/// Lets draining nodes finish, and hands over both leaderships. If no quorum would be left, every node drains first:
/// without one it could save nothing, should it be stopped next.
pub async fn retire(groups: &Groups, processes: &Processes) {
    let Groups { env, mirror, directory, store, retiring, .. } = groups;
    retiring.cancel();
    if !mirror.read().roster.nodes.is_empty() && directory.status().leader.is_some() {
        env.sleep(NOTICE).await;
        let drained = async {
            let asked = if leaves_a_quorum(groups, processes).await {
                Vec::new()
            } else {
                processes.stand_nodes_down().await
            };
            let is_over = |roster: &Roster| {
                !roster.any(NodeState::Draining) && asked.iter().all(|node| roster.state(*node).is_none())
            };
            mirror.wait_for_roster(|roster| is_over(roster).then_some(())).await;
        };
        tokio::select! {
            biased;
            _ = env.timeout(DRAIN_LIMIT, drained) => {}
            () = directory.leaderless_for(Duration::from_secs(2)) => {}
        }
    }
    tokio::join!(directory.step_down(), store.step_down());
}

async fn leaves_a_quorum(groups: &Groups, processes: &Processes) -> bool {
    let described = processes.describe_coordinators().await;
    let members = groups.directory.status().members.clone();
    let staying = members.voters().filter(|id| described.get(id).is_some_and(|it| !it.is_retiring));
    2 * staying.count() > members.voters().count()
}
