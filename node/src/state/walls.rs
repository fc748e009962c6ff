//! Solid tiles: steps that stop and slide at them, and rays that hit them. A tile is a column, so height plays no part.
//!
//! The TypeScript client predicts with the same steps as [`slide`], in `clients/typescript/src/walls.ts`.

use glam::DVec3;

use super::terrains::Terrain;

/// A body stops this far short of a wall, so that rounding never leaves it inside. Positions up to the furthest border
/// are finer than this.
const GAP: f64 = 1.0 / 1024.0;
/// A step is taken in parts no longer than this, so that it stays near its straight line.
const STRIDE: f64 = 0.5;

type IsSolid = dyn Fn(&Terrain, [i32; 2]) -> bool + Send + Sync;

/// What a game has declared solid.
pub struct Walls {
    /// It is given a chunk, and the x and z of a block in that.
    pub is_solid: Box<IsSolid>,
    /// In blocks. Terrain beyond the game's reach may not be loaded.
    pub longest_step: f64,
}

impl std::fmt::Debug for Walls {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Walls").finish_non_exhaustive()
    }
}

/// Where a square body ends up that moves by `step`. `body` is half of its side. Only a tile that the body newly
/// enters stops it, so one that a wall was built on can walk out.
pub fn slide(from: DVec3, step: DVec3, body: f64, is_solid: impl Fn([i32; 2]) -> bool) -> DVec3 {
    let parts = (step.x.abs().max(step.z.abs()) / STRIDE).ceil();
    let (mut at, mut is_stopped) = ([from.x, from.z], [false; 2]);
    for part in 1..=parts as u32 {
        let goal = from + step * (f64::from(part) / parts);
        for (axis, (way, length)) in [(goal.x, step.x), (goal.z, step.z)].into_iter().enumerate() {
            let to = if is_stopped[axis] { at[axis] + length / parts } else { way };
            let side = body.copysign(length);
            let (edge, entered) = ((at[axis] + side).floor(), (to + side).floor());
            let mut beside = (at[1 - axis] - body).floor() as i32..=(at[1 - axis] + body).floor() as i32;
            let block = |other| if axis == 0 { [entered as i32, other] } else { [other, entered as i32] };
            if entered == edge || !beside.any(|other| is_solid(block(other))) {
                at[axis] = to;
            } else {
                is_stopped[axis] = true;
                at[axis] = match length > 0.0 {
                    true => at[axis].max(entered - body - GAP),
                    false => at[axis].min(entered + 1.0 + body + GAP),
                };
            }
        }
    }
    DVec3::new(at[0], from.y + step.y, at[1])
}

/// The first solid tile on the way from one point to another, and the share of the way at which that is entered. The tile
/// that the ray starts in does not count. An error of `is_solid` ends it.
pub fn cast_ray<E>(
    from: DVec3,
    to: DVec3,
    is_solid: impl Fn([i32; 2]) -> Result<bool, E>,
) -> Result<Option<([i32; 2], f64)>, E> {
    let (start, way) = ([from.x, from.z], [to.x - from.x, to.z - from.z]);
    let (mut block, last) = (start.map(|it| it.floor() as i32), [to.x, to.z].map(|it| it.floor() as i32));
    while block != last {
        let leaves_at = |axis: usize| match block[axis] == last[axis] {
            true => f64::INFINITY,
            false => (f64::from(block[axis] + i32::from(way[axis] > 0.0)) - start[axis]) / way[axis],
        };
        let axis = usize::from(leaves_at(1) < leaves_at(0));
        let share = leaves_at(axis);
        block[axis] += way[axis].signum() as i32;
        if is_solid(block)? {
            return Ok(Some((block, share)));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn point(range: f64) -> impl Strategy<Value = DVec3> {
        (-range..range, -range..range).prop_map(|(x, z)| DVec3::new(x, 0.0, z))
    }

    proptest! {
        #[test]
        fn no_step_enters_a_wall_or_passes_one(
            steps in proptest::collection::vec(point(16.0), 1..30), body in 0.0..0.49, maze: u64, far in 0..2_i32,
        ) {
            // A closed room of 7 by 7, with walls here and there inside it.
            let origin = far * 999_999_000;
            let is_solid = |[x, z]: [i32; 2]| {
                let x = x - origin;
                x.abs().max(z.abs()) == 4 || ((x, z) != (0, 0) && (maze & maze >> 9) >> ((x * 7 + z + 24) & 63) & 1 == 1)
            };
            let mut at = DVec3::new(f64::from(origin) + 0.5, 0.0, 0.5);
            for step in steps {
                at = slide(at, step, body, is_solid);
                for corner in [[-body, -body], [-body, body], [body, -body], [body, body]] {
                    let block = [(at.x + corner[0]).floor() as i32, (at.z + corner[1]).floor() as i32];
                    prop_assert!(!is_solid(block) && (block[0] - origin).abs().max(block[1].abs()) < 4, "{at}");
                }
            }
        }

        /// Gateways work out where an entity is by its velocity, to the bit.
        #[test]
        fn a_step_that_meets_no_wall_is_exactly_the_plain_one(from in point(1e6), step in point(16.0)) {
            prop_assert_eq!(slide(from, step, 0.3, |_| false), from + step);
        }

        #[test]
        fn a_ray_hits_the_first_wall_on_its_line(from in point(9.0), to in point(9.0), maze: u64) {
            let start = [from.x.floor() as i32, from.z.floor() as i32];
            let is_solid = |block @ [x, z]: [i32; 2]| block != start && (maze & maze >> 5) >> ((x * 5 + z) & 63) & 1 == 1;
            let hit = cast_ray::<()>(from, to, |block| Ok(is_solid(block))).unwrap();
            let free = hit.map_or(1.0, |(_, share)| share);
            for at in (0..500).map(|sample| from.lerp(to, free * f64::from(sample) / 500.0)) {
                prop_assert!(!is_solid([at.x.floor() as i32, at.z.floor() as i32]));
            }
            if let Some((block @ [x, z], share)) = hit {
                let gap = from.lerp(to, share) - DVec3::new(f64::from(x) + 0.5, 0.0, f64::from(z) + 0.5);
                prop_assert!(is_solid(block) && (gap.abs().max_element() - 0.5).abs() < 1e-9);
            }
        }
    }
}
