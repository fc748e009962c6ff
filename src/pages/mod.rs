//! The files of the two web pages, built into the binary as (name, content) pairs.
//!
//! Each page is served flat, with the files of `common` beside its own.

macro_rules! page_file {
    ($directory:literal, $name:literal) => {
        ($name, include_str!(concat!($directory, "/", $name)))
    };
}

pub const PLAY: &[(&str, &str)] = &[
    page_file!("common", "base.css"),
    page_file!("common", "canvas.js"),
    page_file!("common", "dom.js"),
    page_file!("common", "icon.svg"),
    page_file!("play", "controls.js"),
    page_file!("play", "figures.js"),
    page_file!("play", "index.html"),
    page_file!("play", "main.js"),
    page_file!("play", "messages.js"),
    page_file!("play", "panels.js"),
    page_file!("play", "play.css"),
    page_file!("play", "scene.js"),
    page_file!("play", "session.js"),
    page_file!("play", "tiles.js"),
    page_file!("play", "vignette.js"),
    page_file!("play", "world.js"),
];

pub const DASHBOARD: &[(&str, &str)] = &[
    page_file!("common", "base.css"),
    page_file!("common", "canvas.js"),
    page_file!("common", "dom.js"),
    page_file!("common", "icon.svg"),
    page_file!("dashboard", "api.js"),
    page_file!("dashboard", "arcs.js"),
    page_file!("dashboard", "changes.js"),
    page_file!("dashboard", "cluster.js"),
    page_file!("dashboard", "colours.js"),
    page_file!("dashboard", "dashboard.css"),
    page_file!("dashboard", "format.js"),
    page_file!("dashboard", "grid.js"),
    page_file!("dashboard", "index.html"),
    page_file!("dashboard", "land.js"),
    page_file!("dashboard", "main.js"),
    page_file!("dashboard", "map.js"),
    page_file!("dashboard", "panels.js"),
    page_file!("dashboard", "region.js"),
    page_file!("dashboard", "viewport.js"),
];
