//! Every name that a game declares, by which a typo in a hook is noticed.

use std::collections::BTreeSet;

use marchland_shared::model::Manifest;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

/// How many different typos a process logs. A game may pass a player's text as a class's name.
const LOGGED: usize = 100;

/// An attribute's name, with a hash that was worked out when the game was compiled.
#[derive(Clone, Copy, Debug)]
pub struct AttrName {
    pub text: &'static str,
    pub(super) hash: u64,
}

impl AttrName {
    pub const fn new(text: &'static str) -> Self {
        Self { text, hash: hash(text) }
    }
}

/// FNV-1a, which can run at compile time.
#[inline]
pub const fn hash(text: &str) -> u64 {
    let (bytes, mut hash, mut at) = (text.as_bytes(), 0xcbf2_9ce4_8422_2325_u64, 0);
    while at < bytes.len() {
        hash = (hash ^ bytes[at] as u64).wrapping_mul(0x0100_0000_01b3);
        at += 1;
    }
    hash
}

/// The default knows no game, and logs nothing.
#[derive(Debug, Default)]
pub struct Names {
    /// By their hashes, as are the attributes.
    classes: FxHashSet<u64>,
    attributes: FxHashSet<u64>,
    logged: Mutex<BTreeSet<(&'static str, u64)>>,
}

impl Names {
    pub fn new(manifest: &Manifest) -> Self {
        let attributes = manifest.classes.values().flat_map(|class| class.attributes.keys());
        Self {
            classes: manifest.classes.keys().map(|name| hash(name)).collect(),
            attributes: attributes.map(|name| hash(name)).collect(),
            logged: Mutex::default(),
        }
    }

    #[inline]
    pub fn check_class(&self, name: &str) {
        if !self.classes.contains(&hash(name)) {
            self.report("class", name);
        }
    }

    /// A hook may well read an attribute that only other classes have, so that is no typo.
    #[inline]
    pub fn check_attribute(&self, name: AttrName) {
        if !self.attributes.contains(&name.hash) {
            self.report("attribute", name.text);
        }
    }

    /// Logs an undeclared name, once.
    #[cold]
    pub fn report(&self, what: &'static str, name: &str) {
        let mut logged = self.logged.lock();
        if !self.classes.is_empty() && logged.len() < LOGGED && logged.insert((what, hash(name))) {
            let name = &name[..name.floor_char_boundary(64)];
            tracing::warn!("a hook asks for the {what} {name:?}, which the game does not declare");
        }
    }
}
