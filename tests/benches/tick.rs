//! A node's CPU time for each entity and tick, over a plain loop's with the same rule and neighbour query.

use std::{hint::black_box, time::Duration};

use anyhow::{Result, ensure};
use marchland::DVec3;
use marchland_tests::{
    bench::{self, Readings, TICK, Target, race},
    process::{Setup, usage},
};
use rand::{Rng, SeedableRng};

const REGIONS: i32 = 100;
const EACH: u32 = 1000;
const ENTITIES: f64 = REGIONS as f64 * EACH as f64;
/// In chunks.
const SIDE: usize = 12;
/// Three checkpoints.
const RUN: Duration = Duration::from_millis(13_500);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let cluster = Setup::new(env!("CARGO_BIN_EXE_race")).sized(3, 1).start().await?;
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
    let store_share = (usage::cpu(store)? - store_cpu).as_secs_f64() / seconds;
    let (cpu, memory) = (usage::cpu(node)? - cpu, usage::resident_megabytes(node)? - empty);
    ensure!(
        before.iter().zip(sample().await?).all(|(old, new)| old.location != new.location),
        "some stood still"
    );
    let ticks = gains.ticks_per_region(REGIONS);
    drop(cluster);

    let (ours, theirs) = (cpu.as_secs_f64() / ticks / ENTITIES, plain(RUN.div_duration_f64(TICK) as u32)?);
    println!(
        "a node        {:>6.0} ns for each entity and tick, at {:.1} ticks a second",
        ours * 1e9,
        ticks / seconds
    );
    println!("a plain loop  {:>6.0} ns", theirs * 1e9);
    println!(
        "lock waits    {:>6.3}% of the runners' time",
        100.0 * gains.get("runner_lock_wait_seconds_total") / gains.get("runner_busy_seconds_total")
    );
    println!("memory        {:>6.0} bytes for each entity", memory * 1e6 / ENTITIES);
    println!(
        "commits       {:>6.1} bytes for each entity and second",
        gains.get("commit_bytes_total") / seconds / ENTITIES
    );
    println!(
        "the store's leader used {:.1}% of a core, so a whole one would serve {:.1} million",
        store_share * 100.0,
        ENTITIES / store_share / 1e6
    );
    bench::conclude("tick", ours / theirs, Target::AtMost(2.0));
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
