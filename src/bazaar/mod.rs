//! The built-in game, written against the public library alone.
//!
//! Traders wander about markets that lie far apart, pass gold to each other and to players, and now and then
//! travel to another market. Gold is never made or destroyed, so its total checks the runtime.

mod page;
mod players;
mod terrain;

use std::f64::consts::TAU;

use marchland::{BotMove, ErrorKind, Facing, Local, prelude::*};

const NAME: Attr<String> = Attr::new("name");
const GOLD: Attr<i64> = Attr::new("gold");
const INVENTORY: MapAttr<Value> = MapAttr::new("inventory");

/// The markets are far enough apart that each is a region of its own.
const MARKETS: [Location; 6] = [
    Location::new("overworld", 0.0, 64.0, 0.0),
    Location::new("overworld", 5000.0, 64.0, -3000.0),
    Location::new("overworld", -4000.0, 64.0, 6000.0),
    Location::new("overworld", 9000.0, 64.0, 7000.0),
    Location::new("overworld", -8000.0, 64.0, -5000.0),
    Location::new("nether", 400.0, 64.0, 400.0),
];
const MARKET_RADIUS: f64 = 24.0;
/// How fast a trader walks, in blocks a second.
const WALK: f64 = 4.0;
const TRADE_RADIUS: f64 = 8.0;
/// Twice a minute.
const TRAVEL_CHANCE: f64 = 1.0 / 600.0;

/// How many markers a region has summoned.
const SUMMONED: Local<i64> = Local::new("summoned");
const SPAWN_CAP: i64 = 16;

#[derive(serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// For a location: makes a marker there, and replies with its id.
    Summon,
    /// For a player: says who has given it gold.
    Gift { from: String, gold: i64 },
}

pub struct Bazaar;

impl Game for Bazaar {
    type Chunk = Tiles<u8>;
    type Input = players::Input;
    type Message = Message;

    fn declare(&self, schema: &mut Schema) {
        schema.game("bazaar", 3).world("overworld").world("nether").guests().page(page::FILES);
        schema.topic(players::CHAT).inputs::<players::Input>().notices::<players::Notice>();
        schema.class("base").attr(NAME, String::new()).attr(GOLD, 0).map(INVENTORY).private();
        schema.local(SUMMONED, i64::saturating_add, |summoned, share| {
            let leaving = (summoned as f64 * share) as i64;
            (summoned - leaving, leaving)
        });
        for class in ["marker", "cart", "trader"] {
            schema.class(class).extends("base");
        }
        schema.player("player", MARKETS[0]).extends("base");
    }

    fn generate(&self, cx: &mut Generate<Self>) -> Tiles<u8> {
        terrain::generate(cx.center().world(), cx.corner())
    }

    fn joined(&self, me: &mut EntityCx<Self>) -> Result {
        me.unsubscribe(players::CHAT)?;
        walk(me, DVec3::ZERO)?;
        me.set(NAME, me.player_name().unwrap_or_default().into())
    }

    fn disconnected(&self, me: &mut EntityCx<Self>) -> Result {
        walk(me, DVec3::ZERO)
    }

    fn input(&self, me: &mut EntityCx<Self>, input: players::Input) -> Result {
        players::apply(me, input)
    }

    fn message(&self, me: &mut EntityCx<Self>, message: Message) -> Result {
        match message {
            Message::Gift { from, gold } => me.tell(players::Notice::Gift { from, gold }),
            Message::Summon => {
                Err(Error::refuse("this game's entities take no such messages; summon at a location"))
            }
        }
    }

    fn bot_input(&self, at: Location, dice: u64) -> Option<players::Input> {
        players::whim(at, dice)
    }

    fn bot_move(&self, wanted: BotMove) -> Option<players::Input> {
        match wanted {
            BotMove::Teleport(to) => {
                Some(players::Input::Teleport { world: to.world().into(), x: to.x, z: to.z })
            }
            BotMove::Walk(way) => Some(players::Input::Walk { x: way.x, z: way.z }),
            _ => None,
        }
    }

    fn tick(&self, me: &mut EntityCx<Self>) -> Result {
        if !me.is("trader") {
            return Ok(());
        }
        if me.every(40) {
            wander(me)?;
            trade(me)?;
        }
        if me.vehicle().is_none() && me.chance(TRAVEL_CHANCE) {
            let market = MARKETS[me.random(0.0..MARKETS.len() as f64) as usize % MARKETS.len()];
            let stall = heading(me.random(0.0..TAU)) * me.random(0.0..MARKET_RADIUS);
            if market.world() == me.location().world() {
                me.teleport(market.offset(stall))?;
            } else {
                me.portal(market.offset(stall))?;
            }
        }
        Ok(())
    }

    fn message_at(&self, here: &mut PlaceCx<Self>, message: Message) -> Result {
        let Message::Summon = message else { return Err(Error::refuse("a location takes no gifts")) };
        if here.local(SUMMONED) >= SPAWN_CAP {
            return Err(Error::refuse(format!("this region has summoned its {SPAWN_CAP} markers")));
        }
        here.set_local(SUMMONED, here.local(SUMMONED) + 1)?;
        let marker = here.spawn(Spawn::new("marker", here.location()))?;
        here.reply(marker)
    }

    fn bot(&self, number: u32) -> Option<Spawn> {
        let at = MARKETS[number as usize % MARKETS.len()].offset(heading(number.into()) * TRADE_RADIUS);
        Some(Spawn::new("trader", at).with(NAME, format!("trader {number}")).with(GOLD, 100).load_radius(2))
    }
}

fn heading(angle: f64) -> DVec3 {
    DVec3::new(angle.cos(), 0.0, angle.sin())
}

/// Any way at all, but back to a market that it has strayed from.
fn wander(me: &mut EntityCx<Bazaar>) -> Result {
    let here = me.location();
    let strayed = MARKETS
        .iter()
        .filter(|market| market.world() == here.world())
        .map(|market| market.position() - here.position())
        .find(|way| (MARKET_RADIUS..MARKET_RADIUS * 4.0).contains(&way.length()));
    let way = strayed.map_or_else(|| heading(me.random(0.0..TAU)), DVec3::normalize);
    walk(me, way * WALK)
}

/// An entity that stops goes on facing the way that it came.
fn walk(me: &mut EntityCx<Bazaar>, velocity: DVec3) -> Result {
    me.set_velocity(velocity)?;
    if velocity == DVec3::ZERO { Ok(()) } else { me.set_facing(Facing::along(velocity)) }
}

fn trade(me: &mut EntityCx<Bazaar>) -> Result {
    let price = (me.random(1.0..10.0) as i64).min(me.get(GOLD));
    match me.nearest("player", TRADE_RADIUS).or_else(|| me.nearest("trader", TRADE_RADIUS)) {
        Some(other) if price > 0 => give(me, other, price),
        _ => Ok(()),
    }
}

/// Every change of anyone's gold is a `gift` event.
fn give(me: &mut EntityCx<Bazaar>, to: EntityId, gold: i64) -> Result {
    me.atomically(|me| {
        me.together(to, |giver, taker| giver.add(GOLD, -gold).and(taker.add(GOLD, gold)))?;
        match me.emit("gift", serde_json::json!({ "from": me.id(), "to": to, "gold": gold })) {
            // A cluster that is being upgraded from 0.1.0 keeps no events yet, and its trade goes on.
            Err(error) if error.kind() == ErrorKind::NotFinalized => Ok(()),
            emitted => emitted,
        }
    })
}
