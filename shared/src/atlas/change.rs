//! What one entry of the directory's log did.

use minicbor::{Decode, Encode};

use super::{Cause, GrantChanges, Grants, Published, Region, Roster};
use crate::{
    model::{DirectoryIndex, RegionId, Revision},
    wire::Shared,
};

/// What one log entry did. Applied to an empty atlas, it can also be a whole snapshot.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Change {
    #[n(0)]
    pub index: DirectoryIndex,
    #[n(1)]
    pub revision: Revision,
    /// Set if regions changed, and only then is the revision a new one.
    #[n(2)]
    pub cause: Option<Cause>,
    /// Regions that are new or have changed, whole.
    #[n(3)]
    pub upserted: Vec<Shared<Region>>,
    #[n(4)]
    pub removed: Vec<RegionId>,
    #[n(5)]
    pub roster: Option<Roster>,
    #[n(6)]
    pub published: Option<Published>,
    /// How the regions that existed before have changed. A coordinator keeps these in `upserted` too, and sends one
    /// form or the other.
    #[n(7)]
    pub edited: Option<Vec<RegionEdit>>,
}

/// How a region has changed.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct RegionEdit {
    /// The region as it is now, but with no sections.
    #[n(0)]
    pub region: Region,
    #[n(1)]
    pub sections: GrantChanges,
}

impl RegionEdit {
    pub fn between(old: &Region, new: &Region) -> Self {
        let region = Region { sections: Grants::default(), node: new.node.clone(), ..*new };
        Self { region, sections: new.sections.changes_since(&old.sections) }
    }

    pub(super) fn applied_to(&self, old: &Region) -> Region {
        let mut sections = old.sections.clone();
        self.sections.iter().for_each(|(pos, grant)| sections.set(*pos, *grant));
        Region { sections, ..self.region.clone() }
    }
}

impl Change {
    pub fn edits(&self) -> &[RegionEdit] {
        self.edited.as_deref().unwrap_or_default()
    }

    /// The regions that are in `upserted` and have no edit.
    pub fn new_regions(&self) -> impl Iterator<Item = &Shared<Region>> {
        let has_edit = |id| self.edits().binary_search_by_key(&id, |edit| edit.region.id).is_ok();
        self.upserted.iter().filter(move |region| !has_edit(region.id))
    }

    /// The form for a node from cluster version 2, whose size follows what has changed.
    pub fn with_edits(&self) -> Self {
        Self { upserted: self.new_regions().cloned().collect(), ..self.clone() }
    }

    /// The form that the first release reads.
    pub fn with_whole_regions(&self) -> Self {
        Self { edited: None, ..self.clone() }
    }

    /// Every region that it changes or removes.
    pub fn regions(&self) -> impl Iterator<Item = RegionId> {
        let edited = self.edits().iter().map(|edit| edit.region.id);
        self.upserted.iter().map(|region| region.id).chain(edited).chain(self.removed.iter().copied())
    }
}
