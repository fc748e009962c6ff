//! `marchland new`. What it writes is `examples/starter`, under another name.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};

use crate::cli::NewArgs;

macro_rules! starter {
    ($name:literal) => {
        include_str!(concat!("../../examples/starter/", $name))
    };
}

const FILES: [(&str, &str); 6] = [
    (".gitignore", "/target\n"),
    ("src/main.rs", starter!("main.rs")),
    ("src/web/index.html", starter!("web/index.html")),
    ("src/web/main.js", starter!("web/main.js")),
    ("src/web/style.css", starter!("web/style.css")),
    ("src/web/game.d.ts", starter!("web/game.d.ts")),
];
/// The game's dependencies, and what cargo keeps for itself.
const TAKEN: [&str; 8] =
    ["marchland", "serde", "schemars", "build", "deps", "examples", "incremental", "test"];

pub fn new_game(NewArgs { directory, source }: NewArgs) -> Result<()> {
    let name = directory.file_name().unwrap_or_default().to_string_lossy();
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    ensure!(
        is_plain && name.len() <= 32 && name.starts_with(|first: char| first.is_ascii_alphabetic()),
        "{name:?} cannot name a game: use 1 to 32 letters, digits, _ and -, and begin with a letter"
    );
    ensure!(
        !TAKEN.contains(&&*name),
        "{name:?} cannot name a game, since cargo would take it for something else"
    );
    let source = std::path::absolute(source.unwrap_or_else(|| env!("CARGO_MANIFEST_DIR").into()))?;
    ensure!(
        source.join("Cargo.toml").is_file() && source.join("examples/starter").is_dir(),
        "Marchland's source is not at {}: say where it is with --source",
        source.display()
    );
    let manifest = manifest(&name, &source)?;
    fs::create_dir(&directory).map_err(|error| anyhow!("cannot make {}: {error}", directory.display()))?;
    fs::create_dir_all(directory.join("src/web"))?;
    fs::write(directory.join("Cargo.toml"), manifest)?;
    // The game starts from the versions that Marchland was tested with.
    fs::copy(source.join("Cargo.lock"), directory.join("Cargo.lock"))
        .map_err(|error| anyhow!("cannot copy Cargo.lock: {error}"))?;
    for (path, text) in FILES {
        fs::write(directory.join(path), text.replace("starter", &name))?;
    }
    let steps = "  cargo run -- dev    # and open http://127.0.0.1:7406 in two windows\n  cargo test";
    Ok(writeln!(io::stdout(), "Made {}. In that directory:\n\n{steps}", directory.display())?)
}

fn manifest(name: &str, source: &Path) -> Result<String> {
    let source = toml::Value::from(source.to_str().context("the source's path is not UTF-8")?);
    Ok(format!(
        r#"[package]
name = "{name}"
version = "0.1.0"
edition = "2024"

[dependencies]
marchland = {{ path = {source} }}
schemars = "1"
serde = {{ version = "1", features = ["derive"] }}

[profile.dev]
debug = "line-tables-only"

# A cluster needs optimized dependencies to carry any load.
[profile.dev.package."*"]
debug = false
opt-level = 2

[profile.dev.build-override]
opt-level = 0

[workspace]
"#
    ))
}
