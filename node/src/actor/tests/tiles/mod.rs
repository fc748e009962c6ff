//! Ticks that go by passes.
//!
//! With the default reach, the core of corner (0, 0) is from -32 to 32 along each axis, and its window from -64 to 64.
//! Corners are 64 blocks apart. The passes take those at (0, 0), (0, 64), (64, 0) and (64, 64) in that order.

mod players;
mod random;
mod traps;

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    thread::{self, JoinHandle},
};

use parking_lot::Mutex;

use super::*;
use crate::{
    game::{Error, GeneratedChunk, Local, MapAttr, PlaceCx, Spawn, Tiles, Topic},
    state::EntityKey,
};

const GOLD: Attr<i64> = Attr::new("gold");
/// Counts an entity's ticks.
const AGE: Attr<i64> = Attr::new("age");
const NAME: Attr<String> = Attr::new("name");
const BAG: MapAttr<i64> = MapAttr::new("bag");
const TALLY: Local<i64> = Local::new("tally");
const NEWS: Topic<u64> = Topic::new("news");

type Me<'a> = EntityCx<'a, Scripted>;
type Script = Box<dyn Fn(&mut Me, &str) -> Result + Send + Sync>;

/// Its script is given each message and input, and an empty one for a tick.
struct Scripted {
    script: Script,
    /// Walls limit a step to the reach, so only a game without them can step out of its window.
    has_walls: bool,
}

impl Game for Scripted {
    type Chunk = Tiles<u8>;
    type Input = String;
    type Message = String;

    fn declare(&self, schema: &mut Schema) {
        schema.game("scripted", 1).world("overworld").local(TALLY, |a, b| a + b, |all, _| (all, 0));
        schema.topic(NEWS);
        if self.has_walls {
            schema.solid(|tile: &u8| *tile > 200);
        }
        schema.class("marker").attr(GOLD, 0).attr(AGE, 0).attr(NAME, String::new()).map(BAG);
    }

    fn tick(&self, me: &mut Me) -> Result {
        me.add(AGE, 1).and_then(|()| (self.script)(me, ""))
    }

    fn message(&self, me: &mut Me, message: String) -> Result {
        (self.script)(me, &message)
    }

    fn input(&self, me: &mut Me, input: String) -> Result {
        (self.script)(me, &input)
    }

    fn message_at(&self, _: &mut PlaceCx<Self>, _: String) -> Result {
        Ok(())
    }

    fn job(&self, message: String) -> Result<String> {
        Ok(message)
    }

    fn departing(&self, me: &mut Me, _: Location) -> Result {
        me.add(BAG.key("departures"), 1)
    }

    fn arrived(&self, me: &mut Me, _: Location) -> Result {
        me.add(BAG.key("arrivals"), 1)
    }
}

/// Starts some helpers for each pass.
#[derive(Default)]
struct Threads {
    helpers: usize,
    started: Mutex<Vec<JoinHandle<()>>>,
    passes: AtomicU32,
}

impl Crew for Threads {
    fn begin_pass(&self, pass: &Arc<Pass>, _: Option<Instant>) {
        let help = |pass: Arc<Pass>| thread::spawn(move || while pass.run_next() {});
        self.started.lock().extend((0..self.helpers).map(|_| help(pass.clone())));
        self.passes.fetch_add(1, Relaxed);
    }
}

fn id(number: u32) -> EntityId {
    EntityId::from_bytes((u128::from(number) + 100).to_be_bytes())
}

fn at(x: f64, z: f64) -> Location {
    WORLD.at(DVec3::new(x, 0.0, z))
}

/// A region from -256 to 256 along each axis, in which all but the last two chunks at either end tick.
struct Land {
    bench: Bench,
    crew: Threads,
    entities: u32,
}

impl Land {
    fn new(helpers: usize, script: impl Fn(&mut Me, &str) -> Result + Send + Sync + 'static) -> Self {
        Self::of(helpers, Scripted { script: Box::new(script), has_walls: false })
    }

    fn walled(helpers: usize, script: impl Fn(&mut Me, &str) -> Result + Send + Sync + 'static) -> Self {
        Self::of(helpers, Scripted { script: Box::new(script), has_walls: true })
    }

    fn of(helpers: usize, game: Scripted) -> Self {
        let sections = [(-1, -1), (-1, 0), (0, -1), (0, 0)].map(|(x, z)| SectionPos { x, z });
        let mut bench = Bench::with(game, TileMode::Always, &sections);
        let transfers = sections.map(|pos| SectionTransfer::empty(pos, Token(1), Tick(0)));
        bench.actor.handle(Event::Adopt(transfers.into()), bench.now);
        bench.actor.scene.is_finalized = true;
        let mut land = Self { bench, crew: Threads { helpers, ..Threads::default() }, entities: 0 };
        let rect = ChunkRect { min: ChunkPos { x: -14, z: -14 }, max: ChunkPos { x: 13, z: 13 } };
        let ticket =
            Ticket { id: TicketId("all".into()), world: WORLD, rect, ttl_ticks: 0, level: Level::Ticking };
        let home = land.state().section(sections[0]);
        land.state().create_ticket(marchland_shared::protocol::store::HeldTicket {
            ticket,
            home,
            expires: None,
        });
        land.settle();
        land
    }

    fn state(&mut self) -> &mut RegionState {
        &mut self.bench.actor.scene.state
    }

    /// Entities are numbered from 0, in the order that they are added.
    fn add(&mut self, x: f64, z: f64) -> EntityKey {
        self.add_with_ticket(x, z, 0)
    }

    fn add_with_ticket(&mut self, x: f64, z: f64, load_radius: u32) -> EntityKey {
        let record =
            EntityRecord { location: at(x, z), load_radius, ..self.bench.record(id(self.entities), x) };
        let entity =
            Entity::new(&self.bench.actor.scene.declared.classes, record, StoreIndex(10), Saved::Whole);
        self.state().admit(vec![entity]);
        self.entities += 1;
        self.key(self.entities - 1)
    }

    fn key(&self, number: u32) -> EntityKey {
        self.bench.actor.scene.state.key(id(number)).unwrap()
    }

    fn entity(&self, number: u32) -> &Entity {
        &self.bench.actor.scene.state[self.key(number)]
    }

    /// Does what the node and the store would, until the actor has no more effects. Returns its commits.
    fn settle(&mut self) -> Vec<Commit> {
        let (mut commits, Self { bench, .. }) = (Vec::new(), self);
        while let effects @ [_, ..] = &mut bench.effects()[..] {
            for effect in effects {
                match effect {
                    Effect::Commit(commit) => {
                        commits.push(std::mem::take(commit));
                        bench.receipt(Vec::new());
                    }
                    Effect::Generate(orders, _) => orders.iter().for_each(|order| {
                        let chunk =
                            GeneratedChunk { terrain: Box::new(Tiles::<u8>::default()), spawns: Vec::new() };
                        bench.actor.handle(Event::Generated(order.chunk, order.number, Ok(chunk)), bench.now);
                    }),
                    Effect::Run(run, json) => {
                        bench.actor.handle(Event::Finished(*run, Ok(json.clone())), bench.now)
                    }
                    _ => {}
                }
            }
        }
        commits
    }

    fn tick(&mut self) -> Vec<Commit> {
        self.bench.now.instant += TICK;
        assert!(self.bench.actor.tick(self.bench.now, true, &self.crew));
        self.crew.started.lock().drain(..).for_each(|thread| thread.join().unwrap());
        self.check_indexes();
        self.settle()
    }

    /// Each entity is once in its chunk, its core and its section, and nothing else is.
    fn check_indexes(&self) {
        let state = &self.bench.actor.scene.state;
        let (entities, mut populations) = (state.entities(), BTreeMap::new());
        for (key, entity) in entities.iter() {
            assert_eq!(state.key(entity.id), Some(key));
            assert_eq!(state.sections().get(state.home(key)).unwrap().entities[&entity.id], key);
            assert_eq!(state.holds(entity.id), !entity.is_offline());
            let own = entities.occupants(entity.chunk()).iter().filter(|it| it.slot == key.slot());
            let expected = Vec::from_iter((!entity.is_offline()).then(|| entity.position()));
            assert_eq!(own.map(|it| it.position).collect::<Vec<_>>(), expected);
            *populations.entry(entities.tiling().corner(entity.chunk())).or_insert(0) +=
                expected.len() as u32;
        }
        populations.retain(|_, count| *count > 0);
        assert_eq!(
            (0..4).flat_map(|parity| entities.populations(parity)).collect::<BTreeMap<_, _>>(),
            populations
        );
        assert_eq!(entities.in_crowds() as u32, populations.values().filter(|it| **it >= 8).sum::<u32>());
        let in_sections =
            state.sections().positions().map(|pos| state.sections().get(pos).unwrap().entities.len());
        assert_eq!([in_sections.sum(), entities.count()], [entities.iter().count(); 2]);
    }

    fn describe(&self) -> Vec<String> {
        let terrain = |it: &crate::state::Terrain| {
            it.downcast_ref::<Tiles<u8>>()
                .unwrap()
                .iter()
                .fold(0u64, |sum, tile| sum.rotate_left(5) ^ u64::from(*tile))
                .to_string()
        };
        self.bench.actor.scene.state.describe(terrain)
    }
}

fn number(entity: &Entity, field: impl crate::game::Field) -> i64 {
    match entity.attrs.get(&entity.class, field.path()) {
        Some(Value::Int(number)) => *number,
        _ => 0,
    }
}
