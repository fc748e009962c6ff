//! A game that uses all of the library. `cargo run --example frontier -- dev`
//!
//! Settlers fish, stow their catch in chests, ride horses and take portals. Lightning sets the woods
//! on fire, and a sea that generation shapes in two stages stops it.

use std::time::Duration;

use marchland::{Level, Local, Migration, RULES, WEATHER, prelude::*};
use serde::{Deserialize, Serialize};

const STAMINA: Attr<f64> = Attr::new("stamina");
const BAG: MapAttr<i64> = MapAttr::new("bag");
const LUCK: Attr<f64> = Attr::new("luck");
const OWNER: Attr<String> = Attr::new("owner");
const JOURNEYS: Attr<i64> = Attr::new("journeys");
/// A global.
const CATCHES: Attr<i64> = Attr::new("catches");
/// Each region's own count, so that no region burns everywhere at once.
const FIRES: Local<i64> = Local::new("fires");

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Tile {
    #[default]
    Grass,
    Tree,
    Water,
}

#[derive(Serialize, Deserialize)]
enum Msg {
    Cast,
    Bite,
    /// A fish, and the name that it was given off the tick.
    Catch(String),
    Name(u64),
    Travel,
    Ignite,
    Quench,
    Tally,
}

struct Frontier;

impl Game for Frontier {
    type Chunk = Tiles<Tile>;
    type Input = ();
    type Message = Msg;

    fn declare(&self, schema: &mut Schema) {
        schema.game("frontier", 2).world("overworld").world("caves").reach(16).generation(2, 7);
        schema.class("holder").map(BAG).private();
        schema
            .class("settler")
            .extends("holder")
            .attr(STAMINA, 1.0)
            .volatile()
            .attr(LUCK, 0.5)
            .hidden()
            .attr(JOURNEYS, 0);
        schema.class("chest").extends("holder");
        schema.class("hook").attr(OWNER, String::new());
        schema.class("horse");
        schema.class("gate");
        schema.globals().attr(CATCHES, 0);
        schema.local(
            FIRES,
            |a, b| a + b,
            |fires, share| {
                let leaving = (fires as f64 * share) as i64;
                (fires - leaving, leaving)
            },
        );
    }

    /// Version 1 counted fish in an attribute of their own.
    fn migrate(&self, entity: &mut Migration) {
        if let (1, Some(Value::Int(fish))) = (entity.version(), entity.take("fish")) {
            entity.set(BAG.key("fish"), fish);
        }
    }

    fn start(&self, world: &mut GlobalCx<Self>) -> Result {
        world.set_global(RULES.key("fire spreads"), true.into())?;
        world.set_border("caves", 100_000.0)?;
        world.schedule(Recipient::Global, "storms", Timing::every(1200), Msg::Ignite)
    }

    fn global_tick(&self, world: &mut GlobalCx<Self>) -> Result {
        world.set_global(WEATHER, if world.day_time() < 18_000 { "clear" } else { "rain" }.into())
    }

    fn global_message(&self, world: &mut GlobalCx<Self>, message: Msg) -> Result {
        match message {
            Msg::Ignite => world.send(Location::new("overworld", 3.0, 0.0, 3.0), Msg::Ignite),
            Msg::Catch(_) => world.set_global(CATCHES, world.global(CATCHES) + 1),
            _ => world.reply(world.global(CATCHES)),
        }
    }

    /// Noise first, and then smoothing, which needs the neighbours' noise.
    fn generate(&self, cx: &mut Generate<Self>) -> Tiles<Tile> {
        if cx.stage() == 0 {
            return Tiles::from_fn(|_| if cx.chance(0.4) { Tile::Water } else { Tile::Grass });
        }
        if cx.chance(0.2) {
            let class = if cx.chance(0.5) { "horse" } else { "chest" };
            cx.spawn(Spawn::new(class, cx.center()));
        }
        let corner = cx.corner();
        Tiles::from_fn(|column| {
            let around = (0..9).map(|n| corner.offset(column.x + n % 3 - 1, 0, column.z + n / 3 - 1));
            match around.filter(|at| cx.earlier(*at).is_some_and(|noise| noise[*at] == Tile::Water)).count() {
                5.. => Tile::Water,
                _ if cx.chance(0.5) => Tile::Tree,
                _ => Tile::Grass,
            }
        })
    }

    fn tick(&self, me: &mut EntityCx<Self>) -> Result {
        if !me.is("settler") {
            return Ok(());
        }
        me.set(STAMINA, (me.get(STAMINA) + 0.001).min(1.0))?;
        if !me.every(100) {
            return Ok(());
        }
        if let (Some(chest), fish @ 1..) = (me.nearest("chest", 16.0), me.get(BAG.key("fish"))) {
            me.together(chest, |me, chest| me.clear(BAG.key("fish")).and(chest.add(BAG.key("fish"), fish)))?;
        }
        match me.nearest("horse", 16.0) {
            Some(horse) if me.vehicle().is_none() => me.mount(horse)?,
            _ => me.dismount()?,
        }
        let plan = if me.chance(0.2) { Msg::Travel } else { Msg::Cast };
        me.send(me.id(), plan)
    }

    fn message(&self, me: &mut EntityCx<Self>, message: Msg) -> Result {
        match message {
            Msg::Cast if me.get(STAMINA) < 0.2 => Err(Error::refuse("too tired")),
            Msg::Cast => {
                me.add(STAMINA, -0.05)?;
                let hook = me.spawn(Spawn::new("hook", me.location()).with(OWNER, me.id().to_string()))?;
                // The water stays loaded even if the settler leaves.
                me.load_chunks(0, Level::Ticking, 200)?;
                me.send(hook, Msg::Tally)?;
                me.schedule(hook, "bite", Timing::after((120.0 * (1.0 - me.get(LUCK))) as u32), Msg::Bite)
            }
            Msg::Travel => {
                let world = if me.location().world() == "caves" { "overworld" } else { "caves" };
                me.portal(Location::new(world, me.location().x, 0.0, me.location().z))
            }
            Msg::Catch(_) if me.is("settler") => me.add(BAG.key("fish"), 1),
            message => hook(me, message),
        }
    }

    /// A catch whose settler is gone is the world's.
    fn retired(&self, cx: &mut Cx<Self>, _: EntityId, message: Msg) -> Result {
        if matches!(message, Msg::Catch(_)) { cx.send(Recipient::Global, message) } else { Ok(()) }
    }

    /// A real game would call a service here.
    fn job(&self, message: Msg) -> Result<Msg> {
        let Msg::Name(seed) = message else { return Err(Error::refuse("that is no job")) };
        Ok(Msg::Catch(["perch", "pike", "trout"][seed as usize % 3].into()))
    }

    fn message_at(&self, here: &mut PlaceCx<Self>, message: Msg) -> Result {
        let block = BlockPos::of(here.location());
        let burns = here.local(FIRES) < 50 && here.global(WEATHER) != "rain";
        match message {
            Msg::Ignite if burns && *here.tile(block)? == Tile::Tree => {
                here.replace_tile(block, Tile::Grass)?;
                here.set_local(FIRES, here.local(FIRES) + 1)?;
                here.schedule(here.location(), "quench", Timing::after(100), Msg::Quench)?;
                if here.global(RULES.key("fire spreads")) == true.into() {
                    for (x, z) in [(1, 0), (-1, 0), (0, 1), (0, -1)] {
                        here.propagate(block.offset(x, 0, z), Msg::Ignite)?;
                    }
                }
                Ok(())
            }
            Msg::Quench => here.set_local(FIRES, (here.local(FIRES) - 1).max(0)),
            _ => Ok(()),
        }
    }

    fn find_exit(&self, here: &mut PlaceCx<Self>) -> Option<Location> {
        Some(here.entity(here.nearest("gate", 16.0)?).ok()?.location())
    }

    fn build_exit(&self, here: &mut PlaceCx<Self>) -> Result<Location> {
        here.replace_tile(BlockPos::of(here.location()), Tile::Grass)?;
        here.spawn(Spawn::new("gate", here.location())).map(|_| here.location())
    }

    fn departing(&self, me: &mut EntityCx<Self>, _: Location) -> Result {
        me.set_velocity(DVec3::ZERO)
    }

    fn arrived(&self, me: &mut EntityCx<Self>, _: Location) -> Result {
        if me.is("settler") { me.add(JOURNEYS, 1) } else { Ok(()) }
    }

    fn bot(&self, number: u32) -> Option<Spawn> {
        let camp = Location::new("overworld", f64::from(number % 3) * 4000.0, 0.0, f64::from(number));
        Some(Spawn::new("settler", camp).load_radius(1))
    }
}

/// A hook outlives its owner's change of world: it reads what it last knew of them, and a message
/// finishes the job wherever they are.
fn hook(me: &mut EntityCx<Frontier>, message: Msg) -> Result {
    let owner: EntityId = me.get(OWNER).parse().map_err(|_| Error::refuse("only a hook does that"))?;
    match message {
        Msg::Tally if me.owns(owner) => me.track(owner),
        Msg::Bite => {
            let journeys = me.last_known(owner).map_or(0, |owner| owner.get(JOURNEYS));
            me.job(Duration::from_millis(100), Msg::Name(journeys.unsigned_abs()))
        }
        Msg::Catch(name) => {
            me.send(owner, Msg::Catch(name.clone()))?;
            me.send(Recipient::Global, Msg::Catch(name))?;
            me.despawn()
        }
        _ => Ok(()),
    }
}

fn main() -> std::process::ExitCode {
    marchland::run(Frontier)
}

#[cfg(test)]
mod tests {
    use marchland::TestWorld;

    use super::*;

    const CAMP: Location = Location::new("overworld", 500.0, 0.0, 500.0);

    #[test]
    fn a_hook_lands_its_fish_after_its_owner_has_changed_worlds_and_everything_has_crashed() -> Result {
        let mut world = TestWorld::new(Frontier, 1);
        let settler = world.spawn(Spawn::new("settler", CAMP))?;
        world.with(settler, |me| {
            me.send(me.id(), Msg::Cast).and(me.schedule(me.id(), "", Timing::after(2), Msg::Travel))
        })?;
        world.tick(10);
        assert_eq!(world.with(settler, |me| me.location().world().to_owned()), "caves");
        let hook = world.entities("hook")[0];
        assert_eq!(
            world
                .with(hook, move |me| me.last_known(settler).map(|it| it.location().world().to_owned()))
                .as_deref(),
            Some("overworld")
        );
        world.crash();
        world.tick(80);
        assert_eq!(world.with(settler, |me| (me.get(BAG.key("fish")), me.get(JOURNEYS))), (1, 1));
        assert_eq!((world.entities("hook"), world.send(Recipient::Global, Msg::Tally)?), (vec![], 1));
        Ok(())
    }

    #[test]
    fn the_bots_play_for_a_minute_without_a_failure() -> Result {
        let mut world = TestWorld::new(Frontier, 2);
        for bot in (0..3).filter_map(|number| Frontier.bot(number)) {
            world.spawn(bot)?;
        }
        world.tick(1250);
        assert!(world.send::<i64>(Recipient::Global, Msg::Tally)? > 5);
        assert_eq!(world.failures(), [""; 0]);
        Ok(())
    }

    struct First;

    impl Game for First {
        type Chunk = Tiles<Tile>;
        type Input = ();
        type Message = Msg;

        fn declare(&self, schema: &mut Schema) {
            schema.game("frontier", 1).world("overworld");
            schema.class("settler").attr(Attr::new("fish"), 0).attr(Attr::new("journeys"), "many".to_owned());
        }
    }

    #[test]
    fn version_2_opens_the_world_of_version_1() -> Result {
        let mut old = TestWorld::new(First, 3);
        let settler = old.spawn(Spawn::new("settler", CAMP).with(Attr::new("fish"), 7))?;
        old.at(CAMP, |here| here.replace_tile(BlockPos::of(CAMP), Tile::Tree))?;
        let mut world = old.upgrade(Frontier)?;
        world.crash();
        assert_eq!(
            world.with(settler, |me| (me.get(BAG.key("fish")), me.get(LUCK), me.get(JOURNEYS))),
            (7, 0.5, 0)
        );
        assert!(world.at(CAMP, |here| here.tile(BlockPos::of(CAMP)).copied())? == Tile::Tree);
        let refusal = world.upgrade(First).err().map(|error| error.to_string()).unwrap_or_default();
        assert!(refusal.contains("version 2, which is after 1"), "{refusal}");
        Ok(())
    }
}
