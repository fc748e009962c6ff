//! Entities: trades, riders, portals, failures and what they know of each other.

use super::*;

#[test]
fn a_trade_is_all_or_nothing_and_needs_both_within_reach() -> Result {
    let mut world = World::new(Lab, 1);
    let me = world.spawn(Spawn::new("thing", WEST).with(GOLD, 5))?;
    let full = world.spawn(Spawn::new("thing", WEST).with(GOLD, i64::MAX))?;
    let far = world.spawn(Spawn::new("thing", WEST.offset(DVec3::X * 17.0)))?;
    for other in [full, far, me] {
        assert!(
            world
                .with(me, move |me| me.together(other, |me, other| me.add(GOLD, -1).and(other.add(GOLD, 1))))
                .is_err()
        );
    }
    assert_eq!(world.with(me, |me| me.get(GOLD)), 5);
    let owns = world.with(me, move |me| {
        [me.owns(far), me.owns((WEST, WEST.offset(DVec3::X * 99.0))), me.owns((WEST, EAST)), me.owns(CAVE)]
    });
    assert_eq!(owns, [true, true, false, false]);
    Ok(())
}

#[test]
fn two_travellers_in_one_tick_build_one_exit_and_a_cart_keeps_its_riders() -> Result {
    let mut world = World::new(Lab, 2);
    let [cart, middle, top, other] =
        [(); 4].map(|()| world.spawn(Spawn::new("thing", WEST)).expect("a thing"));
    world.with(top, move |me| me.mount(middle))?;
    world.with(middle, move |me| me.mount(cart))?;
    assert!(world.with(cart, move |me| me.mount(top)).is_err());
    world.with(cart, |me| me.portal(CAVE))?;
    world.with(other, |me| me.portal(CAVE.offset(DVec3::Z * 5.0)))?;
    world.tick(5);
    assert_eq!(world.entities("gate").len(), 1);
    for (id, vehicle) in [(cart, None), (middle, Some(cart)), (top, Some(middle)), (other, None)] {
        assert_eq!(
            world.with(id, |me| (me.location(), me.vehicle())),
            (CAVE.offset(DVec3::X * 3.0), vehicle)
        );
        assert_eq!(log_of(&mut world, id), "to:caves from:overworld");
    }
    Ok(())
}

#[test]
fn a_traveller_with_no_exit_is_back_at_the_entrance() -> Result {
    let mut world = World::new(Lab, 3);
    let thing = live(&mut world, "thing", WEST)?;
    world.with(thing, |me| me.portal(CAVE.offset(DVec3::NEG_Y)))?;
    world.tick(5);
    assert_eq!((world.with(thing, |me| me.location()), world.entities("gate")), (WEST, vec![]));
    assert_eq!(log_of(&mut world, thing), "to:caves from:overworld");
    Ok(())
}

#[test]
fn an_entity_whose_tick_fails_is_reported_and_set_aside_while_its_region_goes_on() -> Result {
    let mut world = World::new(Lab, 4);
    let (broken, sound) = (live(&mut world, "clock", WEST)?, live(&mut world, "clock", WEST)?);
    world.with(broken, |me| me.set(BROKEN, true).and(me.set(AGE, 0)))?;
    world.tick(100);
    assert_eq!(world.failures(), [format!("entity {broken}: it is broken")]);
    assert!(world.with(sound, |me| me.get(AGE)) >= 100);
    world.with(broken, |me| me.set(BROKEN, false))?;
    world.tick(111);
    assert_eq!(world.with(broken, |me| me.get(AGE)), 10);
    Ok(())
}

#[test]
fn a_volatile_attribute_survives_a_move_whole_and_a_crash_up_to_its_checkpoint() -> Result {
    let mut world = World::new(Lab, 5);
    let diver = live(&mut world, "diver", WEST)?;
    world.tick(130);
    let before = world.with(diver, |me| me.get(BREATH));
    world.move_regions();
    assert!(world.with(diver, |me| me.get(BREATH)) >= before);
    world.tick(150);
    let before = world.with(diver, |me| me.get(BREATH));
    world.crash();
    let lost = before - world.with(diver, |me| me.get(BREATH));
    assert!((20..=100).contains(&lost), "{lost}");
    Ok(())
}

#[test]
fn a_reference_gives_the_last_known_public_state_of_an_entity_that_has_left() -> Result {
    let mut world = World::new(Lab, 6);
    let (hook, owner) =
        (live(&mut world, "thing", WEST)?, world.spawn(Spawn::new("thing", WEST).with(GOLD, 1))?);
    let known = move |me: &mut EntityCx<Lab>| {
        me.last_known(owner).map(|it| (it.location(), it.get(GOLD), it.get(PIN), it.is("thing")))
    };
    assert_eq!(world.with(hook, known), None);
    world.with(hook, move |me| me.track(owner))?;
    world.with(owner, |me| me.set(GOLD, 2))?;
    assert_eq!(world.with(hook, known), Some((WEST, 2, 0, true)));
    world.with(owner, |me| me.teleport(CAVE))?;
    world.with(hook, |me| me.teleport(EAST))?;
    world.crash();
    assert_eq!(world.with(hook, known), Some((WEST, 2, 0, true)));
    Ok(())
}

#[test]
fn the_same_seed_gives_the_same_world() -> Result {
    let run = |seed| live(&mut World::new(Lab, seed), "thing", WEST);
    assert_eq!((run(1)? == run(1)?, run(1)? == run(2)?), (true, false));
    Ok(())
}
