//! Taking players' inputs on several threads.

use std::collections::BTreeMap;

use marchland_shared::model::EntityId;

use super::{
    Crew,
    job::{Asker, Work},
    plan,
};
use crate::{
    actor::{Actor, Now, parts::Stage},
    game::Random,
};

impl Actor {
    /// Takes what jobs can of these characters' requests, and leaves the rest waiting. Returns the random numbers for each
    /// character whose next input has been undone.
    pub(in crate::actor) fn take_inputs_in_passes(
        &mut self,
        asking: &[EntityId],
        now: Now,
        crew: &dyn Crew,
    ) -> BTreeMap<EntityId, Random> {
        self.scene.state.begin_round();
        let (mut waiting, mut undone) = (asking.to_vec(), BTreeMap::new());
        for parity in 0..4 {
            let jobs = self.profiled(Stage::Forking, |this| {
                // A character may have been carried elsewhere since the last pass.
                let (entities, mut by_core) = (this.scene.state.entities(), BTreeMap::<_, Vec<_>>::new());
                waiting.retain(|&id| {
                    let corner = entities.key(id).map(|key| entities.tiling().corner(entities[key].chunk()));
                    let Some(corner) = corner.filter(|it| it.parity() == parity) else { return true };
                    let asker = Asker { id, requests: this.feeds.take_requests(id), undone: None };
                    by_core.entry(corner).or_default().push(asker);
                    false
                });
                let populations = by_core.iter().map(|(corner, askers)| (*corner, askers.len() as u32));
                let jobs = plan(populations, asking.len());
                let with_work = |corners: Vec<_>| {
                    let askers = corners.iter().filter_map(|corner| by_core.remove(corner)).collect();
                    (corners, Work::Inputs(askers))
                };
                jobs.into_iter().map(with_work).collect()
            });
            for asker in self.run_pass(jobs, Stage::Inputs, now, crew).askers {
                self.feeds.put_back_requests(asker.id, asker.requests);
                undone.extend(asker.undone.map(|random| (asker.id, random)));
            }
        }
        undone
    }
}
