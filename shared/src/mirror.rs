//! A process's live copy of the [`Atlas`], which tasks read and wait on.

use std::collections::{BTreeSet, VecDeque};

use itertools::Itertools;
use minicbor::{Decode, Encode};
use parking_lot::{RwLock, RwLockReadGuard};
use tokio::sync::watch;

use crate::{
    atlas::{Atlas, Change, Roster},
    model::{ClusterVersion, DirectoryIndex, RegionId, Revision},
    wire::Shared,
};

/// The changes that a process remembers may hold this many sections between them.
const HISTORY_SECTIONS: usize = 1 << 18;

/// What brings a copy up to date.
#[derive(Clone, Debug, Encode, Decode)]
#[expect(clippy::large_enum_variant, reason = "it is passed once, and never kept")]
pub enum Update {
    #[n(0)]
    Snapshot(#[n(0)] Change),
    #[n(1)]
    Changes(#[n(0)] Vec<Shared<Change>>),
}

#[derive(Default)]
pub struct Mirror {
    atlas: RwLock<Atlas>,
    /// Locked after `atlas`.
    history: RwLock<History>,
    changed: watch::Sender<()>,
    /// Apart from `changed`, so that the many calls that only watch a node's lease seldom wake.
    roster_changed: watch::Sender<()>,
}

#[derive(Default)]
struct History {
    /// Every change after this point is in `changes`.
    floor: (DirectoryIndex, Revision),
    changes: VecDeque<Shared<Change>>,
    weight: usize,
}

fn weight(change: &Change) -> usize {
    let published =
        change.published.as_ref().map_or(0, |it| crate::model::size_of_map(&it.globals.values) / 32);
    // A coordinator keeps each edited region whole too. That shares with the next all but the columns that were edited.
    let unshared = change.upserted.iter().map(|region| {
        let edits = change.edits().iter().filter(|edit| edit.region.id == region.id);
        let columns = edits.flat_map(|edit| &edit.sections).map(|(pos, _)| pos.x).dedup();
        region.sections.len().isqrt() + columns.map(|x| region.sections.column_len(x)).sum::<usize>()
    });
    let edits = change.edits().iter().map(|edit| edit.sections.len());
    32 + published
        + change.new_regions().map(|it| it.sections.len()).chain(edits).chain(unshared).sum::<usize>()
}

impl History {
    fn remember(&mut self, change: Shared<Change>) {
        self.weight += weight(&change);
        self.changes.push_back(change);
        while self.weight > HISTORY_SECTIONS
            && let Some(oldest) = self.changes.pop_front()
        {
            self.weight -= weight(&oldest);
            self.floor = (oldest.index, oldest.revision);
        }
    }
}

impl Mirror {
    pub fn read(&self) -> RwLockReadGuard<'_, Atlas> {
        self.atlas.read()
    }

    /// Ignores whatever it has already seen, so a copy never goes back in time.
    pub fn update(&self, update: Update) {
        let mut atlas = self.atlas.write();
        let (before, mut roster_changed) = (atlas.index, false);
        match update {
            Update::Snapshot(snapshot) if snapshot.index > before => {
                *atlas = Atlas::default();
                atlas.apply(&snapshot);
                *self.history.write() =
                    History { floor: (atlas.index, atlas.revision), ..History::default() };
                roster_changed = true;
            }
            Update::Snapshot(_) => {}
            Update::Changes(changes) => {
                for change in changes.into_iter().filter(|change| change.index > before) {
                    atlas.apply(&change);
                    roster_changed |= change.roster.is_some();
                    let mut history = self.history.write();
                    if history.changes.is_empty() && change.cause.is_none() {
                        // A cluster's revisions begin anywhere, and those before its first are another's.
                        history.floor.1 = change.revision;
                    }
                    history.remember(change);
                }
            }
        }
        let changed = atlas.index > before;
        drop(atlas);
        if changed {
            self.notify(roster_changed);
        }
    }

    pub fn publish(&self, change: Change) {
        self.update(Update::Changes(vec![Shared::new(change)]));
    }

    fn notify(&self, roster_changed: bool) {
        self.changed.send_replace(());
        if roster_changed {
            self.roster_changed.send_replace(());
        }
    }

    /// What a node's copy that is at `index` lacks, in a form that every node of the cluster reads.
    pub fn since_index(&self, index: DirectoryIndex) -> Update {
        let Update::Changes(changes) = self.since(|at, _| at > index) else {
            return Update::Snapshot(self.read().snapshot());
        };
        let atlas = self.read();
        let whole = changes.iter().flat_map(|change| &change.upserted).map(|region| region.sections.len());
        let form = match atlas.roster.version() >= ClusterVersion::SECOND {
            true => Change::with_edits,
            false if whole.sum::<usize>() > HISTORY_SECTIONS => return Update::Snapshot(atlas.snapshot()),
            false => Change::with_whole_regions,
        };
        Update::Changes(changes.iter().map(|change| Shared::new(form(change))).collect())
    }

    /// Shows the atlas and the regions that have changed after `index`, unless that is forgotten, and brings `index` up to date.
    pub fn read_changes<T>(
        &self,
        index: &mut DirectoryIndex,
        read: impl FnOnce(&Atlas, Option<BTreeSet<RegionId>>) -> T,
    ) -> T {
        let (atlas, history) = (self.atlas.read(), self.history.read());
        let seen = std::mem::replace(index, atlas.index);
        let changes = history.changes.iter().rev().take_while(|change| change.index > seen);
        let ids = changes.flat_map(|change| change.regions());
        read(&atlas, (history.floor.0 <= seen).then(|| ids.collect()))
    }

    /// What a watcher that has seen `revision` lacks.
    pub fn since_revision(&self, revision: Revision) -> Update {
        self.since(|_, at| at > revision)
    }

    fn since(&self, is_new: impl Fn(DirectoryIndex, Revision) -> bool) -> Update {
        let (atlas, history) = (self.atlas.read(), self.history.read());
        if is_new(history.floor.0, history.floor.1) {
            return Update::Snapshot(atlas.snapshot());
        }
        let first = history.changes.partition_point(|change| !is_new(change.index, change.revision));
        Update::Changes(history.changes.range(first..).cloned().collect())
    }

    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    pub fn subscribe_to_roster(&self) -> watch::Receiver<()> {
        self.roster_changed.subscribe()
    }

    /// Waits until `found` gives something. The caller sets the deadline.
    pub async fn wait<T>(&self, found: impl FnMut(&Atlas) -> Option<T>) -> T {
        self.wait_on(&self.changed, found).await
    }

    pub async fn wait_for_roster<T>(&self, mut found: impl FnMut(&Roster) -> Option<T>) -> T {
        self.wait_on(&self.roster_changed, |atlas| found(&atlas.roster)).await
    }

    async fn wait_on<T>(&self, signal: &watch::Sender<()>, mut found: impl FnMut(&Atlas) -> Option<T>) -> T {
        let mut changes = signal.subscribe();
        loop {
            if let Some(value) = found(&self.read()) {
                return value;
            }
            changes.changed().await.expect("the mirror holds the sender");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_follower_gets_what_it_lacks_or_a_snapshot_once_that_is_forgotten() {
        let mirror = Mirror::default();
        for n in 1..=10_000 {
            mirror.publish(Change {
                index: DirectoryIndex(n * 2),
                revision: Revision(n),
                ..Change::default()
            });
        }
        let Update::Changes(changes) = mirror.since_revision(Revision(9_998)) else { panic!("a snapshot") };
        assert_eq!(changes.iter().map(|change| change.revision.0).collect::<Vec<_>>(), [9_999, 10_000]);
        assert!(
            matches!(mirror.since_revision(Revision(5)), Update::Snapshot(all) if all.revision.0 == 10_000)
        );
    }

    #[test]
    fn a_snapshot_from_a_coordinator_that_lags_is_ignored() {
        let mirror = Mirror::default();
        for index in [9, 4] {
            mirror.update(Update::Snapshot(Change { index: DirectoryIndex(index), ..Change::default() }));
        }
        assert_eq!(mirror.read().index, DirectoryIndex(9));
    }
}
