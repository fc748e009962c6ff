//! Moving within reach, walls and rays.

use marchland::{ErrorKind, Facing};

use super::{town::*, *};

#[test]
fn a_body_stops_at_a_wall_and_slides_along_it_at_any_speed_unless_it_passes_through() -> Result {
    let mut world = TestWorld::new(Town(1), 0);
    world.at(WEST, |here| here.load_chunks(8, marchland::Level::Ticking, 1000))?;
    world.tick(20);
    let mut runner = |class, speed| {
        world.spawn(
            Spawn::new(class, WEST).velocity(DVec3::new(speed, 0.0, 2.0)).facing(Facing::new(1.0, 0.0)),
        )
    };
    let [slow, fast, ghost] = [runner(FOLK, 10.0)?, runner(FOLK, 1e6)?, runner(GHOST, 10.0)?];
    world.tick(60);
    let [slow, fast, ghost] =
        [slow, fast, ghost].map(|id| world.with(id, |me| (me.location(), me.facing().yaw)));
    assert!((109.74..109.75).contains(&slow.0.x) && slow.0.z > 105.0 && slow.1 == 1.0, "{slow:?}");
    assert!(fast.0.x == slow.0.x && ghost.0.x > 125.0, "{fast:?} {ghost:?}");
    let error = world.spawn(Spawn::new(FOLK, WEST).velocity(DVec3::NAN)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    Ok(())
}

#[test]
fn a_ray_finds_the_first_wall_within_reach() {
    TestWorld::new(Town(1), 0).at(WEST, |here| {
        let to = |x, z| WEST.offset(DVec3::new(x, 0.0, z));
        let hit = here.cast_ray(to(12.0, 3.0)).unwrap().unwrap();
        assert_eq!((hit.block, hit.location), (BlockPos::new(110, 0, 102), to(10.0, 2.5)));
        assert_eq!(
            [here.cast_ray(to(9.9, 3.0)), here.cast_ray(to(-15.0, 0.0)), here.cast_ray(WEST)],
            [Ok(None), Ok(None), Ok(None)]
        );
        for far in [to(17.0, 0.0), to(f64::NAN, 0.0), CAVE] {
            assert_eq!(here.cast_ray(far).unwrap_err().kind(), ErrorKind::OutOfReach);
        }
    });
}

#[test]
fn move_to_carries_riders_within_reach_and_is_undone_with_its_hook() -> Result {
    let mut world = TestWorld::new(Town(1), 0);
    let [horse, rider] = [world.spawn(Spawn::new(FOLK, WEST))?, world.spawn(Spawn::new(FOLK, WEST))?];
    world.with(rider, move |me| me.mount(horse))?;
    let near = WEST.offset(DVec3::X * -15.0);
    assert_eq!(world.with(rider, move |me| me.move_to(near)).unwrap_err().kind(), ErrorKind::InvalidArgument);
    world.with(horse, move |me| {
        assert_eq!(me.move_to(WEST.offset(DVec3::X * 17.0)).unwrap_err().kind(), ErrorKind::OutOfReach);
        assert!(me.atomically(|me| me.move_to(near).and(Err::<(), _>(Error::refuse("back")))).is_err());
        assert_eq!(me.location(), WEST);
        me.move_to(near)
    })?;
    world.move_regions();
    assert_eq!(world.with(rider, |me| me.location()), near);
    Ok(())
}

#[test]
fn terrain_beyond_the_border_cannot_be_changed() {
    for side in [1, -1] {
        TestWorld::new(Town(1), 0).at(
            Location::new("caves", 999.0 * f64::from(side), 0.0, 0.0),
            move |here| {
                assert_eq!(here.replace_tile(BlockPos::new(1000 * side, 0, 0), 0), Ok(true));
                let errors = [
                    here.replace_tile(BlockPos::new(1001 * side, 0, 0), 0).unwrap_err(),
                    here.set_chunk(BlockPos::new(1010 * side, 0, 0), Tiles::default()).unwrap_err(),
                ];
                assert_eq!(errors.map(|error| error.kind()), [ErrorKind::OutsideBorder; 2]);
            },
        );
    }
}
