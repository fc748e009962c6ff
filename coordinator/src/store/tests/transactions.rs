//! What the external store needs of a database, and what it refuses.

use std::time::Duration;

use marchland_shared::protocol::Fault;

use super::*;
use crate::store::external::{Access, Wanted};

#[test]
fn two_coordinators_that_write_at_once_lose_none_of_each_others_writes() {
    for remote in Remote::all() {
        let post_all = async |store: &External, home| {
            store.await_reply(Command::Open(vec![(home, Token(1))])).await?;
            for sequence in 1..=50 {
                let letter = Letter {
                    id: RequestId::from_bytes([0; 16]),
                    to: ID.into(),
                    from: ID.into(),
                    content: Content::Message("1".into()),
                };
                let post = commit(sequence, &[(home, 1)], vec![Change::Post(Mailbox::Entity(ID), letter)]);
                store.await_reply(Command::Commit(vec![post])).await?;
            }
            Ok::<_, Fault>(())
        };
        remote
            .wait(try_join_all([post_all(&remote.stores[0], WEST), post_all(&remote.stores[1], EAST)]))
            .unwrap();
        let letters = remote.wait(Store::External(remote.stores[0].clone()).letters(None, 500)).unwrap();
        assert!(letters.items.iter().map(|(_, number, _)| *number).eq(1..=100));
    }
}

#[test]
fn the_database_ends_a_write_that_stalls_and_until_then_lets_reads_pass() {
    for remote in Remote::all() {
        remote.wait(async {
            let (limit, nothing) = (Duration::from_millis(700), Wanted::default());
            let stalled = remote.engines[0].begin(Access::Write, limit, &nothing).await.unwrap();
            remote.stores[1].read(Vec::new(), |_, _| Ok(())).await.unwrap();
            remote.stores[1].await_reply(Command::Open(vec![(WEST, Token(1))])).await.unwrap();
            assert!(stalled.transaction.commit(Vec::new(), &[]).await.is_err());
            assert_eq!(remote.stores[0].read(Vec::new(), |_, index| Ok(index)).await, Ok(StoreIndex(1)));
        });
    }
}

#[test]
fn a_database_of_another_cluster_or_without_a_known_write_is_neither_read_nor_written() {
    for remote in Remote::all() {
        let open = || Command::Open(vec![(WEST, Token(1))]);
        remote
            .wait(try_join_all([0, 1, 1, 1].map(|writer| remote.stores[writer].await_reply(open()))))
            .unwrap();
        // It is below the index of the last write, which is the other coordinator's.
        let mut lost = Marks::default();
        lost.set(CoordinatorId(3), StoreIndex(2));
        for (cluster, marks, cause) in [
            (CLUSTER, lost, "gone back in time"),
            (ClusterId::from_bytes([1; 16]), Marks::default(), "another cluster"),
        ] {
            let store = External::start(&remote.env, CoordinatorId(3), remote.engines[0].clone());
            store.learn(cluster, marks);
            let faults = remote.wait(async {
                [store.await_reply(open()).await.map(drop), store.read(Vec::new(), |_, _| Ok(())).await]
            });
            assert!(
                faults.iter().all(|fault| fault.as_ref().is_err_and(|it| it.to_string().contains(cause))),
                "{faults:?}"
            );
        }
    }
}

#[test]
fn nothing_is_answered_from_a_commit_that_a_failover_then_undoes() {
    let (remote, database) = Remote::model();
    let (store, open) = (Store::External(remote.stores[0].clone()), Command::Open(vec![(WEST, Token(5))]));
    let meanwhile = async {
        assert!(store.execute(&open).await.is_err());
        assert!(store.execute(&open).await.is_err(), "a repeat changes nothing, and must wait all the same");
        assert!(store.load(Load { sections: vec![(WEST, Token(5))], after: None }).await.is_err());
        let pages = store.full_scan(SectionSize::default()).await.unwrap();
        assert!(futures::TryStreamExt::try_collect::<Vec<_>>(pages).await.is_err());
    };
    remote.wait(futures::future::join(database.suffer(Mishap::Failover, Duration::from_secs(9)), meanwhile));
    let earlier = Command::Open(vec![(WEST, Token(4))]);
    assert_eq!(remote.wait(store.execute(&earlier)), Ok(Reply::Opened(vec![Tick(0)])));
}
