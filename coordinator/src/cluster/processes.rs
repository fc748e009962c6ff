//! Asking the cluster's other processes about themselves. Those that do not answer in time are left out.

use std::{collections::BTreeMap, time::Duration};

use futures::future::join_all;
use marchland_shared::{
    atlas::{Node, Roster},
    model::{CoordinatorId, NodeId},
    net::{Address, Peers},
    protocol::{
        Describe, Description, Fault,
        node::{GetNodeReport, NodeReport},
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

    /// Each node's load and what it holds back, and its recent teleports if `teleports` is set.
    pub async fn node_reports(&self, teleports: bool) -> Vec<(Node, NodeReport)> {
        let nodes: Vec<_> = self.groups.mirror.read().roster.nodes.values().cloned().collect();
        let ask = |node: Node| async move {
            let (report, _) =
                self.peers.call(&node.who.address, &GetNodeReport { teleports }, ANSWER_LIMIT).await.ok()?;
            Some((node, report))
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
        described.insert(self.groups.id, Description::of_this_process(None));
        described
    }

    pub async fn describe_nodes(&self, roster: &Roster) -> BTreeMap<NodeId, Description> {
        self.describe(roster.nodes.iter().map(|(id, node)| (*id, node.who.address.clone())).collect()).await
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
