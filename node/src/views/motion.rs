//! Motion in version 3 of the protocol: where a client reckons that an entity is, how to correct that in few bytes,
//! and which corrections a budget allows.

use glam::{DVec2, DVec3};
use marchland_proto::play::{EntityChange, Pose, Update};
use marchland_shared::{
    model::Facing,
    player::motion::{FACING, HEIGHT, POSITION, RECORD_HANDLE, STEPS, TICKS_A_SECOND, VELOCITY},
    public,
};
use prost::{Message, encoding::encoded_len_varint};

use super::pictured::Pictured;

/// How many 256ths of a block a moving entity may stray before it is corrected.
const STRAY: f64 = 4.0;
/// A difference of more 256ths than this is sent as a whole pose.
const LARGEST: f64 = (1 << 27) as f64;
/// The most bytes that one correction takes. Any budget can save up for that.
const LARGEST_BYTES: f64 = 96.0;

/// What a client holds of an entity's motion.
#[derive(Clone, Copy)]
pub struct Reckoned {
    /// At the tick of the last correction.
    position: DVec3,
    tick: u64,
    velocity: DVec3,
    facing: DVec2,
    is_held: bool,
}

fn angles(Facing { yaw, pitch, .. }: Facing) -> DVec2 {
    DVec2::new(yaw.into(), pitch.into())
}

impl Reckoned {
    pub fn exactly(entity: &Pictured, tick: u64) -> Self {
        let pose = entity.pose();
        let is_held = !pose.drifts && pose.velocity() != DVec3::ZERO;
        Self {
            position: pose.position(),
            tick,
            velocity: pose.velocity(),
            facing: angles(pose.facing),
            is_held,
        }
    }

    pub fn pose(&self) -> Pose {
        let (DVec3 { x, y, z }, facing) =
            (self.position, Facing::new(self.facing.x as f32, self.facing.y as f32));
        let facing = facing.unless_default().map(public::facing);
        Pose { x, y, z, velocity: public::velocity(self.velocity), facing, held: self.is_held }
    }

    pub fn is_moving(&self) -> bool {
        !self.is_held && self.velocity != DVec3::ZERO
    }

    /// The ticks since the last correction.
    pub fn age(&self, tick: u64) -> u64 {
        tick.saturating_sub(self.tick)
    }

    fn position_at(&self, tick: u64) -> DVec3 {
        if self.is_moving() {
            self.position + self.velocity * (self.age(tick) as f64 / TICKS_A_SECOND)
        } else {
            self.position
        }
    }

    /// An entity that drifts need only be close. Any other must be exact, and stays wrong until it rests and is sent so.
    #[inline]
    pub fn is_right(&self, entity: &Pictured, tick: u64) -> bool {
        let exact = Self::exactly(entity, tick);
        if !entity.pose().drifts {
            return (self.position, self.velocity, self.facing, self.is_held)
                == (exact.position, exact.velocity, exact.facing, exact.is_held);
        }
        !self.is_held
            && self.position_at(tick).abs_diff_eq(exact.position, STRAY / STEPS)
            && self.velocity.abs_diff_eq(exact.velocity, 0.51 / STEPS)
            && self.facing.abs_diff_eq(exact.facing, 0.51 / STEPS)
    }
}

/// What brings one of a client's entities up to date.
pub struct Correction {
    handle: u32,
    /// What the client then holds.
    result: Reckoned,
    /// A record of `Update.motion`, and its length. With a length of 0 the whole pose is sent instead.
    record: ([i32; 9], usize),
}

impl Correction {
    /// `None` if the difference is too small for a record, and the entity has yet to come to rest.
    pub fn of(held: &Reckoned, handle: u32, entity: &Pictured, tick: u64, is_exact: bool) -> Option<Self> {
        let (exact, here) = (Reckoned::exactly(entity, tick), held.position_at(tick));
        let position = ((exact.position - here) * STEPS).round();
        let velocity = ((exact.velocity - held.velocity) * STEPS).round();
        let facing = ((exact.facing - held.facing) * STEPS).round();
        let is_large =
            position.abs().max(velocity.abs()).max_element().max(facing.abs().max_element()) > LARGEST;
        if is_exact || is_large || exact.is_held || entity.rests_at(tick) {
            return Some(Self { handle, result: exact, record: ([0; 9], 0) });
        }
        let pairs = [
            (POSITION, [position.x, position.z]),
            (VELOCITY, [velocity.x, velocity.z]),
            (HEIGHT, [position.y, velocity.y]),
            (FACING, facing.into()),
        ];
        let (mut numbers, mut length) = ([handle.cast_signed() * RECORD_HANDLE; 9], 1);
        for (flag, pair) in pairs.into_iter().filter(|(_, pair)| *pair != [0.0; 2]) {
            numbers[0] += flag;
            numbers[length..length + 2].copy_from_slice(&pair.map(|number| number as i32));
            length += 2;
        }
        let result = Reckoned {
            position: here + position / STEPS,
            tick,
            velocity: held.velocity + velocity / STEPS,
            facing: held.facing + facing / STEPS,
            is_held: false,
        };
        (length > 1 || held.is_held).then_some(Self { handle, result, record: (numbers, length) })
    }

    fn bytes(&self) -> f64 {
        let zigzag =
            |number: &i32| encoded_len_varint(((number << 1) ^ (number >> 31)).cast_unsigned().into());
        match self.record {
            (_, 0) => (self.result.pose().encoded_len() + 8) as f64,
            (numbers, length) => numbers[..length].iter().map(zigzag).sum::<usize>() as f64,
        }
    }

    /// Adds it to an update, and returns what the client then holds.
    pub fn send(self, update: &mut Update) -> Reckoned {
        match self.record {
            (_, 0) => update.entities.push(EntityChange {
                handle: self.handle,
                pose: Some(self.result.pose()),
                ..Default::default()
            }),
            (numbers, length) => update.motion.extend(&numbers[..length]),
        }
        self.result
    }
}

/// A correction that is due: its entity's slot, the entity's distance from the player, and the ticks that it has waited.
pub type Due = (u32, Correction, f32, u64);

/// A client's allowance of bytes for motion.
pub struct Budget {
    /// In bytes a second. 0 is no limit.
    rate: u32,
    saved: f64,
    tick: u64,
}

impl Budget {
    pub fn new(rate: u32) -> Self {
        Self { rate, saved: 0.0, tick: 0 }
    }

    pub fn rate(&self) -> u32 {
        self.rate
    }

    /// The corrections to send now, each with its slot. The player's `own` character is always among them, and free.
    ///
    /// Half of what there is goes to the nearest entities. The rest goes to those that have waited longest for how near
    /// they are, so that none waits for ever.
    pub fn choose(
        &mut self,
        mut due: Vec<Due>,
        own: u32,
        tick: u64,
    ) -> impl Iterator<Item = (u32, Correction)> + use<> {
        let each_tick = f64::from(self.rate) / TICKS_A_SECOND;
        let earned = each_tick * tick.saturating_sub(std::mem::replace(&mut self.tick, tick)) as f64;
        self.saved = (self.saved + earned).min((2.0 * each_tick).max(LARGEST_BYTES));
        let cost = |(slot, correction, ..): &Due| if *slot == own { 0.0 } else { correction.bytes() };
        if self.rate > 0 && due.iter().map(cost).sum::<f64>() > self.saved {
            let fitting = |due: &[Due], mut room: f64| {
                due.iter()
                    .take_while(|it| {
                        room -= cost(it);
                        room >= 0.0
                    })
                    .count()
            };
            due.sort_unstable_by(|a, b| {
                (a.0 != own).cmp(&(b.0 != own)).then(a.2.total_cmp(&b.2)).then(a.0.cmp(&b.0))
            });
            // Only this tick's half, so that the other can be saved up for a correction that is large.
            let nearest = fitting(&due, self.saved.min(each_tick) / 2.0);
            let priority = |(.., distance, waited): &Due| (waited + 1) as f32 / (distance + 4.0);
            due[nearest..].sort_by(|a, b| priority(b).total_cmp(&priority(a)));
            due.truncate(fitting(&due, self.saved));
        }
        self.saved = (self.saved - due.iter().map(cost).sum::<f64>()).max(0.0);
        due.into_iter().map(|(slot, correction, ..)| (slot, correction))
    }
}
