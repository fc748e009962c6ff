//! A region's own values. Each is a note in one of its sections, so whoever loads two merges them,
//! and a crash in the midst of a merge or a split can neither copy nor lose one.

use marchland_shared::model::{SectionPos, Value};

use super::{Land, Name, Note};
use crate::game::Rules;

impl Land {
    fn local_in(&self, pos: SectionPos, name: &str) -> Option<&Value> {
        if let Note::Value(value) = self.note(pos, &Name::Local(name.into()))? { Some(value) } else { None }
    }

    pub fn local(&self, name: &str) -> Option<&Value> {
        self.local_in(*self.locals.get(name)?, name)
    }

    fn put_local(&mut self, pos: SectionPos, name: &str, value: Option<Value>) {
        self.put_note(pos, Name::Local(name.into()), value.map(Note::Value));
    }

    /// It goes in `near` if it is new.
    pub fn set_local(&mut self, name: &'static str, value: Value, near: SectionPos) {
        let home = *self.locals.entry(name).or_insert(near);
        self.put_local(home, name, Some(value));
    }

    /// Takes in the values of a section that has just come.
    pub fn merge_locals(&mut self, pos: SectionPos, rules: &Rules) {
        for (&name, hooks) in &rules.locals {
            let Some(theirs) = self.local_in(pos, name) else { continue };
            match self.local(name).map(|ours| hooks.merge(ours, theirs)) {
                Some(merged) => {
                    self.put_local(pos, name, None);
                    self.set_local(name, merged, pos);
                }
                None => drop(self.locals.insert(name, pos)),
            }
        }
    }

    /// Leaves a share of each value in each of the parts that the region is about to fall into.
    pub fn split_locals(&mut self, mut parts: Vec<Vec<SectionPos>>, rules: &Rules) {
        parts.iter_mut().for_each(|part| part.retain(|pos| self.holds(*pos)));
        for (name, home) in self.locals.clone() {
            let mut left = self.plots.len();
            for part in parts.iter().filter(|part| !part.is_empty() && !part.contains(&home)) {
                let Some(whole) = self.local(name) else { break };
                let (kept, given) = rules.locals[name].split(whole, part.len() as f64 / left as f64);
                left -= part.len();
                self.put_local(home, name, Some(kept));
                self.put_local(part[0], name, Some(given));
            }
        }
    }

    /// Moves the values out of sections that are about to go cold. With no others, they go cold too.
    pub fn rehouse_locals(&mut self, leaving: &[SectionPos]) {
        let refuge = self.sections().find(|pos| !leaving.contains(pos));
        for (name, home) in self.locals.extract_if(.., |_, home| leaving.contains(home)).collect::<Vec<_>>() {
            if let Some((refuge, value)) = refuge.zip(self.local_in(home, name).cloned()) {
                self.put_local(home, name, None);
                self.set_local(name, value, refuge);
            }
        }
    }
}
