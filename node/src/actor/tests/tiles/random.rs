//! Crowds that make every call at random.

use std::hash::{BuildHasher, RandomState};

use marchland_shared::wire;
use rand::{Rng, SeedableRng};

use super::*;
use crate::game::{BlockPos, Timing, WEATHER};

const CROWD: u32 = 300;
const PLAYERS: u8 = 24;
/// The calls with lower numbers need no new id, and do just what they would on one thread.
const EXACT_CALLS: u64 = 20;
const CALLS: u64 = 41;

/// Makes one call, and stores what it has read.
fn act(me: &mut Me, call: u64, dice: u64) -> Result {
    let (near, small) = (me.nearby("marker", 16.0), (dice % 7).cast_signed());
    let other = near.get(dice as usize % near.len().max(1)).copied().unwrap_or(ONE);
    let way = |scale: f64| DVec3::new((dice % 21) as f64 - 10.0, 0.0, (dice / 21 % 21) as f64 - 10.0) * scale;
    let (there, anyone) = (me.location().offset(way(1.0)), id(dice as u32 % CROWD));
    let read = |me: &mut Me, number: i64| {
        me.set(BAG.key("read"), me.get(BAG.key("read")).wrapping_mul(31).wrapping_add(number))
    };
    match call {
        0 | 1 => me.together(other, |me, other| me.add(GOLD, -small).and(other.add(GOLD, small))),
        2 => me.edit(other, |other| other.add(BAG.key("gifts"), 1)),
        3 | 4 => me.set_velocity(way(12.0) - me.location().position() / 4.0 - me.velocity() / 2.0),
        5 => me.mount(other),
        6 | 7 => me.vehicle().map_or(Ok(()), |_| me.dismount()),
        8 if dice.is_multiple_of(2) => me.move_to(there),
        8 => me.teleport(there),
        9 if dice.is_multiple_of(4) => {
            me.together(other, |me, other| other.add(GOLD, me.get(GOLD)).and(me.clear(GOLD)))?;
            me.despawn()
        }
        9 | 10 => me.set_local(TALLY, me.local(TALLY).wrapping_mul(3).wrapping_add(small)),
        11 => read(me, me.local(TALLY)),
        12 => read(me, i64::from(me.owns(anyone)) + i64::from(me.owns(there))),
        13 => me.replace_tile(BlockPos::of(there), dice as u8).map(drop),
        14 => read(
            me,
            i64::from(*me.tile(BlockPos::of(there))?)
                + me.cast_ray(there)?.map_or(0, |hit| hit.block.x.into()),
        ),
        15 => me.set_chunk(
            BlockPos::of(there),
            Tiles::from_fn(|_| me.chunk(BlockPos::of(there)).map_or(0, |_| dice as u8)),
        ),
        16 => read(me, me.entity(me.nearest("marker", 9.0).unwrap_or(ONE))?.get(AGE)),
        17 => me.track(other).map(|()| _ = me.last_known(anyone).is_some().then(|| me.untrack(anyone))),
        18 => me.set_facing(Facing::new(me.facing().yaw + 1.0, 0.0)),
        19 => me.atomically(|me| {
            (0..3).try_for_each(|more| act(me, (dice + more) % 17, dice / 3)).and(Err(Error::refuse("no")))
        }),
        20 => (0..6).try_for_each(|_| {
            let here = me.location().x;
            let is_east = |id: &EntityId| me.entity(*id).is_ok_and(|it| it.location().x > here + 9.0);
            me.nearby("marker", 16.0).into_iter().find(is_east).map_or(Ok(()), |east| me.mount(east))
        }),
        21 => me
            .spawn(Spawn::new("marker", there).load_radius(dice as u32 % 2))
            .and_then(|new| me.edit(new, |it| it.set(AGE, -1))),
        22 => me.teleport(WORLD.at(way(15.0))),
        23 if dice.is_multiple_of(8) => me.portal(FAR),
        23 => me.emit("dice", dice),
        24 => me.send(anyone, dice.to_string()),
        25 => me.schedule(me.id(), "task", Timing::after(1).then_every(small as u32), dice.to_string()),
        26 => me.cancel(other, "task"),
        27 => me.job(Duration::ZERO, "job".into()),
        28 => me.load_chunks(1, Level::Ticking, 3),
        29 => me.propagate(BlockPos::of(there), "ripple".into()).map(drop),
        30 => me
            .set_audience(me.audience().without(other))
            .and(me.set_private_audience(me.private_audience().with(other))),
        31 => {
            let sizes = [me.account(), me.player_name()].map(|name| name.map_or(0, str::len));
            me.tell((sizes, me.view_distance(), me.sender().is_some(), me.is("marker")))
        }
        32 => me.set_view_distance(2 + small as u32).and(me.widen_view(4)).and(me.reply(1)),
        33 if me.chance(0.1) => me.kick("by chance"),
        33 | 34 => {
            let world = me.time()
                + u64::from(me.day_time())
                + me.border("overworld")? as u64
                + me.global(WEATHER).len() as u64;
            read(me, world.cast_signed() + i64::from(me.every(3)))
        }
        35 => me.publish(NEWS, &dice).and(me.tell_player(anyone, dice)),
        36 if dice.is_multiple_of(2) => me.subscribe(NEWS),
        36 => me.unsubscribe(NEWS),
        37 => me.tell_nearby(9.0, me.map(BAG).len()),
        38 => me.find(anyone, "found".into()).and(me.send_if_online(other, "online".into())),
        39 => me.create_instance(there, there, Duration::from_secs(1)).map(drop),
        _ if dice.is_multiple_of(2) => {
            me.atomically(|me| act(me, 35 + dice % 5, dice / 2).and(Err(Error::refuse("no"))))
        }
        _ => me.atomically(|me| act(me, 21 + dice % 9, dice).and(Err(Error::refuse("no")))),
    }
}

fn scatter(land: &mut Land, seed: u64) {
    let mut random = rand_pcg::Pcg64::seed_from_u64(seed);
    (0..CROWD).for_each(|_| {
        _ = land.add_with_ticket(random.random_range(-140.0..140.0), random.random_range(-100.0..100.0), 1)
    });
}

/// The state, the commits and the gateway's batches after each tick, and what was done after the passes.
fn history(helpers: usize, seed: u64) -> (Vec<String>, BTreeSet<String>) {
    let mut land = Land::walled(helpers, move |me, message| {
        if helpers > 0 && RandomState::new().hash_one(0u8).is_multiple_of(40) {
            thread::park_timeout(Duration::from_micros(200));
        }
        let (call, dice) = (me.random(0.0..CALLS as f64) as u64, me.random(0.0..1e9) as u64);
        match dice % 500 {
            0 => std::panic::resume_unwind(Box::new(())),
            1 => Err(Error::refuse("it is tired")),
            // A message that sent another would never end.
            _ if !message.is_empty() && [24, 38].contains(&call) => Ok(()),
            _ => act(me, call, dice).or(Ok(())),
        }
    });
    scatter(&mut land, seed);
    let (mut feed, _executor) = land.bench.feed(PLAYERS, PLAYERS);
    land.settle();
    let mut profile = land.bench.send(marchland_shared::protocol::profile::TakeProfile(TICK * 30));
    let mut history = Vec::new();
    for tick in 0..30 {
        let inputs = (0..2 * u64::from(PLAYERS))
            .map(|n| Ask::Input(Seat(n / 2), 2 * tick + n % 2 + 1, "\"input\"".into()));
        let terrain = Ask::Terrain(ChunkRect::around(ChunkPos { x: 6, z: 0 }, 4).chunks().collect());
        feed.outlet.send(Signal::Asks(inputs.chain([terrain]).collect()));
        let commits = land.tick();
        let batches: Vec<_> = std::iter::from_fn(|| feed.inlet.try_receive()).collect();
        assert!(!batches.is_empty());
        let parts = [land.describe().concat().into_bytes(), wire::encode(&commits), wire::encode(&batches)];
        history.push(format!("{:?}", parts.map(|part| digest(&part))));
    }
    let Ok(Answer::Profiled(profile)) = profile.try_recv() else { panic!("there is no profile") };
    (history, profile.serial.into_iter().map(|((cause, _), _)| cause).collect())
}

#[test]
fn state_commits_and_batches_are_the_same_after_every_tick_with_0_1_and_7_helpers() {
    let mut causes = BTreeSet::new();
    for seed in 0..3 {
        let (alone, met) = history(0, seed);
        [1, 7].into_iter().for_each(|helpers| {
            assert_eq!(history(helpers, seed).0, alone, "seed {seed}, {helpers} helpers")
        });
        causes.extend(met);
    }
    for cause in ["local", "`owns`", "far teleport", "had moved", "chained mounts"] {
        assert!(causes.iter().any(|met| met.contains(cause)), "no crowd has met {cause:?}, but {causes:?}");
    }
}

#[test]
fn the_crowds_make_every_call_that_an_entity_can() {
    let calls = [
        include_str!("../../../game/context/entity.rs"),
        include_str!("../../../game/context/events.rs"),
        include_str!("../../../game/context/global.rs").split("Changing global state").next().unwrap(),
        include_str!("../../../game/context/instances.rs"),
        include_str!("../../../game/context/mail.rs").split("/// Messages and tasks.").last().unwrap(),
        include_str!("../../../game/context/mod.rs"),
        include_str!("../../../game/context/place.rs"),
        include_str!("../../../game/context/player.rs"),
        include_str!("../../../game/context/terrain.rs"),
        include_str!("../../../game/context/topics.rs"),
        include_str!("../../../game/context/visibility.rs"),
    ];
    let names = calls
        .iter()
        .flat_map(|file| file.split("    pub fn ").skip(1))
        .filter_map(|rest| rest.split(['(', '<']).next());
    let (made, missing): (Vec<_>, Vec<_>) =
        names.partition(|name| include_str!("random.rs").contains(&format!(".{name}(")));
    assert!(missing.is_empty() && made.len() > 50, "{missing:?}");
}

#[test]
fn a_tick_by_passes_leaves_what_one_thread_leaves_when_it_takes_the_entities_in_the_same_order() {
    for seed in 0..3 {
        let order = Arc::new(Mutex::new(Vec::new()));
        let [mut tiled, mut plain] = [order.clone(), Arc::default()].map(|order| {
            let mut land = Land::walled(0, move |me, _| {
                order.lock().push(me.id());
                let dice = rand_pcg::Pcg64::seed_from_u64(
                    rustc_hash::FxBuildHasher.hash_one((me.id(), me.get(AGE))),
                )
                .random::<u64>();
                act(me, dice % EXACT_CALLS, dice >> 8).or(Ok(()))
            });
            scatter(&mut land, seed);
            land
        });
        for _ in 0..30 {
            let mut untaken: BTreeSet<_> = tiled.state().entities().iter().map(|(_, it)| it.id).collect();
            let now = tiled.bench.now;
            tiled.bench.actor.tick_in_passes(now, &Alone);
            for id in order.lock().drain(..) {
                assert!(untaken.remove(&id), "{id} has ticked twice");
                let key = plain.state().key(id).unwrap();
                plain.bench.actor.driver(now).tick_entity(key);
            }
            // Some walk beyond the terrain that there is.
            untaken.retain(|id| tiled.state().key(*id).is_none_or(|key| tiled.state().is_ticking(key)));
            assert_eq!(untaken, BTreeSet::new());
            let [after, expected] = [&mut tiled, &mut plain].map(|land| {
                let commit = land.state().take_commit(Vec::new());
                [land.describe(), vec![format!("{commit:?}")]].concat()
            });
            after.iter().zip(&expected).for_each(|(after, expected)| assert_eq!(after, expected));
            assert_eq!(after.len(), expected.len());
            tiled.check_indexes();
        }
    }
}
