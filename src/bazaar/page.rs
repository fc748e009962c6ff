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
        "bazaar.js" "controls.js" "figures.js" "index.html" "login.js" "main.js" "messages.js" "panels.js"
        "play.css" "scene.js"  "tiles.js" "vignette.js";
};
