//! A game's `main`.

use std::{
    io::{self, Write},
    process::ExitCode,
    sync::Arc,
};

use marchland_node::game::{Game, Rules, SchemaError};

use crate::{
    cli::{self, Command, ErrorFormat, Language},
    commands, dev, security, serve, studio,
};

/// Runs the command that the process was started with: `dev`, `coordinator`, `node`, `status` and the rest.
pub fn run(game: impl Game) -> ExitCode {
    run_with(Rules::new(game))
}

/// Not generic, so that it is compiled with Marchland and not at each edit of a game.
fn run_with(rules: Result<Rules, SchemaError>) -> ExitCode {
    let mut errors = ErrorFormat::default();
    let result = cli::parse(&mut errors).and_then(|command| execute(command, Arc::new(rules?)));
    // Whoever reads our output, such as `head`, may have seen enough.
    let error = result
        .err()
        .filter(|error| error.downcast_ref().map(io::Error::kind) != Some(io::ErrorKind::BrokenPipe));
    marchland_shared::log::finish(
        error.as_ref().map(|error| errors.line(error, commands::reason_of(error))).unwrap_or_default(),
    );
    ExitCode::from(u8::from(error.is_some()))
}

fn execute(command: Command, rules: Arc<Rules>) -> anyhow::Result<()> {
    // Each player takes a file descriptor, and the soft limit is often 1,024.
    marchland_shared::platform::allow_many_files();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(serve::io_threads())
        .enable_all()
        .build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Dev(args) => dev::run(args, &rules).await,
            Command::Coordinator(args) => serve::coordinator(args).await,
            Command::Node(args) => serve::node(args, rules).await,
            Command::Client(command) => commands::run(command, rules).await,
            Command::Probe(args) => serve::probe(args).await,
            Command::Keygen(args) => security::keygen::run(args),
            Command::New(args) => studio::new_game(args),
            Command::Completions { shell } => Ok(io::stdout().write_all(&cli::completions(shell))?),
            Command::Generate(Language::Typescript) => {
                Ok(io::stdout().write_all(studio::typescript(&rules).as_bytes())?)
            }
        }
    });
    // A read of standard input cannot be cancelled, and would hold up an ordinary shutdown.
    runtime.shutdown_background();
    result
}
