//! A player's hooks.

use marchland_tests::ground::{Ground, HOME, Input, Message};

use super::*;

const NAME: Attr<String> = Attr::new("name");

fn fails_with(result: Result, cause: &str) {
    assert!(result.as_ref().is_err_and(|error| error.to_string().contains(cause)), "{result:?}");
}

#[test]
fn an_offline_character_is_saved_and_untouchable_and_its_messages_are_kept() -> Result {
    let mut world = TestWorld::new(Ground::<()>::new(()), 1);
    let (ada, bob) = (world.join("ada", "")?, world.join("bob", "")?);
    world.input(ada, Input::Count(1))?;
    fails_with(world.input(ada, Input::Count(1)), "twice");
    world.with(bob, move |me| me.mount(ada))?;
    world.log_out(ada)?;
    world.with(bob, move |me| {
        assert_eq!((me.nearby("player", 16.0), me.vehicle(), me.owns(ada)), (vec![], None, false));
        assert!(me.edit(ada, |it| it.set(GOLD, 9)).is_err());
        me.send(ada, Message::Letter("kept".into(), 1))
    })?;
    world.send::<()>(ada, Message::Letter("kept".into(), 2))?;
    world.crash();
    world.tick(100);
    let heard = |world: &mut TestWorld<_>| {
        world.with(ada, |me| (me.get(NAME), me.get(MapAttr::<i64>::new("heard").key("kept"))))
    };
    assert_eq!(heard(&mut world), ("gone".into(), 0));

    assert_eq!(world.join("ADA", "").map(|other| other == ada), Ok(false));
    assert_eq!(world.join("ada", "")?, ada);
    world.tick(5);
    assert_eq!(heard(&mut world), ("here".into(), 3));
    fails_with(world.input(ada, Input::Count(1)), "twice");
    Ok(())
}

#[test]
fn a_player_whose_logic_fails_or_panics_is_kicked_with_the_reason_and_its_region_goes_on() -> Result {
    let mut world = TestWorld::new(Ground::<()>::new(()), 2);
    let bob = world.join("bob", "")?;
    let region = world.region(HOME);
    for (input, cause) in
        [(Input::Quit, "it asked for it"), (Input::Break, "it is broken"), (Input::Panic(bob), "panicked")]
    {
        let ada = world.join("ada", "")?;
        fails_with(world.input(ada, input), cause);
        assert_eq!(world.with(ada, |me| (me.get(NAME), me.get(GOLD))), ("gone".into(), 0));
    }
    world.input(bob, Input::Count(1))?;
    assert_eq!(world.region(HOME), region);
    assert!(world.failures().iter().all(|failure| !failure.contains("region")));
    Ok(())
}

#[test]
fn the_ramp_travels_with_the_player_and_ends_on_a_failed_teleport_and_is_never_saved() -> Result {
    let mut world = TestWorld::new(Ground::<()>::new(()), 3);
    let ada = world.join("ada", "")?;
    world.with(ada, |me| me.set_view_distance(6))?;
    let view = |world: &mut TestWorld<_>| world.with(ada, |me| me.view_distance());
    world.input(ada, Input::Teleport(EAST))?;
    world.tick(40);
    world.move_regions();
    assert_eq!(view(&mut world), Some(3));
    world.with(ada, |me| me.widen_view(5))?;
    world.tick(10);
    assert_eq!(view(&mut world), Some(5));

    world.input(ada, Input::Teleport(WEST))?;
    assert_eq!(view(&mut world), Some(2));
    world.input(ada, Input::Portal(EAST.offset(DVec3::NEG_Y)))?;
    assert_eq!(world.with(ada, |me| (me.location(), me.view_distance())), (WEST, Some(6)));

    world.input(ada, Input::Teleport(EAST))?;
    world.tick(201);
    assert_eq!(view(&mut world), Some(6));
    Ok(())
}

/// Counts the chunks that are loaded within two of whoever arrives.
struct Lookout;

impl Game for Lookout {
    type Chunk = Tiles<u8>;
    type Input = Location;
    type Message = ();

    fn declare(&self, schema: &mut Schema) {
        schema.game("lookout", 1).world("overworld").reach(64);
        schema.player("player", WEST).attr(GOLD, 0);
    }

    fn input(&self, me: &mut EntityCx<Self>, to: Location) -> Result {
        me.set(GOLD, 0).and(me.teleport(to))
    }

    fn arrived(&self, me: &mut EntityCx<Self>, _: Location) -> Result {
        let here = BlockPos::of(me.location());
        let around = (0..25).map(|n| here.offset((n / 5 - 2) * 16, 0, (n % 5 - 2) * 16));
        me.set(GOLD, around.filter(|block| me.chunk(*block).is_ok()).count() as i64)
    }
}

#[test]
fn the_chunks_around_a_destination_are_loaded_before_a_player_gets_there() -> Result {
    let mut world = TestWorld::new(Lookout, 4);
    let ada = world.join("ada", "")?;
    let buffer = WEST.offset(DVec3::X * 300.0);
    assert_eq!(world.region(buffer), world.region(WEST));
    for to in [buffer, EAST] {
        world.input(ada, to)?;
        assert_eq!(world.with(ada, |me| (me.location(), me.get(GOLD))), (to, 25));
    }
    Ok(())
}
