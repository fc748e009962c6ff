//! What each command does.

use std::{borrow::Cow, cell::Cell};

use marchland_shared::protocol::store::{Offer, Part, Restore, Verdict};

use super::*;
use crate::disk::{Read, RowIter};

#[test]
fn a_former_owner_is_refused_from_the_moment_that_the_next_opens() {
    let mut bench = Bench::new();
    bench.open(&[(WEST, 2)]);
    assert_eq!(bench.commit(commit(2, &[(WEST, 1)], vec![put(2)])), None);
    assert_eq!(
        bench.commit(commit(2, &[(WEST, 3)], vec![put(2)])),
        None,
        "nor may one write before it opens"
    );
    assert_eq!(bench.version(), 1);
}

#[test]
fn an_open_fails_whole_and_a_repeat_of_one_changes_nothing() {
    let mut bench = Bench::new();
    bench.open(&[(EAST, 5)]);
    let before = bench.rows.clone();
    assert_eq!(bench.open(&[(WEST, 4), (EAST, 4)]), Reply::Fenced);
    assert_eq!(bench.open(&[(WEST, 1)]), Reply::Opened(vec![Tick(1)]));
    assert_eq!(bench.rows, before);
}

#[test]
fn content_is_given_only_to_the_token_that_has_opened_it() {
    let mut bench = Bench::new();
    let load = |bench: &Bench, token| {
        let load = Load { sections: vec![(WEST, Token(token))], after: None };
        bench.read(|rows, _| Reader::new(rows).load(&load)).map(|page| page.items.len())
    };
    assert_eq!(load(&bench, 2), None);
    bench.open(&[(WEST, 2)]);
    assert_eq!((load(&bench, 1), load(&bench, 2)), (None, Some(1)));
}

#[test]
fn a_commit_applies_whole_or_not_at_all() {
    let mut bench = Bench::new();
    bench.open(&[(EAST, 2)]);
    let before = bench.rows.clone();
    assert_eq!(bench.commit(commit(2, &[(WEST, 1), (EAST, 1)], vec![put(2)])), None);
    let trespass = Change::Motion(EAST, PackedMotion::default(), Default::default(), None);
    assert_eq!(bench.commit(commit(3, &[(WEST, 1)], vec![put(2), trespass])), None);
    assert_eq!(bench.rows, before);
}

#[test]
fn a_late_copy_of_a_commit_overwrites_nothing() {
    let mut bench = Bench::new();
    let late = commit(2, &[(WEST, 1)], vec![put(2)]);
    bench.commit(late.clone()).unwrap();
    bench.commit(commit(3, &[(WEST, 1)], vec![put(3)])).unwrap();
    bench.commit(late);
    assert_eq!(bench.version(), 3);
}

#[test]
fn the_first_accept_wins_and_its_repeat_is_told_the_same() {
    let mut bench = Bench::new();
    bench.commit(commit(2, &[(WEST, 1)], departure())).unwrap();
    let accept = |sequence| Commit {
        offers: vec![Offer::Accept(EAST, HANDOFF, Direction::Onward, None)],
        ..commit(sequence, &[(EAST, 1)], vec![])
    };
    let first = bench.commit(accept(3)).unwrap();
    assert!(matches!(&first.verdicts[..], [Verdict::Taken(tree)] if tree[0].location.x == 5.0));
    assert_eq!(bench.commit(accept(3)), Some(first));
    assert_eq!(bench.commit(accept(4)).unwrap().verdicts, [Verdict::Declined]);
    assert_eq!(bench.entity().unwrap().place, Whereabouts::Section(EAST));
}

#[test]
fn a_late_spawn_does_not_bring_back_what_was_deleted() {
    let mut bench = Bench::empty();
    bench.open(&[(WEST, 1)]);
    let request =
        Request { id: RequestId::from_bytes([1; 16]), fingerprint: Fingerprint::from_bytes([2; 16]) };
    let spawn = |sequence| Commit {
        offers: vec![Offer::Entity(WEST, request, entity(1))],
        ..commit(sequence, &[(WEST, 1)], vec![])
    };
    bench.commit(spawn(1)).unwrap();
    bench.commit(commit(2, &[(WEST, 1)], vec![Change::Remove(ID)])).unwrap();
    assert_eq!(bench.commit(spawn(3)).unwrap().verdicts, [Verdict::Declined]);
    assert_eq!(bench.entity(), None);
    assert!(crate::store::rules::has_outcomes(&bench.rows, StoreIndex(bench.index)).unwrap());
    bench.apply(Command::Forget(StoreIndex(bench.index)));
    assert!(!bench.full_scan().records.iter().any(|record| matches!(record, Record::Outcome(_))));
}

#[test]
fn a_durable_write_voids_the_motion_that_was_checkpointed_before_it() {
    let mut bench = Bench::new();
    let packed =
        PackedMotion::pack([(ID, Motion { position: [-9.0, 0.0, 0.0], velocity: [0.0; 3] })].into_iter());
    bench
        .commit(commit(2, &[(WEST, 1)], vec![Change::Motion(WEST, packed, Default::default(), None)]))
        .unwrap();
    assert_eq!(bench.entity().unwrap().record.location.x, -9.0);
    bench.commit(commit(3, &[(WEST, 1)], vec![put(2)])).unwrap();
    assert_eq!(bench.entity().unwrap().record.location.x, -5.0);
}

#[test]
fn staged_parts_count_for_nothing_until_their_commit() {
    let mut bench = Bench::new();
    let last = Commit { parts: 2, ..commit(2, &[(WEST, 1)], vec![]) };
    let part = |number| {
        Command::Stage(Part {
            sequence: last.sequence,
            section: last.sections[0],
            number,
            changes: vec![put(2 + u64::from(number))],
        })
    };
    bench.apply(part(0));
    assert_eq!((bench.commit(last.clone()), bench.version()), (None, 1));
    [1, 0].into_iter().for_each(|number| _ = bench.apply(part(number)));
    bench.commit(last).unwrap();
    assert_eq!(bench.version(), 3);
}

#[test]
fn an_audit_names_each_kind_of_disagreement() {
    let problems = |in_transit: bool, damage: fn(&mut Txn)| {
        let mut bench = Bench::embedded().furnished();
        in_transit.then(|| bench.commit(commit(2, &[(WEST, 1)], departure())));
        assert_eq!(bench.full_scan().problems, [""; 0]);
        let mut txn = Txn::new(&bench.rows);
        damage(&mut txn);
        let writes = txn.finish();
        bench.rows.write(writes).unwrap();
        bench.full_scan().problems.join("; ").replace(&ID.to_string(), "E").replace(&HANDOFF.to_string(), "H")
    };
    fn rewrite(txn: &mut Txn, record: EntityRecord) {
        txn.put(
            rows::entity(ID),
            &rows::EntityRow { home: Home::Section(WEST), written: StoreIndex(0), record },
        );
    }
    let twice = problems(false, |txn| txn.put(rows::content(EAST, &rows::entity(ID)), &()));
    assert_eq!(twice, "section overworld (0, 0) lists entity E, which is not in it");
    let unlisted = problems(false, |txn| txn.remove(rows::content(WEST, &rows::entity(ID))));
    assert_eq!(unlisted, "section overworld (-1, 0) does not list its entity E");
    assert_eq!(
        problems(true, |txn| txn.remove(rows::handoff(HANDOFF))),
        "entity E is in handoff H, which does not carry it"
    );
    assert_eq!(
        problems(true, |txn| txn.remove(rows::entity(ID))),
        "handoff H carries entity E, which is not in it"
    );
    let strayed = problems(false, |txn| {
        rewrite(txn, EntityRecord { location: WORLD.at([9.0; 3].into()), ..entity(1) })
    });
    assert!(strayed.contains("outside its section"), "{strayed}");
    let unseated = problems(false, |txn| {
        rewrite(txn, EntityRecord { vehicle: Some(EntityId::from_bytes([1; 16])), ..entity(1) })
    });
    assert!(unseated.ends_with("which is not with it"), "{unseated}");
}

#[test]
fn a_restore_needs_an_empty_store_and_keeps_it_closed_until_the_last_part() {
    let (mut old, mut new) = (Bench::embedded().furnished(), Bench::empty());
    let records = old.full_scan().records;
    let part = |number| {
        Command::Restore(Restore {
            backup: BackupId::from_bytes([3; 16]),
            number,
            last: number == 2,
            records: records.clone(),
        })
    };
    assert!(matches!(old.apply(part(0)), Reply::Refused(_)));
    assert_eq!([0, 0].map(|number| new.apply(part(number))), [Reply::Done, Reply::Done]);
    assert!(matches!(new.apply(part(2)), Reply::Refused(_)), "a part is missing");
    assert_eq!(new.open(&[(WEST, 1)]), Reply::Closed);
    assert_eq!([1, 2, 2].map(|number| new.apply(part(number))), [Reply::Done, Reply::Done, Reply::Done]);
    assert_eq!(new.open(&[(WEST, 1)]), Reply::Opened(vec![Tick(1)]));
    assert_eq!(new.full_scan().records, records);
    assert!(matches!(new.apply(part(0)), Reply::Refused(_)));
}

/// Counts the rows that are read.
struct Counting<'a>(&'a MemoryKv, Cell<usize>);

impl Read for Counting<'_> {
    fn bytes(&self, key: &[u8]) -> disk::Result<Option<Cow<'_, [u8]>>> {
        self.1.update(|rows| rows + 1);
        self.0.bytes(key)
    }
}

impl Rows for Counting<'_> {
    fn scan_within<'a>(&'a self, prefix: &'a [u8], from: Bound<&[u8]>) -> RowIter<'a> {
        Box::new(self.0.scan_within(prefix, from).inspect(|_| self.1.update(|rows| rows + 1)))
    }
}

#[test]
fn listing_some_sections_reads_their_rows_alone() {
    let mut bench = Bench::new();
    let far = |n| Change::Put(Home::Section(EAST), EntityRecord { id: numbered(n), ..entity(1) });
    bench.commit(commit(2, &[(EAST, 1)], (0..1000).map(far).collect())).unwrap();
    let rows = Counting(&bench.rows, Cell::new(0));
    let listed = Reader::new(&rows).entities_in(&[WEST], None, 500).unwrap();
    assert_eq!((listed.items.len(), listed.more), (1, false));
    assert!(rows.1.get() < 10, "{} rows were read", rows.1.get());
}

#[test]
fn the_census_counts_through_commits_and_leaves_offline_characters_out_of_what_is_due() {
    let mut bench = Bench::new();
    let character = |n, online: bool| {
        let stay = online.then(|| Stay::new(ConnectionId::from_bytes([0; 16]), 2));
        let avatar = Some(Avatar { stay, ..Avatar::new("ada".into(), "ada".into()) }.into());
        let extras = Some(Extras { avatar, ..Extras::default() }.into());
        Change::Put(Home::Section(WEST), EntityRecord { id: numbered(n), extras, ..entity(1) })
    };
    let post = |n| {
        let (to, content) = (numbered(n).into(), Content::Message("1".into()));
        Change::Post(
            Mailbox::Entity(numbered(n)),
            Letter { id: RequestId::from_bytes([0; 16]), to, from: to, content },
        )
    };
    bench
        .commit(commit(2, &[(WEST, 1)], (1..=3000).flat_map(|n| [character(n, false), post(n)]).collect()))
        .unwrap();
    let mut steps = 0;
    while Counters::complete(&bench.rows).unwrap().is_none() {
        bench.apply(Command::Upgrade(ClusterVersion::SECOND, SectionSize::default()));
        steps += 1;
        // On both sides of where the census has got to.
        let changes =
            vec![post(1), post(3000), character(3000 + steps, false), Change::Remove(numbered(10 + steps))];
        bench.commit(commit(2 + u64::from(steps), &[(WEST, 1)], changes)).unwrap();
    }
    bench.commit(commit(99, &[(WEST, 1)], vec![character(1, true)])).unwrap();

    let Counters { turnover, letters_waiting, .. } = Counters::complete(&bench.rows).unwrap().unwrap();
    assert!(steps > 2);
    assert_eq!((turnover.created - turnover.deleted, letters_waiting), (3001, 3000 + 2 * u64::from(steps)));
    let due = bench.read(|rows, _| Reader::new(rows).due_mailboxes(None, 5000)).items;
    assert!(due.into_iter().eq([1].into_iter().chain(11..=10 + steps).map(|n| Mailbox::Entity(numbered(n)))));
}

#[test]
fn an_invalid_commit_is_told_apart_from_a_fenced_one_in_the_same_batch() {
    let mut bench = Bench::new();
    let batch = vec![
        commit(2, &[(WEST, 9)], vec![put(2)]),
        commit(3, &[(EAST, 1)], vec![put(2)]),
        Commit { parts: 1, ..commit(4, &[(WEST, 1)], Vec::new()) },
        commit(5, &[(WEST, 1)], departure()),
        commit(6, &[(WEST, 1)], vec![put(3)]),
        commit(7, &[], Vec::new()),
    ];
    let answers = bench.apply(Command::Commit(batch)).into_answers(6);
    let causes =
        ["a later owner", "does not name", "part of it is missing", "taken", "in transit", "no section"];
    for (answer, cause) in answers.into_iter().zip(causes) {
        let said = answer.map_or_else(|rejection| rejection.to_string(), |_| "taken".into());
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
fn a_restore_leaves_the_letters_of_an_offline_character_out_of_what_is_due() {
    let [mut old, mut new] = [Bench::embedded().furnished(), Bench::empty()];
    let avatar = Some(Avatar::new("ada".into(), "ada".into()).into());
    let character = EntityRecord { extras: Some(Extras { avatar, ..Extras::default() }.into()), ..entity(2) };
    let letter = Letter {
        id: RequestId::from_bytes([0; 16]),
        to: ID.into(),
        from: ID.into(),
        content: Content::Message("1".into()),
    };
    let changes =
        vec![Change::Put(Home::Section(WEST), character), Change::Post(Mailbox::Entity(ID), letter)];
    old.commit(commit(2, &[(WEST, 1)], changes)).unwrap();
    new.apply(Command::Upgrade(ClusterVersion::SECOND, SectionSize::default()));
    new.restore(&old);
    assert_eq!(new.read(|rows, _| Reader::new(rows).due_mailboxes(None, 9)).items, []);
}

#[test]
fn the_first_command_decides_whether_the_world_is_in_a_database() {
    let mark = || Command::Mark(Marks::default());
    assert!(matches!(Bench::embedded().furnished().apply(mark()), Reply::Refused(_)));
    let mut bench = Bench::embedded();
    assert_eq!([bench.apply(mark()), bench.open(&[(WEST, 1)])], [Reply::Done, Reply::Closed]);
    bench.machine = Embedded::default();
    bench.machine.restore(&bench.rows).unwrap();
    assert_eq!([bench.open(&[(WEST, 1)]), bench.apply(mark())], [Reply::Closed, Reply::Done]);
}
