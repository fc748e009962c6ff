//! Encoding the terrain that gateways wait for, on several threads.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use marchland_shared::model::limits::PART_BYTES;

use super::{Crew, Pass};
use crate::{
    actor::{Actor, Now, parts::Stage},
    state::Footprint,
};

/// How many chunks a job encodes.
const JOB_CHUNKS: usize = 16;

impl Actor {
    /// Gives each feed the JSON of about as many chunks as a batch holds. How many depends on the threads' timing, but the
    /// batch does not: a feed encodes what it lacks, and drops what is over.
    pub(in crate::actor) fn encode_terrain_in_a_pass(&mut self, now: Now, crew: &dyn Crew) {
        let due = self.profiled(Stage::Terrain, |this| this.feeds.due_terrain(&this.scene.state));
        if due.is_empty() {
            return;
        }
        let (terrains, mut jobs) = (self.scene.state.share_terrains(), Vec::new());
        for (feed, chunks) in due {
            let bytes = Arc::<AtomicUsize>::default();
            for chunks in chunks.chunks(JOB_CHUNKS).map(<[_]>::to_vec) {
                let (terrains, rules, bytes) = (terrains.clone(), self.hooks.rules().clone(), bytes.clone());
                let job = move |_: &Pass| {
                    let encoded = chunks.into_iter().take_while(|_| bytes.load(Relaxed) < PART_BYTES);
                    let encoded = encoded
                        .filter_map(|chunk| Some((chunk, rules.logic.terrain_json(terrains.get(chunk)?))))
                        .inspect(|(_, json)| _ = bytes.fetch_add(json.len(), Relaxed));
                    ((feed, encoded.collect::<Vec<_>>()), Footprint::default())
                };
                jobs.push((self.hooks.current().clone(), job));
            }
        }
        for ((feed, encoded), took) in self.share(jobs, Arc::default(), now, crew) {
            self.feeds.offer_terrain(feed, encoded);
            self.profiler.iter_mut().for_each(|profiler| profiler.add(Stage::Terrain, took));
        }
        self.scene.state.unshare_terrains(terrains);
    }
}
