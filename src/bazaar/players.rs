//! What players can do.

use std::f64::consts::TAU;

use marchland::{Topic, prelude::*};

use super::{Bazaar, GOLD, MARKETS, Message, NAME, TRADE_RADIUS, give, heading, terrain::PLANK, walk};

/// How fast a player walks, in blocks a second.
const SPEED: f64 = 6.0;
/// How far from a market a bot lands, in blocks.
const SCATTER: u64 = 400;

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// A direction, kept until the next.
    Walk {
        x: f64,
        z: f64,
    },
    Edit {
        x: i32,
        z: i32,
        tile: u8,
    },
    Teleport {
        world: String,
        x: f64,
        z: f64,
    },
    Give {
        to: EntityId,
        gold: i64,
    },
    /// Has the player hear the chat, until its stay ends.
    Listen,
    Say(String),
}

#[derive(serde::Serialize, schemars::JsonSchema)]
#[serde(untagged)]
pub enum Notice {
    Gift { from: String, gold: i64 },
    Chat { from: String, text: String },
}

/// A client that was written before there was chat takes every notice for a gift, so each stay begins without it.
pub const CHAT: Topic<Notice> = Topic::new("chat");

pub fn apply(me: &mut EntityCx<Bazaar>, input: Input) -> Result {
    match input {
        Input::Walk { x, z } => walk(me, DVec3::new(x, 0.0, z).clamp_length_max(1.0) * SPEED),
        Input::Edit { tile, .. } if tile > PLANK => Err(Error::refuse("a tile is from 0 to 5")),
        Input::Edit { x, z, tile } => me.replace_tile(BlockPos::new(x, 64, z), tile).map(drop),
        Input::Teleport { world, x, z } => me.teleport(Location::new(&world, x, 64.0, z)),
        Input::Listen => me.subscribe(CHAT),
        Input::Say(text) if !(1..=200).contains(&text.trim().chars().count()) => {
            Err(Error::refuse("say 1 to 200 characters"))
        }
        Input::Say(text) => me.publish(CHAT, &Notice::Chat { from: me.get(NAME), text: text.trim().into() }),
        Input::Give { gold, .. } if !(1..=me.get(GOLD)).contains(&gold) => {
            Err(Error::refuse("you have not that much gold"))
        }
        Input::Give { to, .. } if !me.nearby("base", TRADE_RADIUS).contains(&to) => {
            Err(Error::refuse("they are too far away"))
        }
        Input::Give { to, gold } => {
            give(me, to, gold)?;
            if me.entity(to)?.is("player") {
                me.send(to, Message::Gift { from: me.get(NAME), gold })
            } else {
                Ok(())
            }
        }
    }
}

/// A bot leaves home at once, and then walks, edits, and teleports about three times a minute.
pub fn whim(at: Location, dice: u64) -> Option<Input> {
    let [what, which, x, z] = [0, 16, 32, 48].map(|shift| (dice >> shift) & 0xffff);
    let (way, here) = (heading(x as f64 / 65_536.0 * TAU), BlockPos::of(at));
    match if at == MARKETS[0] { 0 } else { what % 40 } {
        0 => {
            let market = MARKETS[which as usize % MARKETS.len()];
            let [x, z] = [x, z].map(|dice| (dice % (2 * SCATTER)) as f64 - SCATTER as f64);
            Some(Input::Teleport { world: market.world().into(), x: market.x + x, z: market.z + z })
        }
        1 => Some(Input::Edit { x: here.x, z: here.z, tile: PLANK }),
        2..12 => Some(Input::Walk { x: way.x, z: way.z }),
        _ => None,
    }
}
