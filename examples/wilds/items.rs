//! Bags, chests, and trading face to face. Each input is undone whole if a step of it fails.

use marchland::{Audience, Json, prelude::*};

use crate::model::*;

/// In blocks.
const ARM: f64 = 3.0;
const TRADE_REACH: f64 = 8.0;

pub fn spend(me: &mut Me, item: Item) -> Result {
    match me.get(BAG.key(item.name())) {
        0 => Err(Error::refuse(format!("you have no {}", item.name()))),
        _ => me.add(BAG.key(item.name()), -1),
    }
}

pub fn pay(me: &mut Me, gold: u32) -> Result {
    if me.get(GOLD) < gold.into() {
        Err(Error::refuse("you have not that much gold"))
    } else {
        me.add(GOLD, -i64::from(gold))
    }
}

fn nearest(me: &Me, class: &str) -> Result<EntityId> {
    me.nearest(class, ARM).ok_or_else(|| Error::refuse(format!("there is no {class} here")))
}

pub fn open(me: &mut Me) -> Result {
    me.send(nearest(me, CHEST)?, Msg::Open(me.id()))
}

/// For a chest. Only whoever opened it last is sent what it holds.
pub fn show_contents(chest: &mut Me, hero: EntityId) -> Result {
    chest.set_private_audience(Audience::only([hero]))
}

pub fn take(me: &mut Me) -> Result {
    let stash = nearest(me, STASH)?;
    me.together(stash, |me, stash| {
        let contents: Vec<_> = stash.map(BAG).iter().map(|(item, count)| (item.to_owned(), count)).collect();
        contents
            .iter()
            .try_for_each(|(item, count)| me.add(BAG.key(item), *count).and(stash.clear(BAG.key(item))))
    })?;
    if me.entity(stash)?.is(LOOT) { me.send(stash, Msg::Rot) } else { Ok(()) }
}

pub fn store(me: &mut Me, item: Item) -> Result {
    spend(me, item)?;
    me.edit(nearest(me, CHEST)?, |chest| chest.add(BAG.key(item.name()), 1))
}

pub fn offer(me: &mut Me, item: Item, price: u32) -> Result {
    me.set(OFFER, Json(Some((item, price))))?;
    me.tell_nearby(TRADE_REACH, Notice::Offer { from: me.id(), name: name_of(me), item, price })
}

pub fn accept(me: &mut Me, seller: EntityId, item: Item, price: u32) -> Result {
    pay(me, price)?;
    me.together(seller, |me, seller| {
        let goods = BAG.key(item.name());
        if seller.get(OFFER).0 != Some((item, price)) || seller.get(goods) == 0 {
            return Err(Error::refuse("that offer no longer stands"));
        }
        seller.clear(OFFER)?;
        seller.add(GOLD, price.into())?;
        seller.add(goods, -1).and(me.add(goods, 1))
    })
}
