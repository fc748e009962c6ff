//! Deer that graze and flee, and wolves that hunt what they can see.

use std::f64::consts::TAU;

use marchland::prelude::*;

use crate::{land::is_in_camp, model::*};

/// In blocks.
const SIGHT: f64 = 10.0;
const BITE_REACH: f64 = 1.5;
/// In blocks a second. A hero is faster.
const RUN: f64 = 4.0;
const ROT_TICKS: u32 = 1200;

pub fn tick(me: &mut Me) -> Result {
    if me.get(HP) <= 0 {
        die(me)
    } else if !me.every(10) {
        Ok(())
    } else if me.is(WOLF) {
        hunt(me)
    } else if let Some(wolf) = me.nearest(WOLF, SIGHT / 2.0) {
        let away = -way_to(me, wolf)?;
        me.set_velocity(away.normalize_or_zero() * (RUN - 1.0))
    } else {
        wander(me)
    }
}

fn way_to(me: &Me, other: EntityId) -> Result<DVec3> {
    Ok((me.entity(other)?.location().position() - me.location().position()).with_y(0.0))
}

fn can_hunt(me: &Me, prey: EntityId) -> bool {
    let Ok(at) = me.entity(prey).map(|prey| prey.location()) else { return false };
    !is_in_camp(at) && matches!(me.cast_ray(at), Ok(None))
}

/// A wolf keeps to its prey for as long as it sees that.
fn hunt(me: &mut Me) -> Result {
    let choices = [me.get(PREY), me.nearest(HERO, SIGHT), me.nearest(DEER, SIGHT / 2.0)];
    let prey = choices.into_iter().flatten().find(|prey| can_hunt(me, *prey));
    if prey != me.get(PREY) {
        me.set(PREY, prey)?;
    }
    let Some(prey) = prey else { return wander(me) };
    let way = way_to(me, prey)?;
    if way.length() < BITE_REACH {
        me.edit(prey, |prey| prey.add(HP, -1))?;
    }
    me.set_velocity((way * 2.0).clamp_length_max(RUN))
}

fn wander(me: &mut Me) -> Result {
    if !me.chance(0.2) && me.velocity().length() <= 1.0 {
        return Ok(());
    }
    let (angle, speed) = (me.random(0.0..TAU), me.random(-1.0..1.0).max(0.0));
    me.set_velocity(DVec3::new(angle.cos(), 0.0, angle.sin()) * speed)
}

fn die(me: &mut Me) -> Result {
    let item = if me.is(WOLF) { Item::Pelt } else { Item::Meat };
    let loot = me.spawn(Spawn::new(LOOT, me.location()).with(BAG.key(item.name()), 1))?;
    me.schedule(loot, "rot", Timing::after(ROT_TICKS), Msg::Rot)?;
    me.despawn()
}
