//! The directory's leader evens out the nodes' tick load.
//!
//! Its moves are orders like an operator's. The directory remembers each order for 10 minutes, and that
//! is a region's cooldown, whoever leads, unless a node joins meanwhile.

mod balancer;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use marchland_shared::{
    atlas::{Atlas, NodeState},
    metrics::Counter,
    model::{NodeId, RegionId, Request},
    protocol::directory::{Command, Order, Reply},
};

use self::balancer::{Balancer, Reading};
use crate::cluster::{Groups, Processes};

const READ_EVERY: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(50);
/// The directory cancels a move after this long.
const MOVE_LIMIT: Duration = Duration::from_secs(10);

/// How long a region that is near another is passed over, before it is looked at again.
const PASSED_OVER: Duration = Duration::from_secs(60);

/// `moved` counts the regions that it moves.
pub async fn run(groups: Groups, processes: Processes, moved: Counter) {
    let (mut balancer, mut last) = (Balancer::default(), groups.env.now());
    let (mut near_others, mut newest) = (BTreeMap::new(), None);
    loop {
        groups.env.sleep(READ_EVERY).await;
        let Some((readings, mut settled)) = read(&groups, &processes).await else {
            (balancer, newest) = (Balancer::default(), None);
            continue;
        };
        if let joined @ Some(_) = readings.keys().next_back().copied().filter(|node| Some(*node) > newest) {
            newest = joined;
            balancer.hurry();
        }
        let now = groups.env.now();
        near_others.retain(|_, since| now - *since < PASSED_OVER);
        settled.extend(near_others.keys());
        for (region, node) in balancer.weigh(&readings, now - std::mem::replace(&mut last, now), &settled) {
            if may_merge_soon(&groups.mirror.read(), region) {
                near_others.insert(region, now);
                continue;
            }
            if groups.env.timeout(MOVE_LIMIT, relocate(&groups, region, node)).await.flatten().is_none() {
                break;
            }
            moved.inc();
        }
    }
}

/// Such a region is not moved, because the merge would only bring it back.
fn may_merge_soon(atlas: &Atlas, region: RegionId) -> bool {
    atlas.regions().get(&region).is_some_and(|region| atlas.has_neighbour(region))
}

/// Each node's load, and the regions that must stay where they are. A node that does not answer is left out. `None`
/// unless this is the leader and no node is draining.
async fn read(
    groups: &Groups,
    processes: &Processes,
) -> Option<(BTreeMap<NodeId, Reading>, BTreeSet<RegionId>)> {
    if !groups.directory.status().leads || groups.mirror.read().roster.any(NodeState::Draining) {
        return None;
    }
    let reports = processes
        .node_reports(&Default::default())
        .await
        .into_iter()
        .filter(|(node, _)| node.state == NodeState::Active);
    let readings =
        reports.map(|(node, it)| (node.who.id, Reading { runners: it.runners.max(1), busy: it.busy }));
    let settled = groups.directory.peek(|view| Ok(view.machine.directory.held_in_place())).await.ok()?;
    Some((readings.collect(), settled))
}

async fn relocate(groups: &Groups, region: RegionId, node: NodeId) -> Option<()> {
    let name = groups.mirror.read().roster.nodes.get(&node)?.who.name.clone();
    let command = Command::Order(Request::random(groups.env.random()), Order::Move(region, name.clone()));
    loop {
        match groups.directory.decide(&command).await.ok()? {
            Reply::Pending => groups.env.sleep(POLL).await,
            Reply::Done => break,
            _ => return None,
        }
    }
    tracing::info!(%region, node = name, "moved a region to even out the load");

    Some(())
}
