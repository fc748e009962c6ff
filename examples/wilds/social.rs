//! Chat, guilds, friends, parties with their dungeons, and the leaderboard.

use std::time::Duration;

use marchland::{Character, Class, Index, Table, Thing, Who, prelude::*};

use crate::model::*;

pub const GUILD: &Class = &Class::new("guild");
const PARTY: &Class = &Class::new("party");
const LEADERBOARD: &Class = &Class::new("leaderboard");
pub const MEMBERS: Table<EntityId, EntityId> = Table::new("members", |hero| *hero);
const SCORES: Table<Score, EntityId> = Table::new("scores", |score| score.hero);
const BY_KILLS: Index<Score, i64> = SCORES.index("by_kills", |score| score.kills);

/// In blocks.
const EARSHOT: f64 = 16.0;
const MOST_FRIENDS: usize = 50;
const DUNGEON_LINGER: Duration = Duration::from_secs(30);

pub fn declare(schema: &mut Schema) {
    schema.thing(GUILD).table(MEMBERS);
    schema.thing(PARTY).table(MEMBERS);
    schema.thing(LEADERBOARD).table(SCORES).index(BY_KILLS);
}

pub fn say(me: &mut Me, channel: Channel, text: String) -> Result {
    if !(1..=200).contains(&text.chars().count()) {
        return Err(Error::refuse("say 1 to 200 characters"));
    }
    let (line, guild) = (Notice::Chat { channel, from: name_of(me), text }, me.get(GUILD_NAME));
    match channel {
        Channel::Local => me.tell_nearby(EARSHOT, line),
        Channel::Guild if guild.is_empty() => Err(Error::refuse("you are in no guild")),
        Channel::Guild => me.publish(CHAT.key(&guild), &line),
        Channel::World => me.publish(CHAT, &line),
    }
}

/// The first to join a group founds it.
pub fn join(me: &mut Me, group: Group, name: String) -> Result {
    let (class, attribute, has_chat) = match group {
        Group::Guild => (GUILD, GUILD_NAME, true),
        Group::Party => (PARTY, PARTY_NAME, false),
    };
    let old = me.get(attribute);
    if !old.is_empty() {
        me.send(class.named(&old), Msg::Resign(me.id()))?;
        if has_chat {
            me.unsubscribe(CHAT.key(&old))?;
        }
    }
    if !name.is_empty() {
        me.send(class.named(&name), Msg::Enrol(me.id()))?;
        if has_chat {
            me.subscribe(CHAT.key(&name))?;
        }
    }
    me.set(attribute, name)
}

pub fn enrol(group: &mut Me, hero: EntityId) -> Result {
    group.put_row(MEMBERS, &hero)
}

pub fn resign(group: &mut Me, hero: EntityId) -> Result {
    group.remove_row(MEMBERS, &hero).map(drop)
}

pub fn befriend(me: &mut Me, name: String) -> Result {
    me.find(Who::Name(name), Msg::Befriend)
}

pub fn look_for_friends(me: &mut Me) -> Result {
    let friends: Vec<_> = me.map(FRIENDS).iter().filter_map(|(_, friend)| friend).collect();
    friends.into_iter().try_for_each(|friend| me.find(friend, Msg::Friend))
}

pub fn found(me: &mut Me, is_new_friend: bool, characters: &[Character]) -> Result {
    let Some(friend) = characters.first() else { return me.tell(news("There is no such hero.")) };
    if is_new_friend {
        if me.map(FRIENDS).len() >= MOST_FRIENDS {
            return me.tell(news("You have friends enough."));
        }
        me.set(FRIENDS.key(&friend.name), Some(friend.id))?;
    }
    me.tell(Notice::Friend { name: friend.name.clone(), is_online: friend.is_online, at: friend.location })
}

pub fn delve(me: &mut Me) -> Result {
    match me.get(PARTY_NAME) {
        party if party.is_empty() => Err(Error::refuse("join a party first")),
        party => me.send(PARTY.named(&party), Msg::Delve),
    }
}

/// A member who is offline is not pulled in at a later login, when the dungeon may be gone.
pub fn open_dungeon(party: &mut Me) -> Result {
    let entrance = party.create_instance(DUNGEON, CAMP, DUNGEON_LINGER)?;
    let members: Vec<_> = party.rows(MEMBERS, ..)?.collect::<Result<_>>()?;
    members.into_iter().try_for_each(|hero| party.send_if_online(hero, Msg::Summon(entrance)))
}

pub fn the_leaderboard() -> Thing {
    LEADERBOARD.named("kills")
}

pub fn record(board: &mut Me, score: Score) -> Result {
    board.put_row(SCORES, &score)
}

pub fn show_top(board: &mut Me, hero: EntityId) -> Result {
    let scores = board.rows(BY_KILLS, ..)?.rev().take(10).collect::<Result<_>>()?;
    board.tell_player(hero, Notice::Top { scores })
}
