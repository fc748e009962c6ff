//! Which versions of the game may run, and finalizing an upgrade.

use marchland_shared::{
    model::{ClusterVersion, Manifest},
    protocol::directory::{Finalize, Reply},
    wire::Shared,
};

use super::Directory;

/// How many earlier versions of the game are remembered. Every process is sent their manifests.
const EARLIER_GAMES: usize = 4;

impl Directory {
    /// What keeps a node with this game from joining.
    pub(super) fn conflict(&self, game: &Manifest) -> Option<String> {
        let roster = &self.atlas.roster;
        let newest = roster.manifest.as_ref()?;
        let known = roster.games().find(|known| known.version == game.version).unwrap_or(newest);
        known.conflict(game).or_else(|| {
            // Nodes of the old version would go on writing it in the old way.
            let changed = known.first_changed_in(game).filter(|_| !self.leases.is_empty())?;
            Some(format!("this version changes {changed}; stop every node of the old version first"))
        })
    }

    /// Takes in the game of a node that joins. An operator who never finalizes just loses the oldest way back.
    pub(super) fn adopt_game(&mut self, game: Manifest) {
        let roster = self.roster();
        if roster.games().any(|known| known.version == game.version) {
            return;
        }
        let side_by_side = roster.version() >= ClusterVersion::SECOND;
        let (mut earlier, game) = (roster.earlier.take().unwrap_or_default(), Shared::new(game));
        if let Some(last) = roster.manifest.replace(game.clone())
            && side_by_side
            && last.is_only_added_to_by(&game)
        {
            earlier.push(last);
            roster.earlier = Some(earlier.split_off(earlier.len().saturating_sub(EARLIER_GAMES)));
        }
    }

    /// Raises the cluster's version and drops earlier versions of the game. Returns `Pending` if the nodes have
    /// changed since they were checked.
    pub(super) fn finalize(&mut self, Finalize { version, game, nodes }: &Finalize) -> Reply {
        let roster = &self.atlas.roster;
        if roster.manifest.as_ref().map(|newest| newest.version) != *game
            || roster.nodes.keys().any(|node| !nodes.contains(node))
        {
            return Reply::Pending;
        }
        let roster = self.roster();
        (roster.version, roster.earlier) = (roster.version.max(Some(*version)), None);
        Reply::Done
    }
}
