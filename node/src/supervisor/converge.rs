//! Comparing what is here with the atlas. Safe to run at any time, and as often as wanted.

use std::collections::BTreeSet;

use marchland_shared::{
    atlas::{Atlas, Move, Region},
    model::{RegionId, Section, Token},
    protocol::directory::Command,
    wire::Shared,
};
use tracing::{Span, info_span};

use super::{Action, Leaving, Supervised, Supervisor, Unassigned};
use crate::{actor::Event, runner::ActorId};

impl Supervisor {
    /// `changed` has every region that the directory has changed since the last call. Without it, all are looked at.
    pub fn converge(&mut self, atlas: &Atlas, changed: Option<BTreeSet<RegionId>>) -> Vec<Action> {
        let all = || {
            self.running.keys().copied().chain(atlas.regions_on(self.node).map(|region| region.id)).collect()
        };
        let regranted = changed.as_ref().is_none_or(|regions| !regions.is_empty());
        let mut changed = changed.filter(|_| !self.closing).unwrap_or_else(all);
        let changed_sections = std::mem::take(&mut self.changed_sections);
        changed.extend(changed_sections.iter().filter_map(|section| Some(atlas.owner(*section)?.id)));
        let node = self.node;
        let granted = |section: &Section, token: Token| {
            let region = atlas.owner(*section).filter(|region| region.node_id() == Some(node));
            region
                .and_then(|region| region.sections.get(&section.pos))
                .is_some_and(|grant| grant.token == token)
        };
        // Only a change of grants makes this look at every unassigned section. After each load that would slow a
        // large failover.
        if regranted {
            self.unassigned.retain(|section, (token, _)| granted(section, *token));
        }
        for section in changed_sections {
            if self.unassigned.get(&section).is_some_and(|(token, _)| !granted(&section, *token)) {
                self.unassigned.remove(&section);
            }
        }
        self.unloadable.retain(|id| atlas.regions().get(id).is_some_and(|region| region.quarantined));
        self.leaving.retain(|id, leaving| {
            let now = atlas.regions().get(id);
            // A region that merges as it arrives never has an actor on its new node, so the merge is traced here.
            let _merge = now.is_none().then(|| merge_span(&leaving.region, atlas));
            now.and_then(|it| it.moving).is_some_and(|it| it.id == leaving.id)
        });

        for id in changed.iter().filter_map(|region| self.running.get(region).copied()).collect::<Vec<_>>() {
            self.review(id, atlas);
        }
        for region in
            changed.iter().filter_map(|id| atlas.regions().get(id)).filter(|it| it.node_id() == Some(node))
        {
            match region.moving {
                Some(moving) => self.leave(region, moving, atlas),
                None if self.closing || self.unloadable.contains(&region.id) => {}
                None => self.load_and_assign(region),
            }
        }
        std::mem::take(&mut self.actions)
    }

    /// Tells an actor its new shape, or parks it if it no longer fits one.
    fn review(&mut self, id: ActorId, atlas: &Atlas) {
        let Some(actor) = self.actors.get_mut(&id) else { return };
        let (old, now) = (&actor.region, atlas.regions().get(&actor.region.id));
        let span = match now {
            _ if self.closing => Span::none(),
            Some(now)
                if now.moving.is_some()
                    || now.quarantined != old.quarantined
                    || now.node_id() != Some(self.node) =>
            {
                Span::none()
            }
            Some(now) if now.epoch == old.epoch => return,
            Some(now) if actor.sections.iter().all(|pos| now.sections.contains_key(pos)) => {
                actor.region = now.clone();
                return self.actions.push(Action::Post(id, Event::Shape(now.clone())));
            }
            Some(_) => {
                info_span!(parent: None, "region.split", marchland.region = old.id.0.cast_signed(), marchland.node = old.owner().node)
            }
            None => merge_span(old, atlas),
        };
        self.running.remove(&old.id);
        actor.parking = Some(span);
        let mut parts = std::collections::BTreeMap::<_, Vec<_>>::new();
        for &pos in &actor.sections {
            parts.entry(atlas.owner(old.section(pos)).map(|it| it.id)).or_default().push(pos);
        }
        self.actions.push(Action::Post(id, Event::Park(parts.into_values().collect())));
    }

    /// Yields a region once no actor holds any of it, which is when all of it is committed.
    fn leave(&mut self, region: &Shared<Region>, moving: Move, atlas: &Atlas) {
        let leaving = self.leaving.entry(region.id).or_insert_with(|| {
            let (id, source) = (region.id.0.cast_signed(), region.owner().node);
            let target = atlas.roster.nodes.get(&moving.target).map(|node| node.who.name.as_str());
            let _span = info_span!(parent: None, "region.move", marchland.region = id, marchland.source.node = source, marchland.destination.node = target);
            Leaving { id: moving.id, region: region.clone(), yielded: None, _span }
        });
        let in_use = || region.sections.keys().any(|pos| self.held.contains_key(&region.section(*pos)));
        if leaving.yielded != Some(region.epoch) && !in_use() {
            leaving.yielded = Some(region.epoch);
            self.actions.push(Action::Propose(Command::Yield {
                region: region.id,
                id: moving.id,
                epoch: region.epoch,
            }));
        }
    }

    /// Loads the sections that a region lacks, and gives those that are ready to its actor.
    fn load_and_assign(&mut self, region: &Shared<Region>) {
        let running = self.running.get(&region.id).copied();
        if running.is_some_and(|id| self.actors[&id].sections.len() == region.sections.len()) {
            return;
        }
        let (mut missing, mut parked, mut awaited) = (Vec::new(), Vec::new(), false);
        for (pos, grant) in &region.sections {
            let section = region.section(*pos);
            match self.unassigned.get(&section) {
                Some((_, Unassigned::Parked(..))) => parked.push(section),
                Some((_, Unassigned::Loading | Unassigned::Spent)) => awaited = true,
                None if self.held.contains_key(&section) => awaited = true,
                None => missing.push((section, grant.token)),
            }
        }
        if !missing.is_empty() {
            awaited = true;
            self.unassigned
                .extend(missing.iter().map(|(section, token)| (*section, (*token, Unassigned::Loading))));
            self.actions.push(Action::Load(missing));
        }
        // A running actor takes sections as they load. A new one starts only when all of them are ready.
        if !parked.is_empty() && (running.is_some() || !awaited) {
            self.hand_over(region, running, parked);
        }
    }

    fn hand_over(&mut self, region: &Shared<Region>, running: Option<ActorId>, sections: Vec<Section>) {
        let id = running.unwrap_or(ActorId(self.last_actor.0 + 1));
        let supervised =
            || Supervised { region: region.clone(), sections: Default::default(), parking: None };
        let (actor, mut transfers, mut position) =
            (self.actors.entry(id).or_insert_with(supervised), Vec::new(), None);
        for section in sections {
            let Some((token, Unassigned::Parked(transfer, its_position))) = self.unassigned.remove(&section)
            else {
                continue;
            };
            self.held.insert(section, (token, id));
            actor.sections.insert(section.pos);
            transfers.push(transfer);
            position = position.max(its_position);
        }
        if running.is_none() {
            self.last_actor = id;
            self.running.insert(region.id, id);
            self.actions.push(Action::Start(id, region.clone(), position));
        }
        self.actions.push(Action::Post(id, Event::Adopt(transfers)));
    }
}

/// A `region.merge` span for a region that is gone, if another region has taken it in.
fn merge_span(old: &Region, atlas: &Atlas) -> Span {
    let Some(into) = old.sections.keys().find_map(|pos| atlas.owner(old.section(*pos))) else {
        return Span::none();
    };
    let (region, node, into) = (old.id.0.cast_signed(), old.owner().node, into.id.0.cast_signed());
    info_span!(parent: None, "region.merge", marchland.region = region, marchland.node = node, marchland.destination.region = into)
}
