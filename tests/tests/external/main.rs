//! Tests that need root, Jaeger, grpcurl, PostgreSQL or the project's history. `.ci/run` installs those, and runs these.

mod disks;
mod faults;
mod grpcurl;
mod jaeger;
mod postgres;
mod releases;

use marchland_tests::process::Setup;

fn bazaar() -> Setup {
    Setup::new(env!("CARGO_BIN_EXE_bazaar"))
}

fn ground() -> Setup {
    Setup::new(env!("CARGO_BIN_EXE_ground"))
}
