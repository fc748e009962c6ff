//! Which instances exist, and who is in each.
//!
//! Only an instance that is open can be opened, committed to or posted to. That stands in for the fences of its sections,
//! so they can be deleted with the rest, and no former owner can bring anything back.

use marchland_shared::model::{EntityId, Instance, StoreIndex, WorldName};

use super::rows;
use crate::disk::{Read, ReadExt, Result, Txn};

/// Whether a world is an instance that is closed, deleted or was never made.
pub fn is_gone(rows: &(impl Read + ?Sized), world: WorldName) -> Result<bool> {
    Ok(world.is_instance()
        && rows.get::<Instance>(&rows::world(rows::INSTANCE, world))?.is_none_or(|it| it.is_closed))
}

pub fn put(txn: &mut Txn, instance: &Instance) {
    txn.put(rows::world(rows::INSTANCE, instance.world), instance);
}

/// Call when a character is written, or with `None` when it leaves a world.
pub fn note_character(
    txn: &mut Txn,
    index: StoreIndex,
    world: WorldName,
    id: EntityId,
    is_online: Option<bool>,
) -> Result<()> {
    let key = rows::world(rows::INSTANCE, world);
    let Some(mut instance) = world.is_instance().then(|| txn.get::<Instance>(&key)).transpose()?.flatten()
    else {
        return Ok(());
    };
    let before = match is_online {
        Some(is_online) => instance.characters.insert(id, is_online),
        None => instance.characters.remove(&id),
    };
    if before != is_online {
        txn.put(key, &Instance { changed: index, ..instance });
    }
    Ok(())
}
