//! What a hook can see and do. Each file adds one subject's methods to [`Cx`].

mod entity;
mod events;
mod global;
mod instances;
mod mail;
mod place;
mod player;
mod tables;
mod terrain;
mod topics;
mod visibility;

use std::{
    marker::PhantomData,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
};

use rand::Rng;

pub use self::{mail::Timing, place::Ownable, terrain::Hit};
use super::{Game, Invocation, Result, Scene, Subject};

/// What a [`Cx`] is for, which decides the methods that it has.
pub mod scope {
    pub(super) mod sealed {
        pub trait Spatial {}
    }

    /// An entity.
    pub enum OnEntity {}
    /// A location.
    pub enum AtPlace {}
    /// The global region.
    pub enum Global {}
    /// Any of those.
    pub enum Anywhere {}

    /// A scope that has a location, and so a world within reach of it.
    pub trait Spatial: sealed::Spatial {}

    impl sealed::Spatial for OnEntity {}
    impl Spatial for OnEntity {}
    impl sealed::Spatial for AtPlace {}
    impl Spatial for AtPlace {}
}

/// A hook's view of the world. Touching what is out of reach, or not owned, is an error.
pub struct Cx<'a, G, S = scope::Anywhere> {
    scene: &'a mut Scene,
    call: &'a mut Invocation,
    types: PhantomData<(G, S)>,
}

/// The entity that a hook runs for, and the world within the game's reach of it.
pub type EntityCx<'a, G> = Cx<'a, G, scope::OnEntity>;
/// A location, and the world within the game's reach of it.
pub type PlaceCx<'a, G> = Cx<'a, G, scope::AtPlace>;
/// The global region, which alone can change what all regions read.
pub type GlobalCx<'a, G> = Cx<'a, G, scope::Global>;

/// Time and chance.
impl<'a, G: Game, S> Cx<'a, G, S> {
    pub(super) fn new(scene: &'a mut Scene, call: &'a mut Invocation) -> Self {
        Self { scene, call, types: PhantomData }
    }

    /// True once in this many ticks. Entities take turns, so that their work is spread out.
    pub fn every(&self, ticks: u32) -> bool {
        let count = match self.call.subject {
            Subject::Entity(key) => {
                let [.., a, b, c, d] = *self.scene.state[key].id.as_bytes();
                self.scene.tick + u64::from(u32::from_be_bytes([a, b, c, d]))
            }
            Subject::Place(_) => self.scene.tick,
            Subject::Global => self.time(),
        };
        count.is_multiple_of(ticks.into())
    }

    /// True with this probability.
    pub fn chance(&mut self, probability: f64) -> bool {
        self.random(0.0..1.0) < probability
    }

    /// A number from the range, each as likely as any other.
    pub fn random(&mut self, range: Range<f64>) -> f64 {
        range.start + self.scene.random.random::<f64>() * (range.end - range.start)
    }
}

/// All or nothing.
impl<G: Game, S> Cx<'_, G, S> {
    /// Runs `steps`, and undoes all that they did through the context if they return an error: writes, spawns,
    /// mounts, messages, tasks, jobs, tickets, notices and replies, and a teleport, despawn or kick that they asked
    /// for. Calls can be nested. Random numbers that were drawn are not drawn again.
    ///
    /// # Panics
    ///
    /// If there is an error to undo, and the hook has overwritten more than 64 MiB. The region then restarts from
    /// its last commit.
    pub fn atomically<T, E>(&mut self, steps: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let (savepoint, asked) =
            (self.scene.state.savepoint(), (self.call.after.clone(), self.call.reply.clone()));
        // A panic is caught here too, since the game may catch it further out and go on.
        let result = catch_unwind(AssertUnwindSafe(|| steps(self)));
        if let Ok(Ok(_)) = result {
            self.scene.state.release(savepoint);
        } else {
            (self.call.after, self.call.reply) = asked;
            let undone = self.scene.state.roll_back(savepoint);
            assert!(
                undone.is_ok() || result.is_err(),
                "`atomically` cannot undo a hook that has overwritten 64 MiB"
            );
        }
        result.unwrap_or_else(|panic| resume_unwind(panic))
    }
}
