//! One test for each way in which passes could differ from one thread.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::*;
use crate::{
    game::{BlockPos, ErrorKind},
    poison::Culprit,
};

fn ages(land: &Land) -> Vec<i64> {
    (0..land.entities).map(|n| number(land.entity(n), AGE)).collect()
}

/// Adds one entity to each of nine cores of the first pass, so that each has a job of its own.
fn spread(land: &mut Land) {
    (0..9).for_each(|n| _ = land.add(f64::from(n / 3 - 1) * 128.0, f64::from(n % 3 - 1) * 128.0));
}

#[test]
fn a_small_region_keeps_the_order_and_the_random_numbers_of_one_thread_and_a_large_one_does_not() {
    // Characters count only if they are online, with at least eight in a core.
    for (count, online, is_same) in [(1023, 0, true), (1024, 0, false), (1023, 7, true), (1016, 8, false)] {
        let [on, off] = [TileMode::On, TileMode::Off].map(|mode| {
            let mut land = Land::new(0, |me, _| {
                let dice = me.random(0.0..1e9);
                me.set(GOLD, dice as i64)
            });
            land.bench.actor.tiles = TilePolicy::new(mode, None);
            (0..count).for_each(|n| _ = land.add(f64::from(n % 200), 100.0));
            let _feed = land.bench.feed(8, online);
            land.settle();
            land.tick();
            land.describe()
        });
        assert_eq!(on == off, is_same);
    }
}

#[test]
fn a_region_that_grows_large_and_shrinks_again_ticks_each_entity_once_a_tick() {
    let mut land = Land::new(1, |me, _| me.set_velocity(DVec3::X * 40.0));
    land.bench.actor.tiles = TilePolicy::new(TileMode::On, None);
    (0..1023).for_each(|n| _ = land.add(f64::from(n % 200), f64::from(n / 200 * 30)));
    for round in 0..3 {
        land.tick();
        let extra = land.add(0.0, 0.0);
        land.tick();
        land.state().remove(extra);
        land.entities -= 1;
        assert_eq!(ages(&land), [2 * round + 2; 1023]);
    }
}

#[test]
fn an_entity_that_walks_into_a_later_job_ticks_once() {
    let mut land = Land::new(1, |me, _| me.set_velocity(DVec3::X * 40.0));
    land.add(31.0, 0.0);
    land.tick();
    assert_eq!((ages(&land), land.entity(0).position().x), (vec![1], 33.0));
}

#[test]
fn a_rider_that_is_lifted_or_carried_into_an_earlier_pass_before_its_tick_still_ticks_once() {
    for (from, to) in [(64.0, Some(-128.0)), (33.0, None)] {
        let mut land = Land::new(1, move |me, _| match to {
            _ if me.id() != id(0) => Ok(()),
            Some(x) => me.teleport(at(x, 0.0)),
            None => me.set_velocity(DVec3::X * -40.0),
        });
        let (vehicle, rider) = (land.add(from, 0.0), land.add(from, 0.0));
        land.state().mount(rider, vehicle);
        land.tick();
        assert_eq!((ages(&land), land.entity(1).position().x), (vec![1, 1], to.unwrap_or(31.0)));
        assert_eq!(
            ["departures", "arrivals"].map(|key| number(land.entity(1), BAG.key(key))),
            [to.map_or(0, |_| 1); 2]
        );
    }
}

#[test]
fn an_entity_that_its_task_moves_near_the_edge_of_its_window_ticks_with_all_its_neighbours_in_sight() {
    let mut land = Land::new(1, |me, task| match task {
        "" if me.id() == id(0) => {
            me.mount(id(1)).and_then(|()| me.set(GOLD, me.nearby("marker", 16.0).len() as i64))
        }
        "" => Ok(()),
        _ => me.teleport(at(47.0, 0.0)),
    });
    let [mover, ..] = [31.0, 62.0, 77.0].map(|x| land.add(x, 0.0));
    let task =
        Task { name: String::new(), due: Tick(1), period: 0, message: "\"go\"".into(), from: id(0).into() };
    land.state().schedule(mover, task).unwrap();
    land.tick();
    assert_eq!((ages(&land), number(land.entity(0), GOLD)), (vec![1; 3], 2));
}

#[test]
fn a_chain_of_mounts_out_of_the_window_takes_effect_once_and_whole_with_the_same_random_numbers() {
    for in_a_task in [false, true] {
        let draws = Arc::new(Mutex::new(Vec::new()));
        let seen = draws.clone();
        let mut land = Land::new(0, move |me, task| {
            if me.id() != id(0) || task.is_empty() == in_a_task {
                return Ok(());
            }
            seen.lock().push(me.random(0.0..1.0));
            me.add(GOLD, 1).and(me.set_local(TALLY, me.local(TALLY) + 1))?;
            (1..3).try_for_each(|next| me.mount(id(next)))?;
            me.spawn(Spawn::new("marker", at(70.0, 0.0)))?;
            (3..6).try_for_each(|next| me.mount(id(next)))
        });
        let [first, ..] = [30.0, 45.0, 60.0, 75.0, 90.0, 105.0].map(|x| land.add(x, 0.0));
        let task = Task {
            name: String::new(),
            due: Tick(1),
            period: 9,
            message: "\"go\"".into(),
            from: id(0).into(),
        };
        land.state().schedule(first, task).unwrap();
        land.tick();
        let entity = land.entity(0);
        assert_eq!((entity.vehicle(), number(entity, GOLD), entity.tasks().len()), (Some(id(5)), 1, 1));
        assert_eq!((ages(&land), land.state().entities().count()), (vec![1; 6], 7));
        assert_eq!(land.state().local("tally"), Some(&1.into()));
        assert!(matches!(draws.lock()[..], [first, second] if first == second));
    }
}

#[test]
fn nearest_is_the_first_of_the_closest_that_nearby_finds() {
    let mut land = Land::new(0, |me, _| {
        for radius in [3.0, 8.0, 9.0, 16.0] {
            let here = me.location().position();
            let distance =
                |id: &EntityId| me.entity(*id).unwrap().location().position().distance_squared(here);
            let closest = me.nearby("marker", radius).into_iter().min_by_key(|id| distance(id).to_bits());
            me.add(GOLD, (me.nearest("marker", radius) == closest).into())?;
        }
        Ok(())
    });
    // Whole numbers, so that many are equally close.
    (0..400).for_each(|n| _ = land.add(f64::from(n * n % 101 - 50), f64::from(n * 37 % 97 - 48)));
    land.tick();
    assert!((0..400).all(|n| number(land.entity(n), GOLD) == 4));
}

#[test]
fn two_entities_never_take_one_free_spot() {
    let spot = at(40.0, 0.0);
    let mut land = Land::new(1, move |me, _| {
        let is_there = |id| me.entity(id).is_ok_and(|it| it.location() == spot);
        if me.nearby("marker", 16.0).into_iter().any(is_there) { Ok(()) } else { me.teleport(spot) }
    });
    [30.0, 31.0, 45.0].into_iter().for_each(|x| _ = land.add(x, 0.0));
    land.tick();
    assert_eq!([0, 1, 2].map(|n| land.entity(n).position().x), [40.0, 31.0, 45.0]);
}

#[test]
fn a_step_beyond_the_window_is_taken_once() {
    let mut land = Land::new(1, |me, _| me.set_velocity(DVec3::X * 2560.0));
    land.add(0.0, 0.0);
    land.tick();
    assert_eq!((ages(&land), land.entity(0).position().x), (vec![1], 128.0));
}

#[test]
fn nobody_pays_an_entity_that_has_left_and_the_commit_holds_every_traveller_whole() {
    let mut land = Land::new(1, |me, _| match me.id() {
        first if first == id(0) => me.despawn(),
        second if second == id(1) => me.teleport(FAR),
        third if third == id(2) => {
            me.teleport(at(200.0, 0.0)).and(Err(Error::refuse("it fails as it leaves")))
        }
        _ => {
            let kinds = [0, 1, 2].map(|n| me.edit(id(n), |it| it.add(GOLD, 1)).unwrap_err().kind());
            assert_eq!([kinds[0], kinds[2]], [ErrorKind::NoSuchEntity, ErrorKind::OutOfReach]);
            me.set(GOLD, me.nearby("marker", 16.0).len() as i64 + 7)
        }
    });
    (0..4).for_each(|_| _ = land.add(1.0, 1.0));
    let [commit] = &land.tick()[..] else { panic!("not one commit") };
    let homes = commit.changes.iter().filter_map(|change| match change {
        Change::Put(home, record) => Some((record.id, matches!(home, Home::Handoff(_)), record.location.x)),
        Change::Remove(id) => Some((*id, false, -1.0)),
        _ => None,
    });
    let expected = [(id(0), false, -1.0), (id(1), true, 1.0), (id(2), false, 200.0), (id(3), false, 1.0)];
    assert_eq!(homes.collect::<Vec<_>>(), expected);
    assert_eq!((number(land.entity(3), GOLD), land.entity(2).failure()), (7, Some("it fails as it leaves")));
}

#[test]
fn what_is_spawned_can_be_touched_at_once_and_ticks_in_the_next_tick() {
    let mut land = Land::new(1, |me, _| {
        if me.id() == id(0) && me.get(AGE) == 1 {
            let child = me.spawn(Spawn::new("marker", at(40.0, 0.0)))?;
            me.edit(child, |child| child.add(GOLD, 1))?;
        }
        me.nearest("marker", 6.0)
            .filter(|_| me.id() == id(1))
            .map_or(Ok(()), |it| me.edit(it, |it| it.add(GOLD, 10)))
    });
    [30.0, 45.0].into_iter().for_each(|x| _ = land.add(x, 0.0));
    for expected in [[0, 11], [1, 21]] {
        land.tick();
        let (_, child) = land.state().entities().iter().find(|(_, it)| it.position().x == 40.0).unwrap();
        assert_eq!([number(child, AGE), number(child, GOLD)], expected);
    }
}

#[test]
fn actors_with_different_seeds_make_different_ids_in_the_same_tick_and_place() {
    let [first, after_a_rewind] = [0, 1].map(|seed| {
        let mut land = Land::new(0, |me, _| me.spawn(Spawn::new("marker", me.location())).map(drop));
        land.bench.actor.scene.replace_random(rand::SeedableRng::seed_from_u64(seed));
        spread(&mut land);
        land.tick();
        land.state().entities().iter().map(|(_, it)| it.id).collect::<BTreeSet<_>>()
    });
    assert_eq!(first.union(&after_a_rewind).count(), 3 * 9);
}

#[test]
fn no_two_jobs_read_the_same_count_and_no_hook_runs_twice() {
    let runs = Arc::new(AtomicU32::new(0));
    let counted = runs.clone();
    let mut land = Land::new(7, move |me, _| {
        let count = me.local(TALLY);
        counted.fetch_add(1, Relaxed);
        thread::park_timeout(Duration::from_millis(1));
        me.set(GOLD, count).and(me.set_local(TALLY, count + 1))
    });
    spread(&mut land);
    land.tick();
    assert_eq!((0..9).map(|n| number(land.entity(n), GOLD)).collect::<Vec<_>>(), Vec::from_iter(0..9));
    assert_eq!((land.state().local("tally").cloned(), runs.load(Relaxed)), (Some(9.into()), 9));
}

#[test]
fn of_two_entities_that_each_leave_if_the_other_is_there_one_stays() {
    let ways: [fn(&mut Me) -> Result; 3] = [|me| me.despawn(), |me| me.portal(FAR), |me| me.teleport(FAR)];
    for (leave, apart) in ways.into_iter().flat_map(|way| [(way, 256.0), (way, 1.0)]) {
        let mut land =
            Land::new(1, move |me, _| if me.owns(id(0)) && me.owns(id(1)) { leave(me) } else { Ok(()) });
        [-128.0, apart - 128.0].into_iter().for_each(|x| _ = land.add(x, 0.0));
        land.tick();
        assert_eq!(land.state().entities().count(), 1);
    }
}

#[test]
fn a_rider_whose_hook_must_run_again_travels_with_its_vehicle_first() {
    for fails in [false, true] {
        let mut land = Land::new(0, move |me, _| match me.id() {
            rider if rider == id(0) => {
                let _ = (2..5).try_for_each(|next| me.mount(id(next)));
                if fails { Err(Error::refuse("it is tired")) } else { Ok(()) }
            }
            vehicle if vehicle == id(1) => me.teleport(at(-200.0, 0.0)),
            _ => Ok(()),
        });
        let [rider, vehicle, ..] = [30.0, 30.0, 45.0, 60.0, 75.0].map(|x| land.add(x, 0.0));
        land.state().mount(rider, vehicle);
        land.tick();
        let rider = land.entity(0);
        assert_eq!((rider.position().x, rider.failure().is_some()), (-200.0, fails));
        assert_eq!((number(rider, BAG.key("arrivals")), ages(&land)), (1, vec![1; 5]));
    }
}

#[test]
fn propagate_sees_the_ticket_that_an_earlier_job_has_made() {
    let mut land = Land::new(1, |me, _| {
        if me.id() == id(0) {
            return me.load_chunks(8, Level::Ticking, 9);
        }
        let spreads = me.propagate(BlockPos::new(0, 0, 226), String::new())?;
        me.set(GOLD, spreads.into())
    });
    [-128.0, 1.0].into_iter().for_each(|x| _ = land.add(x, 220.0));
    land.state().keep_loaded(ChunkRect::around(ChunkPos { x: 0, z: 14 }, 1));
    land.settle();
    land.tick();
    assert_eq!(number(land.entity(1), GOLD), 1);
}

#[test]
fn propagate_sees_the_ticket_that_its_hook_has_just_made_unless_that_was_undone() {
    let mut land = Land::new(1, |me, _| {
        let spreads = |me: &mut Me| me.propagate(BlockPos::new(226, 0, 0), String::new());
        let _ =
            me.atomically(|me| me.load_chunks(1, Level::Ticking, 9).and(Err::<(), _>(Error::refuse("no"))));
        let (before, after) =
            (spreads(me)?, me.load_chunks(1, Level::Ticking, 9).and_then(|()| spreads(me))?);
        me.set(GOLD, i64::from(before) * 10 + i64::from(after))
    });
    land.add(220.0, 0.0);
    land.state().keep_loaded(ChunkRect::around(ChunkPos { x: 14, z: 0 }, 1));
    land.settle();
    land.tick();
    assert_eq!(number(land.entity(0), GOLD), 1);
}

#[test]
fn jobs_share_one_limit_on_letters_and_one_job_may_use_all_of_it() {
    for (senders, each) in [(9, 20), (1, 100)] {
        let mut land = Land::new(1, move |me, _| {
            let is_sender = (0..senders).any(|n| id(n) == me.id());
            let sent = (0..each).filter(|_| is_sender && me.send(ONE, "x".repeat(1_000_000)).is_ok()).count();
            me.set(GOLD, sent as i64)
        });
        spread(&mut land);
        let now = land.bench.now;
        land.bench.actor.tick_in_passes(now, &land.crew);
        assert_eq!((0..9).map(|n| number(land.entity(n), GOLD)).sum::<i64>(), (64 << 20) / 1_000_000);
    }
}

#[test]
fn jobs_share_a_sections_limit_on_off_tick_jobs() {
    let mut land = Land::new(1, |me, _| {
        let taken = (0..300_000).take_while(|_| me.job(Duration::ZERO, String::new()).is_ok()).count();
        me.set(GOLD, taken as i64)
    });
    [(8.0, 8.0), (8.0, 128.0), (128.0, 8.0), (128.0, 128.0)]
        .into_iter()
        .for_each(|(x, z)| _ = land.add(x, z));
    let now = land.bench.now;
    land.bench.actor.tick_in_passes(now, &land.crew);
    assert_eq!([0, 1, 2, 3].map(|n| number(land.entity(n), GOLD)), [300_000, 300_000, 300_000, 148_576]);
    assert_eq!(land.state().jobs().count(), 1 << 20);
}

#[test]
fn a_panic_beyond_undoing_on_a_helper_frees_the_jobs_that_wait_and_is_blamed_on_its_hook() {
    let mut land = Land::new(7, |me, _| {
        let _ = me.local(TALLY);
        if me.id() == id(3) {
            (0..80).try_for_each(|n| me.set(NAME, "x".repeat(1_000_000 + n)))?;
            resume_unwind(Box::new(()));
        }
        Ok(())
    });
    spread(&mut land);
    assert!(catch_unwind(AssertUnwindSafe(|| land.tick())).is_err());
    assert_eq!(land.bench.actor.current_hook().get().map(|run| run.culprit), Some(Culprit::Entity(id(3))));
    land.crew.started.lock().drain(..).for_each(|thread| thread.join().unwrap());
}

#[test]
fn a_region_has_no_helpers_in_its_first_tick_nor_for_a_minute_after_a_crash_nor_with_little_to_do() {
    let (crash, second) = (Instant::now(), Duration::from_secs(1));
    let is_helped = |policy: &mut TilePolicy, after: u32, work: u32| {
        policy.add_work(second * work / 1000);
        policy.begin_tick(crash + second * after);
        policy.is_helped()
    };
    assert!(!is_helped(&mut TilePolicy::new(TileMode::On, None), 0, 0));
    let mut policy = TilePolicy::new(TileMode::On, Some(crash));
    let found = [(59, 40), (60, 40), (61, 1)].map(|(after, work)| is_helped(&mut policy, after, work));
    assert_eq!(found, [false, true, false]);
}
