//! The command line. A flag wins over its `MARCHLAND_*` variable, and that over the config file.

mod backups;
mod client;
mod config;
mod entities;
mod errors;
mod players;
mod servers;
mod studio;

use std::{ffi::OsString, path::PathBuf};

use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::config::Config;
pub use self::{backups::*, client::*, entities::*, errors::ErrorFormat, players::*, servers::*, studio::*};

/// One seamless game world on many machines, where nothing is lost or duplicated.
#[derive(Parser)]
#[command(name = "marchland", version, args_override_self = true)]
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
    /// Exit with 0 if a server on this machine is ready
    Probe(ProbeArgs),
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
    let words = with_command_first(&grammar, std::env::args_os().collect());
    // The file may hold required flags, so the first reading overlooks what is missing.
    let leniently =
        |grammar: &clap::Command| grammar.clone().ignore_errors(true).try_get_matches_from(&words).ok();
    let lenient = leniently(&grammar);
    *errors = ErrorFormat::of(lenient.as_ref());
    if let Some(path) = lenient.as_ref().and_then(|matches| matches.get_one::<PathBuf>("config")) {
        grammar = Config::read(path, &grammar)?.as_defaults(grammar);
        *errors = ErrorFormat::of(leniently(&grammar).as_ref());
    }
    let matches = grammar.try_get_matches_from(&words).unwrap_or_else(|error| {
        if *errors == ErrorFormat::Text || !error.use_stderr() {
            error.exit();
        }
        let text = error.to_string();
        eprint!("{}", errors.line(text.trim_start_matches("error: ").trim_end(), "USAGE"));
        std::process::exit(error.exit_code())
    });
    Ok(Cli::from_arg_matches(&matches)?.command)
}

/// Moves the command ahead of any client flags before it, as a shell's alias puts them.
fn with_command_first(grammar: &clap::Command, mut words: Vec<OsString>) -> Vec<OsString> {
    let flags = || {
        grammar
            .get_arguments()
            .chain(grammar.find_subcommand("status").into_iter().flat_map(|it| it.get_arguments()))
    };
    let mut at = 1;
    while let Some(word) = words.get(at).and_then(|word| word.to_str()?.strip_prefix("--"))
        && let Some(flag) = flags().find(|flag| flag.get_long() == word.split('=').next())
    {
        at += 1 + usize::from(flag.get_action().takes_values() && !word.contains('='));
    }
    if words.get(at).is_some_and(|word| grammar.find_subcommand(word).is_some()) {
        words[1..=at].rotate_right(1);
    }
    words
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
