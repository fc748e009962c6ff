//! Classes, baked at start-up: inheritance is flattened, and each attribute has a numbered slot.

use std::{collections::BTreeMap, sync::Arc};

use marchland_shared::model::{Attribute, Class, ClassSight, Manifest};

use super::names::{AttrName, Names, hash};

#[derive(Debug)]
pub struct ClassLayout {
    pub declared: Class,
    /// In order of name.
    pub slots: Vec<(String, Attribute)>,

    /// False for a class that only another version of the game has, and for an entity that could not be migrated.
    pub known: bool,
    /// The [bits](bit) of the slots that are volatile.
    pub volatile: u64,
    pub sight: ClassSight,
    /// Whether the game's `tick` runs for it.
    pub ticks: bool,
    /// Half of the side of its square body, in blocks. `None` if it passes through solid tiles.
    pub body: Option<f64>,
    /// The names of its tables, if it is a class of things.
    pub tables: Option<Vec<&'static str>>,
    /// All that the game declares, if it has this class.
    pub names: Arc<Names>,
    /// Hashes and their slots, each at its `position`. The length is chosen so that none collide.
    table: Vec<(u64, usize)>,
}

impl ClassLayout {
    /// The schema has refused two names with one hash, so some length works.
    pub fn new(declared: Class) -> Self {
        let slots: Vec<_> = declared.attributes.clone().into_iter().collect();
        let table_of = |length: usize| {
            let mut table = vec![(0, usize::MAX); length];
            for (slot, (name, _)) in slots.iter().enumerate() {
                let entry = (hash(name), slot);
                if std::mem::replace(&mut table[position(entry.0, length)], entry).1 != usize::MAX {
                    return None;
                }
            }
            Some(table)
        };
        let table = (slots.len() + 1..).find_map(table_of).expect("the hashes differ");
        Self {
            volatile: slots
                .iter()
                .enumerate()
                .filter(|(_, (_, it))| it.volatile)
                .fold(0, |bits, (slot, _)| bits | bit(slot)),
            sight: ClassSight::default(),
            ticks: true,
            body: None,
            tables: None,
            names: Arc::default(),
            known: true,
            declared,
            slots,
            table,
        }
    }

    /// A layout with no slots. An entity that has it keeps its attributes as they are, out of every hook's reach.
    pub fn unknown(name: &str) -> Self {
        let class = Class { name: name.into(), ancestors: Vec::new(), attributes: BTreeMap::new() };
        Self { known: false, ..Self::new(class) }
    }

    /// Whether it is this class, or extends it.
    #[inline]
    pub fn is(&self, class: &str) -> bool {
        let is = self.declared.is(class);
        if !is {
            self.names.check_class(class);
        }
        is
    }

    pub fn slot(&self, name: AttrName) -> Option<usize> {
        let (hash, slot) = self.table[position(name.hash, self.table.len())];
        (hash == name.hash).then_some(slot)
    }
}

/// A slot in a set of slots. Those past the 63rd share one bit.
pub fn bit(slot: usize) -> u64 {
    1 << slot.min(63)
}

/// Spreads a hash over `0..length` with multiplications, which cost less than a division.
fn position(hash: u64, length: usize) -> usize {
    ((u128::from(hash.wrapping_mul(0x9e37_79b9_7f4a_7c15)) * length as u128) >> 64) as usize
}

pub struct Classes(BTreeMap<String, Arc<ClassLayout>>);

impl Classes {
    pub fn new(manifest: &Manifest, names: &Arc<Names>, layout_of: impl Fn(&Class) -> ClassLayout) -> Self {
        let layout = |class| ClassLayout { names: names.clone(), ..layout_of(class) }.into();
        Self(manifest.classes.iter().map(|(name, class)| (name.clone(), layout(class))).collect())
    }

    pub fn find(&self, name: &str) -> Option<&ClassLayout> {
        self.0.get(name).map(|layout| &**layout)
    }

    /// During an upgrade a node can meet a class that it does not know. It keeps such entities whole.
    pub fn get(&self, name: &str) -> Arc<ClassLayout> {
        self.0.get(name).cloned().unwrap_or_else(|| ClassLayout::unknown(name).into())
    }
}
