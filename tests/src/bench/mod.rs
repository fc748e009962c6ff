//! What the benchmarks share.

mod client;
pub mod crowd;
pub mod etcd;
pub mod joins;
pub mod race;
pub mod teleports;

use std::{collections::BTreeMap, num::NonZero, time::Duration};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use marchland_shared::system;

pub use self::client::Client;
use crate::process::{Cluster, fetch};

pub const TICK: Duration = Duration::from_millis(50);
/// How many callers each side is tried with. Each then runs for `RUN`.
pub const CALLERS: [usize; 4] = [1, 256, 1024, 4096];
const RUN: Duration = Duration::from_secs(3);

pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

/// The last line of a benchmark.
pub fn conclude(name: &str, ratio: f64, target: Target) {
    let (bound, target) = match target {
        Target::AtLeast(target) => ("at least", target),
        Target::AtMost(target) => ("at most", target),
    };
    println!("{}", serde_json::json!({ "name": name, "ratio": ratio, "bound": bound, "target": target }));
}

/// How often each side runs: `ROUNDS`, if that is set.
pub fn rounds(default: u32) -> Result<u32> {
    let set = std::env::var("ROUNDS").ok().map(|rounds| rounds.parse::<NonZero<u32>>());
    Ok(set.transpose().context("ROUNDS must be a whole number above 0")?.map_or(default, NonZero::get))
}

/// Prints the median of some ratios with their range, and returns it.
pub fn median(name: &str, mut ratios: Vec<f64>) -> f64 {
    ratios.sort_by(f64::total_cmp);
    let middle = ratios[ratios.len() / 2];
    println!("  {name}: {middle:.2}, from {:.2} to {:.2}", ratios[0], ratios[ratios.len() - 1]);
    middle
}

pub fn percentile(times: &mut [Duration], share: f64) -> Duration {
    times.sort();
    times[((times.len() - 1) as f64 * share).round() as usize]
}

/// Has each caller, by its number, make calls one after another through a member. It tries each number of
/// callers, at the leader alone and over all members. Prints each run, and returns the most calls a second.
pub async fn best_rate(
    side: &str,
    members: &[Client],
    call: impl AsyncFn(&Client, usize) -> Result<()>,
) -> Result<f64> {
    let (env, mut best) = (system::env(), 0.0f64);
    for (callers, spread) in CALLERS
        .into_iter()
        .flat_map(|callers| [(callers, 1), (callers, members.len())])
        .filter(|run| run.0 >= run.1)
    {
        let began = env.now();
        let caller = async |number: usize| {
            let mut times = Vec::new();
            while let before = env.now()
                && before - began < RUN
            {
                call(&members[number % spread], number).await?;
                times.push(env.now() - before);
            }
            anyhow::Ok(times)
        };
        let mut times = try_join_all((0..callers).map(caller)).await?.concat();
        let rate = times.len() as f64 / (env.now() - began).as_secs_f64();
        let [median, tail] = [0.5, 0.99].map(|share| percentile(&mut times, share));
        println!("{side:<12} {callers:>7} {spread:>7} {rate:>10.0} {median:>10.2?} {tail:>10.2?}");
        best = best.max(rate);
    }
    Ok(best)
}

pub fn print_rate_header() {
    println!("{:<12} CALLERS MEMBERS   A SECOND     MEDIAN        99%", "SIDE");
}

/// The leader of this group first: 0 is the directory, and 1 the store.
pub async fn coordinators(cluster: &Cluster, group: usize) -> Result<Vec<Client>> {
    let (leader, mut names) = (cluster.leaders().await?[group], cluster.coordinators().to_vec());
    names.sort_by_key(|name| *name != leader);
    try_join_all(names.into_iter().map(async |name| Client::connect(&cluster.address(name)).await)).await
}

/// The nodes' metrics, added up, without `marchland_`.
pub struct Readings(BTreeMap<String, f64>);

impl Readings {
    pub async fn take(cluster: &Cluster) -> Result<Self> {
        let mut sums = BTreeMap::new();
        for node in cluster.nodes() {
            for line in fetch(&cluster.address(node), "/metrics")
                .await?
                .lines()
                .filter_map(|line| line.strip_prefix("marchland_"))
            {
                let (name, value) = line.rsplit_once(' ').context("no value")?;
                *sums.entry(name.into()).or_default() += value.parse::<f64>()?;
            }
        }
        Ok(Self(sums))
    }

    /// What the counters gain in this long, and the seconds that it really took.
    pub async fn over(cluster: &Cluster, long: Duration) -> Result<(Self, f64)> {
        let (env, before) = (&cluster.api.env, Self::take(cluster).await?);
        let began = env.now();
        env.sleep(long).await;
        let mut gains = Self::take(cluster).await?;
        gains.0.iter_mut().for_each(|(name, value)| *value -= before.0[name]);
        Ok((gains, (env.now() - began).as_secs_f64()))
    }

    pub fn get(&self, name: &str) -> f64 {
        self.0[name]
    }

    /// How often each region has ticked, if there are this many besides the global region.
    pub fn ticks_per_region(&self, regions: i32) -> f64 {
        self.get("tick_duration_seconds_count") / f64::from(regions + 1)
    }

    /// The least bucket bound that this share of the ticks were within, in seconds.
    pub fn tick_percentile(&self, share: f64) -> f64 {
        let bound = |(name, count): (&String, &f64)| {
            let bound = name
                .strip_prefix("tick_duration_seconds_bucket{le=\"")?
                .trim_end_matches("\"}")
                .parse()
                .ok()?;
            (*count >= share * self.get("tick_duration_seconds_count")).then_some(bound)
        };
        self.0.iter().filter_map(bound).fold(f64::INFINITY, f64::min)
    }
}
