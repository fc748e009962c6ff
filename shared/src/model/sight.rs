//! How far a player sees, and the ramp that brings that back after a teleport.
//!
//! The player's own setting, `view`, is an argument here and never changes, so no ramp can be saved as it.

use std::ops::RangeInclusive;

use minicbor::{Decode, Encode};

use super::ChunkPos;

/// A node's settings for teleports.
#[derive(Clone, Copy, Debug)]
pub struct SoftArrival {
    pub view_distance: u32,
    /// 0 turns it off.
    pub restore_ticks: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct ViewRamp {
    /// How many chunks the player may see in each direction.
    #[n(0)]
    tracked: u32,
    /// How many of those are loaded for the player, which the limit on loading may hold back.
    #[n(1)]
    loaded: u32,
    #[n(2)]
    ramp: Option<Ramp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
struct Ramp {
    #[n(0)]
    floor: u32,
    #[n(1)]
    ticks: u32,
    /// Ticks since the view last grew.
    #[n(2)]
    waited: u32,
}

fn area(radius: u32) -> u32 {
    (2 * radius + 1).pow(2)
}

/// The chunks that one more chunk of distance brings into view.
fn ring(radius: u32) -> u32 {
    8 * radius + 8
}

impl ViewRamp {
    pub const RANGE: RangeInclusive<u32> = Self::NEAREST..=32;
    pub const DEFAULT: u32 = 8;
    const NEAREST: u32 = 2;

    pub fn new(view: u32) -> Self {
        Self { tracked: view, loaded: Self::NEAREST, ramp: None }
    }

    pub fn check(view: u32) -> Result<u32, String> {
        let valid = Some(view).filter(|view| Self::RANGE.contains(view));
        valid.ok_or_else(|| format!("a view distance is from 2 to 32 chunks, not {view}"))
    }

    pub fn tracked(&self) -> u32 {
        self.tracked
    }

    pub fn loaded(&self) -> u32 {
        self.loaded
    }

    pub fn arrive(&mut self, view: u32, SoftArrival { view_distance, restore_ticks }: SoftArrival) {
        let floor = view_distance.max(Self::NEAREST);
        let ramp =
            (restore_ticks > 0 && floor < view).then_some(Ramp { floor, ticks: restore_ticks, waited: 0 });
        *self = Self { tracked: if ramp.is_some() { floor } else { view }, loaded: floor.min(view), ramp };
    }

    pub fn tick(&mut self, view: u32) {
        let Some(ramp) = &mut self.ramp else { return };
        let share = f64::from(ring(self.tracked)) / f64::from(area(view) - area(ramp.floor));
        ramp.waited += 1;
        if f64::from(ramp.waited) >= (f64::from(ramp.ticks) * share).round() {
            ramp.waited = 0;
            self.raise(self.tracked + 1, view);
        }
    }

    /// Raising it to `view` ends the ramp.
    pub fn raise(&mut self, to: u32, view: u32) {
        self.tracked = self.tracked.max(to).min(view);
        self.loaded = self.loaded.min(self.tracked);
        self.ramp.take_if(|_| self.tracked == view);
    }

    /// The setting has changed. A ramp goes on, or a client could skip it.
    pub fn aim_for(&mut self, view: u32) {
        self.raise(if self.ramp.is_some() { 0 } else { view }, view);
    }

    /// Loads a ring at a time, for as long as `afford` grants its chunks.
    pub fn load(&mut self, mut afford: impl FnMut(u32) -> bool) {
        while self.loaded < self.tracked && afford(ring(self.loaded)) {
            self.loaded += 1;
        }
    }

    /// Its middle has moved. It sees less far if `afford` does not grant the chunks that come into view.
    pub fn follow(&mut self, from: ChunkPos, to: ChunkPos, mut afford: impl FnMut(u32) -> bool) {
        let before = self.loaded;
        let new_within = |radius: u32| {
            let kept = |moved: u32| (before + radius + 1).saturating_sub(moved).min(2 * radius + 1);
            area(radius) - kept(from.x.abs_diff(to.x)) * kept(from.z.abs_diff(to.z))
        };
        while self.loaded > Self::NEAREST && !afford(new_within(self.loaded)) {
            self.loaded -= 1;
        }
    }

    /// While it ramps: the distance that it began at, and the chunks a tick that keep up with it beyond that.
    pub fn pace(&self, view: u32) -> Option<(u32, u32)> {
        self.ramp.map(|ramp| (ramp.floor, (area(view) - area(ramp.floor)).div_ceil(ramp.ticks) + 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arrived(view: u32, view_distance: u32, restore_ticks: u32) -> ViewRamp {
        let mut sight = ViewRamp::new(view);
        sight.arrive(view, SoftArrival { view_distance, restore_ticks });
        sight
    }

    /// How many ticks it spends at each distance until the ramp ends.
    fn steps(mut sight: ViewRamp, view: u32) -> Vec<(u32, u32)> {
        let mut steps = std::collections::BTreeMap::new();
        while sight.ramp.is_some() {
            *steps.entry(sight.tracked).or_default() += 1;
            sight.tick(view);
        }
        assert_eq!(sight.tracked, view);
        steps.into_iter().collect()
    }

    #[test]
    fn each_step_takes_its_rings_share_of_the_time_and_at_least_a_tick() {
        assert_eq!(steps(arrived(6, 2, 200), 6), [(2, 33), (3, 44), (4, 56), (5, 67)]);
        assert_eq!(steps(arrived(5, 0, 1), 5), [(2, 1), (3, 1), (4, 1)]);
    }

    #[test]
    fn there_is_no_ramp_if_it_is_off_or_would_not_lower_the_view() {
        for sight in [arrived(8, 2, 0), arrived(8, 8, 200), arrived(8, 12, 200)] {
            assert_eq!(steps(sight, 8), []);
        }
    }

    #[test]
    fn a_distance_that_something_else_has_raised_is_never_lowered() {
        let mut sight = arrived(6, 2, 200);
        sight.raise(4, 6);
        sight.raise(3, 6);
        assert_eq!(steps(sight, 6), [(4, 56), (5, 67)]);
        sight.raise(9, 6);
        assert_eq!(steps(sight, 6), []);
    }

    #[test]
    fn a_second_teleport_still_restores_the_first_view_and_a_lower_setting_ends_the_ramp() {
        let mut sight = arrived(6, 2, 200);
        (0..80).for_each(|_| sight.tick(6));
        let mut lowered = sight;
        lowered.aim_for(3);
        assert_eq!(steps(lowered, 3), []);
        sight.arrive(6, SoftArrival { view_distance: 2, restore_ticks: 200 });
        assert_eq!(steps(sight, 6).len(), 4);
    }
}
