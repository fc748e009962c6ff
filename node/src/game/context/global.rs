//! What the global region owns.

use marchland_shared::model::{Section, Value, limits};

use super::{Cx, GlobalCx};
use crate::{
    game::{ErrorKind, Field, Game, Result, Subject, attr::sealed::AttrType as _, error_of},
    state::{Attrs, Path},
};

/// 20 minutes.
const DAY_TICKS: u64 = 24_000;

/// Global state. Outside the global region this is one snapshot for the whole tick, of what that
/// region has committed. It is renewed when a value changes, and once a second.
impl<G: Game, S> Cx<'_, G, S> {
    /// The ticks that the world has run for.
    pub fn time(&self) -> u64 {
        match self.call.subject {
            Subject::Global => self.scene.state.clock(Section::GLOBAL.pos).0,
            _ => self.scene.state.globals().time.0,
        }
    }

    /// The time of day, in ticks from 0 to 23,999.
    pub fn day_time(&self) -> u32 {
        ((self.time() + u64::from(self.scene.state.globals().day_offset)) % DAY_TICKS) as u32
    }

    /// How far from 0 a coordinate may be in a world, in blocks.
    pub fn border(&self, world: &str) -> Result<f64> {
        Ok(self
            .scene
            .state
            .globals()
            .narrow(self.scene.declared.manifest.world(world).map_err(error_of)?)
            .border)
    }

    /// [`WEATHER`](crate::game::WEATHER), a key of [`RULES`](crate::game::RULES), or one of the game's own
    /// [globals](crate::game::Schema::globals).
    pub fn global<F: Field>(&self, field: F) -> F::Type {
        let (path, declared) = (field.path(), &self.scene.declared.manifest.globals.attributes);
        let default = || {
            let attribute = declared.get(path.name.text);
            attribute.is_none().then(|| self.scene.declared.names.report("global", path.name.text));
            attribute.map(|attribute| &attribute.default)
        };
        F::Type::read(path.within(self.scene.state.globals().values.get(path.name.text).or_else(default)))
    }
}

/// Changing global state.
impl<G: Game> GlobalCx<'_, G> {
    /// Fails if there is no such global, or all of them together would take more than 64 KiB.
    pub fn set_global<F: Field>(&mut self, field: F, value: F::Type) -> Result {
        self.replace_global(field.path(), Some(value.write()?))
    }

    /// Removes one key of a map, or resets a global to its default.
    pub fn clear_global(&mut self, field: impl Field) -> Result {
        self.replace_global(field.path(), None)
    }

    fn replace_global(&mut self, path: Path, value: Option<Value>) -> Result {
        let class = &self.scene.declared.globals;
        let mut attrs = Attrs::new(class, self.scene.state.globals().values.clone());
        let old = attrs.replace(class, path, value).map_err(error_of)?;
        if attrs.size() > limits::GLOBALS_BYTES {
            return Err(ErrorKind::OverLimit
                .because(format!("the globals would take {} bytes, and the limit is 64 KiB", attrs.size())));
        }
        if old.as_ref() != attrs.get(class, path) {
            self.scene.state.edit_globals(|globals| globals.values = attrs.by_name(class));
        }
        Ok(())
    }

    /// Sets the time of day, from which it goes on.
    pub fn set_day_time(&mut self, ticks: u32) {
        let offset = ((u64::from(ticks) + DAY_TICKS - self.time() % DAY_TICKS) % DAY_TICKS) as u32;
        self.scene.state.edit_globals(|globals| globals.day_offset = offset);
    }

    /// Moves a world's border, within the one that the game declares. What is left outside stays, and
    /// can go no further out.
    pub fn set_border(&mut self, world: &str, blocks: f64) -> Result {
        let world = self.scene.declared.manifest.world(world).map_err(error_of)?;
        if world.name.is_instance() {
            return Err(
                ErrorKind::InvalidArgument.because("an instance has the border of its declared world")
            );
        }
        if !(1.0..=world.border).contains(&blocks) {
            return Err(ErrorKind::InvalidArgument
                .because(format!("the border of {:?} must be from 1 to {}", world.name, world.border)));
        }
        self.scene.state.edit_globals(|globals| globals.borders.insert(world.name, blocks));
        Ok(())
    }
}
