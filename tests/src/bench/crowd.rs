//! A crowd of walking bots on a cluster with one owner and two gateways.

use std::{process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use marchland_proto::v1;

use super::Readings;
use crate::process::{Cluster, Program, Setup, usage};

/// The owner first. The last is cordoned too, until a region is to move there.
const NODES: [&str; 4] = ["a", "b", "c", "d"];
/// Logins are slow once the cores are full, since those who play come first.
const JOIN_LIMIT: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub struct Crowd {
    /// The servers' program, and that of the bots.
    pub server: &'static str,
    pub bots: &'static str,
    pub players: u32,
    /// The side of the square that they walk in, in blocks.
    pub square: u32,
    pub protocol: u32,
    pub section_size: u32,
    /// Unless it is the default.
    pub client_rate: Option<u32>,
    /// In seconds: for the bots to scatter and their views to fill, and then to measure.
    pub settle: u64,
    pub measure: u64,
}

/// What one run has measured. CPU is in cores.
pub struct Figures {
    pub joined: u64,
    /// Players who were dropped, or had to resume.
    pub dropped: u64,
    /// Restarts of regions, and resets of players.
    pub rewinds: u64,
    pub regions: usize,
    /// Of the slowest region.
    pub ticks_a_second: f64,
    pub slowest_frames_a_second: f64,
    pub longest_gap: f64,
    pub bytes_a_second: f64,
    pub owner: f64,
    pub servers: f64,
    pub load: f64,
    pub owner_megabytes: f64,
    /// Whether every player has joined, gone to its spot, and walked.
    pub counts: bool,
}

impl Crowd {
    /// Starts its cluster, and returns it with the gateways' addresses.
    pub(super) async fn cluster(self) -> Result<(Cluster, [String; 2])> {
        let setup =
            Setup::new(self.server).sized(1, NODES.len()).with("MARCHLAND_SECTION_SIZE", self.section_size);
        let cluster = self
            .client_rate
            .into_iter()
            .fold(setup, |it, rate| it.with("MARCHLAND_CLIENT_RATE", rate))
            .start()
            .await?;
        let api = &cluster.api;
        for name in &NODES[1..] {
            api.cordon_node(v1::CordonNodeRequest { name: (*name).into(), request_id: api.id() }).await?;
        }
        let gateways = [NODES[1], NODES[2]].map(|name| cluster.play_address(name));
        Ok((cluster, gateways))
    }

    /// `meanwhile` runs while the figures are taken, and must be over by their end.
    pub async fn run(self, meanwhile: impl AsyncFnOnce(&Cluster) -> Result<()>) -> Result<Figures> {
        let Self { players, square, protocol, settle, measure, .. } = self;
        let (cluster, gateways) = self.cluster().await?;
        let (api, gateways) = (&cluster.api, gateways.join(","));
        let line = format!(
            "bots --json --view-distance 8 --count {players} --square {square} --protocol {protocol} --settle {settle} \
             --seconds {measure} --gateways {gateways}"
        );
        let mut command = Command::new(self.bots);
        command.args(line.split(' '));
        let (mut bots, began) = (Program::start(command, cluster.path("bots.log"))?, api.env.now());
        while !bots.log().contains("measuring") {
            ensure!(
                bots.is_running() && api.env.now() - began < JOIN_LIMIT,
                "the bots did not start: {}",
                bots.log()
            );
            api.env.sleep(Duration::from_millis(20)).await;
        }

        let pids: Vec<_> = [bots.pid()]
            .into_iter()
            .chain(NODES.iter().chain(&["1"]).map(|name| cluster.pid(name)))
            .collect();
        let cpu = || pids.iter().map(|pid| usage::cpu(*pid)).collect::<Result<Vec<_>>>();
        let (before, began) = (cpu()?, api.env.now());
        meanwhile(&cluster).await?;
        api.env.sleep_until(began + Duration::from_secs(measure) - Duration::from_millis(300)).await;
        let span = api.env.now() - began;
        ensure!(span < Duration::from_secs(measure + 1), "what ran meanwhile took {span:?}");
        let cores: Vec<_> =
            cpu()?.into_iter().zip(before).map(|(now, then)| (now - then).div_duration_f64(span)).collect();
        let owner_megabytes = usage::resident_megabytes(pids[1])?;
        let loads = api.list_region_loads(Default::default()).await?.loads;
        let rates = loads
            .iter()
            .filter(|it| it.players > 0)
            .filter_map(|it| it.last_15_seconds)
            .map(|it| it.ticks_per_second);

        let output = bots.exit().await?.stderr;
        let report: serde_json::Value = serde_json::from_str(output.lines().last().context("no report")?)?;
        for (why, count) in report["errors"].as_object().into_iter().flatten() {
            eprintln!("{count} bots: {why}");
        }
        let (count, figure) =
            (|name| report[name].as_u64().unwrap_or(0), |name| report[name].as_f64().unwrap_or(f64::NAN));
        Ok(Figures {
            joined: count("joined"),
            dropped: count("dropped") + count("resumes"),
            rewinds: count("resets") + Readings::take(&cluster).await?.get("region_crashes_total") as u64,
            regions: loads.len() - 1,
            ticks_a_second: rates.fold(f64::INFINITY, f64::min),
            slowest_frames_a_second: figure("slowest_frames_per_second"),
            longest_gap: figure("longest_gap_seconds"),
            bytes_a_second: figure("bytes_per_client_second"),
            owner: cores[1],
            servers: cores[1..].iter().sum(),
            load: cores[0],
            owner_megabytes,
            counts: count("teleports").min(count("joined")) >= players.into()
                && figure("slowest_frames_per_second") > 0.0,
        })
    }
}
