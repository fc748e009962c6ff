//! Private copies of a world.

use std::time::Duration;

use marchland::ErrorKind;

use super::{town::*, *};

const LINGER: Duration = Duration::from_secs(10);

fn enter(world: &mut TestWorld<Town>, player: EntityId) -> Result<Location> {
    world.with(player, |me| {
        me.create_instance(CAVE, EAST, LINGER).and_then(|cave| me.teleport(cave).and(Ok(cave)))
    })
}

#[test]
fn each_instance_is_a_copy_of_its_own_that_lasts_while_a_player_is_in_it() -> Result {
    let mut world = TestWorld::new(Town(1), 0);
    let [ada, bob] = [world.join("ada", "")?, world.join("bob", "")?];
    let caves = [enter(&mut world, ada)?, enter(&mut world, bob)?, CAVE];
    let [first, second, original] =
        caves.map(|cave| world.at(cave, |here| here.chunk(BlockPos::of(CAVE)).cloned()));
    assert!(first == second && first == original && caves[0].declared_world() == "caves");
    world.with(ada, |me| me.replace_tile(BlockPos::of(CAVE), 0))?;
    world.crash();
    world.tick(600);
    let seen = [ada, bob].map(|id| {
        world.with(id, |me| {
            (me.location(), me.nearby(FOLK, 16.0).len(), me.tile(BlockPos::of(CAVE)) == Ok(&0))
        })
    });
    assert_eq!(seen, [(caves[0], 1, true), (caves[1], 1, false)]);
    Ok(())
}

#[test]
fn an_empty_instance_is_deleted_and_whoever_logged_out_there_comes_back_at_its_exit() -> Result {
    let mut world = TestWorld::new(Town(1), 0);
    let (ada, folk) = (world.join("ada", "")?, world.spawn(Spawn::new(FOLK, WEST).load_radius(1))?);
    let cave = enter(&mut world, ada)?;
    world.tick(20);
    let ghost = world.entities(GHOST)[0];
    world.with(folk, move |me| me.schedule(ghost, "", Timing::after(9000), Say::Ping))?;
    world
        .with(ada, move |me| me.add(GOLD, 3).and(me.schedule(ada, "", Timing::after(100), say("later "))))?;
    world.log_out(ada)?;
    world.tick(150);
    assert_eq!(world.instances(), [cave.world()]);
    world.tick(200);
    assert_eq!((world.instances(), world.entities(GHOST), world.region(cave)), (vec![], vec![], None));
    world.join("ada", "")?;
    world.tick(110);
    assert_eq!(world.with(ada, |me| (me.location(), me.get(GOLD), me.get(LOG))), (EAST, 3, "later ".into()));
    assert_eq!(diary(&mut world, folk), "retired ");

    assert_eq!(world.send::<()>(cave, Say::Ping).unwrap_err().kind(), ErrorKind::NoSuchInstance);
    world.with(folk, move |me| me.send(cave, Say::Ping))?;
    world.with(ada, move |me| me.teleport(cave))?;
    world.tick(60);
    assert_eq!(
        (world.with(ada, |me| me.location()), diary(&mut world, folk)),
        (EAST, "retired retired ".into())
    );
    assert_eq!((world.instances(), world.region(cave), world.failures()), (vec![], None, vec![]));
    Ok(())
}

#[test]
fn bad_instances_are_refused_by_kind() -> Result {
    let mut world = TestWorld::new(Town(1), 0);
    world.global(|cx| {
        let undone = cx.atomically(|cx| {
            let cave = cx.create_instance(CAVE, EAST, LINGER)?;
            cx.create_instance(CAVE, cave, LINGER)
        });
        let errors = [
            undone,
            cx.create_instance(CAVE, EAST, Duration::ZERO),
            cx.create_instance(Location::new("cavse", 0.0, 0.0, 0.0), EAST, LINGER),
            cx.create_instance(CAVE.offset(DVec3::X * 1000.0), EAST, LINGER),
        ];
        let kinds = [
            ErrorKind::InvalidArgument,
            ErrorKind::InvalidArgument,
            ErrorKind::Undeclared,
            ErrorKind::OutsideBorder,
        ];
        assert_eq!(errors.map(|it| it.unwrap_err().kind()), kinds);
        assert_eq!(
            cx.send(Location::new("caves#1", 0.0, 0.0, 0.0), Say::Ping).unwrap_err().kind(),
            ErrorKind::Undeclared
        );
    });
    assert_eq!(world.instances(), [""; 0]);
    Ok(())
}

#[test]
fn whoever_waits_for_a_job_or_a_places_task_is_told_when_their_instance_is_deleted() -> Result {
    let mut world = TestWorld::new(Town(1), 0);
    let ada = world.join("ada", "")?;
    let cave = enter(&mut world, ada)?;
    world.tick(20);
    world.with(ada, move |me| {
        me.job(Duration::from_secs(600), Say::Ping)?;
        me.schedule(cave, "", Timing::after(9000), Say::Ping).and(me.teleport(EAST))
    })?;
    world.tick(400);
    assert_eq!((world.instances(), diary(&mut world, ada)), (vec![], "retired ".into()));
    assert_eq!(world.global(|cx| cx.global(LOG)), "its instance has been deleted");
    Ok(())
}
