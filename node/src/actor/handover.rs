//! Taking sections in, and handing some or all of them back.
//!
//! In a split the actor *sheds* the parts that leave, and ticks on with the rest. For a move, or to be merged into a
//! larger region, it *parks*: it hands everything back, and ends.

use marchland_shared::model::SectionPos;

use super::{Actor, Effect, Now, Phase, Report, TickPosition};
use crate::state::{Note, NoteKey, SectionTransfer};

impl Actor {
    pub(super) fn adopt(&mut self, sections: Vec<SectionTransfer>, now: Now) {
        let ids: Vec<_> =
            sections.iter().flat_map(|section| &section.entities).map(|entity| entity.id).collect();
        let mut last_runs = Vec::new();
        for section in sections {
            let pos = section.pos;
            section.routes.iter().for_each(|route| self.commits.routes().add(*route, None));
            self.scene.state.adopt(section);
            if !self.quarantined {
                self.scene.state.merge_locals(pos, &self.scene.declared.locals);
                if let Some(Note::Progress(progress)) = self.scene.state.note(pos, &NoteKey::Progress) {
                    last_runs.push(*progress);
                    self.scene.state.put_note(pos, NoteKey::Progress, None);
                }
            }
        }
        if !self.quarantined {
            self.resume_stays(&ids, &last_runs);
            self.load_globals(now);
            self.scene.state.keep_things_with_tasks_loaded();
            self.driver(now).run_arrival_hooks(&ids);
        }
    }

    /// Each of `parts` is to leave for another region. It ticks here until a commit can take it along.
    pub(super) fn shed_soon(&mut self, parts: Vec<Vec<SectionPos>>) {
        for part in parts {
            let name = part.first().copied();
            self.shedding.extend(part.into_iter().zip(name.into_iter().cycle()));
        }
    }

    /// Returns the parts that the next commit is to take along, if there are any and it can start now.
    pub(super) fn begin_shedding(&mut self) -> Option<Vec<Vec<SectionPos>>> {
        if self.shedding.is_empty() || !self.commits.can_shed(|pos| self.shedding.contains_key(&pos)) {
            return None;
        }
        let mut shedding = std::mem::take(&mut self.shedding);
        shedding.retain(|pos, _| self.scene.state.owns(*pos));
        self.running_jobs.abandon(|pos| shedding.contains_key(&pos));
        let mut parts = std::collections::BTreeMap::<_, Vec<_>>::new();
        shedding.iter().for_each(|(pos, part)| parts.entry(part).or_default().push(*pos));
        let (parts, sections): (Vec<_>, Vec<_>) =
            (parts.into_values().collect(), shedding.keys().copied().collect());
        if !self.quarantined {
            self.scene.state.evacuate_locals(&sections);
            self.scene.state.split_locals(parts.clone(), &self.scene.declared.locals);
            self.seal_stays(&sections);
        }
        Some(parts)
    }

    /// Each of `parts` will be one region.
    pub(super) fn begin_parking(&mut self, mut parts: Vec<Vec<SectionPos>>, now: Now) {
        self.empty_outbox(now);
        self.shedding.clear();
        parts.iter_mut().for_each(|part| part.retain(|pos| self.scene.state.owns(*pos)));
        self.phase = Phase::Parking(parts.clone());
        if !self.quarantined {
            self.scene.state.split_locals(parts, &self.scene.declared.locals);
            self.seal_stays(&self.scene.state.sections().positions().collect::<Vec<_>>());
        }
    }

    /// Reports that a parking actor has committed everything. Taking a large region apart is slow, and a move need not
    /// wait for that.
    pub(super) fn stop_once_committed(&mut self) {
        if let (Phase::Parking(parts), false) = (&mut self.phase, self.commits.is_in_flight()) {
            self.phase = Phase::Stopped(std::mem::take(parts));
            self.effects.push(Effect::Report(Report::Stopped));
        }
    }

    /// Ends an actor that has stopped.
    pub(super) fn hand_back(&mut self) {
        let Phase::Stopped(parts) = &mut self.phase else { return };
        let (state, mut parts) = (&mut self.scene.state, std::mem::take(parts));
        // A section that came after the word to park is in no part.
        parts.push(state.sections().positions().collect());
        let give_up = |part: Vec<SectionPos>| part.into_iter().filter_map(|pos| state.give_up(pos)).collect();
        let parts = parts.into_iter().map(give_up).collect();
        let sections = self.ready_for_next_actors(parts);
        self.end(Report::Parked(sections, self.position()));
    }

    /// Call with sections that have been given up, once that is committed. Each list is for one region.
    pub(super) fn ready_for_next_actors(
        &mut self,
        mut parts: Vec<Vec<SectionTransfer>>,
    ) -> Vec<SectionTransfer> {
        for first in parts.iter_mut().filter_map(|part| part.first_mut()) {
            first.routes = self.commits.routes().all().collect();
        }
        let mut sections: Vec<_> = parts.into_iter().flatten().collect();
        sections.iter_mut().for_each(|section| section.committed_by(self.commits.committed()));
        sections
    }

    pub(super) fn position(&self) -> TickPosition {
        TickPosition { tick: self.scene.tick, due: self.clock.due() }
    }
}
