//! How long a region's ticks would do nothing but advance its clocks.

use glam::DVec3;
use marchland_shared::model::{SectionPos, Tick};

use crate::state::{EntityKey, NoteKey, RegionState};

impl RegionState {
    /// How many of the coming ticks would change nothing, up to `most`, if nothing came from outside.
    /// `reach` is the game's, in blocks.
    pub fn idle_ticks(&self, most: u32, reach: f64) -> u32 {
        if self.is_global() || self.outbox().count() > 0 || self.jobs().next().is_some() {
            return 0;
        }
        let entities = self.entities().iter().filter_map(|(key, _)| self.entity_acts_in(key));
        let sections = self.sections().timed().filter_map(|pos| self.section_acts_in(pos));
        let mut idle = u64::from(most);
        for acts_in in entities.chain(sections).chain(self.chunks().kept_for().map(u64::from)) {
            idle = idle.min(acts_in.saturating_sub(1));
            if idle == 0 {
                return 0;
            }
        }
        if self.due_timers(reach).is_empty() { idle as u32 } else { 0 }
    }

    /// In how many ticks an entity next needs one, if ever.
    fn entity_acts_in(&self, key: EntityKey) -> Option<u64> {
        let entity = &self[key];
        let is_lively = entity.class.ticks || entity.velocity != DVec3::ZERO;
        if entity.is_offline() {
            None
        } else if entity.stay().is_some() || entity.failure().is_some() || (is_lively && self.is_live(key)) {
            Some(1)
        } else {
            entity.tasks().first().map(|task| task.due.0.saturating_sub(self.clock(self.home(key)).0))
        }
    }

    /// In how many ticks a section's next ticket expires or its next timer falls due, if either ever does.
    /// A timer that is overdue waits for its chunks to load, and no tick brings that about.
    fn section_acts_in(&self, pos: SectionPos) -> Option<u64> {
        let clock = self.clock(pos);
        let later = NoteKey::Timer(Tick(clock.0.saturating_add(1)), 0)..=NoteKey::TIMERS.end().clone();
        let timer = match self.notes(pos, later).next() {
            Some((NoteKey::Timer(due, _), _)) => Some(*due),
            _ => None,
        };
        let tickets = self.sections().get(pos)?.tickets.values().filter_map(|it| it.stored.expires);
        tickets.chain(timer).min().map(|due| due.0.saturating_sub(clock.0))
    }
}
