//! Terrain, the global region, and regions' own values.

use marchland::{Level, WEATHER};

use super::*;

fn tile(world: &mut World, at: Location) -> Result<u8> {
    world.at(at, move |here| here.tile(BlockPos::of(at)).copied())
}

#[test]
fn stages_see_their_neighbours_edits_outlast_everything_and_generation_spawns_once() -> Result {
    let mut world = World::new(Lab, 1);
    let (beside, next_chunk) = (WEST.offset(DVec3::X), WEST.offset(DVec3::X * 14.0));
    world.at(WEST, move |here| {
        here.replace_tile(BlockPos::of(next_chunk).offset(0, 0, 1), 1)?;
        here.set_chunk(BlockPos::of(next_chunk), Tiles::from_fn(|_| 5))?;
        here.replace_tile(BlockPos::of(next_chunk), 6).and(here.replace_tile(BlockPos::of(WEST), 7))
    })?;
    assert!(world.at(WEST, |here| here.tile(BlockPos::of(WEST).offset(17, 0, 0)).is_err()));
    let fossil = world.entities("fossil");
    assert_eq!(fossil.len(), 1);
    world.with(fossil[0], |me| me.despawn())?;
    for upheaval in [World::move_regions, World::crash, |world: &mut World| world.tick(250)] {
        upheaval(&mut world);
        let tiles = [WEST, beside, next_chunk, next_chunk.offset(DVec3::Z)].map(|at| tile(&mut world, at));
        assert_eq!((tiles, world.entities("fossil")), ([7, 3, 6, 5].map(Ok), vec![]));
    }
    Ok(())
}

#[test]
fn a_loaded_ticket_wakes_nobody_a_ticking_one_does_and_each_expires_on_its_tick() -> Result {
    let mut world = World::new(Lab, 2);
    let (inside, beside) = (
        world.spawn(Spawn::new("clock", WEST))?,
        world.spawn(Spawn::new("clock", WEST.offset(DVec3::X * 16.0)))?,
    );
    for (level, age) in [(Level::Loaded, 0), (Level::Ticking, 29)] {
        world.at(WEST, move |here| here.load_chunks(0, level, 30))?;
        world.tick(60);
        assert_eq!([inside, beside].map(|id| world.with(id, |me| me.get(AGE))), [age, 0]);
    }
    Ok(())
}

#[test]
fn a_chain_of_updates_stops_at_the_edge_of_what_ticks() -> Result {
    let mut world = World::new(Lab, 3);
    live(&mut world, "thing", WEST)?;
    world.send::<()>(WEST, Msg::Flood)?;
    world.tick(100);
    assert_eq!([24.0, 32.0].map(|x| tile(&mut world, WEST.offset(DVec3::X * x))), [Ok(9), Ok(3)]);
    Ok(())
}

#[test]
fn a_regions_own_value_is_neither_copied_nor_lost_by_merges_splits_crashes_or_going_cold() -> Result {
    let mut world = World::new(Lab, 4);
    let anchors = [live(&mut world, "thing", WEST)?, live(&mut world, "thing", EAST)?];
    let counts = |world: &mut World| [WEST, EAST].map(|at| world.at(at, |here| here.local(COUNT)));
    world.at(WEST, |here| here.set_local(COUNT, 30))?;
    world.at(EAST, |here| here.set_local(COUNT, 10))?;
    world.merge(WEST, EAST);
    world.crash();
    assert_eq!(counts(&mut world), [40, 40]);
    world.split();
    world.crash();
    assert_eq!(counts(&mut world), [20, 20]);
    for anchor in anchors {
        world.with(anchor, |me| me.despawn())?;
    }
    world.tick(300);
    assert_eq!(world.region(WEST), None);
    assert_eq!(counts(&mut world), [20, 20]);
    Ok(())
}

#[test]
fn globals_reach_every_region_once_committed_and_start_up_runs_once_per_world() -> Result {
    let mut world = World::new(Lab, 5);
    let walker = live(&mut world, "thing", WEST)?;
    world.global(|world| {
        world.set_day_time(6000);
        world.set_global(WEATHER, "snow".into()).and(world.set_border("overworld", 110.0))
    })?;
    world.with(walker, |me| me.set_velocity(DVec3::X * 20.0))?;
    world.tick(40);
    world.move_regions();
    world.crash();
    let mut world = world.upgrade(Lab)?;
    world.tick(40);
    let (weather, starts, day_time) =
        world.with(walker, |me| (me.global(WEATHER), me.global(STARTS), me.day_time()));
    assert_eq!((weather.as_str(), starts), ("snow", 1));
    assert!((6060..6110).contains(&day_time), "{day_time}");
    assert_eq!(world.with(walker, |me| me.location().x), 110.0);
    assert!(
        world.with(walker, |me| me.teleport(EAST)).is_err() && world.send::<()>(EAST, Msg::Flood).is_err()
    );
    Ok(())
}

#[test]
fn a_test_world_collects_the_events_of_every_kind_of_hook_but_none_that_was_undone() -> Result {
    let mut world = World::new(Lab, 1);
    let thing = world.spawn(Spawn::new("thing", EAST))?;
    world.with(thing, |me| me.emit("sale", 1).and(me.emit("login", "ada")))?;
    let undone = world
        .at(WEST, |here| here.atomically(|here| here.emit("sale", 2).and(Err::<(), _>(Error::refuse("no")))));
    assert!(undone.is_err());
    world.at(WEST, |here| here.emit("sale", 3))?;
    world.global(|world| world.emit("sale", 4))?;
    world.crash();
    assert_eq!(
        (world.events::<u32>("sale"), world.events::<String>("login")),
        (vec![1, 3, 4], vec!["ada".into()])
    );
    Ok(())
}
