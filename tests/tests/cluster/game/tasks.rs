//! Messages, tasks and jobs.

use std::time::Duration;

use super::*;

#[test]
fn tasks_that_are_submitted_throughout_merges_splits_and_moves_run_once_in_order_on_their_tick() -> Result {
    let mut world = World::new(Lab, 1);
    let (clock, _) = (live(&mut world, "clock", WEST)?, live(&mut world, "clock", EAST)?);
    let mut expected = Vec::new();
    for round in 0..12 {
        let age = world.with(clock, move |me| {
            for (name, delay) in [("c", 40), ("a", 7), ("b", 7)] {
                me.schedule(me.id(), "", Timing::after(delay), note(format!("{name}{round}")))?;
            }
            me.schedule(me.location(), "", Timing::after(20), note(format!("here{round}")))
                .map(|()| me.get(AGE))
        })?;
        // A task runs before its entity's tick. One that a location passes on comes after it.
        expected.extend(
            [("a", 6), ("b", 6), ("here", 20), ("c", 39)]
                .map(|(name, at)| (age + at, format!("{name}{round}"))),
        );
        match round % 4 {
            0 => world.merge(WEST, EAST),
            2 => world.split(),
            _ => world.move_regions(),
        }
        assert_eq!(world.region(WEST) == world.region(EAST), round % 4 < 2);
        world.tick(3);
    }
    world.tick(50);
    expected.sort_by_key(|(age, _)| *age);
    let expected: Vec<_> = expected.iter().map(|(age, name)| format!("{name}@{age}")).collect();
    assert_eq!(log_of(&mut world, clock), expected.join(" "));
    Ok(())
}

#[test]
fn a_task_at_a_fixed_rate_follows_its_entity_with_its_timing_until_it_is_cancelled_from_afar() -> Result {
    let mut world = World::new(Lab, 2);
    let (clock, far) = (live(&mut world, "clock", WEST)?, live(&mut world, "thing", EAST)?);
    world.with(clock, |me| {
        me.set(AGE, 0).and(me.schedule(me.id(), "beat", Timing::after(5).then_every(30), note("beat")))
    })?;
    world.with(clock, |me| me.set_velocity(DVec3::Z * 160.0))?;
    world.tick(45);
    world.with(clock, |me| me.set_velocity(DVec3::ZERO).and(me.teleport(CAVE)))?;
    world.tick(30);
    world.crash();
    world.tick(30);
    world.with(far, move |me| me.cancel(clock, "beat"))?;
    world.tick(100);
    assert_eq!(log_of(&mut world, clock), "beat@4 beat@34 to:caves from:overworld beat@64 beat@94");
    Ok(())
}

#[test]
fn a_task_runs_its_body_or_its_retired_path_and_never_both() -> Result {
    let mut world = World::new(Lab, 3);
    let (doomed, far) = (live(&mut world, "thing", WEST)?, live(&mut world, "thing", EAST)?);
    world.with(far, move |me| {
        me.schedule(doomed, "", Timing::after(2), note("ran")).and(me.schedule(
            doomed,
            "",
            Timing::after(99),
            note("waited"),
        ))
    })?;
    world.tick(5);
    assert_eq!(events(&mut world, doomed), ["ran"]);
    world.with(doomed, |me| me.despawn())?;
    world.with(far, move |me| me.send(doomed, note("late")))?;
    world.with(far, move |me| me.send(doomed, note("orphan")).and(me.despawn()))?;
    world.tick(120);
    assert_eq!(
        world.send::<String>(Recipient::Global, Msg::Echo)?,
        "retired:waited retired:late retired:orphan "
    );
    Ok(())
}

#[test]
fn messages_follow_an_entity_that_keeps_changing_worlds_and_arrive_once_and_in_order() -> Result {
    let mut world = World::new(Lab, 4);
    let (sender, runner) = (live(&mut world, "thing", EAST)?, world.spawn(Spawn::new("thing", WEST))?);
    for n in 0..12 {
        world.with(sender, move |me| me.send(runner, note(2 * n)).and(me.send(runner, note(2 * n + 1))))?;
        world.with(runner, move |me| me.teleport([CAVE, WEST][n % 2]))?;
        (n % 5 == 4).then(|| world.crash());
    }
    world.tick(60);
    let numbers: Vec<_> =
        events(&mut world, runner).into_iter().flat_map(|event| event.parse::<u32>()).collect();
    assert_eq!(numbers, (0..24).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn a_message_loads_a_cold_location_and_a_caller_hears_a_refusal() -> Result {
    let mut world = World::new(Lab, 5);
    let (sleeper, sender) = (world.spawn(Spawn::new("thing", CAVE))?, live(&mut world, "thing", EAST)?);
    world.tick(250);
    assert_eq!(world.region(CAVE), None);
    world.with(sender, |me| me.send(CAVE, note("knock")))?;
    world.tick(5);
    assert_eq!(events(&mut world, sleeper), ["knock"]);
    assert_eq!(world.send::<()>(sleeper, Msg::Flood), Err(Error::refuse("it cannot swim")));
    Ok(())
}

#[test]
fn the_global_region_runs_tasks_and_a_cancelled_one_does_not_run() -> Result {
    let mut world = World::new(Lab, 6);
    world.at(WEST, |here| {
        for (name, text) in [("a", "replaced"), ("a", "kept"), ("b", "cancelled")] {
            here.schedule(Recipient::Global, name, Timing::after(30), note(text))?;
        }
        here.cancel(Recipient::Global, "b")
    })?;
    world.move_regions();
    world.tick(28);
    assert_eq!(world.send::<String>(Recipient::Global, Msg::Echo)?, "");
    world.tick(4);
    assert_eq!(world.send::<String>(Recipient::Global, Msg::Echo)?, "kept ");
    Ok(())
}

#[test]
fn a_job_waits_for_the_wall_clock_and_its_result_comes_once_to_wherever_its_entity_has_gone() -> Result {
    let mut world = World::new(Lab, 7);
    let thing = world.spawn(Spawn::new("thing", WEST))?;
    world.with(thing, |me| me.job(Duration::from_secs(20), Msg::Echo).and(me.teleport(CAVE)))?;
    world.tick(380);
    assert_eq!(events(&mut world, thing).len(), 2);
    world.tick(40);
    world.crash();
    world.tick(40);
    assert_eq!(events(&mut world, thing)[2..], ["done"]);
    Ok(())
}

#[test]
fn tasks_that_are_submitted_before_a_stop_are_kept_for_after_it() -> Result {
    let mut world = World::new(Lab, 8);
    let (near, far) = (live(&mut world, "thing", WEST)?, live(&mut world, "thing", EAST)?);
    world.with(near, move |me| (1..=30).try_for_each(|n| me.schedule(far, "", Timing::after(n), note(n))))?;
    world.tick(10);
    let mut world = world.upgrade(Lab)?;
    world.tick(40);
    assert_eq!(events(&mut world, far), (1..=30).map(|n| n.to_string()).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn what_is_past_a_limit_is_refused() -> Result {
    let mut world = World::new(Lab, 9);
    let thing = live(&mut world, "thing", WEST)?;
    let refusals = world.with(thing, |me| {
        let big = |bytes| note("x".repeat(bytes));
        [
            me.send(me.id(), big(1 << 20)),
            me.schedule(me.id(), "", Timing::after(1), big(1 << 16)),
            me.send(Location::new("moon", 0.0, 0.0, 0.0), Msg::Echo),
            me.cancel(me.id(), ""),
        ]
    });
    for (refusal, cause) in refusals.into_iter().zip(["1 MiB", "64 KiB", "moon", "name"]) {
        assert!(refusal.as_ref().is_err_and(|error| error.to_string().contains(cause)), "{refusal:?}");
    }
    Ok(())
}

#[test]
fn a_cancellation_does_not_overtake_its_task_while_the_place_loads() -> Result {
    let mut world = World::new(Lab, 10);
    let unloaded = WEST.offset(DVec3::X * 120.0);
    let (sender, hearer) = (live(&mut world, "thing", WEST)?, world.spawn(Spawn::new("thing", unloaded))?);
    world.tick(150);
    world.with(sender, move |me| {
        me.schedule(unloaded, "a", Timing::after(5), note("cancelled"))?;
        me.cancel(unloaded, "a").and(me.schedule(unloaded, "b", Timing::after(5), note("kept")))
    })?;
    world.tick(40);
    world.at(unloaded, |here| here.load_chunks(1, marchland::Level::Ticking, 40))?;
    world.tick(40);
    assert_eq!(events(&mut world, hearer), ["kept"]);
    Ok(())
}

#[test]
fn thousands_of_named_tasks_at_one_location_are_each_replaced_or_cancelled_by_name() -> Result {
    let mut world = World::new(Lab, 11);
    let hearer = live(&mut world, "thing", WEST)?;
    for text in ["replaced", "kept"] {
        world.at(WEST, move |here| {
            (0..5000).try_for_each(|n| here.schedule(WEST, &n.to_string(), Timing::after(50), note(text)))
        })?;
    }
    world.at(WEST, |here| (2..5000).try_for_each(|n| here.cancel(WEST, &n.to_string())))?;
    world.crash();
    world.tick(60);
    assert_eq!(events(&mut world, hearer), ["kept"; 2]);
    Ok(())
}
