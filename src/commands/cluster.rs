//! Coordinators and nodes.

use anyhow::{Result, ensure};
use marchland_proto::v1;

use super::{
    connection::Refused,
    letters::printable,
    session::{Session, table, time, words},
    upgrade,
};
use crate::cli::MembersChange;

/// One coordinator cannot tell whether the others are down, or it alone is cut off from them.
pub const NO_QUORUM: &str = "There is no quorum within reach of this coordinator, so this may be out of date. \
    Ask the others: the world is paused only if none of them has one.";

impl Session {
    pub async fn status(&self) -> Result<()> {
        self.print(&self.client.status().await?, |status| {
            let node = |node: &v1::Node| {
                let state = words(node.state().as_str_name());
                [
                    node.name.clone(),
                    node.address.clone(),
                    state,
                    node.region_count.to_string(),
                    upgrade::release(node.build.as_ref()),
                    upgrade::game(node.build.as_ref()),
                    node.play_address.clone(),
                ]
            };
            let lost = |it: &v1::LostNode| [&it.name, &it.address, "lost", "-", "-", "-", ""].map(String::from);
let rows: Vec<_> = status.nodes.iter().map(node).chain(status.lost_nodes.iter().map(lost)).collect();
let mut parts = vec![coordinators(status)];
let header = ["NODE", "ADDRESS", "STATE", "REGIONS", "MARCHLAND", "GAME", "PLAY"];
parts.extend((!rows.is_empty()).then(|| table(header, rows)));
parts.extend(status.nodes.is_empty().then(|| "No node is running.".into()));
parts.extend(status.lost_nodes.iter().map(|v1::LostNode { name, region_count, .. }| {
    format!("Node {name} is lost, and its regions ({region_count}) rewound. If it will not come back, run `marchland forget {name}`.")
}));
parts.extend(u64::try_from(status.last_backup_unix_millis).ok().filter(|at| *at > 0).map(|at| format!("The last backup was saved at {}.", time(at))));
            parts.extend(status.quarantined_regions.iter().map(|id| {
                format!(
                    "Region {id} kept crashing and is quarantined; `marchland retry {id}` starts it again."
                )
            }));
            parts.extend(status.database.as_ref().map(|database| match &*database.trouble {
                "" => "The world is in a database.".into(),
                why => format!(
                    "This coordinator cannot use the database: {}. If no other can, the world is paused.",
                    printable(why)
                ),
            }));
            parts.extend(status.upgrade.as_ref().and_then(upgrade::unfinished));
            parts.extend(status.stale.then(|| NO_QUORUM.into()));
            parts.join("\n\n")
        })
    }

    pub async fn health(&self) -> Result<()> {
        let status = self.client.status().await?;
        ensure!(
            status.upgrade.is_some(),
            "this coordinator runs Marchland 0.1.0, which cannot tell; check --endpoint, or upgrade it"
        );
        let (problems, coordinators, nodes) =
            (status.problems, status.coordinators.len(), status.nodes.len());
        let report = serde_json::json!({ "healthy": problems.is_empty(), "problems": problems });
        if problems.is_empty() {
            return self.print(&report, |_| {
                format!("Healthy: every coordinator ({coordinators}) and every node ({nodes}) answers.")
            });
        }
        if self.json {
            self.print(&report, |_| String::new())?;
        }
        let message = format!("the cluster is not healthy: {}", printable(&problems.join("; ")));
        Err(Refused { reason: "UNHEALTHY".into(), message }.into())
    }

    pub async fn forget(&self, name: String) -> Result<()> {
        let done = format!("Node {name} is no longer listed as lost.");
        let forgotten = self.write(async |client, request_id| {
            client.forget_node(v1::ForgetNodeRequest { name, request_id }).await
        });
        self.print(&forgotten.await?, |_| done)
    }

    pub async fn members(&self, change: Option<MembersChange>) -> Result<()> {
        let Some(MembersChange::Remove { id }) = change else {
            let status = self.client.status().await?;
            return self.print(&serde_json::json!({ "coordinators": status.coordinators }), |_| {
                coordinators(&status)
            });
        };
        let removed = self.write(async |client, request_id| {
            client.remove_coordinator(v1::RemoveCoordinatorRequest { id: id.0, request_id }).await
        });
        self.print(&removed.await?, |_| format!("Removed coordinator {id} from the cluster."))
    }

    pub async fn drain(&self, name: String) -> Result<()> {
        let done = format!(
            "Drained node {name}. It is exiting.\nDocker and Kubernetes start it again. To take it away there, stop its container or scale down, which drains it too."
        );
        let drained = self.write(async |client, request_id| {
            client.drain_node(v1::DrainNodeRequest { name, request_id }).await
        });
        self.print(&drained.await?, |_| done)
    }

    pub async fn cordon(&self, name: String) -> Result<()> {
        let done = format!("Cordoned node {name}. It keeps its regions, and is given no new ones.");
        let cordoned = self.write(async |client, request_id| {
            client.cordon_node(v1::CordonNodeRequest { name, request_id }).await
        });
        self.print(&cordoned.await?, |_| done)
    }

    pub async fn uncordon(&self, name: String) -> Result<()> {
        let done = format!("Uncordoned node {name}. It can be given regions again.");
        let lifted = self.write(async |client, request_id| {
            client.uncordon_node(v1::UncordonNodeRequest { name, request_id }).await
        });
        self.print(&lifted.await?, |_| done)
    }
}

pub fn coordinators(status: &v1::GetStatusResponse) -> String {
    let row = |it: &v1::Coordinator| {
        let role = match (it.directory_leader, it.store_leader) {
            (true, true) => "leads directory and store",
            (true, false) => "leads directory",
            (false, true) => "leads store",
            (false, false) if it.joining => "joining",
            (false, false) => "-",
        };
        let state = match it.lag {
            // 0.1.0 does not say who answers it.
            _ if status.upgrade.is_none() => "?".into(),
            _ if !it.reachable => "unreachable".into(),
            Some(lag @ 1..) => format!("up, {lag} behind"),
            _ => "up".into(),
        };
        [it.id.to_string(), it.address.clone(), upgrade::release(it.build.as_ref()), state, role.into()]
    };
    table(["COORDINATOR", "ADDRESS", "MARCHLAND", "STATE", "ROLE"], status.coordinators.iter().map(row))
}
