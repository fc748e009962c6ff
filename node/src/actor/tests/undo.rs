//! Random hooks, undone.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use proptest::{collection::vec, prelude::*};
use serde::{Deserialize, Serialize};

use super::*;
use crate::{
    actor::parts::Failure,
    game::{
        BlockPos, Cx, Error, GeneratedChunk, GlobalCx, Hook, Invocation, Local, MapAttr, PlaceCx, Spawn,
        Subject, Tiles, Timing,
    },
};

const GOLD: Attr<i64> = Attr::new("gold");
const HEAT: Attr<i64> = Attr::new("heat");
const NAME: Attr<String> = Attr::new("name");
const BAG: MapAttr<i64> = MapAttr::new("bag");
const TALLY: Local<i64> = Local::new("tally");
/// Four entities stand around here, on both sides of a section's edge. The first is a player.
const EDGE: f64 = 256.0;
/// An entity with this id panics in its tick.
const NIL: EntityId = EntityId::from_bytes([0; 16]);
const KINDS_OF_CALL: u8 = 29;

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Step {
    /// Which call to make, and its argument.
    Call(u8, u8),
    /// Fails at the end if the flag is set.
    Atomically(Vec<Step>, bool),
    PanicInTogether,
    /// Overwrites so many megabytes.
    Churn(u8),
    Panic,
    /// Catches a panic of these steps, and goes on.
    Catch(Vec<Step>),
    /// Panics as it is read.
    Unreadable(#[serde(deserialize_with = "unwind")] ()),
}

fn unwind<'a, D: serde::Deserializer<'a>>(_: D) -> Result<(), D::Error> {
    resume_unwind(Box::new(()))
}

struct Random;

impl Game for Random {
    type Chunk = Tiles<u8>;
    type Input = ();
    type Message = Vec<Step>;

    fn declare(&self, schema: &mut Schema) {
        schema.game("random", 1).world("overworld").local(TALLY, |a, b| a + b, |all, _| (all, 0));
        schema.class("marker").attr(GOLD, 0).attr(NAME, String::new()).map(BAG).attr(HEAT, 0).volatile();
        schema.globals().attr(GOLD, 0).map(BAG);
    }

    fn tick(&self, me: &mut EntityCx<Self>) -> Result {
        if me.id() == NIL { resume_unwind(Box::new(())) } else { Ok(()) }
    }

    fn message_at(&self, here: &mut PlaceCx<Self>, steps: Vec<Step>) -> Result {
        take(here, &steps, |_, _| Ok(()))
    }

    fn message(&self, me: &mut EntityCx<Self>, steps: Vec<Step>) -> Result {
        take(me, &steps, call_as_entity)
    }

    fn global_message(&self, world: &mut GlobalCx<Self>, steps: Vec<Step>) -> Result {
        take(world, &steps, call_as_world)
    }
}

/// A call that is refused is part of the test too, so its error is ignored.
fn take<'a, S>(
    cx: &mut Cx<'a, Random, S>,
    steps: &[Step],
    call: fn(&mut Cx<'a, Random, S>, &Step) -> Result,
) -> Result {
    for step in steps {
        let _ = match step {
            Step::Atomically(steps, fails) => cx.atomically(|cx| {
                take(cx, steps, call).and(if *fails { Err(Error::refuse("no")) } else { Ok(()) })
            }),
            Step::Catch(steps) => catch_unwind(AssertUnwindSafe(|| take(cx, steps, call))).unwrap_or(Ok(())),
            Step::Panic => resume_unwind(Box::new(())),
            _ => call(cx, step),
        };
    }
    Ok(())
}

fn call_as_entity(me: &mut EntityCx<Random>, step: &Step) -> Result {
    let near = me.nearby("marker", 16.0);
    let (kind, n) = match *step {
        Step::Call(kind, n) => (kind, n),
        Step::Churn(count) => {
            return (0..count).try_for_each(|n| me.set(NAME, "x".repeat(1_000_000 + usize::from(n))));
        }
        _ => return me.together(near[0], |me, _| me.add(GOLD, 1).and_then(|()| resume_unwind(Box::new(())))),
    };
    let (other, key, number) = (near[usize::from(n) % near.len()], (n % 3).to_string(), i64::from(n));
    let there = WORLD.at(DVec3::new(EDGE - 4.0 + f64::from(n % 8), 0.0, 126.0 + f64::from(n % 5)));
    match kind {
        0 => me.add(GOLD, number),
        1 => me.set(HEAT, number),
        2 => me.set(BAG.key(&key), number),
        3 => me.clear(BAG.key(&key)),
        4 => me.set_velocity(DVec3::X * f64::from(n)),
        5 => me.together(other, |me, other| me.add(GOLD, -1).and(other.set(BAG.key(&key), number))),
        6 => me.edit(other, |other| other.clear(GOLD).and(other.set(NAME, key))),
        7 => me.spawn(Spawn::new("marker", there).load_radius(u32::from(n % 3))).map(drop),
        8 | 9 => me.mount(other),
        10 => me.dismount(),
        11 => me.despawn(),
        12 => me.teleport(FAR),
        13 => me.kick(key),
        14 => me.send(other, Vec::new()),
        15 => me.schedule(there, &key, Timing::every(5), Vec::new()),
        16 => me.cancel(other, &key),
        17 => me.job(Duration::ZERO, Vec::new()),
        18 => me.reply(n),
        19 => me.tell(n),
        20 => me.set_view_distance(2 + u32::from(n % 3)).and(me.widen_view(3)),
        21 => me.load_chunks(u32::from(n % 4), Level::Ticking, 9),
        22 => me.set_local(TALLY, number),
        23 => me.track(other),
        24 => me.last_known(other).is_some().then(|| me.untrack(other)).ok_or(Error::refuse("untracked")),
        25 => me.replace_tile(BlockPos::of(there), n).map(drop),
        26 => me.set_facing(Facing::new(n.into(), 1.0)),
        27 => me
            .set_audience(me.audience().without(other))
            .and(me.set_private_audience(Audience::only([other]))),
        _ => me.set_chunk(BlockPos::of(there), Tiles::from_fn(|_| n)),
    }
}

fn call_as_world(world: &mut GlobalCx<Random>, step: &Step) -> Result {
    let Step::Call(kind, n) = *step else { resume_unwind(Box::new(())) };
    match kind % 6 {
        0 => world.set_global(GOLD, n.into()),
        1 => world.set_global(BAG.key(&(n % 3).to_string()), n.into()),
        2 => world.clear_global(BAG.key(&(n % 3).to_string())),
        3 => world.set_border("overworld", 1000.0 + f64::from(n)).map(|()| world.set_day_time(n.into())),
        4 => world.job(Duration::ZERO, Vec::new()),
        _ => world.send(ONE, Vec::new()),
    }
}

/// Subjects 0 to 3 are the entities at the edge, and 4 is the global region.
struct Stage {
    bench: Bench,
    global: Bench,
}

impl Stage {
    fn new() -> Self {
        let (mut bench, mut global) = (Bench::of(Random), Bench::of(Random));
        bench.actor.scene.is_finalized = true;
        for n in 0..4 {
            let mut record =
                bench.record(EntityId::from_bytes([10 + n; 16]), EDGE - 3.0 + 2.0 * f64::from(n));
            let stay = Some(Stay::new(ConnectionId::from_bytes([1; 16]), 2));
            let avatar = Some(Avatar { stay, view: 2, ..Avatar::new("ada".into(), "Ada".into()) }.into());
            record.location.z = 127.0;
            record.extras = (n == 0).then(|| Extras { avatar, ..Extras::default() }.into());
            let entity =
                Entity::new(&bench.actor.scene.declared.classes, record, StoreIndex(10), Saved::Whole);
            bench.actor.scene.state.admit(vec![entity]);
        }
        for order in bench.actor.scene.state.review_terrain().0 {
            let chunk = GeneratedChunk { terrain: Box::new(Tiles::<u8>::default()), spawns: Vec::new() };
            bench.actor.handle(Event::Generated(order.chunk, order.number, Ok(chunk)), bench.now);
        }
        global.become_global(Random);
        let section = SectionTransfer::empty(Section::GLOBAL.pos, Token(1), Tick(0));
        global.actor.handle(Event::Adopt(vec![section]), global.now);
        Self { bench, global }
    }

    /// Runs one hook, without what its actor would do afterwards. Returns what it asked for, and if it panicked.
    fn run(&mut self, subject: u8, steps: &[Step]) -> (String, bool) {
        let (actor, subject) =
            match self.bench.actor.scene.state.key(EntityId::from_bytes([10 + subject; 16])) {
                Some(key) => (&mut self.bench.actor, Subject::Entity(key)),
                None => (&mut self.global.actor, Subject::Global),
            };
        let (json, mut invocation) =
            (serde_json::to_string(steps).unwrap(), Invocation::new(subject, None, false));
        let hook = Hook::Message(RequestId::from_bytes([0; 16]), &json);
        let result = actor.hooks.run(&mut actor.scene, &mut invocation, hook);
        (
            format!("{:?} {:?}", invocation.after, invocation.reply),
            matches!(result, Err(Failure::Panicked(_))),
        )
    }

    fn describe(&self) -> Vec<String> {
        let describe =
            |actor: &Actor| actor.scene.state.describe(|it| actor.hooks.rules().logic.terrain_json(it));
        [describe(&self.bench.actor), describe(&self.global.actor)].concat()
    }

    /// A stage after some hooks. It has committed those whose flag is set.
    fn after(history: &[(u8, Vec<Step>, bool)]) -> Self {
        let mut stage = Self::new();
        for (subject, steps, commit) in history {
            stage.run(*subject, steps);
            for state in [&mut stage.bench, &mut stage.global].map(|it| &mut it.actor.scene.state) {
                commit.then(|| {
                    (state.save_globals(), state.take_commit(Vec::new()), state.take_unshown_terrain())
                });
            }
        }
        stage
    }
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let call = (0..KINDS_OF_CALL, any::<u8>()).prop_map(|(kind, n)| Step::Call(kind, n));
    let nest =
        |inner| (vec(inner, 0..6), any::<bool>()).prop_map(|(steps, fails)| Step::Atomically(steps, fails));
    vec(prop_oneof![4 => call.clone(), 1 => call.prop_recursive(3, 12, 6, nest)], 0..16)
}

fn history() -> impl Strategy<Value = Vec<(u8, Vec<Step>, bool)>> {
    vec((0..5u8, steps(), any::<bool>()), 0..5)
}

fn assert_same(after: Vec<String>, before: Vec<String>) {
    after.iter().zip(&before).for_each(|(after, before)| assert_eq!(after, before));
    assert_eq!(after.len(), before.len());
}

proptest! {
    #[test]
    fn a_hook_that_panics_leaves_state_journal_and_outbox_as_they_were(
        history in history(),
        subject in 0..5u8,
        steps in steps(),
        end in prop::sample::select(vec![Step::Panic, Step::PanicInTogether]),
        nested: bool,
    ) {
        let mut stage = Stage::after(&history);
        let (before, steps) = (stage.describe(), [steps, vec![end]].concat());
        let steps = if nested { vec![Step::Call(0, 1), Step::Atomically(steps, false)] } else { steps };
        assert_eq!(stage.run(subject, &steps), ("Nothing None".into(), true));
        assert_same(stage.describe(), before);
    }

    #[test]
    fn steps_that_fail_atomically_are_as_if_never_taken(
        history in history(),
        subject in 0..5u8,
        kept in steps(),
        undone in steps(),
    ) {
        let (mut stage, mut twin) = (Stage::after(&history), Stage::after(&history));
        let both = [kept.clone(), vec![Step::Atomically(undone, true)]].concat();
        assert_eq!(stage.run(subject, &both), twin.run(subject, &kept));
        assert_same(stage.describe(), twin.describe());
    }
}

#[test]
fn every_kind_of_call_shows_in_what_the_properties_compare() {
    // Some calls need another first: a key to clear, a vehicle to leave, an entity to stop tracking.
    let ready = [(
        0,
        vec![Step::Call(2, 4), Step::Call(8, 0), Step::Call(23, 0), Step::Call(23, 1), Step::Call(23, 2)],
        true,
    )];
    for kind in 0..KINDS_OF_CALL {
        let mut stage = Stage::after(&ready);
        let before = (stage.run(0, &[]), stage.describe());
        assert!(
            (stage.run(0, &[Step::Call(kind, 1)]), stage.describe()) != before,
            "call {kind} did nothing"
        );
    }
}

#[test]
fn a_hook_that_has_overwritten_too_much_stands_if_it_returns_and_ends_its_actor_if_it_must_be_undone() {
    assert!(Stage::new().run(1, &[Step::Churn(60), Step::Panic]).1);
    assert!(!Stage::new().run(1, &[Step::Churn(80)]).1);
    let failing = vec![Step::Atomically(vec![Step::Churn(80)], true)];
    for steps in [vec![Step::Churn(80), Step::Panic], failing.clone(), vec![Step::Catch(failing)]] {
        let mut stage = Stage::new();
        assert!(catch_unwind(AssertUnwindSafe(|| stage.run(1, &steps))).is_err());
        assert!(stage.bench.actor.current_hook().get().is_some(), "the runner would find nothing to blame");
    }
}

#[test]
fn before_cluster_version_2_a_letter_that_panics_is_posted_and_blamed() {
    let Stage { mut bench, .. } = Stage::new();
    let content = Content::Message(serde_json::to_string(&[Step::Panic]).unwrap());
    bench.actor.scene.send(ONE.into(), TWO.into(), content.clone());
    let [Change::Post(_, letter)] = &bench.commit().changes[..] else { panic!("it was not posted") };
    assert_eq!((letter.to, &letter.content), (ONE.into(), &content));
    assert!(bench.actor.triage.blamed_for(crate::poison::Culprit::Message(letter.id)).is_some());
}

#[test]
fn before_cluster_version_2_a_task_that_panics_runs_once_and_waits_in_its_schedule() {
    let (player, here) = (EntityId::from_bytes([10; 16]), WORLD.at(DVec3::new(EDGE, 0.0, 127.0)));
    for to in [player.into(), here.into()] {
        let (Stage { mut bench, .. }, message) =
            (Stage::new(), serde_json::to_string(&[Step::Panic]).unwrap());
        let task = Task { name: "again".into(), due: Tick(1), period: 2, message, from: to };
        bench.actor.scene.send(to, to, Content::Schedule(task.into()));
        bench.tick(10);
        let state = &bench.actor.scene.state;
        assert_eq!(state[state.key(player).unwrap()].tasks().len() + state.due_timers(0.0).len(), 1);
        assert_eq!(bench.actor.take_panics(), 1);
    }
}

#[test]
fn a_panic_in_reading_a_message_or_in_the_tick_of_the_nil_id_does_not_end_the_actor() {
    let Stage { mut bench, .. } = Stage::new();
    let json = serde_json::to_string(&[Step::Unreadable(())]).unwrap();
    let mut answer = bench.write(1, 10, Operation::Send(ONE.into(), json));
    assert!(
        matches!(answer.try_recv(), Ok(Answer::Refused(refusal)) if refusal.message.contains("panicked"))
    );

    let mut record = bench.record(NIL, EDGE);
    record.location.z = 127.0;
    let entity = Entity::new(&bench.actor.scene.declared.classes, record, StoreIndex(10), Saved::Whole);
    bench.actor.scene.state.admit(vec![entity]);
    bench.tick(3);
    let state = &mut bench.actor.scene.state;
    let key = state.key(NIL).unwrap();
    state.set_aside(key, "an error that comes later".into());
    assert!(state[key].is_suspended());
}
