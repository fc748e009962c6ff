//! Lakes, woods and hills, as a function of the place alone.

use marchland::prelude::*;

const GRASS: u8 = 0;
const TREE: u8 = 1;
const WATER: u8 = 2;
const SAND: u8 = 3;
const STONE: u8 = 4;
pub const PLANK: u8 = 5;

/// From 0 to 1.
fn chance(x: i32, z: i32) -> f64 {
    let mixed = (u64::from(x.cast_unsigned()) << 32 | u64::from(z.cast_unsigned()))
        .wrapping_add(7)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40) as f64 / f64::from(1 << 24)
}

/// Each corner of a chunk has a height, which the chunks that meet there share.
pub fn generate(world: &str, corner: BlockPos) -> Tiles<u8> {
    let [a, b, c, d] = [(0, 0), (16, 0), (0, 16), (16, 16)].map(|(x, z)| chance(corner.x + x, corner.z + z));
    let between = |from: f64, to: f64, blocks: i32| {
        let part = f64::from(blocks) / 16.0;
        from + (to - from) * part * part * (3.0 - 2.0 * part)
    };
    let (soil, growth) = if world == "nether" { (STONE, SAND) } else { (GRASS, TREE) };
    Tiles::from_fn(|at| {
        let luck = chance(corner.x + at.x, corner.z + at.z);
        match between(between(a, b, at.x), between(c, d, at.x), at.z) {
            ..0.2 => WATER,
            ..0.26 => SAND,
            0.85.. => STONE,
            height if luck < (height - 0.4) / 3.0 => growth,
            _ => soil,
        }
    })
}
