//! The command line. A flag wins over its `MARCHLAND_*` variable, and that over the config file.

mod backups;
mod client;
mod config;
mod entities;
mod errors;
mod players;
mod servers;
mod studio;

use std::path::PathBuf;

use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::config::Config;
pub use self::{backups::*, client::*, entities::*, errors::ErrorFormat, players::*, servers::*, studio::*};

/// One seamless game world on many machines, where nothing is lost or duplicated.
#[derive(Parser)]
#[command(name = "marchland", version)]
struct Cli {
    /// A TOML file whose keys are the names of flags
    #[arg(long, global = true, value_name = "FILE", display_order = 1000)]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a whole cluster on this machine
    Dev(DevArgs),
    /// Run a coordinator, which keeps who owns what and what is there
    Coordinator(CoordinatorArgs),
    /// Run a node, which ticks regions
    Node(NodeArgs),
    /// Make the certificates and API keys of a new cluster
    Keygen(KeygenArgs),
    /// Write a small playable game, with a test and a web client
    New(NewArgs),
    /// Write code for this game's clients
    #[command(subcommand)]
    Generate(Language),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    #[command(flatten)]
    Client(ClientCommand),
}

/// Exits if the command line asks for help or is wrong. `errors` is set as soon as it is known.
pub fn parse(errors: &mut ErrorFormat) -> anyhow::Result<Command> {
    let mut grammar = with_variables(Cli::command());
    // The file may hold required flags, so the first reading overlooks what is missing.
    let leniently = |grammar: &clap::Command| grammar.clone().ignore_errors(true).try_get_matches().ok();
    let lenient = leniently(&grammar);
    *errors = ErrorFormat::of(lenient.as_ref());
    if let Some(path) = lenient.as_ref().and_then(|matches| matches.get_one::<PathBuf>("config")) {
        grammar = Config::read(path, &grammar)?.as_defaults(grammar);
        *errors = ErrorFormat::of(leniently(&grammar).as_ref());
    }
    let matches = grammar.try_get_matches().unwrap_or_else(|error| {
        if *errors == ErrorFormat::Text || !error.use_stderr() {
            error.exit();
        }
        let text = error.to_string();
        eprint!("{}", errors.line(text.trim_start_matches("error: ").trim_end(), "USAGE"));
        std::process::exit(error.exit_code())
    });
    Ok(Cli::from_arg_matches(&matches)?.command)
}

/// A script for a shell. A game's program has its own name.
pub fn completions(shell: clap_complete::Shell) -> Vec<u8> {
    let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut Cli::command(),
        program.file_stem().unwrap_or_default().to_string_lossy(),
        &mut script,
    );
    script
}

fn with_variables(command: clap::Command) -> clap::Command {
    let name = |arg: Arg| match arg.get_long() {
        Some(flag) => {
            let variable = format!("MARCHLAND_{}", flag.to_uppercase().replace('-', "_"));
            let switch = !arg.get_action().takes_values();
            let arg = arg.env(variable).hide_env_values(true);
            if switch { arg.value_parser(clap::builder::BoolishValueParser::new()) } else { arg }
        }
        None => arg,
    };
    command.mut_args(name).mut_subcommands(with_variables)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grammar_is_consistent() {
        with_variables(Cli::command()).debug_assert();
    }
}
