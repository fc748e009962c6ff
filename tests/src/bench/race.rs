//! The benchmarks' game. It has no terrain, so that a large world costs only its entities.

use std::hint::black_box;

use anyhow::ensure;
use marchland::{Audience, Index, Table, Topic, prelude::*};
use marchland_proto::v1::{self, send_message_request::To};
use serde::{Deserialize, Serialize};

use crate::{
    api::Api,
    requests::{at, ticket},
};

const GOLD: Attr<i64> = Attr::new("gold");
/// When a pacer last ticked and the longest that it has waited, in microseconds.
const LAST: Attr<i64> = Attr::new("last");
const GAP: Attr<i64> = Attr::new("gap");

const LISTINGS: Table<Listing, u32> = Table::new("listings", |listing| listing.id);
const BY_PRICE: Index<Listing, (String, u32)> = LISTINGS.index("by_price", |it| (it.item.clone(), it.price));
const NEWS: Topic<String> = Topic::new("news");

/// Each field is a region, and they are this many blocks apart.
pub const SPACING: i32 = 2048;
/// How far a mover looks for a neighbour, in blocks.
pub const SPACE: f64 = 4.0;
/// A thinker is a mover that looks this many times a tick.
const THOUGHTS: usize = 50;
/// How far a trader looks for others, in blocks.
const MARKET: f64 = 6.0;
/// How many steps a trader takes to work out a price. With the rest of its tick, that is about 5 µs.
const HAGGLING: u32 = 3000;
/// A trader makes a deal once in this many ticks, which is 10 s.
const DEAL_EVERY: u32 = 200;

#[derive(Serialize, Deserialize)]
pub enum Msg {
    /// Scatters this many of a class over the square of this side that begins at the location.
    Fill(String, u32, f64),
    One(String),
    /// For a market: adds or reprices the listings with these ids, and replies with the lowest price of their item.
    List(std::ops::Range<u32>),
    /// Publishes on a key of the news. Each listener has the key "all", and one for the first word of its account.
    Announce(String),
}

#[derive(Serialize, Deserialize)]
struct Listing {
    id: u32,
    seller: EntityId,
    item: String,
    price: u32,
}

/// About what a purchase would say.
#[derive(Serialize, Deserialize)]
pub struct Cry {
    seller: EntityId,
    price: u32,
    pub micros: u64,
}

pub struct Race;

/// Since 1970.
#[expect(clippy::disallowed_methods, reason = "it times ticks and events across two processes")]
pub fn micros() -> u64 {
    std::time::SystemTime::now().duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_micros() as u64
}

/// A mover's whole rule: keep away from the nearest, and stay in the field, which is 160 blocks wide.
pub fn steer(position: DVec3, velocity: DVec3, nearest: Option<DVec3>) -> DVec3 {
    let away = nearest.map_or(DVec3::ZERO, |other| position - other);
    let field = (position / f64::from(SPACING)).floor() * f64::from(SPACING);
    let back = position.clamp(field + DVec3::new(24.0, 0.0, 24.0), field + DVec3::new(168.0, 99.0, 168.0))
        - position;
    (velocity + away * 0.2 + back).normalize_or(DVec3::X) * 4.0
}

fn nearest(me: &EntityCx<Race>) -> Option<DVec3> {
    Some(me.entity(me.nearest("mover", SPACE)?).ok()?.location().position())
}

/// Walks in a circle of 8 blocks' radius, at 4 blocks a second.
fn stroll(me: &mut EntityCx<Race>) -> Result {
    let ahead = me.velocity().try_normalize().unwrap_or_else(|| DVec3::new(me.random(-1.0..1.0), 0.0, 0.5));
    me.set_velocity((ahead + ahead.cross(DVec3::Y) * 0.025) * 4.0)
}

/// Haggles with a neighbour in every tick, and sometimes pays.
fn trade(me: &mut EntityCx<Race>) -> Result {
    let (others, dice) = (me.nearby("trader", MARKET), me.random(0.0..1e9) as u64);
    let price =
        (0..HAGGLING).fold(dice, |price, _| black_box(price ^ price >> 7).wrapping_mul(0x9e37_79b9)) % 5;
    let price = (me.every(DEAL_EVERY)).then_some(black_box(price).cast_signed() + 1);
    others.get(dice as usize % others.len().max(1)).map_or(Ok(()), |other| {
        me.together(*other, |me, other| {
            price.map_or(Ok(()), |price| me.add(GOLD, -price).and(other.add(GOLD, price)))
        })
    })
}

impl Game for Race {
    type Chunk = ();
    type Input = ();
    type Message = Msg;

    fn declare(&self, schema: &mut Schema) {
        schema.game("race", 1).world("overworld");
        for class in ["mover", "marker", "hopper", "stroller", "trader", "crier"] {
            schema.class(class).attr(GOLD, 0);
        }
        schema.class("crate").extends("marker").ticks(false);
        schema.player("visitor", Location::new("overworld", 128.0, 0.0, 160.0)).ticks(false);
        schema.topic(NEWS).thing("market").table(LISTINGS).index(BY_PRICE);
        schema.class("thinker").extends("mover");
        schema.class("pacer").attr(LAST, 0).volatile().attr(GAP, 0);
    }

    fn tick(&self, me: &mut EntityCx<Self>) -> Result {
        let here = me.location();
        if me.is("mover") {
            (0..if me.is("thinker") { THOUGHTS } else { 0 }).for_each(|_| _ = black_box(nearest(me)));
            me.set_velocity(steer(here.position(), me.velocity(), nearest(me)))
        } else if me.is("stroller") {
            stroll(me)
        } else if me.is("trader") {
            trade(me).and_then(|()| stroll(me))
        } else if me.is("hopper") {
            me.teleport(
                here.offset(DVec3::X * f64::from(if here.x < SPACING.into() { SPACING } else { -SPACING })),
            )
        } else if me.is("pacer") {
            let now = micros().cast_signed();
            me.set(GAP, me.get(GAP).max(now - me.get(LAST))).and(me.set(LAST, now))
        } else if me.is("crier") {
            let price = me.random(0.0..1000.0) as u32;
            me.emit("cry", Cry { seller: me.id(), price, micros: micros() })
        } else {
            Ok(())
        }
    }

    fn joined(&self, me: &mut EntityCx<Self>) -> Result {
        let Some((group, _)) = me.account().and_then(|it| it.split_once(" listener ")) else { return Ok(()) };
        let group = group.to_owned();
        me.subscribe(NEWS.key("all"))
            .and(me.subscribe(NEWS.key(&group)))
            .and(me.set_audience(Audience::NOBODY))
    }

    fn message(&self, me: &mut EntityCx<Self>, message: Msg) -> Result {
        match message {
            Msg::List(ids) => {
                let item = |id| format!("item {}", id % 500);
                for id in ids.clone() {
                    let price = me.random(1.0..1e6) as u32;
                    me.put_row(LISTINGS, &Listing { id, seller: me.id(), item: item(id), price })?;
                }
                let cheapest = me.rows(BY_PRICE, (item(ids.start), 0)..)?.next().transpose()?;
                me.reply(cheapest.map(|listing| listing.price))
            }
            Msg::Announce(key) => me.publish(NEWS.key(&key), &"The market opens in five minutes.".into()),
            _ => Err(Error::refuse("that is for a location")),
        }
    }

    fn message_at(&self, here: &mut PlaceCx<Self>, message: Msg) -> Result {
        match message {
            Msg::List(_) | Msg::Announce(_) => Err(Error::refuse("that is for a market")),
            Msg::One(class) => here.spawn(Spawn::new(&class, here.location())).map(drop),
            Msg::Fill(class, count, side) => (0..count).try_for_each(|_| {
                let offset = DVec3::new(here.random(0.0..side), 0.0, here.random(0.0..side));
                here.send(here.location().offset(offset), Msg::One(class.clone()))
            }),
        }
    }
}

/// Loads the field with this number, in rows of 100, and scatters entities over it. It is `side` chunks wide.
/// Returns the id of its ticket.
pub async fn field(api: &Api, number: i32, side: i32, class: &str, count: u32) -> anyhow::Result<String> {
    let (x, z) = (number % 100 * SPACING / 16, number / 100 * SPACING / 16);
    let created = api
        .create_ticket(v1::CreateTicketRequest {
            request_id: api.id(),
            ..ticket((x, z), (x + side - 1, z + side - 1))
        })
        .await?;
    for batch in (0..count).step_by(1000).map(|done| (count - done).min(1000)) {
        api.send(
            To::Location(at(x * 16 + 16, z * 16 + 16)),
            Msg::Fill(class.into(), batch, f64::from(side - 2) * 16.0),
        )
        .await?;
    }
    Ok(created.ticket.unwrap_or_default().id)
}

/// Checks that the store has this many entities, and that its indexes agree.
pub async fn count(api: &Api, entities: u64) -> anyhow::Result<()> {
    let report = api.audit().await?;
    ensure!((report.entities, report.problem_count) == (entities, 0), "{report:?}");
    Ok(())
}
