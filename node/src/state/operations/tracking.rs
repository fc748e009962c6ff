//! What one entity remembers of others.

use marchland_shared::model::{EntityId, LastKnown, Reason, Refusal, limits};

use crate::state::{EntityKey, RegionState, Save};

impl RegionState {
    pub fn track(&mut self, me: EntityKey, other: EntityKey) -> Result<(), Refusal> {
        self.remember(me, other).map(|()| self.save(me, Save::Durably))
    }

    pub fn untrack(&mut self, me: EntityKey, other: EntityId) {
        if self[me].extras.as_ref().is_some_and(|extras| extras.tracked.contains_key(&other)) {
            self.edit_extras(me, Save::Durably, |extras| {
                extras.get_or_insert_default().tracked.remove(&other)
            });
        }
    }

    /// Has `me` remember the public state of `other` as it is now. That is saved with `me`'s next durable change.
    pub fn remember(&mut self, me: EntityKey, other: EntityKey) -> Result<(), Refusal> {
        let (id, class) = (self[other].id, &self[other].class);
        let mut attributes = self[other].attrs.by_name(class);
        attributes.retain(|name, _| {
            class.declared.attributes.get(name).is_some_and(|it| !it.private && !it.hidden)
        });
        let known =
            LastKnown { class: class.declared.name.clone(), location: self.location(other), attributes };
        self.edit_extras(me, Save::Incidentally, |extras| {
            let extras = extras.get_or_insert_default();
            let old = extras.tracked.insert(id, known);
            if extras.size() <= limits::EXTRAS_BYTES {
                return Ok(());
            }
            extras.tracked.remove(&id);
            extras.tracked.extend(old.map(|old| (id, old)));
            Err(Reason::OverLimit
                .because("the entity's tasks and tracked entities would take more than 256 KiB"))
        })
    }
}
