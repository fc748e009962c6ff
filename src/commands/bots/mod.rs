//! `bots`: players that do what the game's `bot_input` says, or that walk about a square.

mod link;
mod walker;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use marchland_node::game::{BotMove, DVec3, Rules};
use marchland_shared::{
    env::Env,
    model::Location,
    net::Connector,
    player::{Event, Join, PlayError, Player},
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{
    link::{BotLink, Traffic},
    walker::Walker,
};
use super::session::{Session, columns};
use crate::{cli::BotsArgs, security::File};

const JOINING_AT_ONCE: u32 = 64;
const ACT_EVERY: Duration = Duration::from_millis(500);

#[derive(Default, serde::Serialize)]
struct Report {
    joined: u32,
    /// Bots that left the game against their will.
    dropped: u32,
    teleports: u64,
    inputs: u64,
    refused: u64,
    /// Crashes that undid something that a bot had seen.
    resets: u64,
    /// Changes of gateway.
    resumes: u64,
    /// This and the next two are of the time after `--settle`. Bytes are those of messages, without their transport's.
    bytes_per_client_second: f64,
    slowest_frames_per_second: f64,
    /// The longest that any bot waited between two frames. One in a world that stands still gets none.
    longest_gap_seconds: f64,
    /// Why bots did not join or were dropped, and how many.
    errors: BTreeMap<String, u32>,
}

struct Troupe {
    env: Env,
    rules: Arc<Rules>,
    square: Option<u32>,
    report: Mutex<Report>,
    /// Of each bot that has joined.
    traffic: Mutex<Vec<Arc<Mutex<Traffic>>>>,
    failures_in_a_row: AtomicU32,
    over: CancellationToken,
}

impl Session {
    pub async fn bots(&self, args: BotsArgs, rules: Arc<Rules>) -> Result<()> {
        let moves = [BotMove::Teleport(Location::new("", 0.0, 0.0, 0.0)), BotMove::Walk(DVec3::X)];
        ensure!(
            args.square.is_none() || moves.into_iter().all(|wanted| rules.bot_move(wanted).is_some()),
            "--square needs a game whose `bot_move` can teleport and walk"
        );
        let mut gateways: Vec<_> = args.gateways.iter().map(ToString::to_string).collect();
        if gateways.is_empty() {
            let nodes = self.client.status().await?.nodes;
            gateways.extend(nodes.into_iter().map(|node| node.play_address).filter(|it| !it.is_empty()));
        }
        ensure!(!gateways.is_empty(), "no node takes players; start one with --play-listen");
        let trusting = |path| File::read(path)?.parse(|pem| Connector::trusting(pem.as_bytes()));
        let tls = args.gateway_ca.as_deref().map(trusting).transpose()?;
        let (env, tasks, door) =
            (&self.client.env, TaskTracker::new(), Arc::new(Semaphore::new(JOINING_AT_ONCE as usize)));
        let (report, traffic, failures_in_a_row, over) = Default::default();
        let troupe = Arc::new(Troupe {
            env: env.clone(),
            rules,
            square: args.square,
            report,
            traffic,
            failures_in_a_row,
            over,
        });
        for number in 0..args.count {
            gateways.rotate_left(1);
            let join = Join::new(&gateways.join(","), &format!("{} {number}", args.prefix));
            let join = join.view_distance(args.view_distance).protocol(args.protocol);
            let link = BotLink {
                env: env.clone(),
                tls: tls.clone(),
                protocol: args.protocol,
                traffic: Arc::default(),
            };
            let (troupe, turn) = (troupe.clone(), door.clone().acquire_owned().await?);
            // A cluster that is full keeps each login waiting for seconds, so trying thousands more would take an age.
            if troupe.failures_in_a_row.load(Relaxed) >= JOINING_AT_ONCE && troupe.report.lock().joined > 0 {
                let why = format!("not tried, since the {JOINING_AT_ONCE} before were turned away");
                troupe.report.lock().errors.insert(why, args.count - number);
                break;
            }
            env.spawn(tasks.track_future(async move {
                let entered = troupe.enter(join, link).await;
                drop(turn);
                let played =
                    async { troupe.play(entered?).await.inspect_err(|_| troupe.report.lock().dropped += 1) };
                if let Err(error) = played.await {
                    *troupe.report.lock().errors.entry(error.to_string()).or_default() += 1;
                }
            }));
        }
        drop(door.acquire_many(JOINING_AT_ONCE).await?);
        tasks.close();
        env.timeout(Duration::from_secs(args.settle.into()), tasks.wait()).await;
        if args.settle > 0 {
            eprintln!(
                "{} have joined and settled; measuring for {} s",
                troupe.report.lock().joined,
                args.seconds
            );
        }
        troupe.measure(env.timeout(Duration::from_secs(args.seconds.into()), tasks.wait())).await;
        troupe.over.cancel();
        tasks.wait().await;
        let report = troupe.report.lock();
        if let Some(why) = report.errors.keys().next().filter(|_| report.joined == 0) {
            bail!("no bot could join: {why}");
        }
        self.print(&*report, show)
    }
}

fn show(report: &Report) -> String {
    let rows = [
        ("joined", report.joined.to_string()),
        ("dropped", report.dropped.to_string()),
        ("teleports", report.teleports.to_string()),
        ("inputs", report.inputs.to_string()),
        ("refused", report.refused.to_string()),
        ("resets", report.resets.to_string()),
        ("resumes", report.resumes.to_string()),
        ("traffic", format!("{:.0} bytes a second to each", report.bytes_per_client_second)),
        ("slowest", format!("{:.1} frames a second", report.slowest_frames_per_second)),
        ("longest gap", format!("{:.2} s", report.longest_gap_seconds)),
    ];
    let errors = report
        .errors
        .iter()
        .map(|(why, count)| ["error".into(), format!("{count} x {}", why.escape_debug())]);
    columns(rows.map(|(name, figure)| [name.into(), figure]).into_iter().chain(errors))
}

impl Troupe {
    async fn enter(&self, join: Join, link: BotLink) -> Result<Player, PlayError> {
        let traffic = link.traffic.clone();
        let entered = join.enter_over(self.env.clone(), Arc::new(link)).await;
        let player = entered.inspect_err(|_| _ = self.failures_in_a_row.fetch_add(1, Relaxed))?;
        self.failures_in_a_row.store(0, Relaxed);
        self.traffic.lock().push(traffic);
        self.report.lock().joined += 1;
        Ok(player)
    }

    /// Puts in the report what the bots are sent until `end`.
    async fn measure(&self, end: impl Future) {
        let take = || self.traffic.lock().iter().map(|it| it.lock().take(self.env.now())).collect::<Vec<_>>();
        let (_, began, _) = (take(), self.env.now(), end.await);
        let (traffic, seconds, mut report) =
            (take(), (self.env.now() - began).as_secs_f64().max(1e-3), self.report.lock());
        let bytes: u64 = traffic.iter().map(|it| it.bytes).sum();
        report.bytes_per_client_second = bytes as f64 / traffic.len().max(1) as f64 / seconds;
        report.slowest_frames_per_second =
            traffic.iter().map(|it| it.frames).min().unwrap_or(0) as f64 / seconds;
        report.longest_gap_seconds =
            traffic.iter().map(|it| it.longest_gap).max().unwrap_or_default().as_secs_f64();
    }

    async fn play(&self, mut player: Player) -> Result<(), PlayError> {
        let (mut counted, mut walker) = ((0, 0), self.square.map(Walker::new));
        let mut turn = self.env.sleep(ACT_EVERY * (self.env.random() % 100) as u32 / 100);
        loop {
            tokio::select! {
                biased;
                () = &mut turn => {
                    if self.over.is_cancelled() {
                        return player.log_out().await;
                    }
                    turn = self.env.sleep(ACT_EVERY);
                    let at = player.surroundings().location().filter(|_| player.pending() == 0);
                    let input = at.and_then(|at| match &mut walker {
                        Some(walker) => self.rules.bot_move(walker.next_move(at, &self.env)?),
                        None => self.rules.bot_input(at, self.env.random() as u64),
                    });
                    if let Some(input) = input {
                        self.report.lock().inputs += u64::from(player.send(&input).is_ok());
                    }
                }
                event = player.next() => match event? {
                    Event::Arrived => self.report.lock().teleports += 1,
                    Event::Refused(..) => self.report.lock().refused += 1,
                    Event::Reset => {
                        let (rewinds, resumes) = counted;
                        counted = (player.rewinds(), player.resumes());
                        let mut report = self.report.lock();
                        report.resets += player.rewinds() - rewinds;
                        report.resumes += player.resumes() - resumes;
                    }
                    _ => {}
                },
            }
        }
    }
}
