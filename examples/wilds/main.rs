//! A small survival game, written against the public library alone.
//!
//! `cargo run --example wilds -- dev` runs it, with its page at <http://127.0.0.1:7406>. `examples/python/purchases.py` is its
//! backend.

mod beasts;
mod heroes;
mod items;
mod land;
mod market;
mod model;
mod social;
#[cfg(test)]
mod tests;

use marchland::{Character, prelude::*};

use self::model::*;

impl Game for Wilds {
    type Chunk = Tiles<Tile>;
    type Input = Input;
    type Message = Msg;

    fn declare(&self, schema: &mut Schema) {
        schema.game("wilds", 1).world(CAMP.world()).world(DUNGEON.world());
        schema.solid(|tile: &Tile| *tile != Tile::Ground).inputs::<Input>().notices::<Notice>().topic(CHAT);
        schema.class(LIVING).attr(HP, FULL_HP);
        let hero = schema.player(HERO, CAMP).extends(LIVING).attr(GOLD, 0).attr(KILLS, 0);
        hero.attr(GUILD_NAME, String::new()).attr(PARTY_NAME, String::new());
        hero.map(BAG).private().map(FRIENDS).private().attr(OFFER, Default::default()).hidden();
        schema.class(BEAST).extends(LIVING).seen_within(3);
        schema.class(DEER).extends(BEAST).attr(HP, 6);
        schema.class(WOLF).extends(BEAST).attr(HP, 12).attr(PREY, None).hidden();
        schema.class(STASH).ticks(false).map(BAG).private();
        schema.class(LOOT).extends(STASH);
        schema.class(CHEST).extends(STASH);
        social::declare(schema);
        market::declare(schema);
        schema.page(&[
            ("index.html", include_str!("web/index.html")),
            ("commands.js", include_str!("web/commands.js")),
            ("main.js", include_str!("web/main.js")),
            ("style.css", include_str!("web/style.css")),
        ]);
    }

    fn generate(&self, cx: &mut Generate<Self>) -> Tiles<Tile> {
        land::generate(cx)
    }

    fn tick(&self, me: &mut Me) -> Result {
        if me.is(HERO) { heroes::tick(me) } else { beasts::tick(me) }
    }

    fn joined(&self, me: &mut Me) -> Result {
        me.subscribe(CHAT)
    }

    fn disconnected(&self, me: &mut Me) -> Result {
        me.set_velocity(DVec3::ZERO)
    }

    fn input(&self, me: &mut Me, input: Input) -> Result {
        me.atomically(|me| match input {
            Input::Walk { x, z } => heroes::walk(me, x, z),
            Input::Attack => heroes::attack(me),
            Input::Eat => heroes::eat(me),
            Input::Camp => me.teleport(CAMP),
            Input::Open => items::open(me),
            Input::Take => items::take(me),
            Input::Store(item) => items::store(me, item),
            Input::Offer { item, price } => items::offer(me, item, price),
            Input::Accept { from, item, price } => items::accept(me, from, item, price),
            Input::Say(channel, text) => social::say(me, channel, text),
            Input::Join(group, name) => social::join(me, group, name),
            Input::Befriend(name) => social::befriend(me, name),
            Input::Friends => social::look_for_friends(me),
            Input::Delve => social::delve(me),
            Input::Sell { item, price } => market::sell(me, item, price),
            Input::Buy { listing, price } => market::buy(me, listing, price),
            Input::Browse(item) => me.send(market::the_market(), Msg::Browse(me.id(), item)),
            Input::Top => me.send(social::the_leaderboard(), Msg::Top(me.id())),
        })
    }

    fn message(&self, me: &mut Me, message: Msg) -> Result {
        match message {
            Msg::Grant(gold @ 1..) | Msg::Pay(gold) => me.add(GOLD, gold),
            Msg::Deliver(item) => me.add(BAG.key(item.name()), 1),
            Msg::Summon(to) => me.teleport(to),
            Msg::Open(hero) => items::show_contents(me, hero),
            Msg::Rot => me.despawn(),
            Msg::List { seller, item, price } => market::list(me, seller, item, price),
            Msg::Buy { buyer, listing, paid } => market::settle(me, buyer, listing, paid),
            Msg::Browse(hero, item) => market::show(me, hero, item),
            Msg::Enrol(hero) => social::enrol(me, hero),
            Msg::Resign(hero) => social::resign(me, hero),
            Msg::Delve => social::open_dungeon(me),
            Msg::Score(score) => social::record(me, score),
            Msg::Top(hero) => social::show_top(me, hero),
            Msg::Grant(_) | Msg::Befriend | Msg::Friend => Err(Error::refuse("that is no message for it")),
        }
    }

    fn found(&self, me: &mut Me, message: Msg, characters: Vec<Character>) -> Result {
        social::found(me, matches!(message, Msg::Befriend), &characters)
    }

    fn accepts_from_api(&self, message: &Msg) -> bool {
        matches!(message, Msg::Grant(_))
    }
}

fn main() -> std::process::ExitCode {
    marchland::run(Wilds)
}
