//! A client's entities in version 3 of the protocol, where each has a handle and moves on by its velocity.

use std::collections::BTreeMap;

use glam::{DVec2, DVec3};
use marchland_proto::play::{EntityChange, MapChange, Update};

use super::{
    motion::{FACING, HEIGHT, POSITION, RECORD_HANDLE, STEPS, TICKS_A_SECOND, VELOCITY},
    sighted::{Sighted, id},
};
use crate::{
    model::{Facing, Value},
    public,
};

#[derive(Debug)]
struct Handled {
    entity: Sighted,
    /// Yaw and pitch, in the precision that differences are added in.
    angles: DVec2,
    is_held: bool,
}

#[derive(Debug, Default)]
pub struct Handles(BTreeMap<u32, Handled>);

impl Handles {
    pub fn entities(&self) -> impl Iterator<Item = &Sighted> {
        self.0.values().map(|handled| &handled.entity)
    }

    /// Fails if the update does not follow from those before it.
    pub fn apply(&mut self, update: Update) -> Result<(), String> {
        let seconds = f64::from(update.elapsed) / TICKS_A_SECOND;
        for Handled { entity, .. } in self.0.values_mut().filter(|it| !it.is_held) {
            entity.position += entity.velocity * seconds;
        }
        if update.clear_entities {
            self.0.clear();
        }
        for handle in update.gone {
            self.0.remove(&handle).ok_or_else(|| format!("entity {handle} is gone, and had not come"))?;
        }
        update.entities.into_iter().try_for_each(|change| self.change(change))?;
        let mut numbers = update.motion.into_iter();
        while let Some(first) = numbers.next() {
            self.steer(first, &mut numbers)?;
        }
        Ok(())
    }

    fn get(&mut self, handle: u32) -> Result<&mut Handled, String> {
        self.0.get_mut(&handle).ok_or_else(|| format!("entity {handle} changed, and had not come"))
    }

    fn change(&mut self, change: EntityChange) -> Result<(), String> {
        if !change.id.is_empty() {
            let entity = Sighted::new(id(&change.id)?, change.class_name, change.player_name);
            if self.0.insert(change.handle, Handled { entity, angles: DVec2::ZERO, is_held: false }).is_some()
            {
                return Err(format!("entity {} came twice", change.handle));
            }
        }
        let Handled { entity, angles, is_held } = self.get(change.handle)?;
        if let Some(pose) = change.pose {
            (entity.position, entity.velocity) =
                (DVec3::new(pose.x, pose.y, pose.z), public::read_velocity(pose.velocity));
            entity.facing = pose.facing.map(public::read_facing).unwrap_or_default();
            (*angles, *is_held) =
                (DVec2::new(entity.facing.yaw.into(), entity.facing.pitch.into()), pose.held);
        }
        if let Some(vehicle) = change.vehicle_id {
            entity.vehicle = vehicle.parse().ok();
        }
        entity.attributes.extend(public::read_attributes(change.attributes));
        entity.private_attributes.extend(public::read_attributes(change.private_attributes));
        for MapChange { name, private, entries, removed } in change.maps {
            let attributes = if private { &mut entity.private_attributes } else { &mut entity.attributes };
            let Some(Value::Map(map)) = attributes.get_mut(&name) else {
                return Err(format!("attribute {name:?} changed by key, and is no map"));
            };
            map.extend(public::read_attributes(entries));
            removed.iter().for_each(|key| drop(map.remove(key)));
        }
        Ok(())
    }

    /// Applies the record of `Update.motion` that begins with `first`.
    fn steer(&mut self, first: i32, numbers: &mut impl Iterator<Item = i32>) -> Result<(), String> {
        let mut pair = |flag: i32| match first & flag {
            0 => Ok(DVec2::ZERO),
            _ => {
                let (a, b) = numbers.next().zip(numbers.next()).ok_or("a record of motion is cut short")?;
                Ok::<_, String>(DVec2::new(a.into(), b.into()) / STEPS)
            }
        };
        let (position, velocity, height, facing) =
            (pair(POSITION)?, pair(VELOCITY)?, pair(HEIGHT)?, pair(FACING)?);
        let Handled { entity, angles, is_held } = self.get((first / RECORD_HANDLE).cast_unsigned())?;
        entity.position += DVec3::new(position.x, height.x, position.y);
        entity.velocity += DVec3::new(velocity.x, height.y, velocity.y);
        (*angles, *is_held) = (*angles + facing, false);
        entity.facing = Facing::new(angles.x as f32, angles.y as f32);
        Ok(())
    }
}
