//! The proving ground as a game's own binary.

use marchland_tests::ground::Ground;

fn main() -> std::process::ExitCode {
    marchland::run(Ground::<()>::new(()))
}
