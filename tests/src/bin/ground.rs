//! The proving ground as a game's own binary. With `GROUND_VERSION=2` it runs the game's second version.

use marchland_tests::ground::{Ground, Second};

fn main() -> std::process::ExitCode {
    match std::env::var("GROUND_VERSION").as_deref() {
        Ok("2") => marchland::run(Ground::<(), Second>::new(())),
        _ => marchland::run(Ground::<()>::new(())),
    }
}
