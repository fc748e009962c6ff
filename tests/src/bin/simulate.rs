//! Runs the simulation for a range of seeds, or replays one with its log.

use std::{fmt, num::NonZeroUsize, process::ExitCode, thread};

use clap::Parser;
use marchland_shared::simulation::RUNNING;
use marchland_tests::sim::{self, Report};
use parking_lot::Mutex;
use tracing_subscriber::{EnvFilter, fmt::format::Writer};

/// Simulates clusters under faults, and checks every guarantee.
#[derive(Parser)]
struct Args {
    /// How many seeds to run
    #[arg(long, default_value_t = 100)]
    seeds: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Begin no more seeds once one has failed
    #[arg(long)]
    fail_fast: bool,
    /// Print a digest of each seed's history, to check that a refactoring changes no behaviour
    #[arg(long)]
    histories: bool,
    /// Run this seed alone, and print its log. RUST_LOG=debug shows more
    #[arg(long, conflicts_with_all = ["seeds", "from"])]
    replay: Option<u64>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    if args.replay.is_some() {
        let clock: fn(&mut Writer) -> fmt::Result =
            |to| write!(to, "{:>10.4} {:<4}", RUNNING.get().0.as_secs_f64(), RUNNING.get().1);
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
        tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_timer(clock)
            .with_target(false)
            .with_ansi(false)
            .init();
    }
    let seeds = args.replay.map_or(args.from..=args.from + args.seeds.max(1) - 1, |seed| seed..=seed);
    let (seeds, results) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let work = || {
        let goes_on = |_: &u64| !args.fail_fast || results.lock().iter().all(Option::is_some);
        for seed in std::iter::from_fn(|| seeds.lock().next()).take_while(goes_on) {
            let result =
                sim::run(seed).map_err(|error| println!("seed {seed} failed (--replay {seed}): {error:#}"));
            if let (true, Ok(report)) = (args.histories, &result) {
                println!("seed {seed} has history {:016x}", report.fingerprint);
            }
            results.lock().push(result.ok());
        }
    };
    thread::scope(|threads| {
        (0..thread::available_parallelism().map_or(1, NonZeroUsize::get))
            .for_each(|_| drop(threads.spawn(work)));
    });
    let results = results.into_inner();
    let (mut total, failed) = (Report::default(), results.iter().filter(|it| it.is_none()).count());
    for report in results.iter().flatten() {
        (total.simulated, total.calls) = (total.simulated + report.simulated, total.calls + report.calls);
        report.faults.iter().for_each(|(fault, count)| *total.faults.entry(*fault).or_default() += count);
    }
    let (hours, faults) = (total.simulated.as_secs_f64() / 3600.0, total.faults.values().sum::<u64>());
    println!(
        "{hours:.1} simulated hours, {} calls acknowledged, {faults} faults: {:?}",
        total.calls, total.faults
    );
    println!("{} passed, {failed} failed", results.len() - failed);
    ExitCode::from(u8::from(failed > 0))
}
