//! `marchland new`. What it writes is `examples/starter` and the Compose files of `deploy`, under another name, with a copy of
//! Marchland's source. So the game builds on any machine, and in its own image.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use walkdir::WalkDir;

use crate::cli::NewArgs;

/// Where a game keeps its copy of Marchland.
const VENDORED: &str = "vendor/marchland";
/// What that copy has of Marchland's source. A package lacks the other crates, and takes them from its registry.
const SOURCE: [&str; 16] = [
    ".dockerignore",
    "Cargo.lock",
    "Cargo.toml",
    "LICENSE-APACHE",
    "LICENSE-MIT",
    "README.md",
    "coordinator",
    "deploy",
    "examples/frontier.rs",
    "examples/starter",
    "examples/wilds",
    "node",
    "patches/protobuf_build.rs",
    "proto",
    "shared",
    "src",
];
/// What a working copy may have among those, such as the keys, settings and backups of a cluster that was run from it.
const LEFT_OUT: [&str; 5] = [".env", "api-keys", "node_modules", "target", "testdata"];
const LEFT_OUT_EXTENSIONS: [&str; 3] = ["backup", "key", "pem"];
/// What becomes the game's own: where it is in the source, and where it goes.
const OWN: [(&str, &str); 11] = [
    (".dockerignore", ".dockerignore"),
    // The game starts from the versions that Marchland was tested with.
    ("Cargo.lock", "Cargo.lock"),
    ("deploy/.gitignore", "deploy/.gitignore"),
    ("deploy/Dockerfile", "deploy/Dockerfile"),
    ("deploy/compose.yaml", "deploy/compose.yaml"),
    ("deploy/haproxy", "deploy/haproxy"),
    ("deploy/postgres.env", "deploy/postgres.env"),
    ("deploy/prometheus", "deploy/prometheus"),
    ("deploy/upgrade-compose", "deploy/upgrade-compose"),
    ("examples/starter", "src"),
    ("patches/protobuf_build.rs", "vendor/protobuf-build/src/lib.rs"),
];
/// That of `patches/protobuf-build`, which a package cannot hold.
const PATCH_MANIFEST: &str = r#"[package]
name = "protobuf-build"
version = "0.14.1"
edition = "2024"

[features]
prost-codec = []
protobuf-codec = []

[dependencies]
protobuf = "2"
protobuf-codegen = "2"
protox = "0.10"
"#;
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
    let source = source.unwrap_or_else(|| env!("CARGO_MANIFEST_DIR").into());
    ensure!(
        OWN.iter().all(|(part, _)| source.join(part).exists()),
        "Marchland's source is not at {}: say where it is with --source",
        source.display()
    );
    fs::create_dir(&directory).map_err(|error| anyhow!("cannot make {}: {error}", directory.display()))?;
    let image = image(&name);
    if let Err(error) = fill(&directory, &name, &image, &source) {
        let _ = fs::remove_dir_all(&directory);
        return Err(error.context(format!("cannot make {}", directory.display())));
    }
    Ok(write!(
        io::stdout(),
        "Made {}. In that directory:

  cargo run -- dev    # and open http://127.0.0.1:7406 in two windows
  cargo test

To deploy it:

  docker build --file deploy/Dockerfile --tag {image} .
  docker compose --file deploy/compose.yaml up --detach --wait
",
        directory.display()
    )?)
}

fn fill(game: &Path, name: &str, image: &str, source: &Path) -> Result<()> {
    let vendored = SOURCE.map(|part| (part, game.join(VENDORED).join(part)));
    let parts = vendored.into_iter().chain(OWN.map(|(from, to)| (from, game.join(to))));
    // Listed before anything is copied, since the game may be inside the source.
    let mut files = Vec::new();
    for (from, to) in parts.map(|(from, to)| (source.join(from), to)).filter(|(from, _)| from.exists()) {
        for entry in WalkDir::new(&from).into_iter().filter_entry(|it| !is_left_out(it.path())) {
            let path = entry?.into_path();
            let copy = to.iter().chain(path.strip_prefix(&from)?).collect::<PathBuf>();
            files.extend(path.is_file().then_some((path, copy)));
        }
    }
    for (path, copy) in files {
        copy.parent().map(fs::create_dir_all).transpose()?;
        fs::copy(&path, copy).with_context(|| format!("cannot copy {}", path.display()))?;
    }

    for (file, old, new) in [
        ("src/main.rs", "starter", name),
        ("src/web/index.html", "starter", name),
        ("deploy/Dockerfile", "BIN=marchland", &format!("BIN={name}")),
        // Cargo adds the game to its lock file at the first build, which may be this one.
        ("deploy/Dockerfile", " --locked", ""),
        ("deploy/compose.yaml", "name: marchland", &format!("name: {image}")),
        ("deploy/compose.yaml", "IMAGE:-marchland", &format!("IMAGE:-{image}")),
    ] {
        fs::write(game.join(file), fs::read_to_string(game.join(file))?.replace(old, new))?;
    }
    fs::write(game.join(".gitignore"), "/target\n")?;
    fs::write(game.join("vendor/protobuf-build/Cargo.toml"), PATCH_MANIFEST)?;
    Ok(fs::write(game.join("Cargo.toml"), manifest(name))?)
}

fn is_left_out(path: &Path) -> bool {
    LEFT_OUT.iter().any(|name| path.ends_with(name))
        || path.extension().is_some_and(|its| LEFT_OUT_EXTENSIONS.iter().any(|it| its == *it))
}

/// A game's name as Docker takes it, for an image or a project.
fn image(name: &str) -> String {
    name.to_lowercase().replace('_', "-").trim_end_matches('-').into()
}

fn manifest(name: &str) -> String {
    format!(
        r#"[package]
name = "{name}"
version = "0.1.0"
edition = "2024"

[dependencies]
marchland = {{ path = "{VENDORED}" }}
schemars = "1"
serde = {{ version = "1", features = ["derive"] }}

# Without this, one of Marchland's dependencies needs a protoc.
[patch.crates-io]
protobuf-build = {{ path = "vendor/protobuf-build" }}

# A cluster needs optimized dependencies to carry any load. Macros, build scripts and the game itself do not.
[profile.dev]
debug = false
opt-level = 1
lto = "off"

[profile.dev.package."*"]
incremental = false

[profile.dev.package.{name}]
debug = "line-tables-only"
opt-level = 0

[workspace]
exclude = ["vendor"]
"#
    )
}
