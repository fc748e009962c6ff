//! The command line. A flag wins over its `MARCHLAND_*` variable, and that over the config file.

mod client;
mod config;
mod servers;
mod studio;

use std::path::PathBuf;

use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::config::Config;
pub use self::{client::*, servers::*, studio::*};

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
    #[command(flatten)]
    Client(ClientCommand),
}

/// Exits if the command line asks for help or is wrong.
pub fn parse() -> anyhow::Result<Command> {
    let mut grammar = with_variables(Cli::command());
    // The file may hold required flags, so the first reading overlooks what is missing.
    let lenient = grammar.clone().ignore_errors(true).try_get_matches().ok();
    if let Some(path) = lenient.as_ref().and_then(|matches| matches.get_one::<PathBuf>("config")) {
        grammar = Config::read(path, &grammar)?.as_defaults(grammar);
    }
    Ok(Cli::from_arg_matches(&grammar.get_matches())?.command)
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
