//! Writes that skip the journal. None may compile: `.ci/unjournaled` expects the error that ends each line.
//!
//! They are tried from here because nothing outside `region` sees more of the state than the operations do.

use glam::DVec3;
use marchland_shared::model::{Globals, Letter, SectionPos};

use crate::state::{EntityKey, NoteKey, RegionState};

fn through_a_field(state: &mut RegionState, key: EntityKey, section: SectionPos) {
    state.entities.remove(key); // E0616
    state.sections.remove(section); // E0616
    state.chunks.remove_section(section); // E0616
    state.terrains.remove(state[key].chunk); // E0616
    state.outbox.pop(); // E0616
    state.journal.take(); // E0616
    state.globals = Default::default(); // E0616
}

fn through_an_entity(state: &mut RegionState, key: EntityKey) {
    state[key].velocity = DVec3::X; // E0594
    state.entities()[key].velocity = DVec3::X; // E0596
    state.get(key).unwrap().extras = None; // E0594
}

fn through_a_part(
    state: &mut RegionState,
    key: EntityKey,
    section: SectionPos,
    note: NoteKey,
    letter: Letter,
) {
    state.entities().set_position(key, DVec3::X); // E0596
    state.sections().put_note(section, note, None); // E0596
    state.chunks().set_ready(state[key].chunk); // E0596
    state.outbox().push(letter); // E0596
    *state.globals() = Globals::default(); // E0594
}
