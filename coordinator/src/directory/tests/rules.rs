//! The rules that keep state from being lost or duplicated, one at a time.

use std::time::Duration;

use itertools::Itertools;
use marchland_shared::{
    mirror::{Mirror, Update},
    protocol::directory::{Finalize, LEASE},
    wire,
};

use super::*;
use crate::directory::Timers;

#[test]
fn a_new_buffer_links_a_dead_section_and_never_takes_it() {
    let mut bench = Bench::new(&["a", "b"]);
    bench.activate([(0, 0)]);
    bench.activate([(6, 0)]);
    bench.deactivate((0, 0));
    let (dead, grant) = (bench.region((1, 0)), bench.token((1, 0)));
    bench.activate([(2, 0), (4, 0)]);
    assert_eq!((bench.region((1, 0)).id, bench.token((1, 0))), (dead.id, grant), "its owner has not yielded");
    assert!(!bench.copy.is_active(section((2, 0))));
    bench.settle();
    assert_eq!(bench.shape(), components([(2, 0), (4, 0), (6, 0)]));
}

#[test]
fn only_its_owner_makes_a_section_cold() {
    let mut bench = Bench::new(&["a"]);
    bench.activate([(0, 0), (3, 0)]);
    bench.deactivate((0, 0));
    bench.apply(Command::Timeout(Timer::Recalculate(bench.region((3, 0)).id)));
    assert!(bench.owner((0, 0)).is_some());
    bench.apply(Command::Release(vec![bench.token((0, 0))]));
    assert!(bench.owner((0, 0)).is_none());
}

#[test]
fn a_late_release_does_not_take_a_section_that_was_granted_again() {
    let mut bench = Bench::new(&["a"]);
    bench.activate([(0, 0)]);
    bench.deactivate((0, 0));
    let release = Command::Release(vec![bench.token((0, 0))]);
    bench.apply(release.clone());
    bench.activate([(0, 0)]);
    bench.deactivate((0, 0));
    let grant = bench.token((0, 0));
    bench.apply(release);
    assert_eq!(bench.owner((0, 0)).map(|_| bench.token((0, 0))), Some(grant));
}

#[test]
fn a_section_that_is_released_while_wanted_again_gets_a_new_token() {
    let mut bench = Bench::new(&["a"]);
    bench.activate([(0, 0)]);
    bench.deactivate((0, 0));
    let grant = bench.token((0, 0));
    bench.activate([(1, 0)]);
    bench.apply(Command::Release(vec![grant]));
    assert!(bench.token((0, 0)).1 > grant.1);
}

#[test]
fn the_yield_of_a_cancelled_move_does_not_complete_the_next() {
    let mut bench = Bench::new(&["a", "b"]);
    bench.activate([(0, 0)]);
    let region = bench.region((0, 0)).id;
    bench.order(Order::Move(region, "b".into()));
    let (first, late) =
        (bench.region((0, 0)).moving.unwrap(), Bench::yielding(&bench.region((0, 0))).unwrap());
    bench.apply(Command::Timeout(Timer::Move { region, id: first.id }));
    bench.order(Order::Move(region, "b".into()));
    bench.apply(late);
    assert_eq!(bench.region((0, 0)).owner().node, "a");
    bench.settle();
    assert_eq!(bench.region((0, 0)).owner().node, "b");
}

#[test]
fn a_yield_vouches_only_for_the_epoch_that_it_names() {
    let mut bench = Bench::new(&["a", "b"]);
    bench.activate([(0, 0)]);
    bench.order(Order::Move(bench.region((0, 0)).id, "b".into()));
    let early = Bench::yielding(&bench.region((0, 0))).unwrap();
    bench.apply(Command::Regrant { sections: vec![bench.token((0, 0))], crashed: false });
    bench.apply(early);
    assert_eq!(bench.region((0, 0)).owner().node, "a");
}

#[test]
fn two_claims_that_pull_one_region_two_ways_end_in_one_merge_though_a_target_drains() {
    let mut bench = Bench::new(&["a", "b", "c"]);
    [vec![(-7, 0), (-6, 0)], vec![(0, 0)], vec![(6, 0), (7, 0)]]
        .into_iter()
        .for_each(|it| bench.activate(it));
    bench.activate([(-3, 0)]);
    bench.activate([(3, 0)]);
    let targets: BTreeSet<_> = bench.regions().iter().filter_map(|it| Some(it.moving?.target)).collect();
    assert_eq!(targets, [bench.node("a")].into());
    bench.order(Order::Drain("a".into()));
    bench.settle();
    assert_eq!(bench.shape().len(), 1);
    assert_ne!(bench.region((0, 0)).owner().node, "a");
}

#[test]
fn the_largest_part_of_a_split_keeps_the_id() {
    let mut bench = Bench::new(&["a"]);
    bench.activate([(-3, 0), (0, 0), (3, 0), (4, 0)]);
    let id = bench.region((0, 0)).id;
    bench.deactivate((0, 0));
    bench.settle();
    assert_eq!((bench.region((4, 0)).id == id, bench.region((-3, 0)).id == id), (true, false));
}

#[test]
fn an_expiry_is_void_if_a_renewal_got_in_first() {
    let mut bench = Bench::new(&["a"]);
    let node = bench.node("a");
    for (renewed, reply) in [(true, Reply::Done), (false, Reply::Expired)] {
        let expiry = Command::Timeout(bench.directory.timers()[0]);
        renewed.then(|| bench.apply(Command::Renew(node)));
        bench.apply(expiry);
        assert_eq!(bench.apply(Command::Renew(node)), reply);
    }
}

#[test]
fn a_dead_nodes_lease_ends_although_no_leader_lasts() {
    let mut bench = Bench::new(&["a"]);
    for _ in 0..LEASE.as_secs() * 2 {
        assert!(bench.copy.roster.named("a").is_some());
        // Each leader is a new process that lasts one second.
        let mut timers = Timers::default();
        timers.due(bench.directory.timers(), Duration::ZERO, Duration::ZERO, LEASE);
        for timer in timers.due(bench.directory.timers(), Duration::from_secs(1), Duration::ZERO, LEASE) {
            bench.apply(Command::Timeout(timer));
        }
    }
    assert!(bench.copy.roster.named("a").is_none());
}

#[test]
fn a_quarantined_region_merges_with_nothing_until_it_is_retried() {
    let mut bench = Bench::new(&["a"]);
    bench.activate([(0, 0)]);
    for _ in 0..3 {
        assert!(!bench.region((0, 0)).quarantined);
        bench.apply(Command::Regrant { sections: vec![bench.token((0, 0))], crashed: true });
    }
    bench.activate([(3, 0)]);
    assert!(bench.region((0, 0)).quarantined && bench.owner((3, 0)).is_none());
    bench.order(Order::Retry(bench.region((0, 0)).id));
    bench.activate([(3, 0)]);
    assert_eq!(bench.shape(), components([(0, 0), (3, 0)]));
}

#[test]
fn only_a_version_that_adds_runs_beside_the_one_before_and_an_old_release_is_refused() {
    let mut bench = Bench::new(&[]);
    bench.apply(Command::Finalize(Finalize {
        version: ClusterVersion::NEWEST,
        game: None,
        nodes: Default::default(),
    }));
    let refusal = |reply| if let Reply::Refused(refusal) = reply { refusal.message } else { String::new() };
    assert!(refusal(bench.register("old")).contains("too old"));
    let join = |bench: &mut Bench, name, version, attributes: &[&str]| {
        let attribute =
            || Attribute { default: 0.into(), entries: None, private: false, hidden: false, volatile: false };
        let attributes = attributes.iter().map(|name| (name.to_string(), attribute())).collect();
        let class = Class { name: "wolf".into(), ancestors: Vec::new(), attributes };
        refusal(bench.register_with(name, Some(ClusterVersion::NEWEST), |game| {
            (game.version, game.classes) = (version, [("wolf".into(), class)].into());
        }))
    };
    assert_eq!(join(&mut bench, "a", 1, &["hp"]), "");
    assert_eq!(join(&mut bench, "b", 2, &["hp", "age"]), "");
    assert_eq!(join(&mut bench, "c", 1, &["hp"]), "");
    assert!(join(&mut bench, "d", 3, &["age"]).contains("stop every node"));
    ["a", "b", "c"].into_iter().for_each(|name| _ = bench.apply(Command::Leave(bench.node(name))));
    assert_eq!(join(&mut bench, "d", 3, &["age"]), "");
    assert!(join(&mut bench, "b", 2, &["hp", "age"]).contains("version 3"));
}

#[test]
fn a_node_is_sent_as_little_for_a_claim_by_a_large_region_as_by_a_small_one() {
    let sent = |side: i32| {
        let (mut bench, mirror) = (Bench::new(&["a"]), Mirror::default());
        bench.directory.atlas.roster.version = Some(ClusterVersion::SECOND);
        bench.activate((-side..0).cartesian_product(-side..0));
        mirror.update(Update::Snapshot(bench.directory.atlas.snapshot()));
        let (before, claim) = (mirror.read().index, vec![section((0, -1)).pos]);
        let command = Command::Activate { world: WORLD, sections: claim };
        mirror.publish(bench.directory.apply(DirectoryIndex(before.0 + 1), command).1.unwrap());
        wire::encode(&mirror.since_index(before)).len()
    };
    assert_eq!(sent(100), sent(2));
}
