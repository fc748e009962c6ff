//! The history of ownership: that each section has one owner, and that reads are linearizable.
//!
//! Every answer names its revision, and revisions are in one order. So reads are linearizable if
//! each gives what a watcher saw at that revision, and none is older than a revision that anyone
//! had heard of before it began.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use futures::future::try_join_all;
use marchland_proto::v1::{self, watch_regions_response::Event};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{api::Api, requests};

/// A watch is dropped and taken up again elsewhere after this much silence.
const QUIET: Duration = Duration::from_millis(700);

/// The fewest revisions that must be watched, and reads made at them. With none, the check could not fail.
const FEWEST: usize = 3;

type Section = (String, i32, i32);
/// A region, its node and its epoch.
type Owner = (u64, String, u64);

fn owner(region: &v1::Region) -> Owner {
    (region.id, region.node.clone(), region.epoch)
}

fn sections(region: &v1::Region) -> impl Iterator<Item = Section> {
    region.active_sections.iter().chain(&region.other_sections).map(|at| (region.world.clone(), at.x, at.z))
}

/// A watcher's picture of the regions.
#[derive(Default)]
pub struct Map {
    pub regions: BTreeMap<u64, v1::Region>,
    /// 0 until the first snapshot is whole.
    pub revision: u64,
}

impl Map {
    /// Fails if a revision is skipped or repeated.
    pub fn apply(&mut self, response: v1::WatchRegionsResponse) -> Result<()> {
        match response.event {
            Some(Event::Snapshot(page)) => {
                self.regions.retain(|_, _| !page.first);
                self.regions.extend(page.regions.into_iter().map(|region| (region.id, region)));
                self.revision = 0;
            }
            Some(Event::Synced(_)) => self.revision = response.revision,
            Some(Event::Change(change)) => {
                ensure!(
                    response.revision == self.revision + 1,
                    "revision {} follows {}",
                    response.revision,
                    self.revision
                );
                self.regions.retain(|id, _| !change.removed.contains(id));
                self.regions.extend(change.upserted.into_iter().map(|region| (region.id, region)));
                change.edited.into_iter().try_for_each(|edit| self.edit(edit))?;
                self.revision = response.revision;
            }
            None => bail!("an empty event"),
        }
        Ok(())
    }

    fn edit(&mut self, v1::RegionEdit { region, now_active, now_other, lost }: v1::RegionEdit) -> Result<()> {
        let Some((old, new)) = region.and_then(|new| Some((self.regions.remove(&new.id)?, new))) else {
            bail!("a region is edited that the watcher does not have")
        };
        let is_named =
            |at: &v1::SectionPos| [&now_active, &now_other, &lost].iter().any(|list| list.contains(at));
        let edited = |old: Vec<v1::SectionPos>, added: &[v1::SectionPos]| {
            old.into_iter().filter(|at| !is_named(at)).chain(added.iter().copied()).collect()
        };
        let (active_sections, other_sections) =
            (edited(old.active_sections, &now_active), edited(old.other_sections, &now_other));
        self.regions.insert(new.id, v1::Region { active_sections, other_sections, ..new });
        Ok(())
    }

    fn owners(&self) -> Result<BTreeMap<Section, Owner>> {
        let mut owners = BTreeMap::new();
        for region in self.regions.values() {
            for section in sections(region) {
                if let Some(other) = owners.insert(section.clone(), owner(region)) {
                    bail!(
                        "at revision {}, {section:?} is in regions {} and {}",
                        self.revision,
                        other.0,
                        region.id
                    );
                }
            }
        }
        Ok(owners)
    }
}

#[derive(Default)]
pub struct History(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    latest: u64,
    /// The revisions that the watcher saw.
    watched: BTreeSet<u64>,
    /// Each section's owner from a revision on.
    changes: BTreeMap<(Section, u64), Option<Owner>>,
    reads: Vec<(Section, u64, Option<Owner>)>,
}

impl History {
    pub async fn run(&self, api: &Api, section: i32, over: &CancellationToken) -> Result<()> {
        let readers = try_join_all(api.each().map(|one| self.read(one, section / 16)));
        let both = async { tokio::try_join!(self.watch(api), readers).map(drop) };
        let enough = async {
            over.cancelled().await;
            api.eventually(|| async { self.check() }).await
        };
        tokio::select! {
        biased;
        result = both => result,
        result = enough => result,
        }
    }

    async fn watch(&self, api: &Api) -> Result<()> {
        let (mut map, mut before) = (Map::default(), BTreeMap::new());
        loop {
            let mut events = api
                .watch_regions(v1::WatchRegionsRequest {
                    after_revision: map.revision,
                    edits: api.number(0..2) == 1,
                })
                .await?;
            while let Some(Ok(Some(response))) = api.env.timeout(QUIET, events.message()).await {
                map.apply(response)?;
                if map.revision == 0 {
                    continue;
                }
                let (now, mut seen) = (map.owners()?, self.0.lock());
                for section in now.keys().chain(before.keys()).filter(|it| now.get(*it) != before.get(*it)) {
                    seen.changes.insert((section.clone(), map.revision), now.get(section).cloned());
                }
                seen.watched.insert(map.revision);
                seen.latest = seen.latest.max(map.revision);
                before = now;
            }
            api.pause(50).await;
        }
    }

    /// Stays with one coordinator, so that it also asks those that are cut off or deposed.
    async fn read(&self, api: Api, chunks: i32) -> Result<()> {
        loop {
            api.pause(200).await;
            let (x, z, floor) = (api.number(-14..14), api.number(-2..2), self.0.lock().latest);
            let asked = api.get_owner(requests::owner((x * chunks, z * chunks)));
            let Some(Ok(answer)) = api.env.timeout(QUIET * 8, asked).await else { continue };
            ensure!(
                answer.revision >= floor,
                "a read gave revision {} after {floor} was known",
                answer.revision
            );
            let mut seen = self.0.lock();
            seen.latest = seen.latest.max(answer.revision);
            seen.reads.push((("overworld".into(), x, z), answer.revision, answer.region.as_ref().map(owner)));
        }
    }

    pub fn check(&self) -> Result<()> {
        let seen = self.0.lock();
        let comparable: Vec<_> = seen.reads.iter().filter(|(_, at, _)| seen.watched.contains(at)).collect();
        let (revisions, reads) = (seen.watched.len(), comparable.len());
        ensure!(
            revisions >= FEWEST && reads >= FEWEST,
            "only {revisions} revisions and {reads} reads can be compared"
        );
        for (section, revision, read) in comparable {
            let mut changes = seen.changes.range((section.clone(), 0)..=(section.clone(), *revision));
            let watched = changes.next_back().and_then(|(_, owner)| owner.as_ref());
            ensure!(
                read.as_ref() == watched,
                "{section:?} at revision {revision}: read {read:?}, watched {watched:?}"
            );
        }
        Ok(())
    }
}
