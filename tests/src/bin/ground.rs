//! The proving ground as a game's own binary.

fn main() -> std::process::ExitCode {
    marchland::run(marchland_tests::ground::Ground(()))
}
