//! The `marchland` binary: the runtime with its built-in game.

mod bazaar;

fn main() -> std::process::ExitCode {
    marchland::run(bazaar::Bazaar)
}
