//! `GetStatus`, and what it finds wrong.

use std::time::Duration;

use itertools::Itertools;
use marchland_proto::v1;
use marchland_shared::{
    atlas::{Atlas, NodeState},
    protocol::directory::LEASE,
};

use super::{Api, present};
use crate::{cluster::lags, store::Store};

/// The status is most needed when there is no quorum, so it waits only about one election for it.
const STATUS_PATIENCE: Duration = Duration::from_millis(1500);
/// A coordinator that is this many entries behind is some seconds behind a busy cluster.
const FAR_BEHIND: u64 = 10_000;

impl Api {
    pub(super) async fn status(&self) -> v1::GetStatusResponse {
        let (services, processes) = (&self.services, &self.services.processes);
        let stale = !matches!(services.env.timeout(STATUS_PATIENCE, self.catch_up()).await, Some(Ok(())));
        let roster = services.mirror.read().roster.clone();
        let (members, leased) =
            tokio::join!(processes.describe_coordinators(), processes.describe_nodes(&roster));
        let (directory, store) =
            (services.groups.directory.status().clone(), services.groups.store.status().clone());
        let lags = lags(&members);
        let coordinators = directory.members.current.iter().map(|(id, member)| v1::Coordinator {
            id: id.0,
            address: member.address.to_string(),
            directory_leader: directory.leader == Some(*id),
            store_leader: store.leader == Some(*id),
            build: members.get(id).map(present::build),
            joining: !member.votes || !store.members.voters().any(|voter| voter == *id),
            reachable: members.contains_key(id),
            lag: lags.get(id).copied(),
        });
        let atlas = services.mirror.read();
        let nodes = roster.nodes.values().map(|node| v1::Node {
            build: leased.get(&node.who.id).map(present::build),
            runners: leased.get(&node.who.id).and_then(|it| it.runners).unwrap_or(0),
            name: node.who.name.clone(),
            address: node.who.address.to_string(),
            play_address: node.play.as_ref().map(ToString::to_string).unwrap_or_default(),
            state: match node.state {
                NodeState::Active => v1::NodeState::Active,
                NodeState::Cordoned => v1::NodeState::Cordoned,
                NodeState::Draining => v1::NodeState::Draining,
            }
            .into(),
            region_count: atlas.regions_on(node.who.id).count() as u32,
        });
        let lost_nodes = roster.lost().iter().map(|lost| v1::LostNode {
            name: lost.who.name.clone(),
            address: lost.who.address.to_string(),
            region_count: lost.regions,
        });
        let status = v1::GetStatusResponse {
            coordinators: coordinators.collect(),
            nodes: nodes.sorted_by(|a, b| a.name.cmp(&b.name)).collect(),
            lost_nodes: lost_nodes.collect(),
            cluster_id: atlas.roster.cluster.map(|cluster| cluster.id.to_string()).unwrap_or_default(),
            section_size: atlas.roster.cluster.map_or(0, |cluster| cluster.section_size.chunks().into()),
            upgrade: Some(present::upgrade(&roster)),
            database: matches!(services.store, Store::External(_))
                .then(|| v1::Database { trouble: services.store.trouble().unwrap_or_default() }),
            stale,
            quarantined_regions: atlas
                .regions()
                .values()
                .filter(|it| it.quarantined)
                .map(|it| it.id.0)
                .collect(),
            lease_seconds: roster.lease.unwrap_or(LEASE).as_secs_f64(),
            last_backup_unix_millis: roster.backed_up_at.unwrap_or(0).cast_signed(),
            problems: Vec::new(),
        };
        v1::GetStatusResponse { problems: problems(&status, &atlas), ..status }
    }
}

/// What stops the world comes first.
fn problems(status: &v1::GetStatusResponse, atlas: &Atlas) -> Vec<String> {
    let mut found = Vec::new();
    if status.stale {
        found.push("there is no quorum within reach of this coordinator".into());
    } else if !status.coordinators.iter().any(|it| it.store_leader) {
        found.push("the store has no leader".into());
    }
    if let Some(database) = status.database.as_ref().filter(|it| !it.trouble.is_empty()) {
        found.push(format!("this coordinator cannot use the database: {}", database.trouble));
    }
    match atlas.regions().values().filter(|region| region.node.is_none()).count() {
        _ if status.nodes.is_empty() => found.push("no node is running".into()),
        0 => {}
        waiting => found.push(format!("no node takes regions, and {waiting} wait for one")),
    }
    for it in &status.coordinators {
        match it.lag {
            _ if !it.reachable => found.push(format!("coordinator {} does not answer", it.id)),
            Some(lag @ FAR_BEHIND..) => found.push(format!("coordinator {} is {lag} entries behind", it.id)),
            _ => {}
        }
    }
    found.extend(status.lost_nodes.iter().map(|it| format!("node {} is lost", it.name)));
    let silent = status.nodes.iter().filter(|it| it.build.is_none());
    found.extend(silent.map(|it| format!("node {} does not answer", it.name)));
    found.extend(status.quarantined_regions.iter().map(|id| format!("region {id} is quarantined")));
    found
}
