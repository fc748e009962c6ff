//! Players' inputs and terrain, in passes.

use super::*;
use crate::{game::BlockPos, line::Batch};

/// The first character that [`Bench::feed`] adds. It stands at (100, 0).
const ADA: EntityId = EntityId::from_bytes([10; 16]);

/// Returns a land in which one player has sat down, and has been shown its surroundings.
fn with_ada(script: impl Fn(&mut Me, &str) -> Result + Send + Sync + 'static) -> (Land, Line, Arc<Executor>) {
    let mut land = Land::new(1, script);
    let (feed, executor) = land.bench.feed(1, 1);
    land.tick();
    (land, feed, executor)
}

fn ask(feed: &mut Line, inputs: &[&str]) {
    let inputs =
        inputs.iter().zip(1..).map(|(text, number)| Ask::Input(Seat(0), number, format!("{text:?}")));
    feed.outlet.send(Signal::Asks(inputs.collect()));
}

fn ada(land: &mut Land) -> &Entity {
    let state = land.state();
    &state[state.key(ADA).unwrap()]
}

fn last_batch(feed: &mut Line) -> Batch {
    let batch = |signal| if let Signal::Batch(batch) = signal { Some(*batch) } else { None };
    std::iter::from_fn(|| feed.inlet.try_receive()).filter_map(batch).last().unwrap()
}

#[test]
fn the_inputs_of_64_players_in_a_large_region_are_taken_in_a_pass_and_before_any_tick() {
    for (players, passes) in [(63, 0), (64, 1)] {
        let mut land = Land::new(1, |me, input| match input {
            "" => Ok(()),
            _ => me.set(GOLD, me.entity(id(0))?.get(AGE)),
        });
        land.bench.actor.tiles = TilePolicy::new(TileMode::On, None);
        (0..1024).for_each(|_| _ = land.add(99.0, 0.0));
        let (mut feed, _executor) = land.bench.feed(players, players);
        land.tick();
        let without_inputs = land.crew.passes.swap(0, Relaxed);
        let inputs = (0..players).map(|n| Ask::Input(Seat(n.into()), 1, "\"look\"".into()));
        feed.outlet.send(Signal::Asks(inputs.collect()));
        land.tick();
        assert_eq!(land.crew.passes.load(Relaxed), without_inputs + passes);
        let gold: i64 = land.state().entities().iter().map(|(_, it)| number(it, GOLD)).sum();
        assert_eq!(gold, i64::from(players));
    }
}

#[test]
fn inputs_that_follow_one_that_leaves_the_window_take_effect_once_and_in_order_in_the_same_tick() {
    for way in ["teleport", "mounts"] {
        let draws = Arc::new(Mutex::new(Vec::new()));
        let seen = draws.clone();
        let (mut land, mut feed, _executor) = with_ada(move |me, input| {
            if !input.is_empty() {
                me.set(NAME, format!("{} {input}", me.get(NAME)))?;
            }
            match input {
                "teleport" => me.teleport(at(-100.0, 0.0)),
                "mounts" => {
                    seen.lock().push(me.random(0.0..1.0));
                    (0..3).try_for_each(|next| me.mount(id(next)))
                }
                _ => Ok(()),
            }
        });
        [85.0, 70.0, 55.0].into_iter().for_each(|x| _ = land.add(x, 0.0));
        ask(&mut feed, &["first", way, "last"]);
        land.tick();
        let ada = ada(&mut land);
        assert_eq!(ada.attrs.by_name(&ada.class)["name"], format!(" first {way} last").into());
        assert_eq!((ada.stay().unwrap().last_input, number(ada, AGE)), (3, 2));
        assert_eq!(ada.position().x, if way == "mounts" { 55.0 } else { -100.0 });
        assert!(way != "mounts" || matches!(draws.lock()[..], [first, second] if first == second));
    }
}

#[test]
fn an_input_is_counted_in_the_commit_that_holds_an_effect_which_its_job_has_deferred() {
    let effects: [fn(&mut Me) -> Result; 5] = [
        |me| me.set_local(TALLY, 1),
        |me| me.job(Duration::ZERO, "job".into()),
        |me| me.load_chunks(1, Level::Loaded, 9),
        |me| me.replace_tile(BlockPos::of(me.location()), 7).map(drop),
        |_| Ok(()),
    ];
    let saved = effects.map(|effect| {
        let (mut land, mut feed, _executor) = with_ada(move |me, input| match input {
            "" => Ok(()),
            _ => effect(me),
        });
        ask(&mut feed, &["go"]);
        let Actor { scene, feeds, .. } = &mut land.bench.actor;
        feeds.listen(&mut scene.state, None, land.bench.now.instant);
        scene.state.take_commit(Vec::new());
        land.bench.actor.take_inputs_in_passes(&[ADA], land.bench.now, &Alone);
        assert_eq!(ada(&mut land).stay().unwrap().last_input, 1);
        written(&land.state().take_commit(Vec::new()).0) == [(ADA, 0)]
    });
    assert_eq!(saved, [true, true, true, true, false]);
}

#[test]
fn terrain_that_jobs_encode_fills_the_same_batches_as_on_one_thread() {
    let [(tiled, passes), (plain, _)] = [TileMode::Always, TileMode::Off].map(|mode| {
        let (mut land, mut feed, _executor) = with_ada(|_, _| Ok(()));
        land.bench.actor.tiles = TilePolicy::new(mode, None);
        let without_terrain = land.crew.passes.swap(0, Relaxed);
        // More than one batch holds, and some that the player does not see.
        let view = ChunkRect::around(ChunkPos { x: 6, z: 0 }, 3);
        feed.outlet.send(Signal::Asks(vec![Ask::Terrain((0..200).flat_map(|_| view.chunks()).collect())]));
        let batches = [(); 2].map(|()| {
            land.tick();
            last_batch(&mut feed).terrain
        });
        assert!(batches.iter().all(|terrain| terrain.iter().any(|(_, json)| json.is_some())));
        (
            marchland_shared::wire::encode(&batches),
            land.crew.passes.load(Relaxed).saturating_sub(without_terrain * 2),
        )
    });
    assert!(tiled == plain);
    assert_eq!(passes, 2);
}
