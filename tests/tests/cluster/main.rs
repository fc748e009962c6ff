//! Whole clusters, of real processes on loopback and simulated. They need nothing but cargo.

mod backups;
mod commands;
mod containment;
mod coordinators;
mod dev;
mod events;
mod game;
mod imports;
mod messages;
mod operator;
mod outside;
mod overload;
mod players;
mod production;
mod refusals;
mod regions;
mod restarts;
mod scripted;
mod security;
mod seeds;
mod teleports;
mod tiles;

use marchland_tests::process::Setup;

const BAZAAR: &str = env!("CARGO_BIN_EXE_bazaar");

/// The `marchland` binary.
fn bazaar() -> Setup {
    Setup::new(BAZAAR)
}

fn ground() -> Setup {
    Setup::new(env!("CARGO_BIN_EXE_ground"))
}
