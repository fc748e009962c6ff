//! What the profiler costs.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use futures::future::BoxFuture;
use marchland_shared::{
    env::{Env, Host},
    protocol::profile::TakeProfile,
};

use super::*;

/// Counts the readings of its clocks.
#[derive(Default)]
struct Clocks {
    wall: AtomicU32,
    cpu: AtomicU32,
}

impl Host for Clocks {
    fn now(&self) -> Instant {
        self.wall.fetch_add(1, Relaxed);
        Instant::now()
    }

    fn cpu_time(&self) -> Duration {
        Duration::from_nanos(self.cpu.fetch_add(1, Relaxed).into())
    }

    fn wall_clock(&self) -> u64 {
        0
    }

    fn sleep_until(&self, _: Instant) -> BoxFuture<'static, ()> {
        unreachable!("an actor does not wait")
    }

    fn random(&self) -> u128 {
        unreachable!("an actor has its own seed")
    }

    fn spawn(&self, _: BoxFuture<'static, ()>) {
        unreachable!("an actor has no tasks")
    }

    fn spawn_dedicated(&self, _: String, _: BoxFuture<'static, ()>) {
        unreachable!("an actor has no tasks")
    }
}

#[test]
fn hooks_and_phases_are_timed_only_while_a_profile_is_taken() {
    // The one pass reads the clock twice, and so does its one job, for the region's load.
    for (tiles, for_the_load) in [(TileMode::Off, 0), (TileMode::Always, 4)] {
        let (clocks, pos) = (Arc::<Clocks>::default(), SectionPos { x: 0, z: 0 });
        let node = NodeContext::new(Pacing::DEFAULT, tiles, Env::new(clocks.clone()));
        let mut bench = Bench::on(node, Still, &[pos]);
        let entity = |n| {
            let record = EntityRecord { load_radius: 1, ..bench.record(EntityId::from_bytes([n; 16]), 9.0) };
            Entity::new(&bench.actor.scene.declared.classes, record, StoreIndex(10), Saved::Whole)
        };
        let entities = (0..100).map(entity).collect();
        let transfer = SectionTransfer { entities, ..SectionTransfer::empty(pos, Token(1), Tick(0)) };
        bench.actor.handle(Event::Adopt(vec![transfer]), bench.now);
        let readings_in_a_tick = |bench: &mut Bench| {
            bench.tick(1);
            (clocks.wall.swap(0, Relaxed), clocks.cpu.swap(0, Relaxed))
        };
        assert_eq!(readings_in_a_tick(&mut bench), (for_the_load, 0));
        let mut answer = bench.send(TakeProfile(TICK));
        let (wall, cpu) = readings_in_a_tick(&mut bench);
        assert!(wall > 2 * 100 && cpu > 0 && answer.try_recv().is_ok());
        assert_eq!(readings_in_a_tick(&mut bench), (for_the_load, 0));
    }
}
