//! The commands for writing a game.

use std::path::PathBuf;

use clap::{Args, Subcommand};

#[derive(Args)]
pub struct NewArgs {
    /// The directory to make. Its last part is the game's name
    #[arg(value_name = "NAME")]
    pub directory: PathBuf,
    /// Marchland's source, of which the game gets a copy. By default, what this program was built from
    #[arg(long, value_name = "DIR")]
    pub source: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Language {
    /// Print the types of the game's classes, inputs and notices, for the TypeScript client
    Typescript,
}
