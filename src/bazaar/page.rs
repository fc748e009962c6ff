//! The files of the game's web client.

macro_rules! files {
    ($($folder:literal: $($name:literal)*;)*) => {
        &[$($(($name, include_str!(concat!("../pages/", $folder, "/", $name))),)*)*]
    };
}

pub const FILES: &[(&str, &str)] = files! {
    "common":
        "base.css" "canvas.js" "dom.js" "icon.svg";
    "play":
        "controls.js" "entities.js" "figures.js" "index.html" "main.js" "messages.js" "panels.js"
        "play.css" "scene.js" "session.js" "tiles.js" "vignette.js" "world.js";
};
