//! A node's CPU time for each entity and tick, over a plain loop's with the same rule and neighbour query, and over the
//! first release's. `ROUNDS` is how often each side runs.

use std::{hint::black_box, time::Duration};

use anyhow::{Result, ensure};
use marchland::DVec3;
use marchland_tests::{
    bench::{self, Readings, TICK, Target, race},
    process::{Setup, first_release, usage},
};
use rand::{Rng, SeedableRng};

const REGIONS: i32 = 100;
const EACH: u32 = 1000;
const ENTITIES: f64 = REGIONS as f64 * EACH as f64;
/// In chunks.
const SIDE: usize = 12;
/// Three checkpoints.
const RUN: Duration = Duration::from_millis(13_500);

/// What one run on a cluster has measured.
struct Figures {
    /// The node's seconds of CPU time for each entity and tick.
    cost: f64,
    ticks_a_second: f64,
    /// The share of the runners' time that they waited for a lock.
    lock_waits: f64,
    /// For each entity.
    memory_bytes: f64,
    /// For each entity and second.
    commit_bytes: f64,
    store_cores: f64,
}

async fn on_a_cluster(program: &'static str) -> Result<Figures> {
    let cluster = Setup::new(program).sized(3, 1).start().await?;
    let (api, node) = (&cluster.api, cluster.pid("a"));
    for field in 0..REGIONS {
        race::field(api, field, SIDE as i32, "", 0).await?;
    }
    let empty = usage::resident_megabytes(node)?;
    for field in 0..REGIONS {
        race::field(api, field, SIDE as i32, "mover", EACH).await?;
    }
    race::count(api, ENTITIES as u64).await?;
    let sample = async || anyhow::Ok(api.list_entities(Default::default()).await?.entities);
    let store = cluster.pid(cluster.leaders().await?[1]);
    let (before, cpu, store_cpu) = (sample().await?, usage::cpu(node)?, usage::cpu(store)?);
    let (gains, seconds) = Readings::over(&cluster, RUN).await?;
    let store_cores = (usage::cpu(store)? - store_cpu).as_secs_f64() / seconds;
    let (cpu, memory) = (usage::cpu(node)? - cpu, usage::resident_megabytes(node)? - empty);
    ensure!(
        before.iter().zip(sample().await?).all(|(old, new)| old.location != new.location),
        "some stood still"
    );
    let ticks = gains.ticks_per_region(REGIONS);
    Ok(Figures {
        cost: cpu.as_secs_f64() / ticks / ENTITIES,
        ticks_a_second: ticks / seconds,
        lock_waits: gains.get("runner_lock_wait_seconds_total") / gains.get("runner_busy_seconds_total"),
        memory_bytes: memory * 1e6 / ENTITIES,
        commit_bytes: gains.get("commit_bytes_total") / seconds / ENTITIES,
        store_cores,
    })
}

async fn row(name: &str, program: &'static str) -> Result<f64> {
    let it = on_a_cluster(program).await?;
    println!(
        "{name:<12} {:>5.0} {:>5.1} {:>9.3}% {:>6.0} {:>7.1} {:>5.3}",
        it.cost * 1e9,
        it.ticks_a_second,
        it.lock_waits * 100.0,
        it.memory_bytes,
        it.commit_bytes,
        it.store_cores
    );
    Ok(it.cost)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (first, mut over_first, mut over_plain) = (first_release("race", "release")?, Vec::new(), Vec::new());
    println!("                NS TICKS LOCK WAITS MEMORY COMMITS STORE");
    for _ in 0..bench::rounds(5)? {
        let (old, new) = (row("0.1.0", first).await?, row("checkout", env!("CARGO_BIN_EXE_race")).await?);
        let plain = plain(RUN.div_duration_f64(TICK) as u32)?;
        println!("a plain loop {:>5.0}", plain * 1e9);
        over_first.push(new / old);
        over_plain.push(new / plain);
    }
    bench::median("over 0.1.0's", over_first);
    bench::conclude("tick", bench::median("over a plain loop's", over_plain), Target::AtMost(1.4));
    Ok(())
}

/// Positions and velocities, and the movers in each chunk.
struct Field(Vec<(DVec3, DVec3)>, Vec<Vec<usize>>);

fn chunk(blocks: f64) -> usize {
    ((blocks / 16.0) as usize).min(SIDE - 1)
}

fn cell(position: DVec3) -> usize {
    chunk(position.x) * SIDE + chunk(position.z)
}

impl Field {
    fn tick(&mut self) {
        let Self(movers, cells) = self;
        for me in 0..movers.len() {
            let ((position, velocity), mut nearest) = (movers[me], (race::SPACE * race::SPACE, None));
            for x in chunk(position.x - race::SPACE)..=chunk(position.x + race::SPACE) {
                for z in chunk(position.z - race::SPACE)..=chunk(position.z + race::SPACE) {
                    for &other in &cells[x * SIDE + z] {
                        let distance = movers[other].0.distance_squared(position);
                        if distance <= nearest.0 && other != me {
                            nearest = (distance, Some(movers[other].0));
                        }
                    }
                }
            }
            let velocity = race::steer(position, velocity, nearest.1);
            movers[me] = (position + velocity * TICK.as_secs_f64(), velocity);
            if cell(movers[me].0) != cell(position) {
                cells[cell(position)].retain(|other| *other != me);
                cells[cell(movers[me].0)].push(me);
            }
        }
    }
}

/// Seconds of CPU time for each entity and tick.
fn plain(ticks: u32) -> Result<f64> {
    let mut random = rand_pcg::Pcg64::seed_from_u64(1);
    let field = |_| {
        let mut place =
            || DVec3::new(random.random_range(16.0..176.0), 64.0, random.random_range(16.0..176.0));
        let (movers, mut cells): (Vec<_>, _) =
            ((0..EACH).map(|_| (place(), DVec3::ZERO)).collect(), vec![Vec::new(); SIDE * SIDE]);
        movers.iter().enumerate().for_each(|(me, mover)| cells[cell(mover.0)].push(me));
        Field(movers, cells)
    };
    let (mut fields, before): (Vec<_>, _) =
        ((0..REGIONS).map(field).collect(), usage::cpu(std::process::id())?);
    (0..ticks).for_each(|_| black_box(&mut fields).iter_mut().for_each(Field::tick));
    Ok((usage::cpu(std::process::id())? - before).as_secs_f64() / f64::from(ticks) / ENTITIES)
}
