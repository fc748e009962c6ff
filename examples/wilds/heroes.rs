//! Walking, fighting and eating.

use marchland::prelude::*;

use crate::{items, model::*, social};

/// In blocks a second.
const SPEED: f64 = 5.0;
const SWORD_REACH: f64 = 2.5;
const DAMAGE: i64 = 4;

pub fn tick(me: &mut Me) -> Result {
    if me.get(HP) > 0 {
        return Ok(());
    }
    me.set(HP, FULL_HP)?;
    me.tell(news("You wake up at the camp."))?;
    me.teleport(CAMP)
}

pub fn walk(me: &mut Me, x: f64, z: f64) -> Result {
    me.set_velocity(DVec3::new(x, 0.0, z).clamp_length_max(1.0) * SPEED)
}

pub fn attack(me: &mut Me) -> Result {
    let beast = me.nearest(BEAST, SWORD_REACH).ok_or_else(|| Error::refuse("there is nothing to hit"))?;
    if me.cast_ray(me.entity(beast)?.location())?.is_some() {
        return Err(Error::refuse("something is in the way"));
    }
    let hp = me.entity(beast)?.get(HP);
    me.edit(beast, |beast| beast.add(HP, -DAMAGE))?;
    if !(1..=DAMAGE).contains(&hp) {
        return Ok(());
    }
    me.add(KILLS, 1)?;
    let score = Score { hero: me.id(), name: name_of(me), kills: me.get(KILLS) };
    me.send(social::the_leaderboard(), Msg::Score(score))
}

pub fn eat(me: &mut Me) -> Result {
    items::spend(me, Item::Meat)?;
    me.set(HP, FULL_HP)
}
