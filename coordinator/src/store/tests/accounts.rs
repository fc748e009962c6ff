//! Erasing a character from the checkpoints of a large world.

use marchland_shared::{
    model::{Ban, Motion},
    protocol::store::Erasure,
};

use super::*;
use crate::{disk::scan, store::rows};

#[test]
fn an_erasure_goes_through_large_checkpoints_in_steps_and_takes_only_its_own_out() {
    let mut bench = Bench::empty();
    let sections: Vec<_> = (0..120).map(|x| (Section { pos: SectionPos { x, z: 0 }, ..WEST }, 1)).collect();
    bench.open(&sections);
    let (erased, mut ids) = (numbered(7), (0..1000).map(numbered).collect::<Vec<_>>());
    ids.sort();
    for (sequence, &(section, token)) in (1..).zip(&sections) {
        let packed =
            PackedMotion::pack(ids.iter().map(|id| (*id, Motion { position: [1.0; 3], velocity: [0.0; 3] })));
        let volatile = [(erased, [("mood".into(), "secret".to_owned().into())].into())].into();
        bench
            .commit(commit(
                sequence,
                &[(section, token)],
                vec![Change::Motion(section, packed, volatile, None)],
            ))
            .unwrap();
    }

    let mut erasure = Erasure {
        request: Request::random(1),
        account: Ban::key_of("ada"),
        characters: [erased].into(),
        after: None,
    };
    let mut steps = 1;
    while let Reply::Unfinished(after) = bench.apply(Command::Erase(erasure.clone())) {
        (erasure.after, steps) = (Some(after), steps + 1);
    }
    assert_eq!(steps, 4, "7.7 MB are read 2 MiB at a time");
    let left = bench.read(move |rows, _| {
        let checkpoints = scan(rows, &[rows::MOTION], None)
            .map(|row| Ok(marchland_shared::wire::decode::<rows::MotionRow>(&row?.1)?));
        checkpoints
            .map(|it| it.map(|it| (it.packed.get(erased).is_some(), it.packed.size(), it.volatile.len())))
            .collect::<crate::disk::Result<Vec<_>>>()
    });
    assert_eq!(left, [(false, 999 * 64, 0); 120]);
}
