//! A region's own values.
//!
//! Each is a note in one of the region's sections, and a region that comes to own two such notes merges them.
//! So a crash in the middle of a merge or a split can neither copy a value nor lose one.

use std::collections::BTreeMap;

use marchland_shared::model::{SectionPos, Value};

use crate::state::{Note, NoteKey, RegionState};

/// How the game merges and splits one of its values.
pub trait LocalHooks: std::fmt::Debug + Send + Sync {
    fn merge(&self, a: &Value, b: &Value) -> Value;
    /// Returns what stays and what leaves, when `share` of the region's sections leave.
    fn split(&self, whole: &Value, share: f64) -> (Value, Value);
}

type Declared = BTreeMap<&'static str, Box<dyn LocalHooks>>;

impl RegionState {
    fn local_in(&self, pos: SectionPos, name: &str) -> Option<&Value> {
        if let Note::Value(value) = self.note(pos, &NoteKey::Local(name.into()))? {
            Some(value)
        } else {
            None
        }
    }

    fn put_local_in(&mut self, pos: SectionPos, name: &str, value: Option<Value>) {
        self.put_note(pos, NoteKey::Local(name.into()), value.map(Note::Value));
    }

    pub fn local(&self, name: &str) -> Option<&Value> {
        self.local_set_in_pass(name).or_else(|| self.local_in(*self.local_homes().get(name)?, name))
    }

    /// Takes in the values of a section that has just been adopted.
    pub fn merge_locals(&mut self, pos: SectionPos, declared: &Declared) {
        for (&name, hooks) in declared {
            let Some(theirs) = self.local_in(pos, name) else { continue };
            match self.local(name).map(|ours| hooks.merge(ours, theirs)) {
                Some(merged) => {
                    self.put_local_in(pos, name, None);
                    self.set_local(name, merged, pos);
                }
                None => self.set_local_home(name, Some(pos)),
            }
        }
    }

    /// Leaves a share of each value in each of the parts that the region is about to split into.
    pub fn split_locals(&mut self, mut parts: Vec<Vec<SectionPos>>, declared: &Declared) {
        parts.iter_mut().for_each(|part| part.retain(|pos| self.owns(*pos)));
        for (name, home) in self.local_homes().clone() {
            let mut left = self.sections().positions().len();
            for part in parts.iter().filter(|part| !part.is_empty() && !part.contains(&home)) {
                let Some(whole) = self.local(name) else { break };
                let (kept, given) = declared[name].split(whole, part.len() as f64 / left as f64);
                left -= part.len();
                self.put_local_in(home, name, Some(kept));
                self.put_local_in(part[0], name, Some(given));
            }
        }
    }

    /// Moves the values out of sections that are about to leave, given in order. If none remains, the values leave too.
    pub fn evacuate_locals(&mut self, leaving: &[SectionPos]) {
        let refuge = self.sections().positions().find(|pos| leaving.binary_search(pos).is_err());
        let homes = self.local_homes().iter().map(|(name, home)| (*name, *home));
        for (name, home) in homes.filter(|(_, home)| leaving.contains(home)).collect::<Vec<_>>() {
            self.set_local_home(name, None);
            if let Some((refuge, value)) = refuge.zip(self.local_in(home, name).cloned()) {
                self.put_local_in(home, name, None);
                self.set_local(name, value, refuge);
            }
        }
    }
}
