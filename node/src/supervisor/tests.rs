//! The races around moves, splits and crashes, step by step.
#![expect(clippy::disallowed_methods, reason = "any instant will do as a start")]

use std::time::Instant;

use marchland_shared::{
    atlas::{Atlas, Grant, Move, Node, NodeRef, NodeState},
    model::{ClusterVersion, Tick},
};

use super::*;

const WORLD: WorldName = WorldName::new("overworld");
const NODE: NodeId = NodeId(1);
const NOTHING: [&str; 0] = [];

struct Bench {
    supervisor: Supervisor,
    atlas: Atlas,
    loading: Vec<Vec<(Section, Token)>>,
}

fn transfer(x: i32, token: Token) -> SectionTransfer {
    SectionTransfer::empty(SectionPos { x, z: 0 }, token, Tick(0))
}

impl Bench {
    /// Running region 1 as actor 1, with sections 0, 1 and 9 under token 1. Section 1 is dead.
    fn new() -> Self {
        let mut bench =
            Self { supervisor: Supervisor::new(NODE), atlas: Atlas::default(), loading: Vec::new() };
        bench.put(1, 1, &[(0, 1), (1, 1), (9, 1)], None);
        assert_eq!(bench.converge(), ["load 0@1 1@1 9@1"]);
        assert_eq!(bench.load(), ["start 1", "adopt 1: 0 1 9"]);
        bench
    }

    /// Each section is its x and its token.
    fn put(&mut self, id: u64, epoch: u64, sections: &[(i32, u64)], moving: Option<u64>) {
        let grant = |&(x, token): &(i32, u64)| {
            (SectionPos { x, z: 0 }, Grant { token: Token(token), active: x != 1 })
        };
        self.atlas.put(Shared::new(Region {
            id: RegionId(id),
            world: WORLD,
            node: Some(NodeRef { id: NODE, name: "a".into(), address: "a:1".parse().unwrap() }),
            epoch: Epoch(epoch),
            moving: moving.map(|id| Move { id: MoveId(id), target: NodeId(2) }),
            sections: sections.iter().map(grant).collect(),
            quarantined: false,
        }));
    }

    fn converge(&mut self) -> Vec<String> {
        let tokens = |sections: &[(Section, Token)]| {
            sections.iter().map(|(at, token)| format!(" {}@{token}", at.pos.x)).collect::<String>()
        };
        let actions = self.supervisor.converge(&self.atlas, None);
        let describe = |action| match action {
            Action::Load(sections) => format!("load{}", tokens(self.loading.push_mut(sections))),
            Action::Start(actor, ..) => format!("start {}", actor.0),
            Action::Post(actor, Event::Adopt(transfers)) => {
                format!(
                    "adopt {}:{}",
                    actor.0,
                    transfers.iter().map(|it| format!(" {}", it.pos.x)).collect::<String>()
                )
            }
            Action::Post(actor, Event::Park(_)) => format!("park {}", actor.0),
            Action::Post(actor, Event::HandBack) => format!("hand back {}", actor.0),
            Action::Post(actor, Event::Shed(parts)) => format!("shed {}: {}", actor.0, parts[0][0].x),
            Action::Discard(sections) => format!("discard {}", sections.len()),
            Action::Prepare(_, call) => format!("prepare{}", tokens(&call.sections)),
            Action::Post(actor, _) => format!("reshape {}", actor.0),
            Action::Propose(Command::Yield { id, epoch, .. }) => format!("yield move {id} at epoch {epoch}"),
            Action::Propose(Command::Regrant { sections, .. }) => format!("regrant{}", tokens(&sections)),
            Action::Propose(Command::Release(sections)) => format!("release{}", tokens(&sections)),
            Action::Propose(other) => format!("{other:?}"),
        };
        actions.into_iter().map(describe).collect()
    }

    fn load(&mut self) -> Vec<String> {
        for sections in std::mem::take(&mut self.loading) {
            let transfers = sections.iter().map(|(at, token)| transfer(at.pos.x, *token)).collect();
            self.supervisor.loaded(sections, Some(transfers));
        }
        self.converge()
    }

    fn report(&mut self, actor: u64, report: Report) -> Vec<String> {
        self.supervisor.report(ActorId(actor), report);
        self.converge()
    }

    fn shed(&mut self, actor: u64, x: i32) -> Vec<String> {
        self.report(
            actor,
            Report::Shed(vec![transfer(x, Token(1))], TickPosition { tick: 0, due: Instant::now() }),
        )
    }

    fn parked(&mut self, actor: u64, sections: &[i32]) -> Vec<String> {
        let transfers = sections.iter().map(|x| transfer(*x, Token(1))).collect();
        self.report(actor, Report::Parked(transfers, TickPosition { tick: 0, due: Instant::now() }))
    }
}

#[test]
fn a_source_yields_after_it_has_committed_and_resumes_only_on_the_directorys_word() {
    let (mut bench, sections) = (Bench::new(), [(0, 1), (1, 1), (9, 1)]);
    bench.put(1, 1, &sections, Some(7));
    assert_eq!(bench.converge(), ["park 1"]);
    assert_eq!(bench.report(1, Report::Stopped), ["hand back 1", "yield move 7 at epoch 1"]);
    assert_eq!(bench.parked(1, &[0, 1, 9]), NOTHING);
    bench.put(1, 1, &sections, None);
    assert_eq!(bench.converge(), ["start 2", "adopt 2: 0 1 9"]);
}

#[test]
fn a_region_that_comes_back_before_its_old_actor_has_ended_is_loaded_anew_after_that() {
    let mut bench = Bench::new();
    bench.put(1, 1, &[(0, 1), (1, 1), (9, 1)], Some(7));
    bench.converge();
    bench.report(1, Report::Stopped);
    bench.put(1, 3, &[(0, 5), (1, 5), (9, 5)], None);
    assert_eq!(bench.converge(), NOTHING);
    assert_eq!(bench.parked(1, &[0, 1, 9]), ["load 0@5 1@5 9@5"]);
}

#[test]
fn the_larger_side_of_a_split_and_of_a_merge_keeps_its_actor() {
    let mut bench = Bench::new();
    bench.put(1, 2, &[(0, 1), (1, 1)], None);
    bench.put(2, 2, &[(9, 1)], None);
    assert_eq!(bench.converge(), ["reshape 1", "shed 1: 9"]);
    let routes =
        [0, 9].map(|x| bench.supervisor.route(Section { world: WORLD, pos: SectionPos { x, z: 0 } }));
    assert_eq!(routes, [Some(ActorId(1)), None]);
    assert_eq!(bench.shed(1, 9), ["start 2", "adopt 2: 9"]);
    bench.atlas.remove(RegionId(2));
    bench.put(1, 3, &[(0, 1), (1, 1), (9, 1)], None);
    assert_eq!(bench.converge(), ["reshape 1", "park 2"]);
    assert_eq!(bench.parked(2, &[9]), ["adopt 1: 9"]);
}

#[test]
fn a_part_that_merges_back_before_it_has_been_shed_returns_to_its_actor() {
    let mut bench = Bench::new();
    bench.put(1, 2, &[(0, 1), (1, 1)], None);
    bench.put(2, 2, &[(9, 1)], None);
    bench.converge();
    bench.atlas.remove(RegionId(2));
    bench.put(1, 3, &[(0, 1), (1, 1), (9, 1)], None);
    assert_eq!(bench.converge(), ["reshape 1"]);
    assert_eq!(bench.shed(1, 9), ["adopt 1: 9"]);
}

#[test]
fn a_region_ticks_on_until_the_target_of_its_move_is_ready() {
    let mut bench = Bench::new();
    let who = NodeRef { id: NodeId(2), name: "b".into(), address: "b:1".parse().unwrap() };
    bench.atlas.roster.nodes.insert(who.id, Node { who, state: NodeState::Active, play: None });
    bench.atlas.roster.version = Some(ClusterVersion::SECOND);
    bench.put(1, 1, &[(0, 1), (1, 1), (9, 1)], Some(7));
    assert_eq!(bench.converge(), ["prepare 0@1 1@1 9@1"]);
    bench.supervisor.prepared(RegionId(1), MoveId(6));
    assert_eq!(bench.converge(), NOTHING);
    bench.supervisor.prepared(RegionId(1), MoveId(7));
    assert_eq!(bench.converge(), ["park 1"]);
}

#[test]
fn an_actor_that_panics_as_it_is_split_needs_new_tokens_for_every_section_dead_ones_too() {
    let mut bench = Bench::new();
    bench.put(1, 2, &[(0, 1), (1, 1)], None);
    bench.put(2, 2, &[(9, 1)], None);
    assert_eq!(bench.converge(), ["reshape 1", "shed 1: 9"]);
    assert_eq!(bench.report(1, Report::Lost(crate::actor::Loss::Crashed)), ["regrant 0@1 1@1 9@1"]);
    bench.put(1, 3, &[(0, 5), (1, 5)], None);
    bench.put(2, 3, &[(9, 5)], None);
    assert_eq!(bench.converge(), ["load 0@5 1@5", "load 9@5"]);
}

#[test]
fn a_part_that_is_moved_before_its_split_has_happened_here_is_not_yielded_early() {
    let mut bench = Bench::new();
    bench.put(1, 2, &[(0, 1), (1, 1)], None);
    bench.put(2, 2, &[(9, 1)], Some(7));
    assert_eq!(bench.converge(), ["reshape 1", "shed 1: 9"]);
    assert_eq!(bench.shed(1, 9), ["yield move 7 at epoch 2"]);
}

#[test]
fn a_released_section_is_loaded_again_only_under_a_new_token() {
    let mut bench = Bench::new();
    assert_eq!(bench.report(1, Report::Released(vec![SectionPos { x: 1, z: 0 }])), ["release 1@1"]);
    bench.put(1, 2, &[(0, 1), (1, 4), (9, 1)], None);
    assert_eq!(bench.converge(), ["reshape 1", "load 1@4"]);
    assert_eq!(bench.load(), ["adopt 1: 1"]);
}

#[test]
fn what_was_loaded_under_a_token_that_has_since_ended_is_discarded() {
    let mut bench = Bench::new();
    bench.put(2, 1, &[(20, 2)], None);
    assert_eq!(bench.converge(), ["load 20@2"]);
    bench.put(2, 3, &[(20, 6)], None);
    assert_eq!(bench.load(), ["load 20@6"]);
}
