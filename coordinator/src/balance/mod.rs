//! The directory's leader evens out the nodes' tick load.
//!
//! Its moves are orders like an operator's. The directory remembers each order for 10 minutes, and that
//! is a region's cooldown, whoever leads.

mod scales;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use marchland_shared::{
    atlas::NodeState,
    model::{NodeId, RegionId, Request},
    protocol::directory::{Command, Order, Reply},
};

use self::scales::{Reading, Scales};
use crate::parts::Parts;

const READ_EVERY: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(50);
/// The directory cancels a move after this long.
const MOVE_LIMIT: Duration = Duration::from_secs(10);

pub async fn run(parts: Arc<Parts>) {
    let (mut scales, mut last) = (Scales::default(), parts.env.now());
    loop {
        parts.env.sleep(READ_EVERY).await;
        let Some((readings, settled)) = read(&parts).await else {
            scales = Scales::default();
            continue;
        };
        let now = parts.env.now();
        for (region, node) in scales.weigh(&readings, now - std::mem::replace(&mut last, now), &settled) {
            if parts.env.timeout(MOVE_LIMIT, relocate(&parts, region, node)).await.flatten().is_none() {
                break;
            }
        }
    }
}

/// With the regions that are cooling down. `None` unless this is the leader and no node is draining.
/// One that does not answer is left alone.
async fn read(parts: &Parts) -> Option<(BTreeMap<NodeId, Reading>, BTreeSet<RegionId>)> {
    if !parts.directory.status().leads || parts.mirror.read().roster.any(NodeState::Draining) {
        return None;
    }
    let surveyed = parts.survey(false).await.into_iter().filter(|(node, _)| node.state == NodeState::Active);
    let readings =
        surveyed.map(|(node, it)| (node.who.id, Reading { runners: it.runners.max(1), busy: it.busy }));
    let settled = parts.directory.peek(|view| Ok(view.machine.directory.moved_by_order())).await.ok()?;
    Some((readings.collect(), settled))
}

async fn relocate(parts: &Parts, region: RegionId, node: NodeId) -> Option<()> {
    let name = parts.mirror.read().roster.nodes.get(&node)?.who.name.clone();
    let command = Command::Order(Request::random(parts.env.random()), Order::Move(region, name.clone()));
    loop {
        match parts.directory.decide(&command).await.ok()? {
            Reply::Pending => parts.env.sleep(POLL).await,
            Reply::Done => break,
            _ => return None,
        }
    }
    tracing::info!(%region, node = name, "moved a region to even out the load");
    parts.metrics.rebalanced.inc();
    Some(())
}
