//! Private copies of a world.

use std::time::Duration;

use marchland_shared::{
    model::{Instance, Location, StoreIndex, WorldName},
    protocol::store::Change,
};
use rand::Rng;

use super::Cx;
use crate::game::{ErrorKind, Game, Result, error_of};

/// Instances.
impl<G: Game, S> Cx<'_, G, S> {
    /// Makes a private copy of the world that `entrance` is in, as that is generated, and returns `entrance` in the copy.
    /// Teleport there, or send there, as to any world.
    ///
    /// Once no player has been online in it for `linger`, from 1 s to a day, it is deleted with all that it holds.
    /// Characters who are offline there go to `exit` instead. From then on a traveller to it is turned back, and a message
    /// or a task for one of its locations is [retired](Game::retired), with an id that is all zeros. A job that began there and
    /// has not ended [fails](Game::job_failed).
    pub fn create_instance(
        &mut self,
        entrance: Location,
        exit: Location,
        linger: Duration,
    ) -> Result<Location> {
        self.scene.check_finalized("there are instances").map_err(error_of)?;
        self.scene.check_location(&entrance).and_then(|()| self.scene.check_location(&exit))?;
        if WorldName::of(&exit).is_instance() {
            return Err(ErrorKind::InvalidArgument.because("an instance's exit cannot be in an instance"));
        } else if !(1..=86_400).contains(&linger.as_secs()) {
            return Err(ErrorKind::InvalidArgument.because("an instance lingers for 1 s to a day"));
        }
        let world = WorldName::of(&entrance).new_instance(self.scene.random.random()).map_err(error_of)?;
        let instance = Instance {
            world,
            exit,
            linger,
            characters: Default::default(),
            changed: StoreIndex(0),
            is_closed: false,
        };
        self.scene.state.log(self.scene.home(self.call.subject), Change::CreateInstance(instance.into()));
        Ok(world.at(entrance.position()))
    }
}
