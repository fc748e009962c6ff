//! The conformance suite. Every command goes to the embedded store and to the external one, and they must agree on each
//! reply and each row.
//!
//! The external store runs on the model of a database, and with `CONFORMANCE_URL` on that database too.
//! `CONFORMANCE_PASSWORD` and `CONFORMANCE_CA`, a file, are for one that needs them.

mod accounts;
mod events;
mod instances;
mod random;
mod rules;
mod transactions;

use std::{env, fs, ops::Bound, sync::Arc};

use futures::future::try_join_all;
use marchland_shared::{
    env::Env,
    model::*,
    net::tls,
    protocol::store::{
        Change, Command, Commit, Home, Load, Marks, Receipt, Record, Rejection, Reply, Touched,
    },
    simulation::Executor,
    system,
};
use parking_lot::{Mutex, MutexGuard};
use tokio::{runtime::Runtime, sync::watch};

use super::{read::Reader, *};
use crate::{
    disk::{self, Kv, MemoryKv, ReadExt, Rows, Txn},
    raft::Machine,
};

const WORLD: WorldName = WorldName::new("overworld");
const WEST: Section = Section { world: WORLD, pos: SectionPos { x: -1, z: 0 } };
const EAST: Section = Section { world: WORLD, pos: SectionPos { x: 0, z: 0 } };
const ID: EntityId = EntityId::from_bytes([7; 16]);
const HANDOFF: HandoffId = HandoffId::from_bytes([8; 16]);
const CLUSTER: ClusterId = ClusterId::from_bytes(*b"conformancesuite");

enum Clock {
    Simulated(Arc<Executor>),
    /// Tests take turns at a real database.
    Real(Runtime, #[expect(dead_code, reason = "it is held until it is dropped")] MutexGuard<'static, ()>),
}

/// An empty database, and two coordinators' stores on it.
struct Remote {
    stores: [External; 2],
    engines: [Arc<dyn Engine>; 2],
    env: Env,
    _scope: tokio_util::sync::DropGuard,
    clock: Clock,
}

impl Remote {
    fn all() -> Vec<Self> {
        [Self::model().0].into_iter().chain(env::var("CONFORMANCE_URL").ok().map(Self::real)).collect()
    }

    fn model() -> (Self, Arc<ModelDatabase>) {
        let executor = Executor::new(0);
        let env = executor.machine("test").env();
        let database = ModelDatabase::new(env.clone());
        let engines = [(); 2].map(|()| database.connect(env.clone()));
        (Self::new(Clock::Simulated(executor), &env, engines), database)
    }

    fn real(url: String) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let (runtime, turn) = (Runtime::new().unwrap(), TURN.lock());
        let authorities =
            env::var("CONFORMANCE_CA").ok().map(|file| tls::authorities(&fs::read(file).unwrap()).unwrap());
        let options = PostgresOptions {
            url: url.parse().unwrap(),
            password: env::var("CONFORMANCE_PASSWORD").ok().map(|it| watch::channel(it).1),
            authorities: authorities.map(|it| watch::channel(it).1),
        };
        let env = runtime.block_on(async { system::env() });
        let connect = || Arc::new(Postgres::new(env.clone(), options.clone()));
        runtime.block_on(async {
            // This fails if the database holds a real world.
            let owner = External::start(&env, CoordinatorId(1), connect());
            owner.learn(CLUSTER, Marks::default());
            owner.read(Vec::new(), |_, _| Ok(())).await.unwrap();
            connect().wipe().await;
        });
        Self::new(Clock::Real(runtime, turn), &env, [connect(), connect()])
    }

    fn new(clock: Clock, env: &Env, engines: [Arc<dyn Engine>; 2]) -> Self {
        let (env, _scope) = env.scope();
        let stores = [0, 1].map(|n| External::start(&env, CoordinatorId(n as u64 + 1), engines[n].clone()));
        stores.iter().for_each(|store| store.learn(CLUSTER, Marks::default()));
        Self { stores, engines, env, _scope, clock }
    }

    fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        match &self.clock {
            Clock::Simulated(executor) => executor.run(work).unwrap(),
            Clock::Real(runtime, _) => runtime.block_on(work),
        }
    }
}

struct Bench {
    machine: Embedded,
    rows: MemoryKv,
    index: u64,
    remotes: Vec<Remote>,
}

fn entity(version: u64) -> EntityRecord {
    let (location, attributes) = (WORLD.at([-5.0, 0.0, 0.0].into()), Attributes::new());
    EntityRecord {
        id: ID,
        class: "marker".into(),
        location,
        velocity: [0.0; 3],
        facing: None,
        attributes,
        version,
        vehicle: None,
        load_radius: 1,
        game_version: 1,
        extras: None,
    }
}

fn put(version: u64) -> Change {
    Change::Put(Home::Section(WEST), entity(version))
}

fn commit(sequence: u64, sections: &[(Section, u64)], changes: Vec<Change>) -> Commit {
    let touched =
        |&(section, token): &(Section, u64)| Touched { section, token: Token(token), clock: Tick(sequence) };
    Commit {
        sequence: Sequence(sequence),
        sections: sections.iter().map(touched).collect(),
        changes,
        ..Commit::default()
    }
}

fn departure() -> Vec<Change> {
    let handoff = Handoff {
        preload: None,
        id: HANDOFF,
        entities: vec![ID],
        origin: entity(1).location,
        destination: WORLD.at([5.0, 0.0, 0.0].into()),
        size: 0,
        trace: None,
        source: Owner { region: RegionId(1), node: "a".into() },
        began_at: 0,
        request: None,
        portal: false,
    };
    vec![Change::Put(Home::Handoff(HANDOFF), entity(2)), Change::Depart(handoff)]
}

fn numbered(number: u32) -> EntityId {
    EntityId::from_bytes(u128::from(number).to_be_bytes())
}

impl Bench {
    fn empty() -> Self {
        Self { remotes: Remote::all(), ..Self::embedded() }
    }

    /// With no other store beside it.
    fn embedded() -> Self {
        Self { machine: Embedded::default(), rows: MemoryKv::default(), index: 0, remotes: Vec::new() }
    }

    /// With both sections open under token 1, and the entity in the west one.
    fn new() -> Self {
        Self::empty().furnished()
    }

    fn furnished(mut self) -> Self {
        self.open(&[(WEST, 1), (EAST, 1)]);
        self.commit(commit(1, &[(WEST, 1)], vec![put(1)])).unwrap();
        self
    }

    fn apply(&mut self, command: Command) -> Reply {
        self.apply_together(vec![command]).remove(0)
    }

    /// Each coordinator takes a few commands in turn, so that what it keeps between them is now good and now stale.
    fn apply_together(&mut self, commands: Vec<Command>) -> Vec<Reply> {
        let (writer, mut replies) = (self.index as usize / 7 % 2, Vec::new());
        for command in &commands {
            self.index += 1;
            let mut txn = Txn::new(&self.rows);
            replies.push(self.machine.apply(self.index, command.clone(), &self.rows, &mut txn).unwrap());
            let writes = txn.finish();
            self.rows.write(writes).unwrap();
        }
        for remote in &self.remotes {
            let theirs = try_join_all(
                commands.iter().map(|command| remote.stores[writer].await_reply(command.clone())),
            );
            assert_eq!(remote.wait(theirs).unwrap(), replies, "for {commands:?}");
        }
        self.read(|rows, _| rows.scan(Bound::Unbounded).collect::<disk::Result<Vec<_>>>());
        replies
    }

    fn read<T: PartialEq + Send>(
        &self,
        rule: impl Fn(&dyn Rows, StoreIndex) -> disk::Result<T> + Send + Sync,
    ) -> T {
        let found = rule(&self.rows, StoreIndex(self.index)).unwrap();
        for remote in &self.remotes {
            let theirs = remote.wait(remote.stores[0].read(Vec::new(), &rule)).unwrap();
            assert!(theirs == found, "the stores differ after command {}", self.index);
        }
        found
    }

    fn open(&mut self, sections: &[(Section, u64)]) -> Reply {
        self.apply(Command::Open(sections.iter().map(|&(section, token)| (section, Token(token))).collect()))
    }

    fn commit(&mut self, commit: Commit) -> Option<Receipt> {
        self.answer(commit).ok()
    }

    fn answer(&mut self, commit: Commit) -> Result<Receipt, Rejection> {
        self.apply(Command::Commit(vec![commit])).into_answers(1).remove(0)
    }

    fn entity(&self) -> Option<Stored> {
        let query = Query { entity: Some(ID), ..Query::default() };
        self.read(|rows, index| Reader::new(rows).look_up(index, &query)).entity
    }

    fn version(&self) -> u64 {
        self.entity().unwrap().record.version
    }

    fn full_scan(&self) -> ScanPage {
        let (mut all, mut cursor) = (ScanPage::default(), Some(ScanCursor::default()));
        while let Some(from) = cursor {
            let page;
            (page, cursor) = self.read(|rows, _| full_scan::page(rows, SectionSize::default(), &from));
            all.records.extend(page.records);
            all.problems.extend(page.problems);
        }
        all
    }

    fn restore(&mut self, from: &Self) {
        let (backup, records) = (BackupId::from_bytes([3; 16]), from.full_scan().records);
        let whole = marchland_shared::protocol::store::Restore { backup, number: 0, last: true, records };
        assert_eq!(self.apply(Command::Restore(whole)), Reply::Done);
    }
}
