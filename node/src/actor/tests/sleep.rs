//! A region that sleeps does what one that never sleeps does, at the same ticks.

use marchland_shared::wire;
use proptest::{collection::vec, prelude::*};
use serde::{Deserialize, Serialize};

use super::*;
use crate::game::{Error, PlaceCx, Timing};

const GOLD: Attr<i64> = Attr::new("gold");
/// Far enough from its section's edges that nothing here reaches past them.
const MIDDLE: DVec3 = DVec3::new(100.0, 0.0, 100.0);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Msg {
    Count,
    Remind(u32),
    /// Sets a timer at a place that is this many blocks away, and so may not be loaded.
    RemindPlace(u32, u8),
    Load(u32),
    /// Rolls for this many ticks.
    Roll(u32),
    Halt,
}

/// Whether markers tick. Each fails if it does.
struct Sleepy(bool);

impl Game for Sleepy {
    type Chunk = ();
    type Input = ();
    type Message = Msg;

    fn declare(&self, schema: &mut Schema) {
        schema.game("sleepy", 1).world("overworld").class("scenery").attr(GOLD, 0).ticks(false);
        let marker = schema.class("marker").extends("scenery");
        self.0.then(|| marker.ticks(true));
    }

    fn tick(&self, _: &mut EntityCx<Self>) -> Result {
        Err(Error::refuse("it has ticked"))
    }

    fn message(&self, me: &mut EntityCx<Self>, message: Msg) -> Result {
        let id = me.id();
        match message {
            Msg::Count => me.add(GOLD, if me.every(3) { 100 } else { 1 }).map(drop),
            Msg::Remind(ticks) => me.schedule(id, "", Timing::after(ticks), Msg::Count),
            Msg::RemindPlace(ticks, blocks) => {
                let place = WORLD.at(MIDDLE + DVec3::X * f64::from(blocks));
                me.schedule(place, "", Timing::after(ticks), Msg::Count)
            }
            Msg::Load(ticks) => me.load_chunks(3, Level::Loaded, ticks),
            Msg::Roll(ticks) => {
                me.set_velocity(DVec3::Z * 0.1).and(me.schedule(id, "", Timing::after(ticks), Msg::Halt))
            }
            Msg::Halt => me.set_velocity(DVec3::ZERO),
        }
    }

    fn message_at(&self, here: &mut PlaceCx<Self>, _: Msg) -> Result {
        here.send(ONE, Msg::Count)
    }
}

/// What a region has done in a run.
#[derive(Default)]
struct Run {
    turns: usize,
    /// Each commit, with the step in which it began.
    commits: Vec<(u32, Vec<u8>)>,
    /// At each call: the region's tick, and how many chunks are loaded.
    seen: Vec<(u64, usize)>,
}

impl Bench {
    fn settled(game: Sleepy) -> Self {
        let mut bench = Self::of(game);
        for (id, x) in [(ONE, 0.0), (TWO, 256.0)] {
            let state = &mut bench.actor.scene.state;
            state.jump(state.key(id).unwrap(), MIDDLE + DVec3::X * x);
        }
        bench
    }

    /// Does as a runner and a store would for this many steps of half a tick. Each call comes in its own step.
    fn run(&mut self, steps: u32, calls: &[(u32, Recipient, Msg)], may_sleep: bool) -> Run {
        let (mut run, mut answers) = (Run::default(), Vec::new());
        for step in 0..steps {
            let mut has_mail = false;
            for (number, (_, to, message)) in (1..).zip(calls).filter(|(_, call)| call.0 == step) {
                let send = Operation::Send(*to, serde_json::to_string(message).unwrap());
                answers.push(self.write(number, self.index, send));
                run.seen.push((self.actor.scene.tick, self.actor.scene.state.chunks().loaded_count()));
                has_mail = true;
            }
            let ticked = self.now.instant >= self.actor.due() && self.actor.tick(self.now, true, &Alone);
            if ticked || has_mail {
                run.turns += 1;
                self.actor.record_turn(self.now.instant, Duration::ZERO, ticked.then_some(Duration::ZERO));
                let mut effects = self.effects();
                (ticked && may_sleep).then(|| self.actor.sleep_if_idle());
                while let Some(Effect::Commit(commit)) = effects.pop() {
                    run.commits.push((step, wire::encode(&commit)));
                    self.receipt(Vec::new());
                    effects = self.effects();
                }
            }
            self.now.instant += TICK / 2;
        }
        run
    }
}

fn call() -> impl Strategy<Value = (u32, Recipient, Msg)> {
    let ticks = || 1..150_u32;
    let to_entity = prop_oneof![
        Just(Msg::Count),
        ticks().prop_map(Msg::Remind),
        (ticks(), 0..100_u8).prop_map(|(ticks, blocks)| Msg::RemindPlace(ticks, blocks)),
        ticks().prop_map(Msg::Load),
        ticks().prop_map(Msg::Roll),
    ];
    let to_place = (0..100_u8).prop_map(|x| (WORLD.at(MIDDLE + DVec3::X * f64::from(x)).into(), Msg::Count));
    let addressed = prop_oneof![5 => to_entity.prop_map(|message| (ONE.into(), message)), 1 => to_place];
    (0..800_u32, addressed).prop_map(|(step, (to, message))| (step, to, message))
}

proptest! {
    #[test]
    fn sleep_changes_no_commit_and_no_clock(calls in vec(call(), 0..12)) {
        let [asleep, awake] = [true, false].map(|sleeps| Bench::settled(Sleepy(false)).run(1200, &calls, sleeps));
        prop_assert_eq!(asleep.seen, awake.seen);
        prop_assert!(asleep.commits == awake.commits);
        prop_assert!(asleep.turns < awake.turns);
    }
}

#[test]
fn an_idle_region_takes_one_turn_a_minute_and_still_counts_as_keeping_up() {
    let mut bench = Bench::settled(Sleepy(false));
    bench.run(20, &[], true);
    assert_eq!(bench.run(7400, &[], true).turns, 3, "in 185 s");
    let Ok(Answer::Measured(load)) = bench.send(marchland_shared::protocol::node::Measure).try_recv() else {
        panic!("it is not measured")
    };
    assert_eq!((bench.actor.scene.tick, load.set_aside), (3710, 0));
    assert_eq!(TICK * load.recent.ticks, load.recent.span);
}

#[test]
fn a_class_that_ticks_keeps_its_region_awake_whatever_its_parent_does() {
    let mut bench = Bench::settled(Sleepy(true));
    assert_eq!(bench.run(200, &[], true).turns, 100);
    let state = &bench.actor.scene.state;
    assert!(state[state.key(ONE).unwrap()].failure().is_some());
}
