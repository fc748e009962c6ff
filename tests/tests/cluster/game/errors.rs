//! Telling errors apart, and undoing what led to one.

use marchland::ErrorKind::*;

use super::*;

#[test]
fn each_cause_of_an_error_has_its_kind() -> Result {
    let mut world = World::new(Lab, 1);
    let (me, gone) = (live(&mut world, "thing", WEST)?, EntityId::from_bytes([9; 16]));
    let far = world.spawn(Spawn::new("thing", WEST.offset(DVec3::X * 40.0)))?;
    let results = world.with(me, move |me| {
        [
            (me.entity(far).map(drop), OutOfReach),
            (me.entity(gone).map(drop), NoSuchEntity),
            (me.together(gone, |_, _| Ok(())), NoSuchEntity),
            (me.spawn(Spawn::new("thing", EAST)).map(drop), OutOfReach),
            (me.tile(BlockPos::of(EAST)).map(drop), OutOfReach),
            (me.teleport(Location::new("overworld", 4e7, 0.0, 0.0)), OutsideBorder),
            (me.teleport(Location::new("moon", 0.0, 0.0, 0.0)), Undeclared),
            (me.spawn(Spawn::new("wlof", WEST)).map(drop), Undeclared),
            (me.set(AGE, 1), Undeclared),
            (me.set_local(Local::new("cuont"), 1), Undeclared),
            (me.set(Attr::new("gold"), true), WrongType),
            (me.set(LOG, "x".repeat(2 << 20)), OverLimit),
            (me.add(PIN, i64::MAX), OverLimit),
            (me.send(far, note("x".repeat(2 << 20))), OverLimit),
            (me.set_velocity(DVec3::NAN), InvalidArgument),
            (me.mount(me.id()), InvalidArgument),
            (me.tell("hello"), NotPlaying),
            (me.reply(std::collections::BTreeMap::from([((1, 2), 3)])), Json),
            (me.edit(me.id(), |_| Err(Error::refuse("no"))), Refused),
        ]
    });
    let through_the_api =
        [(world.send(gone, Msg::Echo), NoSuchEntity), (world.send(me, Msg::Flood), Refused)];
    for (result, kind) in results.into_iter().chain(through_the_api) {
        assert_eq!(result.as_ref().map_err(Error::kind), Err(kind), "{result:?}");
    }
    Ok(())
}

#[test]
fn steps_that_fail_atomically_leave_nothing_and_the_rest_of_the_hook_stands() -> Result {
    let mut world = World::new(Lab, 2);
    let (me, other) = (live(&mut world, "thing", WEST)?, live(&mut world, "thing", WEST)?);
    let failed = world.with(me, move |me| {
        me.add(GOLD, 1)?;
        let failed = me.atomically(|me| {
            me.atomically(|me| me.add(GOLD, 10))?;
            me.spawn(Spawn::new("gate", WEST))?;
            me.send(other, note("undone"))?;
            me.teleport(CAVE)?;
            me.set(AGE, 1)
        });
        me.atomically(|me| me.send(other, note("kept"))).and(failed)
    });
    assert_eq!(failed.map_err(|error| error.kind()), Err(Undeclared));
    world.tick(10);
    world.crash();
    assert_eq!(world.with(me, |me| (me.get(GOLD), me.location())), (1, WEST));
    assert_eq!((events(&mut world, other), world.entities("gate").len()), (vec!["kept".to_owned()], 0));
    Ok(())
}
