//! Each hook in turn panics, after it has done some damage.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;

use super::*;

/// Names the hook that panics, and counts how often it has.
#[derive(Clone, Default)]
struct Faulty(Arc<Mutex<(&'static str, u32)>>);

impl Faulty {
    fn check<S>(&self, hook: &str, cx: &mut Cx<Self, S>) -> Result {
        let mut fault = self.0.lock();
        if fault.0 == hook {
            fault.1 += 1;
            cx.send(Recipient::Global, note("damage"))?;
            std::panic::resume_unwind(Box::new("on purpose"));
        }
        Ok(())
    }
}

impl Game for Faulty {
    type Chunk = ();
    type Input = ();
    type Message = Msg;

    fn declare(&self, schema: &mut Schema) {
        schema.game("faulty", 1).world("overworld").world("caves").globals().attr(LOG, String::new());
        schema.class("clock").attr(AGE, 0).attr(GOLD, 0);
        schema.class("thing").extends("clock");
        schema.player("player", WEST).extends("thing");
    }

    fn start(&self, world: &mut GlobalCx<Self>) -> Result {
        self.check("start", world)
    }

    fn tick(&self, me: &mut EntityCx<Self>) -> Result {
        me.add(AGE, 1).and(if me.is("thing") { self.check("tick", me) } else { Ok(()) })
    }

    fn global_tick(&self, world: &mut GlobalCx<Self>) -> Result {
        self.check("global_tick", world)
    }

    fn message(&self, me: &mut EntityCx<Self>, _: Msg) -> Result {
        self.check("message", me)
    }

    fn message_at(&self, here: &mut PlaceCx<Self>, _: Msg) -> Result {
        self.check("message_at", here)
    }

    fn global_message(&self, world: &mut GlobalCx<Self>, message: Msg) -> Result {
        let Msg::Note(text) = message else { return self.check("global_message", world) };
        world.set_global(LOG, text)
    }

    fn retired(&self, cx: &mut Cx<Self>, _: EntityId, _: Msg) -> Result {
        self.check("retired", cx)
    }

    fn job_failed(&self, cx: &mut Cx<Self>, _: Msg, _: Error) -> Result {
        self.check("job_failed", cx)
    }

    fn departing(&self, me: &mut EntityCx<Self>, _: Location) -> Result {
        self.check("departing", me)
    }

    fn arrived(&self, me: &mut EntityCx<Self>, _: Location) -> Result {
        self.check("arrived", me)
    }

    fn build_exit(&self, here: &mut PlaceCx<Self>) -> Result<Location> {
        self.check("build_exit", here).map(|()| here.location())
    }

    fn joined(&self, me: &mut EntityCx<Self>) -> Result {
        self.check("joined", me)
    }

    fn input(&self, me: &mut EntityCx<Self>, (): ()) -> Result {
        self.check("input", me)
    }

    fn left(&self, me: &mut EntityCx<Self>) -> Result {
        self.check("left", me)
    }
}

#[test]
fn whichever_hook_panics_it_is_undone_and_runs_once_and_its_region_does_not_rewind() -> Result {
    type Cause = fn(&mut EntityCx<Faulty>) -> Result;
    let causes: [(_, Cause, _); 13] = [
        ("tick", |_| Ok(()), WEST),
        ("message", |me| me.send(me.id(), Msg::Echo), WEST),
        ("message", |me| me.schedule(me.id(), "", Timing::every(2), Msg::Echo), WEST),
        ("message_at", |me| me.schedule(WEST, "again", Timing::every(2), Msg::Echo), WEST),
        ("global_message", |me| me.send(Recipient::Global, Msg::Echo), WEST),
        ("retired", |me| me.send(EntityId::from_bytes([9; 16]), Msg::Echo), WEST),
        ("job_failed", |me| me.job(Duration::ZERO, Msg::Echo), WEST),
        ("departing", |me| me.teleport(CAVE), CAVE),
        ("arrived", |me| me.teleport(CAVE), CAVE),
        ("build_exit", |me| me.portal(CAVE), WEST),
        ("joined", |_| Ok(()), WEST),
        ("input", |_| Ok(()), WEST),
        ("left", |_| Ok(()), WEST),
    ];
    for (hook, cause, ends_at) in causes {
        let game = Faulty::default();
        let mut world = TestWorld::new(game.clone(), 1);
        let clock = world.spawn(Spawn::new("clock", WEST).load_radius(1))?;
        let thing = world.spawn(Spawn::new("thing", WEST).load_radius(1))?;
        let age = world.with(clock, |me| me.get(AGE));
        game.0.lock().0 = hook;
        world.with(thing, cause)?;
        if ["joined", "input", "left"].contains(&hook) {
            let played =
                world.join("ada", "").and_then(|ada| world.input(ada, ()).and_then(|()| world.log_out(ada)));
            let kicked = played.is_err_and(|why| why.to_string().ends_with("the game's logic panicked"));
            assert_eq!(kicked, hook != "left", "{hook}");
        }
        world.tick(100);

        let failures = world.failures();
        assert_eq!(game.0.lock().1, 1, "{hook}: {failures:?}");
        assert!(failures[0].ends_with(&format!("{hook}` panicked: on purpose")), "{failures:?}");
        assert!(failures.iter().all(|failure| !failure.contains("a region")), "{failures:?}");
        assert!(world.with(clock, |me| me.get(AGE)) >= age + 100, "{hook}");
        assert_eq!(world.with(thing, |me| me.location()), ends_at, "{hook}");
        assert_eq!(world.global(|world| world.global(LOG)), "", "{hook}");
    }
    Ok(())
}

#[test]
fn a_global_tick_that_panics_is_tried_again_each_second() {
    let game = Faulty::default();
    let mut world = TestWorld::new(game.clone(), 1);
    world.global(|_| ());
    game.0.lock().0 = "global_tick";
    world.tick(100);
    assert_eq!((game.0.lock().1, world.global(|world| world.global(LOG))), (5, String::new()));
}

#[test]
fn a_start_that_panics_is_undone_and_tried_each_second_and_letters_wait_for_it() -> Result {
    let game = Faulty::default();
    game.0.lock().0 = "start";
    let mut world = TestWorld::new(game.clone(), 1);
    let clock = world.spawn(Spawn::new("clock", WEST).load_radius(1))?;
    world.with(clock, |me| me.send(Recipient::Global, note("early")))?;
    world.tick(100);
    assert!((5..=6).contains(&game.0.lock().1));
    assert_eq!(world.global(|world| world.global(LOG)), "");
    game.0.lock().0 = "";
    world.tick(60);
    assert_eq!(world.global(|world| world.global(LOG)), "early");
    assert!(world.failures().iter().all(|failure| failure.ends_with("`start` panicked: on purpose")));
    Ok(())
}

/// Version 2 doubles each purse, and panics over an odd one.
struct Mint(u32);

impl Game for Mint {
    type Chunk = ();
    type Input = ();
    type Message = ();

    fn declare(&self, schema: &mut Schema) {
        schema.game("mint", self.0).world("overworld").class("purse").attr(GOLD, 0);
    }

    fn migrate(&self, entity: &mut marchland::Migration) {
        let Some(Value::Int(gold)) = entity.take("gold") else { return };
        if self.0 == 2 && gold % 2 == 1 {
            std::panic::resume_unwind(Box::new("odd"));
        }
        entity.set(GOLD, if entity.version() == 1 { gold * 2 } else { gold });
    }
}

#[test]
fn an_entity_whose_migration_panics_is_kept_untouched_until_a_later_version_migrates_it() -> Result {
    let mut world = TestWorld::new(Mint(1), 1);
    let odd = world.spawn(Spawn::new("purse", WEST).with(GOLD, 7).load_radius(1))?;
    let even = world.spawn(Spawn::new("purse", WEST).with(GOLD, 4).load_radius(1))?;
    let mut world = world.upgrade(Mint(2))?;
    assert_eq!(world.with(even, |me| me.get(GOLD)), 8);
    assert!(world.with(even, move |me| me.edit(odd, |odd| odd.add(GOLD, 1))).is_err());
    world.tick(120);
    assert_eq!(world.failures(), [format!("{}: the game's `migrate` panicked: odd", Recipient::from(odd))]);
    let mut world = world.upgrade(Mint(3))?;
    assert_eq!([odd, even].map(|id| world.with(id, |me| me.get(GOLD))), [14, 8]);
    Ok(())
}
