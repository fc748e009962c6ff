//! Which regions to move, given how busy each has been.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use marchland_shared::model::{NodeId, RegionId};

/// What a region weighs however idle it is, in cores, so that idle ones are spread out too.
const IDLE: f64 = 0.01;
/// A gap between nodes is worth a move once it is over both of these: in cores, and as a share of the mean.
const LEAST_GAP: f64 = 1.5 * IDLE;
const LEAST_SHARE: f64 = 0.25;
/// For how many readings in a row a gap must have been worth a move.
const LASTING: u32 = 3;
/// The most moves that follow one reading. They are made one after another.
const MOVES: usize = 8;
const HURRIED_MOVES: usize = 256;

/// A node that takes regions.
pub struct Reading {
    pub runners: u32,
    /// All the time that each region has taken so far.
    pub busy: BTreeMap<RegionId, Duration>,
}

#[derive(Default)]
pub struct Balancer {
    /// For each region at the last reading: its node, its total busy time, and the cores that it uses, smoothed.
    regions: BTreeMap<RegionId, (NodeId, Duration, Option<f64>)>,
    uneven_for: u32,
    is_hurried: bool,
}

impl Balancer {
    /// Call when a node has joined. The gap that it leaves is no noise, so moves follow at once until that is closed.
    pub fn hurry(&mut self) {
        self.is_hurried = true;
    }

    /// `since` is the time since the last readings. Regions that are `settled` stay where they are.
    pub fn weigh(
        &mut self,
        readings: &BTreeMap<NodeId, Reading>,
        since: Duration,
        settled: &BTreeSet<RegionId>,
    ) -> Vec<(RegionId, NodeId)> {
        let before = std::mem::take(&mut self.regions);
        for (&node, reading) in readings {
            for (&region, &total) in &reading.busy {
                let share = before.get(&region).and_then(|&(was_on, then, share)| {
                    // A new actor counts its busy time from zero. Until the next reading the region keeps the share
                    // that it had.
                    let Some(busy) = total.checked_sub(then).filter(|_| was_on == node) else { return share };
                    let now = busy.div_duration_f64(since);
                    Some(share.map_or(now, |share| share.midpoint(now)))
                });
                self.regions.insert(region, (node, total, share));
            }
        }
        let moves = self.moves(readings, settled.clone());
        // A region is not moved until it has had two readings.
        self.is_hurried &= !moves.is_empty()
            || self.regions.values().any(|(.., share)| share.is_none()) && before.is_empty();
        self.uneven_for = if moves.is_empty() { 0 } else { self.uneven_for + 1 };
        if self.uneven_for < LASTING && !self.is_hurried {
            return Vec::new();
        }
        self.uneven_for = 0;
        moves
    }

    fn moves(
        &self,
        readings: &BTreeMap<NodeId, Reading>,
        mut settled: BTreeSet<RegionId>,
    ) -> Vec<(RegionId, NodeId)> {
        // A weight counts for less on a node with more runners than the usual one.
        let usual = readings.values().map(|it| f64::from(it.runners)).sum::<f64>() / readings.len() as f64;
        let on = |node: NodeId, share: Option<f64>| {
            (IDLE + share.unwrap_or_default()) * usual / f64::from(readings[&node].runners)
        };
        let mut loads: BTreeMap<_, _> = readings.keys().map(|node| (*node, 0.0)).collect();
        self.regions
            .values()
            .for_each(|&(node, _, share)| *loads.entry(node).or_default() += on(node, share));
        let least = LEAST_GAP.max(LEAST_SHARE * loads.values().sum::<f64>() / loads.len() as f64);

        let next = || {
            let (&cold, &low) = loads.iter().min_by(|a, b| a.1.total_cmp(b.1))?;
            let gain = |(&region, &(node, _, share)): (&RegionId, &(NodeId, Duration, Option<f64>))| {
                let gap = loads[&node] - low;
                let gain = gap - (gap - on(node, share) - on(cold, share)).abs();
                // The margin keeps noise from sending a region back and forth.
                let worthwhile = gap > least && gain > LEAST_GAP.max(on(node, share) / 4.0);
                // A region with tiles may use several cores, and would slow down on a node that has fewer.
                let fits = share.is_some_and(|share| share.round() <= f64::from(readings[&cold].runners));
                (worthwhile && fits && !settled.contains(&region)).then_some((
                    gain * gap,
                    region,
                    node,
                    share,
                ))
            };
            let (_, region, hot, share) =
                self.regions.iter().filter_map(gain).max_by(|a, b| a.0.total_cmp(&b.0))?;
            *loads.get_mut(&hot)? -= on(hot, share);
            *loads.get_mut(&cold)? += on(cold, share);
            settled.insert(region);
            Some((region, cold))
        };
        std::iter::from_fn(next).take(if self.is_hurried { HURRIED_MOVES } else { MOVES }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs for 30 readings with a tenth of noise. Each region is its node and its share of a core, in percent.
    fn settle(runners: &[u32], regions: &[(u64, u64)], settled: &[u64]) -> (Vec<u64>, usize) {
        let (mut balancer, mut moved) = (Balancer::default(), 0);
        let mut regions: Vec<_> =
            regions.iter().map(|&(node, share)| (node, share, Duration::ZERO)).collect();
        for round in 0..30 {
            let reading = |(node, &runners)| (NodeId(node), Reading { runners, busy: BTreeMap::new() });
            let mut readings: BTreeMap<_, _> = (0..).zip(runners).map(reading).collect();
            for (id, (node, share, total)) in (0..).zip(&mut regions) {
                *total += Duration::from_millis(*share * (9 + (id + round / 4) % 3));
                readings.get_mut(&NodeId(*node)).unwrap().busy.insert(RegionId(id), *total);
            }
            for (region, node) in balancer.weigh(
                &readings,
                Duration::from_secs(1),
                &settled.iter().copied().map(RegionId).collect(),
            ) {
                (regions[region.0 as usize].0, moved) = (node.0, moved + 1);
            }
        }
        let load = |node| regions.iter().filter(|it| it.0 == node).map(|it| it.1).sum();
        ((0..runners.len() as u64).map(load).collect(), moved)
    }

    #[test]
    fn a_new_node_gets_its_share_and_then_nothing_moves() {
        let regions: Vec<_> = (0..12).map(|n| (n % 3, 10)).collect();
        assert_eq!(settle(&[2; 4], &regions, &[]), (vec![30; 4], 3));
    }

    #[test]
    fn a_hot_node_sheds_what_it_can_and_a_region_that_is_hot_anywhere_stays() {
        assert_eq!(settle(&[2; 2], &[(0, 90), (0, 10), (0, 10), (1, 10)], &[0]), (vec![90, 30], 2));
        assert_eq!(settle(&[2; 2], &[(0, 90), (1, 0)], &[]), (vec![90, 0], 0));
    }

    #[test]
    fn a_region_that_uses_several_cores_weighs_as_much_and_goes_only_where_they_are() {
        assert_eq!(settle(&[4; 2], &[(0, 300), (0, 50), (0, 50), (1, 100)], &[0]).0, [300, 200]);
        assert_eq!(settle(&[4, 16], &[(0, 350)], &[]).0, [0, 350]);
        assert_eq!(settle(&[64, 2], &[(0, 300), (0, 6000)], &[]).1, 0);
    }

    #[test]
    fn idle_regions_are_spread_by_count_and_a_larger_node_takes_more() {
        assert_eq!(settle(&[2; 3], &[(0, 0); 7], &[]).1, 4);
        assert_eq!(settle(&[1, 3], &[(0, 10); 8], &[]).0, [20, 60]);
    }
}
