//! The benchmarks' game as a program.

fn main() -> std::process::ExitCode {
    marchland::run(marchland_tests::bench::race::Race)
}
