//! The directory's leader evens out the nodes' tick load.
//!
//! Its moves are orders like an operator's. The directory remembers each order for 10 minutes, and that
//! is a region's cooldown, whoever leads.

mod scales;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use marchland_shared::{
    atlas::NodeState,
    model::{Fingerprint, NodeId, RegionId, Request, RequestId},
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
        let (Some(readings), Ok(settled)) = (
            read(&parts).await,
            parts.directory.peek(|view| Ok(view.machine.directory.moved_by_order())).await,
        ) else {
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

/// `None` unless this is the leader and no node is draining. One that does not answer is left alone.
async fn read(parts: &Parts) -> Option<BTreeMap<NodeId, Reading>> {
    if !parts.directory.status().leads || parts.mirror.read().roster.any(NodeState::Draining) {
        return None;
    }
    let surveyed = parts.survey(false).await.into_iter().filter(|(node, _)| node.state == NodeState::Active);
    Some(
        surveyed
            .map(|(node, it)| (node.who.id, Reading { runners: it.runners.max(1), busy: it.busy }))
            .collect(),
    )
}

async fn relocate(parts: &Parts, region: RegionId, node: NodeId) -> Option<()> {
    let (name, bytes) =
        (parts.mirror.read().roster.nodes.get(&node)?.who.name.clone(), parts.env.random().to_be_bytes());
    let request = Request { id: RequestId::from_bytes(bytes), fingerprint: Fingerprint::from_bytes(bytes) };
    let command = Command::Order(request, Order::Move(region, name.clone()));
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
