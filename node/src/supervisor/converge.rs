//! Comparing what is here with the atlas. Safe to run at any time, and as often as wanted.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use marchland_shared::{
    atlas::{Atlas, Move, Region},
    model::{ClusterVersion, RegionId, Section, SectionPos, Token},
    protocol::{directory::Command, node::PrepareMove},
    wire::Shared,
};
use tracing::{Span, info_span};

use super::{Action, Leaving, Supervised, Supervisor, Unassigned};
use crate::{actor::Event, runner::ActorId};

/// Freeing this many sections takes long enough to be worth a thread.
const MANY_SECTIONS: usize = 256;

impl Supervisor {
    /// `changed` has every region that the directory has changed since the last call. Without it, all are looked at.
    pub fn converge(&mut self, atlas: &Atlas, changed: Option<BTreeSet<RegionId>>) -> Vec<Action> {
        let all = || {
            self.running.keys().copied().chain(atlas.regions_on(self.node).map(|region| region.id)).collect()
        };
        let regranted = changed.as_ref().is_none_or(|regions| !regions.is_empty());
        let mut changed = changed.filter(|_| !self.closing).unwrap_or_else(all);
        changed.extend(self.changed_regions.drain(..));
        let changed_sections = std::mem::take(&mut self.changed_sections);
        changed.extend(changed_sections.iter().filter_map(|section| Some(atlas.owner(*section)?.id)));
        let node = self.node;
        let granted = |section: &Section, token: Token| {
            let region = atlas.owner(*section).filter(|region| region.node_id() == Some(node));
            region
                .and_then(|region| region.sections.get(section.pos))
                .is_some_and(|grant| grant.token == token)
        };
        // Only a change of grants makes this look at every unassigned section. After each load that would slow a
        // large failover.
        let gone: Vec<_> = if regranted {
            self.unassigned
                .extract_if(.., |section, (token, _)| !granted(section, *token))
                .map(|(_, it)| it)
                .collect()
        } else {
            let take_if_gone = |section| match self.unassigned.entry(section) {
                Entry::Occupied(entry) if !granted(&section, entry.get().0) => Some(entry.remove()),
                _ => None,
            };
            changed_sections.into_iter().filter_map(take_if_gone).collect()
        };
        let parked = |(_, it)| if let Unassigned::Parked(section, _) = it { Some(section) } else { None };
        let parked: Vec<_> = gone.into_iter().filter_map(parked).collect();
        self.actions.extend((parked.len() >= MANY_SECTIONS).then_some(Action::Discard(parked)));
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

    /// Tells an actor its new shape and what to shed, or parks it if its region no longer runs here.
    fn review(&mut self, id: ActorId, atlas: &Atlas) {
        let Some(actor) = self.actors.get_mut(&id) else { return };
        let (old, now) = (actor.region.clone(), atlas.regions().get(&actor.region.id));
        let is_prepared =
            |moving: Move| self.leaving.get(&old.id).is_some_and(|it| it.id == moving.id && it.prepared);
        let span = match now {
            _ if self.closing => Span::none(),
            Some(now)
                if now.moving.is_some_and(|moving| !waits_for_target(now, atlas) || is_prepared(moving))
                    || now.quarantined != old.quarantined
                    || now.node_id() != Some(self.node) =>
            {
                Span::none()
            }
            Some(now) if now.epoch == old.epoch => return,
            Some(now) => {
                let lost = actor.reshape(now.clone());
                self.actions.push(Action::Post(id, Event::Shape(now.clone())));
                if !lost.is_empty() {
                    let span = info_span!(parent: None, "region.split", marchland.region = old.id.0.cast_signed(), marchland.node = old.owner().node);
                    actor.shedding.extend(lost.iter().map(|pos| (*pos, span.clone())));
                    self.actions.push(Action::Post(id, Event::Shed(by_owner(&old, &lost, atlas))));
                }
                return;
            }
            None => merge_span(&old, atlas),
        };
        self.running.remove(&old.id);
        actor.parking = Some(span);
        self.actions.push(Action::Post(id, Event::Park(by_owner(&old, &actor.sections, atlas))));
    }

    /// Has the target of a move get ready. Yields the region once all of it is committed, and no actor can change it.
    fn leave(&mut self, region: &Shared<Region>, moving: Move, atlas: &Atlas) {
        let leaving = self.leaving.entry(region.id).or_insert_with(|| {
            let (id, source) = (region.id.0.cast_signed(), region.owner().node);
            let target = atlas.roster.nodes.get(&moving.target).map(|node| node.who.name.as_str());
            let _span = info_span!(parent: None, "region.move", marchland.region = id, marchland.source.node = source, marchland.destination.node = target);
            let actor = self.running.get(&region.id).map(|id| &self.actors[id]);
            let prepare = actor.zip(atlas.roster.nodes.get(&moving.target)).map(|(actor, target)| {
                let open = |pos: &SectionPos| Some((region.section(*pos), self.held.get(&region.section(*pos))?.0));
                let sections = actor.sections.iter().filter_map(open).collect();
                Action::Prepare(target.who.address.clone(), PrepareMove { region: region.id, id: moving.id, sections })
            });
            let prepared = prepare.is_none();
            self.actions.extend(prepare);
            Leaving { id: moving.id, region: region.clone(), prepared, yielded: None, _span }
        });
        let holders = || region.sections.positions().filter_map(|pos| self.held.get(&region.section(pos)));
        let in_use = || holders().any(|(_, id)| !self.actors.get(id).is_some_and(|actor| actor.has_stopped));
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
        let lacking: Vec<_> = match running {
            Some(id) => self.actors[&id]
                .lacking
                .iter()
                .filter_map(|pos| Some((*pos, region.sections.get(*pos)?)))
                .collect(),
            None => region.sections.iter().collect(),
        };
        let (mut missing, mut parked, mut awaited) = (Vec::new(), Vec::new(), false);
        for (pos, grant) in lacking {
            let section = region.section(pos);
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
        let supervised = || Supervised::new(region.clone());
        let (actor, mut transfers, mut position) =
            (self.actors.entry(id).or_insert_with(supervised), Vec::new(), None);
        for section in sections {
            let Some((token, Unassigned::Parked(transfer, its_position))) = self.unassigned.remove(&section)
            else {
                continue;
            };
            self.held.insert(section, (token, id));
            actor.sections.insert(section.pos);
            actor.lacking.remove(&section.pos);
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

/// Whether a region ticks on, once it is to move, until its target has got ready.
fn waits_for_target(region: &Region, atlas: &Atlas) -> bool {
    atlas.roster.version() >= ClusterVersion::SECOND && !region.world.is_placeless() && !region.quarantined
}

/// Groups sections that were in `old` by the region that has them now.
fn by_owner<'a>(
    old: &Region,
    sections: impl IntoIterator<Item = &'a SectionPos>,
    atlas: &Atlas,
) -> Vec<Vec<SectionPos>> {
    let mut parts = BTreeMap::<_, Vec<_>>::new();
    for &pos in sections {
        parts.entry(atlas.owner(old.section(pos)).map(|it| it.id)).or_default().push(pos);
    }
    parts.into_values().collect()
}

/// A `region.merge` span for a region that is gone, if another region has taken it in.
fn merge_span(old: &Region, atlas: &Atlas) -> Span {
    let Some(into) = old.sections.positions().find_map(|pos| atlas.owner(old.section(pos))) else {
        return Span::none();
    };
    let (region, node, into) = (old.id.0.cast_signed(), old.owner().node, into.id.0.cast_signed());
    info_span!(parent: None, "region.merge", marchland.region = region, marchland.node = node, marchland.destination.region = into)
}
