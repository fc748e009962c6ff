//! Ending a node's lease, and telling the operator what that has cost.

use itertools::Itertools;
use marchland_shared::{
    metrics::Counter,
    model::NodeId,
    protocol::directory::{Command, LEASE, Reply, Timer},
};

use crate::cluster::Groups;

/// How many regions a warning names.
const NAMED_REGIONS: usize = 50;

#[derive(Clone, Copy)]
pub enum Evidence {
    /// The leader has seen no renewal for a whole lease.
    Silence,
    /// The node's connections have closed, and its port does not answer for it.
    Death,
}

#[derive(Clone)]
pub struct Leases {
    pub groups: Groups,
    /// Counts the leases that this coordinator ends.
    pub expiries: Counter,
}

impl Leases {
    /// Proposes a timeout of a node's lease, and returns whether that has ended it.
    pub async fn end(&self, node: NodeId, timer: Timer, evidence: Evidence) -> bool {
        let Groups { directory, mirror, .. } = &self.groups;
        let (who, regions, lease) = {
            let atlas = mirror.read();
            let regions: Vec<_> = atlas.regions_on(node).map(|region| region.id).collect();
            (
                atlas.roster.nodes.get(&node).map(|it| it.who.clone()),
                regions,
                atlas.roster.lease.unwrap_or(LEASE),
            )
        };
        let command = Command::Timeout(timer);
        let (reply, cause) = match evidence {
            Evidence::Silence => (directory.decide(&command).await, format!("it was silent for {lease:?}")),
            Evidence::Death => (directory.propose(&command).await, "its process has ended".into()),
        };
        let Some(who) = who.filter(|_| reply == Ok(Reply::Expired)) else { return false };
        self.expiries.inc();
        let more = if regions.len() > NAMED_REGIONS { ",..." } else { "" };
        tracing::warn!(
            node = who.name,
            address = %who.address,
            lease = %node,
            regions = format!("{}{more}", regions.iter().take(NAMED_REGIONS).join(",")),
            "node {} is lost: {cause}. Its lease is over, and its regions ({}) rewind to their last commits",
            who.name,
            regions.len(),
        );
        true
    }
}
