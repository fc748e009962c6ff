//! A directory with stand-ins for its nodes.

mod folia;
mod properties;
mod rules;

use std::collections::{BTreeMap, BTreeSet};

use marchland_shared::{
    atlas::{Atlas, Cluster, LINK, Region},
    model::*,
    protocol::directory::{Command, Order, Registration, Reply, Timer},
    wire::Shared,
};

use super::Directory;

const WORLD: WorldName = WorldName::new("overworld");

type Pos = (i32, i32);
type Shape = BTreeSet<BTreeSet<Pos>>;

fn section((x, z): Pos) -> Section {
    Section { world: WORLD, pos: SectionPos { x, z } }
}

struct Bench {
    directory: Directory,
    /// Built from the changes alone, as a node's is.
    copy: Atlas,
    log: Vec<Command>,
}

impl Bench {
    fn new(nodes: &[&str]) -> Self {
        let mut bench = Self { directory: Directory::default(), copy: Atlas::default(), log: Vec::new() };
        bench.apply(Command::Found(
            Cluster { id: ClusterId::from_bytes([1; 16]), section_size: SectionSize::default() },
            None,
        ));
        nodes.iter().for_each(|name| _ = bench.register(name));
        bench
    }

    fn fresh(&self) -> [u8; 16] {
        (self.log.len() as u128).to_be_bytes()
    }

    fn apply(&mut self, command: Command) -> Reply {
        self.log.push(command.clone());
        let (reply, change) = self.directory.apply(DirectoryIndex(self.log.len() as u64), command);
        change.inspect(|change| {
            self.copy.apply(&if change.index.0 % 2 == 0 {
                change.with_edits()
            } else {
                change.with_whole_regions()
            })
        });
        reply
    }

    fn register(&mut self, name: &str) -> Reply {
        self.register_with(name, None, |_| {})
    }

    fn register_with(
        &mut self,
        name: &str,
        speaks: Option<ClusterVersion>,
        edit: impl FnOnce(&mut Manifest),
    ) -> Reply {
        let worlds = vec![World { name: WORLD, border: 3e7 }];
        let mut manifest = Manifest {
            name: "test".into(),
            version: 1,
            default_world: WORLD,
            worlds,
            classes: BTreeMap::new(),
            reach: 16,
            globals: Class::default(),
        };
        edit(&mut manifest);
        let (boot, address) = (BootId::from_bytes(self.fresh()), format!("{name}:1").parse().unwrap());
        self.apply(Command::Register(
            Registration { boot, name: name.into(), address, manifest, play: None, speaks }.into(),
        ))
    }

    fn order(&mut self, order: Order) -> Reply {
        let request = Request {
            id: RequestId::from_bytes(self.fresh()),
            fingerprint: Fingerprint::from_bytes([0; 16]),
        };
        self.apply(Command::Order(request, order))
    }

    fn node(&self, name: &str) -> NodeId {
        self.copy.roster.named(name).unwrap().who.id
    }

    fn owner(&self, at: Pos) -> Option<Shared<Region>> {
        self.copy.owner(section(at)).cloned()
    }

    fn region(&self, at: Pos) -> Shared<Region> {
        self.owner(at).unwrap()
    }

    fn token(&self, at: Pos) -> (Section, Token) {
        (section(at), self.region(at).sections.get(section(at).pos).unwrap().token)
    }

    fn regions(&self) -> Vec<Shared<Region>> {
        self.copy.regions().values().filter(|region| !region.is_global()).cloned().collect()
    }

    fn activate(&mut self, sections: impl IntoIterator<Item = Pos>) {
        self.apply(Command::Activate {
            world: WORLD,
            sections: sections.into_iter().map(|at| section(at).pos).collect(),
        });
    }

    fn deactivate(&mut self, at: Pos) {
        if let Some(node) = self.owner(at).and_then(|region| region.node_id()) {
            self.apply(Command::Deactivate { node, world: WORLD, sections: vec![section(at).pos] });
        }
    }

    fn yielding(region: &Region) -> Option<Command> {
        Some(Command::Yield { region: region.id, id: region.moving?.id, epoch: region.epoch })
    }

    fn releasing(region: &Region) -> Option<Command> {
        let dead = region.sections.iter().filter(|(pos, _)| region.is_dead(*pos));
        let dead: Vec<_> = dead.map(|(pos, grant)| (region.section(pos), grant.token)).collect();
        (!dead.is_empty()).then_some(Command::Release(dead))
    }

    /// Does what healthy nodes and the leader's timers would, until nothing is left to do.
    fn settle(&mut self) {
        for _ in 0..100 {
            let owed = |region: &Shared<Region>| Self::yielding(region).or_else(|| Self::releasing(region));
            let timers = self.directory.timers().into_iter().filter(|it| matches!(it, Timer::Recalculate(_)));
            let commands: Vec<_> =
                self.regions().iter().filter_map(owed).chain(timers.map(Command::Timeout)).collect();
            if commands.is_empty() {
                return assert_eq!(self.directory.bookkeeping.plans, [], "a claim is stuck");
            }
            commands.into_iter().for_each(|command| _ = self.apply(command));
        }
        panic!("it does not settle");
    }

    fn shape(&self) -> Shape {
        self.regions().iter().map(|region| region.active().map(|pos| (pos.x, pos.z)).collect()).collect()
    }
}

/// The connected components, worked out in the plainest way.
fn components(sections: impl IntoIterator<Item = Pos>) -> Shape {
    sections.into_iter().fold(Shape::new(), |shape, new| {
        let near = |part: &BTreeSet<Pos>| {
            part.iter().any(|old| section(*old).pos.distance(section(new).pos) <= LINK as u32)
        };
        let (linked, mut apart): (Shape, Shape) = shape.into_iter().partition(near);
        apart.insert(linked.into_iter().flatten().chain([new]).collect());
        apart
    })
}
