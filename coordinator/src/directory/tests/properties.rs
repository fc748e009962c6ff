//! The directory's invariants, under random commands that may also come twice or late.

use std::sync::Arc;

use async_trait::async_trait;
use marchland_shared::{
    atlas::{BUFFER_RADIUS, NodeState},
    net::{Address, CallRequest, CallResponse, Network, Peers, SendRequest},
    protocol::Fault,
};
use proptest::{prelude::*, sample::Index};

use super::*;
use crate::{
    directory::Replica,
    disk::{Kv, MemoryKv, Txn},
    raft::Machine,
};

const NAMES: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Debug)]
enum Step {
    Activate(Vec<Pos>),
    Deactivate(Index, Index),
    Yield(Index),
    Release(Index),
    Crash(Index),
    Move(Index, Index),
    Operate(Index, u8),
    Timeout(Index),
    Repeat(Index),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let index = any::<Index>;
    let step = prop_oneof![
        6 => proptest::collection::vec((-9..9, -5..5), 1..3).prop_map(Step::Activate),
        5 => (index(), index()).prop_map(|(region, section)| Step::Deactivate(region, section)),
        4 => index().prop_map(Step::Yield),
        2 => index().prop_map(Step::Release),
        1 => index().prop_map(Step::Crash),
        2 => (index(), index()).prop_map(|(region, node)| Step::Move(region, node)),
        2 => (index(), 0..6u8).prop_map(|(node, what)| Step::Operate(node, what)),
        2 => index().prop_map(Step::Timeout),
        3 => index().prop_map(Step::Repeat),
    ];
    proptest::collection::vec(step, 0..120)
}

fn pick<T: Clone>(index: Index, items: &[T]) -> Option<T> {
    (!items.is_empty()).then(|| index.get(items).clone())
}

impl Bench {
    fn take(&mut self, step: Step) -> Option<()> {
        let regions = self.regions();
        match step {
            Step::Activate(sections) => self.activate(sections),
            Step::Deactivate(region, section) => {
                let pos = pick(section, &pick(region, &regions)?.active().collect::<Vec<_>>())?;
                self.deactivate((pos.x, pos.z));
            }
            Step::Yield(it) => {
                _ = self
                    .apply(pick(it, &regions.iter().filter_map(|it| Self::yielding(it)).collect::<Vec<_>>())?)
            }
            Step::Release(it) => _ = self.apply(Self::releasing(&*pick(it, &regions)?)?),
            Step::Crash(it) => {
                let sections =
                    pick(it, &regions)?.sections.positions().map(|pos| self.token((pos.x, pos.z))).collect();
                self.apply(Command::Regrant { sections, crashed: true });
            }
            Step::Move(region, node) => {
                _ = self.order(Order::Move(pick(region, &regions)?.id, pick(node, &NAMES)?.into()))
            }
            Step::Operate(node, 0) => _ = self.order(Order::Drain(pick(node, &NAMES)?.into())),
            Step::Operate(node, 1) => _ = self.order(Order::Cordon(pick(node, &NAMES)?.into())),
            Step::Operate(node, 2) => _ = self.order(Order::Uncordon(pick(node, &NAMES)?.into())),
            Step::Operate(node, _) => _ = self.register(pick(node, &NAMES)?),
            Step::Timeout(it) => _ = self.apply(Command::Timeout(pick(it, &self.directory.timers())?)),
            Step::Repeat(it) => _ = self.apply(pick(it, &self.log)?),
        }
        Some(())
    }

    /// `grants` holds each section's last token and node.
    fn check(&self, grants: &mut BTreeMap<SectionPos, (Token, Option<NodeId>)>) {
        assert_eq!(self.copy, self.directory.atlas, "the changes do not add up to the atlas");
        for region in self.regions() {
            assert!(region.node_id().is_none_or(|node| self.directory.leases.contains_key(&node)));
            assert!(
                region.node.is_some() || !self.copy.roster.any(NodeState::Active),
                "it waits beside a free node"
            );
            assert!(region.moving.is_none_or(|moving| self.directory.takes_regions(moving.target)));
            let owner = |pos: SectionPos| self.copy.owner(region.section(pos)).map(|it| it.id);
            for (pos, grant) in region.sections.iter() {
                assert_eq!(owner(pos), Some(region.id), "{pos} is in two regions");
                let now = (grant.token, region.node_id());
                assert!(
                    grants.insert(pos, now).is_none_or(|before| before == now || before.0 < now.0),
                    "{pos}"
                );
            }
            let shifted: std::collections::BTreeSet<_> =
                region.active().map(|pos| SectionPos { x: pos.x + 4, z: pos.z - 2 }).collect();
            let one_by_one = shifted.iter().flat_map(|pos| self.copy.linked_by(region.section(*pos)));
            assert_eq!(self.copy.linked_by_all(region.world, &shifted), one_by_one.map(|it| it.id).collect());
            for pos in region.active() {
                assert!(
                    pos.within(BUFFER_RADIUS).all(|near| owner(near) == Some(region.id)),
                    "{pos} lacks its buffer"
                );
                let mut linked = pos.within(LINK).filter(|near| self.copy.is_active(region.section(*near)));
                assert!(
                    linked.all(|near| owner(near) == Some(region.id)),
                    "{pos} is too near another region"
                );
            }
        }
    }
}

struct Unplugged;

#[async_trait]
impl Network for Unplugged {
    async fn call(&self, _: &Address, _: CallRequest) -> Result<CallResponse, Fault> {
        Err(Fault::TimedOut)
    }

    fn send(&self, _: &Address, _: SendRequest) {}
}

fn replica() -> Replica {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let _inside = runtime.enter();
    Replica::new(Arc::default(), Peers::new(marchland_shared::system::env(), Arc::new(Unplugged)))
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(200))]

    #[test]
    fn the_invariants_hold_after_every_entry_and_the_shape_settles_on_the_components(steps in steps()) {
        let (mut bench, mut grants) = (Bench::new(&NAMES), BTreeMap::new());
        for step in steps {
            bench.take(step);
            bench.check(&mut grants);
        }
        bench.register("spare");
        bench.settle();
        bench.check(&mut grants);
        let shape = bench.shape();
        prop_assert_eq!(&shape, &components(shape.iter().flatten().copied()));
        let draining = |region: &Shared<Region>| bench.copy.roster.state(region.node_id().unwrap()) == Some(NodeState::Draining);
        prop_assert!(!bench.regions().iter().any(draining));
    }

    #[test]
    fn a_replica_restored_from_its_rows_is_the_same_directory(steps in steps()) {
        let (mut bench, mut rows, mut first, mut second) = (Bench::new(&NAMES), MemoryKv::default(), replica(), replica());
        steps.into_iter().for_each(|step| _ = bench.take(step));
        let last = bench.log.len() as u64;
        for (index, command) in (1..).zip(bench.log) {
            let mut txn = Txn::new(&rows);
            first.apply(index, command, &rows, &mut txn).unwrap();
            if index % 5 == 0 || index == last {
                first.flush(&mut txn);
            }
            let writes = txn.finish();
            rows.write(writes).unwrap();
        }
        second.restore(&rows).unwrap();
        prop_assert_eq!(second.directory, bench.directory);
    }
}
