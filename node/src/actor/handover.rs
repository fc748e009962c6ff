//! Taking sections in, and handing them all back for a merge, a split or a move.

use marchland_shared::model::SectionPos;

use super::{Actor, Now, Phase, Report, TickPosition};
use crate::state::SectionTransfer;

impl Actor {
    pub(super) fn adopt(&mut self, sections: Vec<SectionTransfer>, now: Now) {
        let ids: Vec<_> =
            sections.iter().flat_map(|section| &section.entities).map(|entity| entity.id).collect();
        for section in sections {
            let pos = section.pos;
            section.routes.iter().for_each(|route| self.commits.routes().add(*route, None));
            self.scene.state.adopt(section);
            if !self.quarantined {
                self.scene.state.merge_locals(pos, &self.scene.declared.locals);
            }
        }
        if !self.quarantined {
            self.resume_stays(&ids);
            self.load_globals(now);
            self.run_arrival_hooks(&ids, now);
            self.claims.request_review();
        }
    }

    /// Each of `parts` will be one region.
    pub(super) fn begin_parking(&mut self, parts: Vec<Vec<SectionPos>>, now: Now) {
        self.empty_outbox(now);
        let owned = |part: &Vec<SectionPos>| part.iter().copied().find(|pos| self.scene.state.owns(*pos));
        self.phase = Phase::Parking(parts.iter().filter_map(owned).collect());
        if !self.quarantined {
            self.scene.state.split_locals(parts, &self.scene.declared.locals);
            self.seal_stays();
        }
    }

    /// Ends the actor, if it is parking and everything is committed.
    pub(super) fn finish_parking(&mut self) {
        let (Phase::Parking(one_of_each_part), false) = (&self.phase, self.commits.is_in_flight()) else {
            return;
        };
        let (state, committed) = (&mut self.scene.state, self.commits.committed());
        let positions: Vec<_> = state.sections().positions().collect();
        let mut sections: Vec<_> =
            positions.into_iter().filter_map(|pos| state.give_up(pos, committed)).collect();
        for section in sections.iter_mut().filter(|section| one_of_each_part.contains(&section.pos)) {
            section.routes = self.commits.routes().all().collect();
        }
        self.end(Report::Parked(sections, TickPosition { tick: self.scene.tick, due: self.clock.due() }));
    }
}
