//! Offsets, retention and restores.

use marchland_shared::protocol::store::EventRetention;

use super::*;

impl Bench {
    /// Commits one event for each of these times.
    fn emit(&mut self, times: std::ops::Range<u64>, bytes: usize) {
        let event = |emitted_at| Event {
            kind: "sale".into(),
            json: "1".repeat(bytes),
            source: ID.into(),
            emitted_at,
        };
        self.open(&[(WEST, 1)]);
        self.commit(commit(self.index, &[(WEST, 1)], times.map(event).map(Change::Emit).collect())).unwrap();
    }

    /// The offset and the time of each event up to the last.
    fn follow(&self, mut after: Option<EventOffset>) -> Result<Vec<(EventOffset, u64)>, Reason> {
        let mut all = Vec::new();
        loop {
            let found =
                self.read(|rows, _| crate::store::events::read(rows, after)).map_err(|why| why.reason)?;
            all.extend(found.events.iter().map(|(offset, event)| (*offset, event.emitted_at)));
            after = Some(found.through);
            if found.is_caught_up {
                return Ok(all);
            }
        }
    }

    fn forget_events(&mut self, since: u64, bytes: u64) {
        self.apply(Command::ForgetEvents(EventRetention { since, bytes }));
    }
}

#[test]
fn any_offset_is_followed_by_exactly_the_later_events_across_pages_and_reads() {
    let mut bench = Bench::empty();
    assert_eq!([None, Some(EventOffset(0))].map(|after| bench.follow(after)), [Ok(vec![]), Ok(vec![])]);
    [0..1, 1..100, 100..103].into_iter().for_each(|times| bench.emit(times, 30_000));
    let all = bench.follow(Some(EventOffset(0))).unwrap();
    assert!(all.iter().map(|(offset, time)| (offset.0 - all[0].0.0, *time)).eq((0..103).map(|n| (n, n))));
    for at in [0, 1, 2, 3, 4, 99, 101, 102] {
        assert_eq!(bench.follow(Some(all[at].0)).unwrap(), all[at + 1..]);
    }
    for stray in [1, all[0].0.0 - 1, all[102].0.0 + 1, u64::MAX] {
        assert_eq!(bench.follow(Some(EventOffset(stray))), Err(Reason::OffsetUnknown));
    }
}

#[test]
fn a_commit_that_is_repeated_or_refused_adds_no_event() {
    let mut bench = Bench::new();
    let event =
        Change::Emit(Event { kind: "sale".into(), json: "1".into(), source: ID.into(), emitted_at: 0 });
    let trespass = Change::Motion(EAST, PackedMotion::default(), Default::default(), None);
    let commits = [(2, 1, None), (2, 1, None), (3, 9, None), (4, 1, Some(trespass))];
    let taken = commits.map(|(sequence, token, more)| {
        bench
            .commit(commit(sequence, &[(WEST, token)], [event.clone()].into_iter().chain(more).collect()))
            .is_some()
    });
    assert_eq!((taken, bench.follow(None).unwrap().len()), ([true, true, false, false], 1));
}

#[test]
fn an_offset_is_too_old_just_when_an_event_after_it_has_been_forgotten() {
    let mut bench = Bench::empty();
    (0..4).for_each(|time| bench.emit(time..time + 1, 932));
    let all = bench.follow(None).unwrap();
    for (since, bytes, left) in [(0, 4000, 4), (1, 4000, 3), (0, 2999, 2), (9, 4000, 0)] {
        bench.forget_events(since, bytes);
        assert_eq!(bench.follow(None).unwrap(), all[4 - left..]);
        for (at, (offset, _)) in all.iter().enumerate() {
            let expected =
                if 3 - at <= left { Ok(all[at + 1..].to_vec()) } else { Err(Reason::OffsetTooOld) };
            assert_eq!(bench.follow(Some(*offset)), expected);
        }
    }
    assert_eq!(bench.follow(Some(EventOffset(0))), Err(Reason::OffsetTooOld));
}

#[test]
fn offsets_from_before_a_backup_survive_its_restore_and_later_ones_are_refused() {
    for are_forgotten in [false, true] {
        let [mut old, mut new] = [Bench::embedded(), Bench::empty()];
        old.emit(0..3, 1);
        let saved = old.follow(None).unwrap();
        old.forget_events(if are_forgotten { 9 } else { 0 }, u64::MAX);
        new.restore(&old);
        old.emit(3..6, 1);
        let undone = old.follow(Some(saved[2].0)).unwrap()[0].0;
        assert_eq!(new.follow(Some(undone)), Err(Reason::OffsetUnknown));

        new.emit(7..17, 1);
        let times = |after| new.follow(Some(after)).map(|all| all.iter().map(|it| it.1).collect::<Vec<_>>());
        assert_eq!(times(saved[2].0), Ok((7..17).collect()));
        let expected =
            if are_forgotten { Err(Reason::OffsetTooOld) } else { Ok((1..3).chain(7..17).collect()) };
        assert_eq!((times(saved[0].0), times(undone)), (expected, Err(Reason::OffsetUnknown)));
    }
}
