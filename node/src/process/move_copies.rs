//! Getting ready for a region that is about to move here, so that it stands still only briefly.
//!
//! The source ticks on until this node has read the region from the store and generated its terrain. The copy decides
//! nothing: the region is still loaded under new tokens, and takes only terrain that nobody has edited meanwhile.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use marchland_shared::{
    env::Env,
    model::{MoveId, RegionId, SectionSize, WorldName},
    protocol::node::PrepareMove,
};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};

use super::store_client::StoreClient;
use crate::{
    game::Rules,
    state::{SectionTransfer, TerrainCopy},
    workers::Generator,
};

/// How long a source waits for its target. The directory cancels a move after twice this.
pub const PREPARE_LIMIT: Duration = Duration::from_secs(5);
/// The target answers by then with whatever it has.
const COPY_LIMIT: Duration = Duration::from_millis(4500);
/// This long after that, the move is over or cancelled.
const KEPT_FOR: Duration = Duration::from_secs(8);

/// How many copies are made at a time, each on a thread. A drain begins all of its moves at once.
const AT_ONCE: usize = 8;

/// Each copy, by its move, with its world.
type Copies = BTreeMap<(RegionId, MoveId), (WorldName, TerrainCopy)>;

pub struct MoveCopies {
    env: Env,
    rules: Arc<Rules>,
    store: Arc<StoreClient>,
    generator: Arc<Generator>,
    size: SectionSize,
    copies: Arc<Mutex<Copies>>,
    turns: Semaphore,
}

impl MoveCopies {
    pub fn new(
        env: Env,
        rules: Arc<Rules>,
        store: Arc<StoreClient>,
        generator: Arc<Generator>,
        size: SectionSize,
    ) -> Self {
        Self { env, rules, store, generator, size, copies: Arc::default(), turns: Semaphore::new(AT_ONCE) }
    }

    /// Returns once the region's terrain is ready, or as much of it as there was time for.
    pub async fn prepare(&self, PrepareMove { region, id, sections }: PrepareMove) {
        let (deadline, spread) =
            (self.env.now() + COPY_LIMIT, self.rules.declared.manifest.reach.div_ceil(16));
        let known = |world: &WorldName| self.rules.declared.manifest.world(world.as_str()).is_ok();
        let Some(world) = sections.first().map(|(section, _)| section.world).filter(known) else { return };
        let Some(_turn) = self.env.timeout_at(deadline, self.turns.acquire()).await else { return };
        let read = self.env.timeout_at(deadline, self.store.read(&self.rules, &sections, Vec::new()));
        let Some(Some(transfers)) = read.await else { return };

        // A large region has too many chunks to go through on a thread that serves connections.
        let ((done, finished), mut copy) = (oneshot::channel(), TerrainCopy::new(self.size, transfers));
        let (env, generator, copies) = (self.env.clone(), self.generator.clone(), self.copies.clone());
        self.env.spawn_dedicated("move copy", async move {
            for (chunk, generated) in generator.generate_all(copy.orders(world, spread), deadline).await {
                copy.receive(chunk, generated.terrain, !generated.spawns.is_empty());
            }
            copies.lock().insert((region, id), (world, copy));
            let _ = done.send(());
        });
        let copies = self.copies.clone();
        self.env.spawn(async move {
            env.sleep_until(deadline + KEPT_FOR).await;
            let _unused = copies.lock().remove(&(region, id));
        });
        let _ = finished.await;
    }

    /// Gives sections that have just been loaded whatever terrain is ready for them.
    pub fn hand_to(&self, world: WorldName, loaded: &mut [SectionTransfer]) {
        self.copies.lock().retain(|_, (its_world, copy)| {
            loaded.iter_mut().filter(|_| *its_world == world).for_each(|section| copy.hand_to(section));
            !copy.is_empty()
        });
    }
}
