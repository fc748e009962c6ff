//! What an actor commits, and what it holds back until then.
#![expect(clippy::disallowed_methods, reason = "any instant will do as a start")]

mod profile;
mod sleep;
mod tiles;
mod undo;

use glam::DVec3;
use marchland_shared::{
    atlas::Grant,
    model::*,
    net::{Address, CallRequest, CallResponse, Network, Peers, SendRequest},
    protocol::{
        Fault,
        node::{Answer, Operation, Place, Write},
        play::{Entry, PlayerCall, Step},
        store::{Change, Commit, Home, Receipt, Rejection, Verdict},
    },
    simulation::Executor,
};
use tokio::sync::oneshot;
use tracing::Span;

use super::{Event, *};
use crate::{
    game::{Attr, EntityCx, Game, Result, Schema},
    line::{Ask, Line, LineRouter, Seat, Seating, Signal},
    state::{Entity, Save, Saved, SectionTransfer},
};

const WORLD: WorldName = WorldName::new("overworld");
const ONE: EntityId = EntityId::from_bytes([1; 16]);
const TWO: EntityId = EntityId::from_bytes([2; 16]);
const FAR: Location = Location::new("overworld", 9000.0, 0.0, 0.0);

struct Still;

impl Game for Still {
    type Chunk = ();
    type Input = ();
    type Message = ();

    fn declare(&self, schema: &mut Schema) {
        schema.game("still", 1).world("overworld").class("marker").attr(Attr::new("gold"), 0);
    }
}

/// The same, with a hook for arrivals.
struct Greeter;

impl Game for Greeter {
    type Chunk = ();
    type Input = ();
    type Message = ();

    fn declare(&self, schema: &mut Schema) {
        Still.declare(schema);
    }

    fn arrived(&self, _: &mut EntityCx<Self>, _: Location) -> Result {
        Ok(())
    }
}

fn node(tiles: TileMode) -> Arc<NodeContext> {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    NodeContext::new(Pacing::DEFAULT, tiles, runtime.block_on(async { marchland_shared::system::env() }))
}

/// A crew with no helpers.
struct Alone;

impl Crew for Alone {
    fn begin_pass(&self, _: &Arc<Pass>, _: Option<Instant>) {}
}

/// An actor that holds sections (0, 0) and (1, 0), with one entity in each.
struct Bench {
    actor: Actor,
    now: Now,
    index: u64,
}

impl Bench {
    fn new() -> Self {
        Self::of(Still)
    }

    /// An actor that has been granted these sections, and has yet to adopt them.
    fn with(game: impl Game, tiles: TileMode, sections: &[SectionPos]) -> Self {
        Self::on(node(tiles), game, sections)
    }

    fn on(node: Arc<NodeContext>, game: impl Game, sections: &[SectionPos]) -> Self {
        let now = Now { instant: Instant::now(), wall_clock: 0 };
        let sections = sections.iter().map(|pos| (*pos, Grant { token: Token(1), active: true })).collect();
        let region = Region {
            id: RegionId(1),
            world: WORLD,
            node: None,
            epoch: Epoch(1),
            moving: None,
            sections,
            quarantined: false,
        };
        let (rules, world) = (Arc::new(Rules::new(game).unwrap()), World { name: WORLD, border: 3e7 });
        let actor = Actor::new(
            rules,
            world,
            SectionSize::default(),
            Shared::new(region),
            TickPosition { tick: 0, due: now.instant },
            1,
            node,
        );
        Self { actor, now, index: 10 }
    }

    fn of(game: impl Game) -> Self {
        let mut bench = Self::with(game, TileMode::On, &[0, 1].map(|x| SectionPos { x, z: 0 }));
        let transfers = [(0, ONE), (1, TWO)].map(|(x, id)| {
            let record = bench.record(id, f64::from(x) * 256.0 + 100.0);
            let entities =
                vec![Entity::new(&bench.actor.scene.declared.classes, record, StoreIndex(10), Saved::Whole)];
            SectionTransfer { entities, ..SectionTransfer::empty(SectionPos { x, z: 0 }, Token(1), Tick(0)) }
        });
        bench.actor.handle(Event::Adopt(transfers.into()), bench.now);
        bench
    }

    /// Replaces the actor with one for the global region, which has no section yet.
    fn become_global(&mut self, game: impl Game) {
        let (rules, world) =
            (Arc::new(Rules::new(game).unwrap()), World { name: Section::GLOBAL.world, border: 1.0 });
        let region = Shared::new(Region { world: world.name, ..Region::clone(self.actor.claims.region()) });
        let (start, node) = (TickPosition { tick: 0, due: self.now.instant }, node(TileMode::On));
        self.actor = Actor::new(rules, world, SectionSize::default(), region, start, 1, node);
    }

    fn record(&self, id: EntityId, x: f64) -> EntityRecord {
        self.actor
            .scene
            .declared
            .manifest
            .create(id, "marker", WORLD.at(DVec3::X * x), Attributes::new(), 1)
            .unwrap()
    }

    fn send(&mut self, work: impl Into<Work>) -> oneshot::Receiver<Answer> {
        let ((reply, answer), section) = (oneshot::channel(), SectionPos { x: 0, z: 0 });
        let caller = Caller { reply, trace: None, span: Span::none() };
        let rpc = Rpc { section, work: work.into(), caller, queued: Span::none() };
        self.actor.handle(Event::Rpc(rpc.into()), self.now);
        answer
    }

    fn write(&mut self, request: u8, checked_at: u64, operation: Operation) -> oneshot::Receiver<Answer> {
        let request = Request {
            id: RequestId::from_bytes([request; 16]),
            fingerprint: Fingerprint::from_bytes([0; 16]),
        };
        self.send(Write { request, checked_at: StoreIndex(checked_at), operation })
    }

    fn effects(&mut self) -> Vec<Effect> {
        self.actor.poll(self.now).into_iter().filter(|effect| !matches!(effect, Effect::Propose(_))).collect()
    }

    fn commit(&mut self) -> Commit {
        match <[_; 1]>::try_from(self.effects()) {
            Ok([Effect::Commit(commit)]) => commit,
            _ => panic!("not a commit alone"),
        }
    }

    fn receipt(&mut self, verdicts: Vec<Verdict>) {
        self.index += 1;
        self.actor.handle(
            Event::Committed(Ok(Receipt { index: StoreIndex(self.index), verdicts, outstanding: None })),
            self.now,
        );
    }

    fn tick(&mut self, count: u32) -> Vec<Effect> {
        let tick = |_| {
            self.now.instant += TICK;
            self.actor.tick(self.now, true, &Alone);
            self.effects()
        };
        (0..count).flat_map(tick).collect()
    }

    fn push(&mut self, id: EntityId, speed: f64) {
        let state = &mut self.actor.scene.state;
        state.set_velocity(state.key(id).unwrap(), DVec3::X * speed);
    }

    fn depart(&mut self, request: u8) -> Handoff {
        let _answer = self.write(request, self.index, teleport(FAR));
        self.commit();
        assert!(self.tick(3).is_empty(), "nothing leaves before the receipt");
        self.receipt(Vec::new());
        let Some(Effect::Depart(departure)) = self.effects().pop() else { panic!("no departure") };
        departure.handoff
    }

    fn holds(&self, id: EntityId) -> bool {
        self.actor.scene.state.key(id).is_some()
    }
}

fn update() -> Operation {
    Operation::Update {
        id: ONE,
        remove: Vec::new(),
        patch: [("gold".into(), 5.into())].into(),
        expected_version: None,
        facing: None,
        additions: Vec::new(),
    }
}

fn teleport(to: Location) -> Operation {
    Operation::Teleport { id: ONE, to, dismount: false }
}

/// Each entity that a commit writes to a section, with that section's x.
fn written(commit: &Commit) -> Vec<(EntityId, i32)> {
    let put = |change: &Change| match change {
        Change::Put(Home::Section(section), record) => Some((record.id, section.pos.x)),
        _ => None,
    };
    commit.changes.iter().filter_map(put).collect()
}

#[test]
fn a_caller_is_answered_only_once_its_write_and_its_request_id_are_committed() {
    let mut bench = Bench::new();
    let mut answer = bench.write(1, 10, update());
    let commit = bench.commit();
    assert_eq!(written(&commit), [(ONE, 0)]);
    assert!(commit.changes.iter().any(|change| matches!(change, Change::Outcome(_))));
    assert!(answer.try_recv().is_err());
    bench.receipt(Vec::new());
    assert!(matches!(answer.try_recv(), Ok(Answer::Done(Some(placed))) if placed.record.version == 2));
}

#[test]
fn a_write_that_may_be_a_repeat_is_not_applied() {
    let mut bench = Bench::new();
    let _answers =
        [(1, 10), (1, 10), (2, 9)].map(|(request, checked_at)| bench.write(request, checked_at, update()));
    let state = &bench.actor.scene.state;
    assert_eq!(
        state[state.key(ONE).unwrap()].version,
        2,
        "one copy came twice, and one is from before the entity came"
    );
}

#[test]
fn each_handoff_has_a_fresh_id_and_is_placed_only_after_its_commit() {
    let mut bench = Bench::new();
    let first = bench.depart(1);
    let _answer = bench.send(Place(first.clone(), Direction::Back));
    bench.commit();
    bench.receipt(vec![Verdict::Taken(vec![bench.record(ONE, 100.0)])]);
    assert_ne!(bench.depart(2).id, first.id);
}

#[test]
fn an_arrival_is_taken_in_only_if_its_accept_succeeds() {
    let mut bench = Bench::new();
    let (handoff, newcomer) = (bench.depart(1), bench.record(EntityId::from_bytes([3; 16]), 9.0));
    let _answers =
        (bench.send(Place(handoff, Direction::Back)), bench.write(2, 11, Operation::Spawn(newcomer.clone())));
    assert_eq!(bench.commit().offers.len(), 2);
    assert!(!bench.holds(ONE) && !bench.holds(newcomer.id));
    bench.receipt(vec![Verdict::Declined, Verdict::Declined]);
    assert!(!bench.holds(ONE) && !bench.holds(newcomer.id));
}

#[test]
fn a_commit_holds_every_durable_change_and_not_only_the_one_that_is_awaited() {
    let mut bench = Bench::new();
    let state = &mut bench.actor.scene.state;
    state.save(state.key(TWO).unwrap(), Save::AsNewVersion);
    let _answer = bench.write(1, 10, teleport(FAR));
    assert_eq!(written(&bench.commit()), [(TWO, 1)]);
}

#[test]
fn walking_is_soft_but_crossing_a_sections_edge_is_durable() {
    let mut bench = Bench::new();
    bench.push(ONE, 200.0);
    assert!(bench.tick(15).is_empty());
    let Some(Effect::Commit(commit)) = bench.tick(7).pop() else { panic!("no commit") };
    assert_eq!((written(&commit), commit.sections.len()), (vec![(ONE, 1)], 2));
}

#[test]
fn the_shortest_teleport_is_durable() {
    let mut bench = Bench::new();
    let _answer = bench.write(1, 10, teleport(WORLD.at(DVec3::X * 100.5)));
    assert_eq!(written(&bench.commit()), [(ONE, 0)]);
}

#[test]
fn an_actor_hands_its_sections_back_only_when_everything_is_committed_motion_included() {
    let mut bench = Bench::new();
    let _answer = bench.write(1, 10, update());
    bench.commit();
    bench.push(TWO, 1.0);
    bench.tick(2);
    bench.actor.handle(Event::Park(Vec::new()), bench.now);
    assert!(bench.tick(2).is_empty());
    bench.receipt(Vec::new());
    assert!(matches!(bench.commit().changes[..], [Change::Motion(..)]));
    bench.receipt(Vec::new());
    assert!(matches!(&bench.effects()[..], [Effect::Report(Report::Stopped)]));
    assert!(bench.tick(2).is_empty());
    bench.actor.handle(Event::HandBack, bench.now);
    assert!(
        matches!(&bench.effects()[..], [Effect::Report(Report::Parked(transfers, TickPosition { tick: 2, .. }))] if transfers.len() == 2)
    );
}

#[test]
fn a_part_that_is_shed_leaves_with_its_motion_committed_and_the_rest_ticks_on() {
    let mut bench = Bench::new();
    bench.push(TWO, 1.0);
    bench.tick(2);
    bench.actor.handle(Event::Shed(vec![vec![SectionPos { x: 1, z: 0 }]]), bench.now);
    assert!(matches!(bench.commit().changes[..], [Change::Motion(..)]));
    assert!(bench.tick(3).is_empty() && bench.holds(ONE) && !bench.holds(TWO));
    bench.receipt(Vec::new());
    let Some(Effect::Report(Report::Shed(sections, position))) = bench.effects().pop() else {
        panic!("nothing is shed")
    };
    assert_eq!((sections[0].entities[0].since, position.tick), (StoreIndex(11), 5));
}

#[test]
fn a_region_stops_ticking_when_it_has_a_second_to_lose() {
    let mut bench = Bench::new();
    let _answer = bench.write(1, 10, update());
    bench.commit();
    bench.tick(60);
    assert_eq!(bench.actor.scene.tick, 19);
    bench.receipt(Vec::new());
    bench.tick(1);
    assert_eq!(bench.actor.scene.tick, 20);
}

#[test]
fn a_refused_commit_ends_the_actor_and_tells_its_callers_nothing() {
    for (rejection, is_a_crash) in [(Rejection::Fenced, false), (Rejection::Invalid("why".into()), true)] {
        let mut bench = Bench::new();
        let mut answer = bench.write(1, 10, update());
        bench.commit();
        bench.actor.handle(Event::Committed(Err(rejection)), bench.now);
        assert!(
            matches!(&bench.effects()[..], [Effect::Report(Report::Lost(loss))] if loss.may_repeat() == is_a_crash)
        );
        assert!(answer.try_recv().is_err());
    }
}

#[test]
fn a_refusal_that_rests_on_an_entitys_state_waits_for_a_commit_of_its_section() {
    for (case, is_owner) in (0..3).flat_map(|case| [(case, true), (case, false)]) {
        let mut bench = Bench::new();
        let riders: Vec<_> =
            (1..limits::TREE_ENTITIES as u128).map(|n| EntityId::from_bytes(n.to_be_bytes())).collect();
        let rider = |id| EntityRecord { vehicle: Some(ONE), ..bench.record(id, 100.0) };
        let (records, one_too_many): (Vec<_>, _) =
            (riders.iter().copied().map(rider).collect(), rider(EntityId::from_bytes([9; 16])));
        for record in records {
            let _answer = bench.write(1, bench.index, Operation::Spawn(record.clone()));
            bench.commit();
            bench.receipt(vec![Verdict::Taken(vec![record])]);
        }
        let mut operation = match case {
            0 => Operation::Teleport { id: riders[0], to: FAR, dismount: false },
            1 => Operation::Spawn(one_too_many),
            _ => update(),
        };
        if let Operation::Update { expected_version, .. } = &mut operation {
            *expected_version = Some(99);
        }
        let mut answer = bench.write(2, bench.index, operation);
        assert!(bench.commit().sections.len() == 1 && answer.try_recv().is_err());
        match is_owner {
            true => bench.receipt(Vec::new()),
            false => bench.actor.handle(Event::Committed(Err(Rejection::Fenced)), bench.now),
        }
        assert_eq!(matches!(answer.try_recv(), Ok(Answer::Refused(_))), is_owner, "case {case}");
    }
}

#[test]
fn an_entity_that_leaves_a_pinned_tree_is_free() {
    let state = &mut Bench::new().actor.scene.state;
    let [vehicle, rider] = [ONE, TWO].map(|id| state.key(id).unwrap());
    state.pin(vehicle, true);
    state.mount(rider, vehicle);
    state.dismount(rider, Save::AsNewVersion);
    assert_eq!((state[vehicle].is_pinned(), state[rider].is_pinned()), (true, false));
}

#[test]
fn an_actor_does_not_tick_before_its_sections_have_come() {
    let mut bench = Bench::new();
    bench.become_global(Still);
    let Bench { actor: mut global, mut now, .. } = bench;
    now.instant += TICK * 100;
    assert!(!global.tick(now, true, &Alone));
    global.poll(now);
    global.handle(Event::Adopt(vec![SectionTransfer::empty(Section::GLOBAL.pos, Token(1), Tick(0))]), now);
    assert!(global.tick(now, true, &Alone));
}

#[test]
fn that_an_arrival_was_told_is_durable_unless_the_game_has_no_hook_for_it() {
    for (mut bench, soft) in [(Bench::of(Greeter), false), (Bench::new(), true)] {
        let id = EntityId::from_bytes([3; 16]);
        let extras = Some(Extras { arrived_from: Some(FAR), ..Extras::default() }.into());
        let record = EntityRecord { extras, ..bench.record(id, 600.0) };
        let entities =
            vec![Entity::new(&bench.actor.scene.declared.classes, record, StoreIndex(10), Saved::Whole)];
        let transfer = SectionTransfer {
            entities,
            ..SectionTransfer::empty(SectionPos { x: 2, z: 0 }, Token(1), Tick(0))
        };
        bench.actor.handle(Event::Adopt(vec![transfer]), bench.now);
        assert!(bench.tick(if soft { 89 } else { 4 }).is_empty());
        bench.now.instant += TICK;
        let told =
            |change: &Change| matches!(change, Change::Put(_, it) if it.id == id && it.extras.is_none());
        assert!(bench.commit().changes.iter().any(told));
    }
}

struct Nowhere;

#[async_trait::async_trait]
impl Network for Nowhere {
    async fn call(&self, _: &Address, _: CallRequest) -> Result<CallResponse, Fault> {
        Err(Fault::TimedOut)
    }

    fn send(&self, _: &Address, _: SendRequest) {}
}

impl Bench {
    /// Adds characters beside the first entity, and returns a feed on which the first `seated` of them have sat down.
    fn feed(&mut self, characters: u8, seated: u8) -> (Line, Arc<Executor>) {
        let (executor, here) = (Executor::new(0), "a:1".parse::<Address>().unwrap());
        let env = executor.machine("a").env();
        let lines = LineRouter::new(env.clone(), Peers::new(env, Arc::new(Nowhere)), here.clone());
        let (mut region, mut node) = (lines.open(), lines.open());
        lines.connect(&mut region, &here, node.outlet.id());
        lines.connect(&mut node, &here, region.outlet.id());
        self.actor.feeds.open(region, self.now.instant);
        for n in 0..characters {
            let (entity, holder) = (EntityId::from_bytes([10 + n; 16]), ConnectionId::from_bytes([n; 16]));
            let stay = (n < seated).then(|| Stay::new(holder, 2));
            let avatar = Avatar { stay, view: 2, ..Avatar::new("ada".into(), n.to_string()) };
            let extras = Some(Extras { avatar: Some(avatar.into()), ..Extras::default() }.into());
            let record = EntityRecord { extras, ..self.record(entity, 100.0) };
            let character =
                Entity::new(&self.actor.scene.declared.classes, record, StoreIndex(10), Saved::Whole);
            self.actor.scene.state.admit(vec![character]);
            node.outlet.send(Signal::Asks(vec![Ask::Sit(
                Seat(n.into()),
                Seating { entity, holder, beat: 0, last_input: 0 },
            )]));
        }
        (node, executor)
    }
}

#[test]
fn a_node_is_sent_each_entity_once_however_many_watch_and_nothing_while_it_walks_on() {
    let mut bench = Bench::new();
    let (mut feed, _executor) = bench.feed(40, 40);
    let mut sent_in = |bench: &mut Bench, ticks| {
        bench.tick(ticks);
        let signals = std::iter::from_fn(|| feed.inlet.try_receive());
        let batches = signals.filter_map(|it| if let Signal::Batch(batch) = it { Some(batch) } else { None });
        batches
            .map(|it| (it.arrived.len(), it.steered.len() + it.changed.len() + it.news.len()))
            .collect::<Vec<_>>()
    };
    assert_eq!(sent_in(&mut bench, 2), [(41, 40), (0, 0)]);
    bench.push(ONE, 7.3);
    assert_eq!(sent_in(&mut bench, 1), [(0, 1)]);
    assert_eq!(sent_in(&mut bench, 40), [(0, 0); 40]);
}

#[test]
fn a_region_with_players_sends_one_more_batch_before_it_parks() {
    let mut bench = Bench::new();
    let (mut feed, _executor) = bench.feed(1, 1);
    bench.tick(1);
    bench.actor.handle(Event::Park(Vec::new()), bench.now);
    assert!(bench.effects().is_empty());
    bench.tick(1);
    let signals = std::iter::from_fn(|| feed.inlet.try_receive());
    assert_eq!(signals.filter(|it| matches!(it, Signal::Batch(_))).count(), 2);
    assert_ne!(bench.actor.phase, Phase::Running);
}

#[test]
fn a_new_actor_waits_for_its_players_viewers_but_only_briefly() {
    for (has_viewer, grid_steps) in [(true, 0), (false, 12)] {
        let mut bench = Bench::new();
        let _feed = Some(bench.feed(1, 1)).filter(|_| has_viewer);
        let first_tick = (0..100).position(|step| {
            bench.actor.tick(Now { instant: bench.now.instant + TICK_GRID * step, ..bench.now }, true, &Alone)
        });
        assert_eq!(first_tick, Some(grid_steps));
    }
}

#[test]
fn an_overloaded_region_refuses_a_login_with_the_reason_until_it_keeps_up_again() {
    let mut bench = Bench::new();
    let _feed = bench.feed(41, 40);
    bench.tick(1);
    bench.actor.record_turn(bench.now.instant, TICK * 2, Some(TICK * 2));
    let (entity, holder) = (EntityId::from_bytes([50; 16]), ConnectionId::from_bytes([50; 16]));
    let entry = Entry { secret: Fingerprint::from_bytes([0; 16]), resumes: false, view: None };
    let login = PlayerCall { entity, holder, step: Step::Enter(0, entry) };
    assert!(
        matches!(bench.send(login.clone()).try_recv(), Ok(Answer::Refused(why)) if why.message.contains("crowded"))
    );
    bench.tick(45);
    let _answer = bench.send(login);
    let state = &bench.actor.scene.state;
    assert!(!state[state.key(entity).unwrap()].is_offline() && bench.actor.feeds.players() == 40);
}

#[test]
fn the_key_of_a_deleted_entity_does_not_name_the_next_in_its_slot() {
    let (mut bench, id) = (Bench::new(), EntityId::from_bytes([3; 16]));
    let next =
        Entity::new(&bench.actor.scene.declared.classes, bench.record(id, 9.0), StoreIndex(0), Saved::Whole);
    let state = &mut bench.actor.scene.state;
    let old = state.key(ONE).unwrap();
    state.remove(old);
    state.spawn(next);
    assert_eq!(state.key(id).unwrap().slot(), old.slot());
    assert!(state.get(old).is_none());
}
