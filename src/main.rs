//! The `marchland` binary: the runtime with its built-in game.

mod bazaar;
#[expect(dead_code, reason = "the library has the other page")]
mod pages;

fn main() -> std::process::ExitCode {
    marchland::run(bazaar::Bazaar)
}
