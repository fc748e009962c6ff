//! Merges, splits, moves, crashes and upgrades, on a test's word.

use std::sync::Arc;

use marchland_node::game::{Error, Game, GlobalCx, Result, Visit};
use marchland_proto::v1::{
    self, cluster_service_server::ClusterService, ownership_service_server::OwnershipService,
    world_service_server::WorldService,
};
use marchland_shared::{
    atlas::LINK,
    model::{ChunkPos, Location, Section, SectionPos, SectionSize, WorldName},
};
use parking_lot::Mutex;
use tonic::Request;

use super::{PATIENCE, TestWorld, cluster::NODES};

/// A section lingers for 3 s, and its region is recalculated within 3 s more.
const SPLIT_TICKS: u32 = 130;

/// What happens to a real world, to show that a game does not mind.
impl<G: Game> TestWorld<G> {
    pub(super) fn start_nodes(&mut self) -> Result {
        let refusal = Arc::new(Mutex::new(None));
        let heard = refusal.clone();
        self.cluster.start_nodes(&self.rules, move |why| *heard.lock() = Some(why));
        for _ in 0..PATIENCE {
            if let Some(why) = refusal.lock().take() {
                return Err(Error::refuse(why));
            }
            if self.cluster.nodes.iter().all(|(_, node)| node.endpoint().is_ready()) {
                self.global(|_| ());
                self.commit();
                return Ok(());
            }
            self.tick(1);
        }
        Err(Error::refuse("the nodes did not join"))
    }

    fn regions(&self) -> Vec<v1::Region> {
        let request = v1::ListRegionsRequest { include_sections: true, ..Default::default() };
        self.call(self.cluster.api.list_regions(Request::new(request)))
            .map(|list| list.regions)
            .unwrap_or_default()
    }

    /// Has every region commit what it has done, so that the store shows it.
    pub(super) fn commit(&self) {
        for region in self.regions() {
            let Some(&v1::SectionPos { x, z }) =
                region.active_sections.iter().chain(&region.other_sections).next()
            else {
                continue;
            };
            let section = Section { world: WorldName::new(&region.world), pos: SectionPos { x, z } };
            for (_, node) in &self.cluster.nodes {
                self.wait(node.visit(section, Visit::global(|_: &mut GlobalCx<G>| {})));
            }
        }
    }

    /// The id of the region that owns a location. `None` if the land is cold.
    pub fn region(&self, at: Location) -> Option<u64> {
        let ChunkPos { x, z } = ChunkPos::of(at.position());
        let request = v1::GetOwnerRequest {
            world: at.world().into(),
            chunk: Some(v1::ChunkPos { x, z }),
            allow_stale: false,
        };
        Some(self.call(self.cluster.api.get_owner(Request::new(request))).ok()?.region?.id)
    }

    /// Joins the regions at two locations of one world, by loading a line of chunks between them.
    pub fn merge(&mut self, a: Location, b: Location) {
        assert_eq!(a.world(), b.world(), "regions merge only within a world");
        let (way, stride) =
            (b.position() - a.position(), f64::from(SectionSize::default().blocks()) * f64::from(LINK - 1));
        let steps = (way.length() / stride).ceil().max(1.0);
        for step in 0..=steps as u32 {
            self.bridges.push(self.load(a.offset(way * f64::from(step) / steps), 0));
        }
    }

    /// Unloads what [`merge`](Self::merge) has loaded, and ticks for 6.5 s, by when the regions have come apart.
    pub fn split(&mut self) {
        for id in std::mem::take(&mut self.bridges) {
            let deleted = self
                .cluster
                .api
                .delete_ticket(Request::new(v1::DeleteTicketRequest { id, ..Default::default() }));
            self.call(deleted).unwrap_or_else(|error| panic!("{error}"));
        }
        self.tick(SPLIT_TICKS);
    }

    /// Moves every region to the other node.
    pub fn move_regions(&mut self) {
        for region in self.regions() {
            let node = NODES[usize::from(region.node == NODES[0])].into();
            // The move may fail, since the region may have merged or gone cold meanwhile.
            let _ = self.call(self.cluster.api.move_region(Request::new(v1::MoveRegionRequest {
                region_id: region.id,
                node,
                ..Default::default()
            })));
        }
    }

    /// Kills both nodes, and returns when new ones run. What was not committed is lost: at most what the
    /// last 4 ticks did, and 5 s of motion. The world stands still for the 3 s that this takes.
    pub fn crash(&mut self) {
        self.cluster.nodes.iter().for_each(|(machine, _)| machine.crash());
        self.start_nodes().unwrap_or_else(|error| panic!("{error}"));
    }

    /// Stops the nodes, and opens the same world with another version of the game. Fails if the
    /// cluster refuses that version.
    pub fn upgrade<Next: Game>(mut self, game: Next) -> Result<TestWorld<Next>> {
        self.cluster.nodes.iter().for_each(|(_, node)| node.stop());
        self.tick(20);
        self.cluster.nodes.iter().for_each(|(machine, _)| machine.crash());
        TestWorld::open(game, self.cluster, self.bridges)
    }
}
