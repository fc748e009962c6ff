//! A fixed set of the simulation's seeds.

use anyhow::{Context, Result};
use marchland_tests::sim;

fn pass(seeds: impl IntoIterator<Item = u64>) -> Result<()> {
    let replay = |seed| format!("replay it: cargo run -p marchland-tests --bin simulate -- --replay {seed}");
    seeds.into_iter().try_for_each(|seed| sim::run(seed).map(drop).with_context(|| replay(seed)))
}

#[test]
fn the_guarantees_hold_for_the_first_even_seeds() -> Result<()> {
    pass((0..12).step_by(2))
}

#[test]
fn the_guarantees_hold_for_the_first_odd_seeds() -> Result<()> {
    pass((1..12).step_by(2))
}

#[test]
fn a_seed_replays_exactly() -> Result<()> {
    assert_eq!(sim::run(13)?, sim::run(13)?);
    Ok(())
}
