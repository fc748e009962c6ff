//! `bots`: players that do what the game's `bot_input` says.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Result, bail, ensure};
use marchland_node::game::Rules;
use marchland_shared::{
    env::Env,
    player::{Event, Join, PlayError, Player},
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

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
    /// Why bots did not join or were dropped, and how many.
    errors: BTreeMap<String, u32>,
}

struct Troupe {
    env: Env,
    rules: Arc<Rules>,
    report: Mutex<Report>,
    over: CancellationToken,
}

impl Session {
    pub async fn bots(&self, args: BotsArgs, rules: Arc<Rules>) -> Result<()> {
        let mut gateways: Vec<_> = args.gateways.iter().map(ToString::to_string).collect();
        if gateways.is_empty() {
            gateways.extend(
                self.client
                    .status()
                    .await?
                    .nodes
                    .into_iter()
                    .map(|node| node.play_address)
                    .filter(|it| !it.is_empty()),
            );
        }
        ensure!(!gateways.is_empty(), "no node takes players; start one with --play-listen");
        let authorities = args
            .gateway_ca
            .map(|path| File::read(&path)?.parse(|pem| anyhow::Ok(pem.to_owned())))
            .transpose()?;
        let (env, tasks, door) =
            (&self.client.env, TaskTracker::new(), Arc::new(Semaphore::new(JOINING_AT_ONCE as usize)));
        let troupe = Arc::new(Troupe {
            env: env.clone(),
            rules,
            report: Mutex::default(),
            over: CancellationToken::new(),
        });
        for number in 0..args.count {
            gateways.rotate_left(1);
            let join = Join::new(&gateways.join(","), &format!("{} {number}", args.prefix))
                .view_distance(args.view_distance);
            let join = authorities.iter().fold(join, |join, pem| join.tls(pem.as_bytes()));
            let (troupe, turn) = (troupe.clone(), door.clone().acquire_owned().await?);
            env.spawn(tasks.track_future(async move {
                let entered = join.enter().await;
                troupe.report.lock().joined += u32::from(entered.is_ok());
                drop(turn);
                if let Err(error) =
                    async { troupe.play(entered?).await.inspect_err(|_| troupe.report.lock().dropped += 1) }
                        .await
                {
                    *troupe.report.lock().errors.entry(error.to_string()).or_default() += 1;
                }
            }));
        }
        drop(door.acquire_many(JOINING_AT_ONCE).await?);
        tasks.close();
        env.timeout(Duration::from_secs(args.seconds.into()), tasks.wait()).await;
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
    let Report { joined, dropped, teleports, inputs, refused, resets, resumes, errors } = report;
    let counts = [
        ("joined", u64::from(*joined)),
        ("dropped", u64::from(*dropped)),
        ("teleports", *teleports),
        ("inputs", *inputs),
        ("refused", *refused),
        ("resets", *resets),
        ("resumes", *resumes),
    ];
    let errors =
        errors.iter().map(|(why, count)| ["error".into(), format!("{count} x {}", why.escape_debug())]);
    columns(counts.map(|(name, count)| [name.into(), count.to_string()]).into_iter().chain(errors))
}

impl Troupe {
    async fn play(&self, mut player: Player) -> Result<(), PlayError> {
        let mut counted = (0, 0);
        let mut turn = self.env.sleep(ACT_EVERY * (self.env.random() % 100) as u32 / 100);
        while !self.over.is_cancelled() {
            tokio::select! {
                biased;
                () = &mut turn => {
                    turn = self.env.sleep(ACT_EVERY);
                    let at = player.surroundings().location().filter(|_| player.pending() == 0);
                    if let Some(input) = at.and_then(|at| self.rules.bot_input(at, self.env.random() as u64)) {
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
        player.log_out().await
    }
}
