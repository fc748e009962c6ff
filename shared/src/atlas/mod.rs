//! Who owns what: the part of the directory that every process keeps a copy of.

mod change;
mod grants;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use itertools::Itertools;
use minicbor::{Decode, Encode};

pub use self::{
    change::{Change, RegionEdit},
    grants::{Grant, GrantChanges, Grants},
};
use crate::{
    model::{
        Address, ClusterId, ClusterVersion, DirectoryIndex, Epoch, Globals, Manifest, MoveId, NodeId, Owner,
        RegionId, Revision, Section, SectionPos, SectionSize, StoreIndex, WorldName,
    },
    wire::Shared,
};

/// How far a region's land extends around each active section.
pub const BUFFER_RADIUS: i32 = 1;

/// Active sections this close are in one region: two buffers, and one section between them.
pub const LINK: i32 = 2 * BUFFER_RADIUS + 1;

/// What is fixed when a cluster is created.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Cluster {
    #[n(0)]
    pub id: ClusterId,
    #[n(1)]
    pub section_size: SectionSize,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct NodeRef {
    #[n(0)]
    pub id: NodeId,
    #[n(1)]
    pub name: String,
    #[n(2)]
    pub address: Address,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum NodeState {
    /// The only state in which it is given regions.
    #[n(0)]
    Active,
    #[n(1)]
    Cordoned,
    #[n(2)]
    Draining,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Node {
    #[n(0)]
    pub who: NodeRef,
    #[n(1)]
    pub state: NodeState,
    /// Where players reach it, if they can.
    #[n(2)]
    pub play: Option<Address>,
}

/// A node whose lease ended without its leaving, and that has not come back.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct LostNode {
    #[n(0)]
    pub who: NodeRef,
    /// How many regions it had, all of which rewound.
    #[n(1)]
    pub regions: u32,
}

/// Everything but the regions. It is small and seldom changes, so it is sent whole.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Roster {
    #[n(0)]
    pub cluster: Option<Cluster>,
    #[n(1)]
    pub manifest: Option<Shared<Manifest>>,
    /// The nodes that hold a lease.
    #[n(2)]
    pub nodes: BTreeMap<NodeId, Node>,
    /// `None` is the first.
    #[n(3)]
    pub version: Option<ClusterVersion>,
    /// The versions of the game before `manifest` that may still run, oldest first.
    #[n(4)]
    pub earlier: Option<Vec<Shared<Manifest>>>,
    /// How long a lease is, if that has been set. This and the rest are from cluster version 2.
    #[n(5)]
    pub lease: Option<Duration>,
    /// Oldest first.
    #[n(6)]
    pub lost: Option<Vec<LostNode>>,
    /// When the last backup was saved, in milliseconds since 1970.
    #[n(7)]
    pub backed_up_at: Option<u64>,
}

impl Roster {
    pub fn version(&self) -> ClusterVersion {
        self.version.unwrap_or_default()
    }

    pub fn lost(&self) -> &[LostNode] {
        self.lost.as_deref().unwrap_or_default()
    }

    /// Every version of the game that a node may join with, oldest first.
    pub fn games(&self) -> impl Iterator<Item = &Shared<Manifest>> {
        self.earlier.iter().flatten().chain(&self.manifest)
    }
    pub fn state(&self, node: NodeId) -> Option<NodeState> {
        self.nodes.get(&node).map(|node| node.state)
    }

    pub fn named(&self, name: &str) -> Option<&Node> {
        self.nodes.values().find(|node| node.who.name == name)
    }

    pub fn any(&self, state: NodeState) -> bool {
        self.nodes.values().any(|node| node.state == state)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Move {
    #[n(0)]
    pub id: MoveId,
    #[n(1)]
    pub target: NodeId,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Region {
    #[n(0)]
    pub id: RegionId,
    #[n(1)]
    pub world: WorldName,
    /// `None` while it waits for a node.
    #[n(2)]
    pub node: Option<NodeRef>,
    #[n(3)]
    pub epoch: Epoch,
    #[n(4)]
    pub moving: Option<Move>,
    #[n(5)]
    pub sections: Grants,
    /// The region kept crashing, so it does not tick until an operator retries it.
    #[n(6)]
    pub quarantined: bool,
}

impl Region {
    /// One of its sections, by which to send it a call. An active one stays longest.
    pub fn any_section(&self) -> Option<Section> {
        self.active().chain(self.sections.positions()).next().map(|pos| self.section(pos))
    }

    pub fn is_global(&self) -> bool {
        self.world == Section::GLOBAL.world
    }

    pub fn node_id(&self) -> Option<NodeId> {
        self.node.as_ref().map(|node| node.id)
    }

    pub fn section(&self, pos: SectionPos) -> Section {
        Section { world: self.world, pos }
    }

    pub fn is_active(&self, pos: SectionPos) -> bool {
        self.sections.get(pos).is_some_and(|grant| grant.active)
    }

    pub fn active(&self) -> impl Iterator<Item = SectionPos> {
        self.sections.iter().filter(|(_, grant)| grant.active).map(|(pos, _)| pos)
    }

    /// Whether one of its sections is neither active nor buffer.
    pub fn is_dead(&self, pos: SectionPos) -> bool {
        !pos.within(BUFFER_RADIUS).any(|near| self.is_active(near))
    }

    pub fn owner(&self) -> Owner {
        Owner { region: self.id, node: self.node.as_ref().map(|node| node.name.clone()).unwrap_or_default() }
    }
}

/// One log entry can do several of these, and is known by the last in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum Cause {
    #[n(0)]
    Deactivate,
    #[n(1)]
    Release,
    #[n(2)]
    Activate,
    #[n(3)]
    Restart,
    #[n(4)]
    Move,
    #[n(5)]
    Split,
    #[n(6)]
    Merge,
    #[n(7)]
    Failover,
    #[n(8)]
    Quarantine,
}

/// The global region's values, as of its commit at this index.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Published {
    #[n(0)]
    pub committed: StoreIndex,
    #[n(1)]
    pub globals: Shared<Globals>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Atlas {
    /// The last entry that changed it.
    pub index: DirectoryIndex,
    pub revision: Revision,
    pub roster: Roster,
    pub published: Published,
    regions: BTreeMap<RegionId, Shared<Region>>,
    owners: BTreeMap<WorldName, BTreeMap<SectionPos, RegionId>>,
}

impl Atlas {
    pub fn regions(&self) -> &BTreeMap<RegionId, Shared<Region>> {
        &self.regions
    }

    pub fn regions_on(&self, node: NodeId) -> impl Iterator<Item = &Shared<Region>> {
        self.regions.values().filter(move |region| region.node_id() == Some(node))
    }

    pub fn regions_in(&self, world: WorldName) -> BTreeSet<RegionId> {
        self.owners.get(&world).into_iter().flat_map(BTreeMap::values).copied().collect()
    }

    pub fn owner(&self, section: Section) -> Option<&Shared<Region>> {
        self.regions.get(self.owners.get(&section.world)?.get(&section.pos)?)
    }

    pub fn is_active(&self, section: Section) -> bool {
        self.owner(section).is_some_and(|region| region.is_active(section.pos))
    }

    /// The regions that must merge if a section becomes active, some of them several times.
    ///
    /// A dead section under the new buffer links its region too. It cannot just be taken, because
    /// its owner may hold changes to it that are not yet committed.
    pub fn linked_by(&self, section: Section) -> impl Iterator<Item = &Shared<Region>> {
        self.owners_near(section, LINK).filter_map(move |(pos, id)| {
            let buffer = pos.distance(section.pos) <= BUFFER_RADIUS as u32;
            self.regions.get(&id).filter(|region| buffer || region.is_active(pos))
        })
    }

    /// [`Self::linked_by`] for many sections of one world. It looks at each section near them only once.
    pub fn linked_by_all(&self, world: WorldName, claim: &BTreeSet<SectionPos>) -> BTreeSet<RegionId> {
        let mut linked: BTreeSet<_> =
            self.owners_around(world, claim, BUFFER_RADIUS).map(|(_, id)| id).collect();
        for (pos, id) in self.owners_around(world, claim, LINK) {
            if !linked.contains(&id) && self.regions.get(&id).is_some_and(|region| region.is_active(pos)) {
                linked.insert(id);
            }
        }
        linked
    }

    /// Whether another region is so near that a walk across two sections would merge the two.
    pub fn has_neighbour(&self, region: &Region) -> bool {
        let active = region.active().collect();
        self.owners_around(region.world, &active, LINK + 1).any(|(_, id)| id != region.id)
    }

    /// Each owned section within `radius` of any of `sections`, with its region.
    fn owners_around(
        &self,
        world: WorldName,
        sections: &BTreeSet<SectionPos>,
        radius: i32,
    ) -> impl Iterator<Item = (SectionPos, RegionId)> {
        let runs = |spans: Vec<(i32, i32, i32)>| {
            let joined = |a: (i32, i32, i32), b: (i32, i32, i32)| match a.0 == b.0 && b.1 <= a.2 + 1 {
                true => Ok((a.0, a.1, a.2.max(b.2))),
                false => Err((a, b)),
            };
            spans.into_iter().sorted_unstable().coalesce(joined)
        };
        let own = runs(sections.iter().map(|pos| (pos.x, pos.z - radius, pos.z + radius)).collect());
        let wide =
            own.flat_map(|(x, from, to)| (x - radius..=x + radius).map(move |x| (x, from, to))).collect();
        let owners = self.owners.get(&world);
        runs(wide)
            .filter_map(move |(x, from, to)| {
                Some(owners?.range(SectionPos { x, z: from }..=SectionPos { x, z: to }))
            })
            .flatten()
            .map(|(pos, region)| (*pos, *region))
    }

    /// The quarantined region that owns a section, or that keeps it cold by being too near.
    pub fn quarantine_at(&self, section: Section) -> Option<RegionId> {
        let quarantined = |region: &Shared<Region>| region.quarantined.then_some(region.id);
        self.owner(section).map_or_else(|| self.linked_by(section).find_map(quarantined), quarantined)
    }

    fn owners_near(&self, section: Section, radius: i32) -> impl Iterator<Item = (SectionPos, RegionId)> {
        let SectionPos { x, z } = section.pos;
        let column = move |x| SectionPos { x, z: z - radius }..=SectionPos { x, z: z + radius };
        let owners = self.owners.get(&section.world).into_iter();
        owners
            .flat_map(move |owners| (x - radius..=x + radius).flat_map(move |x| owners.range(column(x))))
            .map(|(pos, region)| (*pos, *region))
    }

    /// Adds or replaces a region, and returns the old one.
    pub fn put(&mut self, region: Shared<Region>) -> Option<Shared<Region>> {
        let old = self.regions.insert(region.id, region.clone());
        let none = Grants::default();
        self.index_owners(
            &region,
            region.sections.changes_since(old.as_ref().map_or(&none, |old| &old.sections)),
        );
        old
    }

    pub fn remove(&mut self, id: RegionId) -> Option<Shared<Region>> {
        let region = self.regions.remove(&id)?;
        self.index_owners(&region, Grants::default().changes_since(&region.sections));
        Some(region)
    }

    fn index_owners(&mut self, region: &Region, changes: GrantChanges) {
        let owners = self.owners.entry(region.world).or_default();
        for (pos, grant) in changes {
            if grant.is_some() {
                owners.insert(pos, region.id);
            // In a merge or split, another region may have been given the section already.
            } else if owners.get(&pos) == Some(&region.id) {
                owners.remove(&pos);
            }
        }
        if owners.is_empty() {
            self.owners.remove(&region.world);
        }
    }

    pub fn apply(&mut self, change: &Change) {
        (self.index, self.revision) = (change.index, change.revision);
        for id in &change.removed {
            self.remove(*id);
        }
        for edit in change.edits() {
            if let Some(old) = self.regions.get(&edit.region.id) {
                self.put(Shared::new(edit.applied_to(old)));
            }
        }
        for region in change.new_regions() {
            self.put(region.clone());
        }
        if let Some(roster) = &change.roster {
            self.roster = roster.clone();
        }
        if let Some(published) = &change.published {
            self.published = published.clone();
        }
    }

    pub fn snapshot(&self) -> Change {
        Change {
            index: self.index,
            revision: self.revision,
            upserted: self.regions.values().cloned().collect(),
            roster: Some(self.roster.clone()),
            published: Some(self.published.clone()),
            ..Change::default()
        }
    }
}
