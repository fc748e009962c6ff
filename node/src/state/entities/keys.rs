//! The names that an entity has within one region.

/// A number for one entity, which is small and so suits an index. It is used again once that entity has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub(super) u32);

impl Slot {
    /// A slot that no entity ever has.
    pub(in crate::state) const NONE: Self = Self(u32::MAX);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Names one entity for as long as it stays in this region. It never names the next entity in the same slot.
///
/// An entity that is spawned in a fork gets another key when that joins its region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EntityKey {
    pub(super) slot: Slot,
    pub(super) generation: u32,
}

impl EntityKey {
    #[inline]
    pub fn slot(self) -> Slot {
        self.slot
    }
}
