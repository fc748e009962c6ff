//! A bot of `--square`: it goes to a random spot of the square, and then walks from spot to spot.

use std::time::{Duration, Instant};

use marchland_node::game::{BotMove, DVec3};
use marchland_shared::{env::Env, model::Location};

/// It turns before then if it reaches its spot.
const TURN_AFTER: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(5)];

pub struct Walker {
    /// Of a square around (0, 0), in blocks.
    side: f64,
    has_left_home: bool,
    /// The spot that it walks to, the way that it set out in, and when it turns.
    leg: Option<(DVec3, DVec3, Instant)>,
}

impl Walker {
    pub fn new(side: u32) -> Self {
        Self { side: side.into(), has_left_home: false, leg: None }
    }

    /// Call when all of its earlier moves have been applied.
    pub fn next_move(&mut self, at: Location, env: &Env) -> Option<BotMove> {
        let share = || f64::from(env.random() as u32) / f64::from(u32::MAX);
        let is_on = |(spot, way, until): (DVec3, DVec3, Instant)| {
            env.now() < until && way.dot(spot - at.position()) > 0.0
        };
        if self.leg.is_some_and(is_on) {
            return None;
        }
        let spot = DVec3::new((share() - 0.5) * self.side, at.y, (share() - 0.5) * self.side);
        if !std::mem::replace(&mut self.has_left_home, true) {
            return Some(BotMove::Teleport(at.offset(spot - at.position())));
        }
        let (way, [least, most]) = ((spot - at.position()).normalize_or(DVec3::X), TURN_AFTER);
        self.leg = Some((spot, way, env.now() + least + (most - least).mul_f64(share())));
        Some(BotMove::Walk(way))
    }
}
