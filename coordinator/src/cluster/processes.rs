//! Asking the cluster's other processes about themselves. Those that do not answer in time are left out.

use std::{collections::BTreeMap, time::Duration};

use futures::future::join_all;
use marchland_shared::{
    atlas::{Node, NodeRef, Roster},
    model::{BootId, CoordinatorId, NodeId},
    net::{Address, Peers},
    protocol::{
        Describe, Description, Fault,
        node::{GetNodeReport, NodeReport, StandDown},
    },
};

use super::Groups;

const ANSWER_LIMIT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Processes {
    groups: Groups,
    peers: Peers,
}

impl Processes {
    pub fn new(groups: Groups, peers: Peers) -> Self {
        Self { groups, peers }
    }

    /// Each node's load and what it holds back, and its recent teleports if those are asked for.
    pub async fn node_reports(&self, call: &GetNodeReport) -> Vec<(Node, NodeReport)> {
        let nodes: Vec<_> = self.groups.mirror.read().roster.nodes.values().cloned().collect();
        let ask = |node: Node| async move {
            let (report, _) = self.peers.call(&node.who.address, call, ANSWER_LIMIT).await.ok()?;
            Some((node, report))
        };
        let (reports, is_holder) = (join_all(nodes.into_iter().map(ask)).await, self.holder_check().await);
        reports.into_iter().flatten().filter(|(node, report)| is_holder(node.who.id, report.boot)).collect()
    }

    /// Returns the nodes that have agreed.
    pub async fn stand_nodes_down(&self) -> Vec<NodeId> {
        tracing::info!("no quorum will be left, so the nodes are told to save everything");
        let nodes: Vec<_> =
            self.groups.mirror.read().roster.nodes.values().map(|node| node.who.clone()).collect();
        let ask = |node: NodeRef| async move {
            self.peers.call(&node.address, &StandDown, ANSWER_LIMIT).await.ok().map(|_| node.id)
        };
        join_all(nodes.into_iter().map(ask)).await.into_iter().flatten().collect()
    }

    /// The members of either group.
    pub fn coordinators(&self) -> BTreeMap<CoordinatorId, Address> {
        let groups =
            [self.groups.store.status().members.clone(), self.groups.directory.status().members.clone()];
        groups
            .into_iter()
            .flat_map(|members| members.current)
            .map(|(id, member)| (id, member.address))
            .collect()
    }

    pub async fn describe_coordinators(&self) -> BTreeMap<CoordinatorId, Description> {
        let others = self.coordinators().into_iter().filter(|(id, _)| *id != self.groups.id).collect();
        let mut described = self.describe(others).await;
        described.insert(self.groups.id, self.groups.describe());
        described
    }

    pub async fn describe_nodes(&self, roster: &Roster) -> BTreeMap<NodeId, Description> {
        let nodes = roster.nodes.iter().map(|(id, node)| (*id, node.who.address.clone())).collect();
        let (mut described, is_holder) = (self.describe(nodes).await, self.holder_check().await);
        described.retain(|id, description| is_holder(*id, description.boot));
        described
    }

    /// Returns a check of whether an answer is from the holder of a node's lease. A lease outlasts a crash, and another
    /// process may have the address by then. The first release does not say who it is, and is believed.
    async fn holder_check(&self) -> impl Fn(NodeId, Option<BootId>) -> bool + use<> {
        let holders = self.groups.directory.peek(|view| Ok(view.machine.directory.lease_holders())).await;
        let holders = holders.unwrap_or_default();
        move |node, boot| boot.is_none_or(|boot| holders.get(&node) == Some(&boot))
    }

    async fn describe<K: Ord>(&self, processes: Vec<(K, Address)>) -> BTreeMap<K, Description> {
        let ask = |(key, address): (K, Address)| async move {
            match self.peers.call(&address, &Describe, ANSWER_LIMIT).await {
                Ok((description, _)) => Some((key, description)),
                Err(Fault::NotUnderstood(_)) => Some((key, Description::of_the_first_release())),
                Err(_) => None,
            }
        };
        join_all(processes.into_iter().map(ask)).await.into_iter().flatten().collect()
    }
}

/// How many entries each coordinator has yet to apply that another has, over both logs. The first release does not say.
pub fn lags(described: &BTreeMap<CoordinatorId, Description>) -> BTreeMap<CoordinatorId, u64> {
    let applied = || described.iter().filter_map(|(id, description)| Some((*id, description.applied?)));
    let furthest = [0, 1].map(|log| applied().map(|(_, applied)| applied[log]).max().unwrap_or(0));
    applied().map(|(id, [directory, store])| (id, furthest[0] - directory + furthest[1] - store)).collect()
}
