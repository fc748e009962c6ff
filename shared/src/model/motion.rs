//! Plain motion, which is checkpointed a section at a time instead of being committed at once.

use std::collections::BTreeSet;

use glam::DVec3;
use minicbor::{Decode, Encode};

use super::{EntityId, Reason, Refusal};

/// Which way an entity looks, in radians. A new entity looks east.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Facing {
    /// Along the ground: 0 is east (+x), and π/2 is south (+z).
    #[n(0)]
    pub yaw: f32,
    /// Above the horizon: π/2 is straight up.
    #[n(1)]
    pub pitch: f32,
}

impl Facing {
    /// A facing with these angles.
    pub const fn new(yaw: f32, pitch: f32) -> Self {
        Self { yaw, pitch }
    }

    /// Looking along a vector.
    pub fn along(way: DVec3) -> Self {
        Self::new(way.z.atan2(way.x) as f32, way.y.atan2(way.x.hypot(way.z)) as f32)
    }

    /// The form that is stored and sent, in which the default takes no room.
    #[doc(hidden)]
    pub fn unless_default(self) -> Option<Self> {
        (self != Self::default()).then_some(self)
    }

    #[doc(hidden)]
    pub fn checked(self) -> Result<Self, Refusal> {
        match self.yaw.is_finite() && self.pitch.is_finite() {
            true => Ok(self),
            false => {
                Err(Reason::NotFinite
                    .because(format!("the facing ({}, {}) is not finite", self.yaw, self.pitch)))
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Motion {
    #[n(0)]
    pub position: [f64; 3],
    #[n(1)]
    pub velocity: [f64; 3],
}

impl Motion {
    pub fn position(&self) -> DVec3 {
        self.position.into()
    }
}

/// An id and six little-endian doubles.
const ROW: usize = 64;

/// The motion of a section's entities, in rows of fixed size sorted by id, so that one can be
/// found without decoding the rest.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(transparent)]
pub struct PackedMotion(#[cbor(n(0), with = "minicbor::bytes")] Vec<u8>);

impl PackedMotion {
    /// `entities` must be in order of id.
    pub fn pack(entities: impl Iterator<Item = (EntityId, Motion)>) -> Self {
        let mut bytes = Vec::new();
        for (id, motion) in entities {
            bytes.extend(id.as_bytes());
            bytes.extend(motion.position.iter().chain(&motion.velocity).flat_map(|n| n.to_le_bytes()));
        }
        Self(bytes)
    }

    pub fn get(&self, id: EntityId) -> Option<Motion> {
        let (rows, _) = self.0.as_chunks::<ROW>();
        let row = &rows[rows.binary_search_by(|row| row[..16].cmp(id.as_bytes())).ok()?];
        let (numbers, _) = row[16..].as_chunks::<8>();
        let three = |from: usize| std::array::from_fn(|i| f64::from_le_bytes(numbers[from + i]));
        Some(Motion { position: three(0), velocity: three(3) })
    }

    pub fn without(&self, ids: &BTreeSet<EntityId>) -> Self {
        let (rows, _) = self.0.as_chunks::<ROW>();
        let is_kept =
            |row: &&[u8; ROW]| row.first_chunk().is_none_or(|id| !ids.contains(&EntityId::from_bytes(*id)));
        Self(rows.iter().filter(is_kept).flatten().copied().collect())
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }
}
