//! Events for backends.

use marchland_shared::model::{Event, limits};
use serde::Serialize;

use super::Cx;
use crate::game::{ErrorKind, Game, Result, Scene, Subject, error_of, json::json};

/// Events.
impl<G: Game, S> Cx<'_, G, S> {
    /// Tells backends of something, such as a purchase. The event commits with the hook's other effects, so a backend
    /// hears of it if they last, and never otherwise.
    ///
    /// `kind` is 1 to 64 letters, digits, dots, `_` and `-`. `value` may take 64 KiB as JSON.
    pub fn emit(&mut self, kind: &str, value: impl Serialize) -> Result {
        Event::check_kind(kind).map_err(error_of)?;
        self.scene.emit(self.call.subject, kind, json(&value)?)
    }
}

impl Scene {
    fn emit(&mut self, from: Subject, kind: &str, json: String) -> Result {
        if json.len() > limits::EVENT_BYTES {
            let why = format!("the event takes {} bytes, and the limit is 64 KiB", json.len());
            return Err(ErrorKind::OverLimit.because(why));
        }
        self.check_finalized("events are kept").map_err(error_of)?;
        let event =
            Event { kind: kind.into(), json, source: self.recipient(from), emitted_at: self.wall_clock };
        let is_taken = self.state.emit_within_limit(self.home(from), event);
        is_taken.then_some(()).ok_or_else(super::mail::sent_too_much)
    }
}
