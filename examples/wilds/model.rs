//! The game's classes, attributes and messages.

use marchland::{Class, Json, Topic, prelude::*};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub struct Wilds;
pub type Me<'a> = EntityCx<'a, Wilds>;

pub const CAMP: Location = Location::new("wilds", 0.5, 0.0, 0.5);
pub const DUNGEON: Location = Location::new("dungeon", 8.5, 0.0, 8.5);
pub const FULL_HP: i64 = 20;

pub const LIVING: &Class = &Class::new("living");
pub const HERO: &Class = &Class::new("hero");
pub const BEAST: &Class = &Class::new("beast");
pub const DEER: &Class = &Class::new("deer");
pub const WOLF: &Class = &Class::new("wolf");
pub const STASH: &Class = &Class::new("stash");
pub const LOOT: &Class = &Class::new("loot");
pub const CHEST: &Class = &Class::new("chest");

pub const HP: Attr<i64> = Attr::new("hp");
pub const GOLD: Attr<i64> = Attr::new("gold");
pub const KILLS: Attr<i64> = Attr::new("kills");
/// How many of each item.
pub const BAG: MapAttr<i64> = MapAttr::new("bag");
/// By name.
pub const FRIENDS: MapAttr<Option<EntityId>> = MapAttr::new("friends");
pub const GUILD_NAME: Attr<String> = Attr::new("guild");
pub const PARTY_NAME: Attr<String> = Attr::new("party");
/// What a hero will sell to anyone near, and for how much.
pub const OFFER: Attr<Json<Option<(Item, u32)>>> = Attr::new("offer");
pub const PREY: Attr<Option<EntityId>> = Attr::new("prey");

/// The world's chat. With a guild's name as the key, that guild's.
pub const CHAT: Topic<Notice> = Topic::new("chat");

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Tile {
    #[default]
    Ground,
    Tree,
    Wall,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    Meat,
    Pelt,
    Gem,
}

impl Item {
    pub fn name(self) -> &'static str {
        match self {
            Self::Meat => "meat",
            Self::Pelt => "pelt",
            Self::Gem => "gem",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Channel {
    Local,
    Guild,
    World,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    Guild,
    Party,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Listing {
    pub id: i64,
    pub seller: EntityId,
    pub item: Item,
    pub price: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Score {
    pub hero: EntityId,
    pub name: String,
    pub kills: i64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    Walk {
        x: f64,
        z: f64,
    },
    Attack,
    Eat,
    Camp,
    Open,
    Take,
    Store(Item),
    Offer {
        item: Item,
        price: u32,
    },
    /// It names the terms, so that a seller cannot change them at the last moment.
    Accept {
        from: EntityId,
        item: Item,
        price: u32,
    },
    Say(Channel, String),
    /// An empty name only leaves the group.
    Join(Group, String),
    Befriend(String),
    Friends,
    Delve,
    Sell {
        item: Item,
        price: u32,
    },
    Buy {
        listing: i64,
        price: u32,
    },
    Browse(Item),
    Top,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Notice {
    Chat { channel: Channel, from: String, text: String },
    Offer { from: EntityId, name: String, item: Item, price: u32 },
    Friend { name: String, is_online: bool, at: Location },
    Listings { listings: Vec<Listing> },
    Top { scores: Vec<Score> },
    News { text: String },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Msg {
    /// Gold from a backend. No other message may come from the API.
    Grant(i64),
    Pay(i64),
    Deliver(Item),
    Summon(Location),
    Open(EntityId),
    Rot,
    List {
        seller: EntityId,
        item: Item,
        price: u32,
    },
    Buy {
        buyer: EntityId,
        listing: i64,
        paid: u32,
    },
    Browse(EntityId, Item),
    Enrol(EntityId),
    Resign(EntityId),
    Delve,
    Score(Score),
    Top(EntityId),
    /// These two say what a `find` was for.
    Befriend,
    Friend,
}

pub fn name_of(me: &Me) -> String {
    me.player_name().unwrap_or_default().into()
}

pub fn news(text: impl Into<String>) -> Notice {
    Notice::News { text: text.into() }
}
