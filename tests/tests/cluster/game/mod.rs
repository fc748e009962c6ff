//! The library, as a game meets it, in a `TestWorld`.

mod entities;
mod errors;
mod instances;
mod movement;
mod panics;
mod players;
mod tasks;
mod things;
mod topics;
mod town;
mod typed;
mod world;

use marchland::{Local, TestWorld, prelude::*};
use serde::{Deserialize, Serialize};

const GOLD: Attr<i64> = Attr::new("gold");
const AGE: Attr<i64> = Attr::new("age");
const BREATH: Attr<i64> = Attr::new("breath");
const PIN: Attr<i64> = Attr::new("pin");
const BROKEN: Attr<bool> = Attr::new("broken");
/// What has happened to an entity, or to the world.
const LOG: Attr<String> = Attr::new("log");
const STARTS: Attr<i64> = Attr::new("starts");
const COUNT: Local<i64> = Local::new("count");

const WEST: Location = Location::new("overworld", 100.0, 0.0, 100.0);
const EAST: Location = Location::new("overworld", 2100.0, 0.0, 100.0);
const CAVE: Location = Location::new("caves", 100.0, 0.0, 100.0);

#[derive(Serialize, Deserialize)]
enum Msg {
    /// Logged with the age of whoever gets it.
    Note(String),
    /// Sets a tile to 9, and spreads east.
    Flood,
    Echo,
}

fn note(text: impl ToString) -> Msg {
    Msg::Note(text.to_string())
}

struct Lab;

fn log(me: &mut EntityCx<Lab>, text: &str) -> Result {
    me.set(LOG, format!("{}{text} ", me.get(LOG)))
}

impl Game for Lab {
    type Chunk = Tiles<u8>;
    type Input = ();
    type Message = Msg;

    fn declare(&self, schema: &mut Schema) {
        schema.game("lab", 1).world("overworld").world("caves").generation(3, 5);
        schema
            .class("thing")
            .attr(GOLD, 0)
            .attr(LOG, String::new())
            .attr(PIN, 4)
            .private()
            .attr(BROKEN, false);
        schema.class("clock").extends("thing").attr(AGE, 0);
        schema.class("diver").extends("thing").attr(BREATH, 0).volatile();
        schema.class("gate");
        schema.class("fossil");
        schema.globals().attr(LOG, String::new()).attr(STARTS, 0);
        schema.local(COUNT, |a, b| a + b, |count, _| (count - count / 2, count / 2));
    }

    fn start(&self, world: &mut GlobalCx<Self>) -> Result {
        world.set_global(STARTS, world.global(STARTS) + 1)
    }

    /// Each stage adds one to what the stage before made of the chunk to the east.
    fn generate(&self, cx: &mut Generate<Self>) -> Tiles<u8> {
        if cx.stage() == 1 && cx.corner() == BlockPos::new(96, 0, 96) {
            cx.spawn(Spawn::new("fossil", cx.center()));
        }
        let east = cx.corner().offset(16, 0, 0);
        Tiles::from_fn(|_| cx.earlier(east).map_or(1, |tiles| tiles[east] + 1))
    }

    fn tick(&self, me: &mut EntityCx<Self>) -> Result {
        match () {
            () if me.get(BROKEN) => Err(Error::refuse("it is broken")),
            () if me.is("clock") => me.add(AGE, 1),
            () if me.is("diver") => me.add(BREATH, 1),
            () => Ok(()),
        }
    }

    fn message(&self, me: &mut EntityCx<Self>, message: Msg) -> Result {
        match message {
            Msg::Note(text) => log(me, &format!("{text}@{}", me.get(AGE))),
            Msg::Echo => me.add(GOLD, 1).and_then(|()| me.send(me.id(), Msg::Echo)),
            Msg::Flood => Err(Error::refuse("it cannot swim")),
        }
    }

    fn message_at(&self, here: &mut PlaceCx<Self>, message: Msg) -> Result {
        let block = BlockPos::of(here.location());
        match message {
            Msg::Flood => {
                here.replace_tile(block, 9).and(here.propagate(block.offset(8, 0, 0), Msg::Flood)).map(drop)
            }
            other => here.send(here.nearest("thing", 16.0).ok_or(Error::refuse("nobody is here"))?, other),
        }
    }

    fn global_message(&self, world: &mut GlobalCx<Self>, message: Msg) -> Result {
        let Msg::Note(text) = message else { return world.reply(world.global(LOG)) };
        world.set_global(LOG, format!("{}{text} ", world.global(LOG)))
    }

    fn retired(&self, cx: &mut Cx<Self>, _: EntityId, message: Msg) -> Result {
        let Msg::Note(text) = message else { return Ok(()) };
        cx.send(Recipient::Global, note(format!("retired:{text}")))
    }

    fn job(&self, _: Msg) -> Result<Msg> {
        Ok(note("done"))
    }

    fn departing(&self, me: &mut EntityCx<Self>, to: Location) -> Result {
        log(me, &format!("to:{}", to.world()))
    }

    fn arrived(&self, me: &mut EntityCx<Self>, from: Location) -> Result {
        log(me, &format!("from:{}", from.world()))
    }

    fn find_exit(&self, here: &mut PlaceCx<Self>) -> Option<Location> {
        Some(here.entity(here.nearest("gate", 16.0)?).ok()?.location())
    }

    /// Below ground there is no room for one.
    fn build_exit(&self, here: &mut PlaceCx<Self>) -> Result<Location> {
        let at = here.location().offset(DVec3::X * 3.0);
        if at.y < 0.0 {
            Err(Error::refuse("solid rock"))
        } else {
            here.spawn(Spawn::new("gate", at)).map(|_| at)
        }
    }
}

type World = TestWorld<Lab>;

fn live(world: &mut World, class: &str, at: Location) -> Result<EntityId> {
    world.spawn(Spawn::new(class, at).load_radius(1))
}

fn log_of(world: &mut World, id: EntityId) -> String {
    world.with(id, |me| me.get(LOG).trim_end().to_owned())
}

/// A log without the ages.
fn events(world: &mut World, id: EntityId) -> Vec<String> {
    log_of(world, id)
        .split_whitespace()
        .map(|event| event.split('@').next().unwrap_or_default().into())
        .collect()
}
