//! Makes what this node runs match what the directory says it owns. Pure: it returns what to do.
//!
//! The unit is a section under a token, and actors are only containers. An actor whose region is split *sheds* the
//! parts that leave. One whose region is merged into another, or moves, is *parked*. Either way it commits the sections
//! and hands them back. They then go to the actor of whichever region has them now (a merge), to new actors (a split,
//! a cancelled move), or nowhere (a move, once yielded).
//!
//! A section is loaded at most once per token. What is lost from memory needs a new token, whose
//! open fences out any commit that may still be on its way.

mod converge;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use marchland_shared::{
    atlas::Region,
    model::{Address, Epoch, MoveId, NodeId, RegionId, Section, SectionPos, Token, WorldName},
    protocol::{directory::Command, node::PrepareMove, store::Rejection},
    wire::Shared,
};
use tracing::Span;

use crate::{
    actor::{Event, Loss, Report, TickPosition},
    runner::ActorId,
    state::SectionTransfer,
};

const GONE_INSTANCES: usize = 256;

pub enum Action {
    /// Open and load these, and then call [`Supervisor::loaded`].
    Load(Vec<(Section, Token)>),
    Start(ActorId, Shared<Region>, Option<TickPosition>),
    Post(ActorId, Event),
    /// A command to repeat until the directory has it.
    Propose(Command),
    /// Free these where that holds nothing up.
    Discard(Vec<SectionTransfer>),
    /// Have the target of a move, at this address, get ready. Then call [`Supervisor::prepared`].
    Prepare(Address, PrepareMove),
}

/// A section that is granted to this node and is in no actor's hands.
enum Unassigned {
    Loading,
    Parked(SectionTransfer, Option<TickPosition>),
    /// Released or lost. The directory has been asked to end this token.
    Spent,
}

struct Supervised {
    /// The region as its actor was last told of it.
    region: Shared<Region>,
    sections: BTreeSet<SectionPos>,
    /// The sections of `region` that are not among `sections`.
    lacking: BTreeSet<SectionPos>,
    /// Those of `sections` that the actor has been told to shed, each with the span of its split.
    shedding: BTreeMap<SectionPos, Span>,
    /// Set once it has been told to park. The span of the merge or split that it parks for.
    parking: Option<Span>,
    /// It has committed everything, and only has to hand its sections back.
    has_stopped: bool,
}

impl Supervised {
    fn new(region: Shared<Region>) -> Self {
        let (lacking, (sections, shedding)) = (region.sections.positions().collect(), Default::default());
        Self { region, sections, lacking, shedding, parking: None, has_stopped: false }
    }

    /// Notes the region's new shape. Returns the sections that the actor holds and the region has lost.
    fn reshape(&mut self, region: Shared<Region>) -> Vec<SectionPos> {
        let mut lost = Vec::new();
        for (pos, grant) in region.sections.changes_since(&self.region.sections) {
            match (grant, self.sections.contains(&pos)) {
                (Some(_), false) => _ = self.lacking.insert(pos),
                (None, false) => _ = self.lacking.remove(&pos),
                (None, true) if !self.shedding.contains_key(&pos) => lost.push(pos),
                (_, true) => {}
            }
        }
        self.region = region;
        lost
    }

    fn let_go(&mut self, pos: SectionPos) {
        self.sections.remove(&pos);
        self.shedding.remove(&pos);
        self.lacking.extend(self.region.sections.contains(pos).then_some(pos));
    }
}

/// A move away from this node.
struct Leaving {
    region: Shared<Region>,
    id: MoveId,
    /// The target is ready, or is no longer waited for.
    prepared: bool,
    yielded: Option<Epoch>,
    _span: Span,
}

pub struct Supervisor {
    node: NodeId,
    actors: BTreeMap<ActorId, Supervised>,
    last_actor: ActorId,
    /// The actor of each region, unless that is parking.
    running: BTreeMap<RegionId, ActorId>,
    held: BTreeMap<Section, (Token, ActorId)>,
    unassigned: BTreeMap<Section, (Token, Unassigned)>,
    leaving: BTreeMap<RegionId, Leaving>,
    /// Quarantined regions that crash even with no hook running, and so are not loaded again.
    unloadable: BTreeSet<RegionId>,
    /// The latest instances that were found not to exist, so that calls for them can be refused.
    gone_instances: VecDeque<WorldName>,
    /// The node is stopping with nowhere to move to.
    closing: bool,
    /// Sections that have been loaded or let go of since it last converged.
    changed_sections: Vec<Section>,
    /// Regions whose moves have been prepared, or whose actors have stopped, since then.
    changed_regions: Vec<RegionId>,
    actions: Vec<Action>,
}

impl Supervisor {
    pub fn new(node: NodeId) -> Self {
        let (actors, running, held, unassigned, leaving, actions) = Default::default();
        Self {
            node,
            actors,
            last_actor: ActorId(0),
            running,
            held,
            unassigned,
            leaving,
            unloadable: BTreeSet::new(),
            gone_instances: VecDeque::new(),
            closing: false,
            changed_sections: Vec::new(),
            changed_regions: Vec::new(),
            actions,
        }
    }

    /// The actor that takes work for a section now, if one does.
    pub fn route(&self, section: Section) -> Option<ActorId> {
        let (_, id) = self.held.get(&section)?;
        let actor = self.actors.get(id)?;
        (actor.parking.is_none() && !actor.shedding.contains_key(&section.pos)).then_some(*id)
    }

    pub fn unloadable(&self) -> &BTreeSet<RegionId> {
        &self.unloadable
    }

    /// Parks every actor, and starts no more.
    pub fn close(&mut self) {
        self.closing = true;
    }

    /// Whether everything is committed, and nothing runs.
    pub fn is_idle(&self) -> bool {
        self.actors.is_empty()
    }

    /// Whether anything runs but the global region.
    pub fn holds_land(&self) -> bool {
        self.actors.values().any(|actor| !actor.region.is_global())
    }

    pub fn report(&mut self, id: ActorId, report: Report) {
        match report {
            Report::Released(released) => {
                let Some(actor) = self.actors.get_mut(&id) else { return };
                released.iter().for_each(|pos| actor.let_go(*pos));
                let world = actor.region.world;
                let spent = self.retire_tokens(world, released);
                self.actions.push(Action::Propose(Command::Release(spent)));
            }
            Report::Shed(transfers, position) => {
                let Some(actor) = self.actors.get_mut(&id) else { return };
                transfers.iter().for_each(|transfer| actor.let_go(transfer.pos));
                let world = actor.region.world;
                self.take_back(world, transfers, position);
            }
            Report::Stopped => {
                let Some(actor) = self.actors.get_mut(&id) else { return };
                actor.has_stopped = true;
                self.changed_regions.push(actor.region.id);
                self.actions.push(Action::Post(id, Event::HandBack));
            }
            Report::Parked(transfers, position) => {
                let Some(actor) = self.forget(id) else { return };
                self.take_back(actor.region.world, transfers, position);
            }
            Report::Lost(loss) => {
                let Some(actor) = self.forget(id) else { return };
                let crashed = loss.may_repeat();
                if crashed && actor.region.quarantined {
                    self.unloadable.insert(actor.region.id);
                }
                if actor.region.world.is_instance() && matches!(loss, Loss::Rejected(Rejection::Fenced)) {
                    tracing::info!(region = %actor.region.id, "a region has ended: its instance is deleted, or has a later owner");
                } else {
                    tracing::error!(region = %actor.region.id, "a region restarts from its last commit: {loss}");
                }
                let sections = self.retire_tokens(actor.region.world, actor.sections);
                self.actions.push(Action::Propose(Command::Regrant { sections, crashed }));
            }
        }
    }

    /// `transfers` is in the order of `sections`, or `None` if a later owner had opened one of them.
    pub fn loaded(&mut self, sections: Vec<(Section, Token)>, transfers: Option<Vec<SectionTransfer>>) {
        if transfers.is_none() {
            self.actions
                .push(Action::Propose(Command::Regrant { sections: sections.clone(), crashed: false }));
        }
        let mut transfers = transfers.into_iter().flatten();
        for (section, token) in sections {
            self.changed_sections.push(section);
            let state =
                transfers.next().map_or(Unassigned::Spent, |transfer| Unassigned::Parked(transfer, None));
            if let Some((_, slot @ Unassigned::Loading)) =
                self.unassigned.get_mut(&section).filter(|(loading, _)| *loading == token)
            {
                *slot = state;
            }
        }
    }

    /// Call when the store has refused to open an instance. A late call may have activated its land.
    pub fn drop_instance(&mut self, world: WorldName) {
        self.gone_instances.push_front(world);
        self.gone_instances.truncate(GONE_INSTANCES);
        self.actions.push(Action::Propose(Command::DropInstance(world)));
    }

    pub fn is_gone(&self, world: WorldName) -> bool {
        self.gone_instances.contains(&world)
    }

    /// Lets a region stop for its move.
    pub fn prepared(&mut self, region: RegionId, id: MoveId) {
        if let Some(leaving) = self.leaving.get_mut(&region).filter(|leaving| leaving.id == id) {
            leaving.prepared = true;
            self.changed_regions.push(region);
        }
    }

    fn take_back(&mut self, world: WorldName, transfers: Vec<SectionTransfer>, position: TickPosition) {
        for transfer in transfers {
            let section = Section { world, pos: transfer.pos };
            self.changed_sections.push(section);
            self.held.remove(&section);
            self.unassigned.insert(section, (transfer.token, Unassigned::Parked(transfer, Some(position))));
        }
    }

    fn forget(&mut self, id: ActorId) -> Option<Supervised> {
        let actor = self.actors.remove(&id)?;
        if actor.parking.is_none() {
            self.running.remove(&actor.region.id);
        }
        Some(actor)
    }

    fn retire_tokens(
        &mut self,
        world: WorldName,
        sections: impl IntoIterator<Item = SectionPos>,
    ) -> Vec<(Section, Token)> {
        let retire_tokens = |pos| {
            let section = Section { world, pos };
            let (token, _) = self.held.remove(&section)?;
            self.unassigned.insert(section, (token, Unassigned::Spent));
            self.changed_sections.push(section);
            Some((section, token))
        };
        sections.into_iter().filter_map(retire_tokens).collect()
    }
}
