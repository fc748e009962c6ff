//! What one entity remembers of others.

use marchland_shared::model::{EntityId, Glimpse, Reason, Refusal, limits};

use super::{Key, Land};

impl Land {
    pub fn track(&mut self, me: Key, other: Key) -> Result<(), Refusal> {
        self.glimpse(me, other).map(|()| self.rewrite(me))
    }

    pub fn untrack(&mut self, me: Key, other: EntityId) {
        if self[me].extras.as_ref().is_some_and(|extras| extras.tracked.contains_key(&other)) {
            self.extras(me).tracked.remove(&other);
        }
    }

    /// Renews a memory. That is soft: it is saved with the entity's next durable change.
    pub fn glimpse(&mut self, me: Key, other: Key) -> Result<(), Refusal> {
        let (id, class) = (self[other].id, &self[other].class);
        let mut attributes = self[other].attrs.by_name(class);
        attributes.retain(|name, _| {
            class.declared.attributes.get(name).is_some_and(|it| !it.private && !it.hidden)
        });
        let glimpse =
            Glimpse { class: class.declared.name.clone(), location: self.location(other), attributes };
        let extras = self.entities[me.at()].extras.get_or_insert_default();
        let old = extras.tracked.insert(id, glimpse);
        if extras.size() > limits::EXTRAS_BYTES {
            extras.tracked.remove(&id);
            extras.tracked.extend(old.map(|old| (id, old)));
            return Err(
                Reason::OverLimit.because("its tasks and what it tracks would take more than 256 KiB")
            );
        }
        Ok(())
    }
}
