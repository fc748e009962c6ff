//! `upgrade`, and versions in words.

use anyhow::Result;
use marchland_proto::v1;

use super::session::Session;
use crate::cli::UpgradeStep;

impl Session {
    pub async fn upgrade(&self, step: Option<UpgradeStep>) -> Result<()> {
        let upgrade = match step {
            None => self.client.status().await?.upgrade,
            Some(UpgradeStep::Finalize) => self.client.finalize_upgrade(Default::default()).await?.upgrade,
        };
        self.print(&upgrade, |upgrade| {
            let Some(upgrade) = upgrade else { return "This coordinator runs Marchland 0.1.0.".into() };
            unfinished(upgrade).unwrap_or_else(|| {
                let game = upgrade.game_versions.last().map(|it| format!(" and version {it} of the game"));
                format!(
                    "The cluster is finalized at cluster version {}{}.",
                    upgrade.cluster_version,
                    game.unwrap_or_default()
                )
            })
        })
    }
}

/// What finalizing would change, if anything.
pub fn unfinished(upgrade: &v1::Upgrade) -> Option<String> {
    let mut lines = Vec::new();
    if let [oldest, .., newest] = upgrade.game_versions[..] {
        lines.push(format!(
            "Versions {oldest} to {newest} of the game may run, until `marchland upgrade finalize`."
        ));
    }
    if !upgrade.waiting_features.is_empty() {
        let version = upgrade.cluster_version;
        lines.push(format!(
            "The cluster is at cluster version {version}. These wait for `marchland upgrade finalize`:"
        ));
        lines.extend(upgrade.waiting_features.iter().map(|feature| format!("  - {feature}")));
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}

pub fn release(build: Option<&v1::Build>) -> String {
    build.map_or("?".into(), |build| build.release.clone())
}

pub fn game(build: Option<&v1::Build>) -> String {
    build.and_then(|build| build.game_version).map_or("?".into(), |version| version.to_string())
}
