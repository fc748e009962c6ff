//! Coordinators and nodes.

use anyhow::Result;
use marchland_proto::v1;

use super::{
    letters::printable,
    session::{Session, table, words},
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
            let nodes = match &status.nodes[..] {
                [] => "No node is running.".into(),
                nodes => table(
                    ["NODE", "ADDRESS", "STATE", "REGIONS", "MARCHLAND", "GAME", "PLAY"],
                    nodes.iter().map(node),
                ),
            };
            let mut parts = vec![coordinators(status), nodes];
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
        let done = format!("Drained node {name}. It is exiting.");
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
        [it.id.to_string(), it.address.clone(), upgrade::release(it.build.as_ref()), role.into()]
    };
    table(["COORDINATOR", "ADDRESS", "MARCHLAND", "ROLE"], status.coordinators.iter().map(row))
}
