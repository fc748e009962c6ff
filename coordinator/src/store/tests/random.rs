//! Random commands and reads, and a large world.

use std::time::Duration;

use marchland_shared::protocol::store::{
    Disposal, EventRetention, HeldTicket, LetterId, Offer, Outcome, Part, Verdict,
};

use marchland_shared::{model::Ban, protocol::store::Erasure};

use super::*;

fn section(x: u32) -> Section {
    Section { world: WORLD, pos: SectionPos { x: x.cast_signed() - 1, z: 0 } }
}

/// Makes commands that are mostly right, from few enough ids that they often meet.
struct Dice {
    env: Env,
    token: u64,
    sequence: u64,
}

impl Dice {
    fn below(&self, count: u32) -> u32 {
        (self.env.random() % u128::from(count)) as u32
    }

    fn bytes(&self, count: u32) -> [u8; 16] {
        [self.below(count) as u8; 16]
    }

    fn text(&self) -> String {
        "1".repeat([1, 9, 300, 4090, 70_000][self.below(5) as usize] + self.below(9) as usize)
    }

    fn request(&self) -> Request {
        Request { id: RequestId::from_bytes(self.bytes(200)), fingerprint: Fingerprint::from_bytes([0; 16]) }
    }

    fn record(&self) -> EntityRecord {
        let attributes = [("name".into(), self.text().into())].into();
        EntityRecord { id: numbered(self.below(30)), attributes, ..entity(self.sequence) }
    }

    fn mailbox(&self) -> Mailbox {
        if self.below(4) == 0 {
            Mailbox::Section(section(self.below(3)))
        } else {
            Mailbox::Entity(numbered(self.below(30)))
        }
    }

    fn letter(&self) -> Letter {
        let [to, from] = [(); 2].map(|()| numbered(self.below(30)).into());
        Letter { id: RequestId::from_bytes(self.bytes(30)), to, from, content: Content::Message(self.text()) }
    }

    fn ticket(&self) -> HeldTicket {
        let (id, rect) = (TicketId(self.below(9).to_string()), ChunkRect::around(ChunkPos { x: 0, z: 0 }, 1));
        let ticket = Ticket { id, world: WORLD, rect, ttl_ticks: 0, level: Level::Ticking };
        HeldTicket { ticket, home: section(self.below(3)), expires: None }
    }

    fn changes(&self) -> Vec<Change> {
        let (record, home) = (self.record(), section(self.below(3)));
        vec![match self.below(12) {
            0 | 1 => Change::Put(Home::Section(home), record),
            2 => Change::Remove(record.id),
            3 => {
                let Some(Change::Depart(usual)) = departure().pop() else { unreachable!() };
                let id = HandoffId::from_bytes(*record.id.as_bytes());
                let handoff = Handoff { id, entities: vec![record.id], ..usual };
                return vec![Change::Put(Home::Handoff(id), record), Change::Depart(handoff)];
            }
            4 => {
                let motion = |n| (numbered(n), Motion { position: [n.into(); 3], velocity: [0.0; 3] });
                Change::Motion(
                    home,
                    PackedMotion::pack((0..self.below(90)).map(motion)),
                    Default::default(),
                    None,
                )
            }
            5 => Change::Note(
                home,
                vec![self.below(4) as u8].into(),
                (self.below(3) > 0).then(|| self.text().into_bytes().into()),
            ),
            6 => Change::Post(self.mailbox(), self.letter()),
            7 => Change::Delivered(self.mailbox(), self.below(40).into()),
            8 => Change::SetAside(Aside { letter: self.letter(), reason: String::new() }),
            9 => Change::Outcome(Outcome::of(self.request(), Some(&record))),
            10 => Change::RemoveTicket(self.ticket().ticket.id),
            _ => Change::Emit(Event {
                kind: "a".into(),
                json: self.text(),
                source: record.id.into(),
                emitted_at: self.sequence,
            }),
        }]
    }

    fn offer(&self) -> Offer {
        let (record, home) = (self.record(), section(self.below(3)));
        match self.below(6) {
            0 => Offer::Entity(home, self.request(), record),
            1 => Offer::Ticket(self.request(), self.ticket()),
            _ => Offer::Accept(home, HandoffId::from_bytes(*record.id.as_bytes()), Direction::Onward, None),
        }
    }

    fn commands(&mut self) -> Vec<Command> {
        self.sequence += 1;
        let sections = [0, 1, 2].map(|x| (section(x), self.token - u64::from(self.below(60) == 0)));
        let offers = (0..self.below(4)).map(|_| self.offer()).collect();
        let commit = Commit {
            offers,
            ..commit(self.sequence, &sections, (0..self.below(4)).flat_map(|_| self.changes()).collect())
        };
        let how = [Disposal::Retry, Disposal::Drop][self.below(2) as usize];
        vec![match self.below(24) {
            0 => return vec![self.open()],
            1 => return vec![Command::Commit(vec![commit]); 2],
            2 => {
                let part = |number| Part {
                    sequence: commit.sequence,
                    section: commit.sections[0],
                    number,
                    changes: self.changes(),
                };
                let parts = [0, 1].map(part).map(Command::Stage);
                return parts
                    .into_iter()
                    .chain([Command::Commit(vec![Commit { parts: 2, ..commit }])])
                    .collect();
            }
            3 | 4 => Command::Bounce(numbered(self.below(30)), SectionSize::default()),
            5 => Command::Upgrade(ClusterVersion::SECOND, SectionSize::default()),
            6 => Command::Forget(StoreIndex(self.sequence / 2)),
            7 => Command::ForgetEvents(EventRetention { since: self.sequence / 2, bytes: 200_000 }),
            8 => {
                Command::Dispose(self.request(), LetterId::Aside(RequestId::from_bytes(self.bytes(30))), how)
            }
            9 => {
                let account = format!("account {}", self.below(3));
                let ban = Ban { account: account.clone(), until: None, reason: String::new() };
                Command::Ban(self.request(), Ban::key_of(&account), Some(ban).filter(|_| self.below(3) > 0))
            }
            10 => {
                let (account, characters) = (Ban::key_of("account 0"), [numbered(self.below(30))].into());
                Command::Erase(Erasure { request: self.request(), account, characters, after: None })
            }
            11 => Command::Finish(self.request()),
            _ => Command::Commit(vec![Commit { inquiry: Some(Default::default()), ..commit }]),
        }]
    }

    fn open(&mut self) -> Command {
        self.token += 1;
        Command::Open([0, 1, 2].map(|x| (section(x), Token(self.token))).into())
    }
}

#[test]
fn random_commands_and_reads_have_the_same_results_in_both_stores() {
    for seed in 0..3 {
        let (mut bench, executor) = (Bench::empty(), Executor::new(seed));
        let (mut dice, mut arrivals) =
            (Dice { env: executor.machine("dice").env(), token: 0, sequence: 0 }, 0);
        bench.apply(dice.open());
        for _ in 0..80 {
            let commands = (0..=dice.below(4)).flat_map(|_| dice.commands()).collect();
            let receipts =
                bench.apply_together(commands).into_iter().flat_map(|reply| reply.into_answers(1)).flatten();
            arrivals += receipts.flat_map(|it| it.verdicts).filter(|it| *it != Verdict::Declined).count();

            let (id, mailbox) = (Some(numbered(dice.below(30))), Some(dice.mailbox()));
            let query = Query {
                request: Some(dice.request().id),
                entity: id,
                mailbox,
                room_in: mailbox,
                ..Query::default()
            };
            let load = Load { sections: [2, 0].map(|x| (section(x), Token(dice.token))).into(), after: None };
            bench.read(|rows, index| Reader::new(rows).look_up(index, &query));
            bench.read(|rows, _| Reader::new(rows).load(&load)).unwrap();
            bench.read(|rows, _| Reader::new(rows).entities_in(&[section(0), section(1)], id, 5));
            bench.read(|rows, _| Reader::new(rows).due_mailboxes(mailbox, 5));
            bench.read(|rows, _| crate::store::events::read(rows, None)).unwrap();
        }
        assert!(arrivals > 20 && bench.full_scan().records.len() > 40, "too little has happened");
    }
}

#[test]
fn a_large_world_is_loaded_scanned_and_teleported_in_few_round_trips() {
    const SECTIONS: u32 = 120;
    const EACH: u32 = 100;
    let mut bench = Bench::empty();
    let sections: Vec<_> = (0..SECTIONS).map(|x| (section(x), 1)).collect();
    bench.open(&sections);
    let resident = |n| {
        let location = WORLD.at([f64::from(n % SECTIONS) * 256.0 - 250.0, 0.0, 0.0].into());
        Change::Put(
            Home::Section(section(n % SECTIONS)),
            EntityRecord { id: numbered(n), location, ..entity(1) },
        )
    };
    let Some(Change::Depart(usual)) = departure().pop() else { unreachable!() };
    let handoff = |n| HandoffId::from_bytes(*numbered(n).as_bytes());
    let traveller = |n| {
        let record = EntityRecord { id: numbered(n), ..entity(1) };
        let departure = Handoff { id: handoff(n), entities: vec![record.id], ..usual.clone() };
        [Change::Put(Home::Handoff(departure.id), record), Change::Depart(departure)]
    };
    let travellers = SECTIONS * EACH..SECTIONS * EACH + 600;
    let changes = (0..SECTIONS * EACH).map(resident).chain(travellers.clone().flat_map(traveller));
    bench.commit(commit(1, &sections, changes.collect())).unwrap();

    // The model's time passes only in round trips.
    let (clock, round_trips) = (bench.remotes[0].env.clone(), |time: Duration| time.as_micros() / 500);
    let (began, mut loaded) = (clock.now(), 0);
    let mut load = Load { sections: sections.iter().map(|(it, _)| (*it, Token(1))).collect(), after: None };
    while !load.sections.is_empty() {
        let (first, fences) = (&bench.remotes[0], load.clone());
        let page = first.wait(Store::External(first.stores[0].clone()).load(fences)).unwrap().unwrap();
        loaded += page.items.len();
        load = Load { sections: load.sections.split_off(page.complete), after: page.after };
    }
    assert_eq!(loaded, (SECTIONS * EACH) as usize);
    assert!(round_trips(clock.now() - began) < 30, "{:?}", clock.now() - began);

    let (began, scanned) = (clock.now(), bench.full_scan());
    assert_eq!((scanned.records.len() as u32, scanned.problems.len()), (SECTIONS * (EACH + 1) + 1200, 0));
    assert!(round_trips(clock.now() - began) < 120, "{:?}", clock.now() - began);

    // At the other coordinator, which has none of the rows.
    (0..5).for_each(|_| _ = bench.apply(Command::Open(Vec::new())));
    let offers = travellers.map(|n| Offer::Accept(EAST, handoff(n), Direction::Onward, None)).collect();
    let (began, receipt) =
        (clock.now(), bench.commit(Commit { offers, ..commit(2, &[(EAST, 1)], Vec::new()) }));
    assert!(!receipt.unwrap().verdicts.contains(&Verdict::Declined));
    assert!(round_trips(clock.now() - began) < 30, "{:?}", clock.now() - began);
}

#[test]
fn large_rows_are_fetched_many_at_a_time() {
    let (mut bench, sections) = (Bench::empty(), (0..50).map(|x| (section(x), 1)).collect::<Vec<_>>());
    bench.open(&sections);
    let all = || {
        let (name, home) = ("x".repeat(5000), |n| section(n % 50));
        let resident = |n| EntityRecord {
            id: numbered(n),
            attributes: [("name".into(), name.clone().into())].into(),
            ..entity(1)
        };
        let notes = (0..50).map(|n| Change::Note(home(n), vec![0].into(), Some(vec![0; 5000].into())));
        (0..2500).map(|n| Change::Put(Home::Section(home(n)), resident(n))).chain(notes).collect()
    };
    bench.commit(commit(1, &sections, all())).unwrap();
    let (remote, load) = (
        &bench.remotes[0],
        Load { sections: sections.iter().map(|it| (it.0, Token(1))).collect(), after: None },
    );
    let began = remote.env.now();
    assert!(
        remote.wait(Store::External(remote.stores[1].clone()).load(load)).unwrap().unwrap().items.len() > 300
    );
    remote.wait(remote.stores[1].await_reply(Command::Commit(vec![commit(2, &sections, all())]))).unwrap();
    assert!((remote.env.now() - began).as_micros() / 500 < 25, "{:?}", remote.env.now() - began);
}
