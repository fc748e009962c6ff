//! Deleting an instance.

use std::time::Duration;

use marchland_shared::protocol::store::Deletion;

use super::*;

#[test]
fn a_deleted_instance_leaves_no_row_and_takes_no_commit() {
    let (mut bench, world) = (Bench::new(), WORLD.new_instance(5).unwrap());
    let inside = Section { world, ..WEST };
    let instance = Instance {
        world,
        exit: entity(1).location,
        linger: Duration::from_secs(1),
        characters: Default::default(),
        changed: StoreIndex(0),
        is_closed: false,
    };
    bench.commit(commit(2, &[(WEST, 1)], vec![Change::CreateInstance(instance.into())])).unwrap();
    bench.open(&[(inside, 1)]);
    let put = |number| {
        let location = world.at(entity(1).location.position());
        Change::Put(Home::Section(inside), EntityRecord { id: numbered(number), location, ..entity(1) })
    };
    bench.commit(commit(1, &[(inside, 1)], (0..50).map(put).collect())).unwrap();
    let mentions = |bench: &Bench| {
        let name = world.as_str().as_bytes();
        let rows = bench.read(|rows, _| rows.scan(Bound::Unbounded).collect::<disk::Result<Vec<_>>>());
        rows.iter()
            .filter(|(key, value)| [&key[..], &value[..]].concat().windows(name.len()).any(|it| it == name))
            .count()
    };
    assert!(mentions(&bench) > 100);

    let delete = |step| Command::DeleteInstance(world, step);
    assert_eq!(bench.apply(delete(Deletion::Sweep(0))), Reply::Fenced);
    let key = rows::world(rows::INSTANCE, world);
    let changed = Txn::new(&bench.rows).get::<Instance>(&key).unwrap().unwrap().changed;
    assert_eq!(bench.apply(delete(Deletion::Close(StoreIndex(changed.0 + 1)))), Reply::Fenced);
    assert_eq!(bench.apply(delete(Deletion::Close(changed))), Reply::Done);
    assert!(bench.commit(commit(2, &[(inside, 1)], vec![put(50)])).is_none());
    assert_eq!(bench.apply(delete(Deletion::Sweep(0))), Reply::NoInstance);

    bench.open(&[(inside, 2)]);
    assert!(bench.commit(commit(1, &[(inside, 2)], vec![put(51)])).is_none());
    assert_eq!((mentions(&bench), bench.full_scan().problems.len(), bench.version()), (0, 0, 1));
}
