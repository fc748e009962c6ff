//! Finding what a tick has changed for players, on several threads.

use std::sync::Arc;

use super::{Crew, Pass};
use crate::{
    actor::{Actor, Now, parts::Stage},
    state::Footprint,
};

impl Actor {
    /// Does what `Feeds::find_changes` does, with a job for each page of entities.
    pub(in crate::actor) fn find_changes_in_a_pass(&mut self, checkpoint: u32, now: Now, crew: &dyn Crew) {
        let pages = self.feeds.take_pages(self.scene.state.entities());
        if pages.is_empty() {
            return;
        }
        let (entities, no_hook) = (self.scene.state.share_entities(), self.hooks.current());
        let jobs = pages.into_iter().map(|mut page| {
            let entities = entities.clone();
            let job = move |_: &Pass| {
                page.update(&entities, checkpoint);
                (page, Footprint::default())
            };
            (no_hook.clone(), job)
        });
        let (pages, times): (_, Vec<_>) =
            self.share(jobs.collect(), Arc::default(), now, crew).into_iter().unzip();
        self.scene.state.unshare_entities(entities);
        self.feeds.put_pages_back(pages);
        self.profiler.iter_mut().for_each(|profiler| profiler.add(Stage::Changes, times.iter().sum()));
    }
}
