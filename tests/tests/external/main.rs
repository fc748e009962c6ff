//! Tests that need root, Jaeger or grpcurl. `.ci/run` installs those, and runs these.

mod disks;
mod faults;
mod grpcurl;
mod jaeger;

use marchland_tests::process::Setup;

fn bazaar() -> Setup {
    Setup::new(env!("CARGO_BIN_EXE_bazaar"))
}

fn ground() -> Setup {
    Setup::new(env!("CARGO_BIN_EXE_ground"))
}
