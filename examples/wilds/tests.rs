//! The game as its players meet it, with crashes in between.

use marchland::{ErrorKind, TestWorld};

use super::*;

type World = TestWorld<Wilds>;

fn camp<const N: usize>(seed: u64, names: [&str; N]) -> (World, [EntityId; N]) {
    let mut world = TestWorld::new(Wilds, seed);
    let heroes = names.map(|name| world.join(name, "").unwrap_or_else(|error| panic!("{error}")));
    world.tick(10);
    (world, heroes)
}

fn give(world: &mut World, hero: EntityId, item: Item) -> Result {
    world.with(hero, move |me| me.add(BAG.key(item.name()), 1))
}

/// A hero's gold and gems.
fn wealth(world: &mut World, hero: EntityId) -> (i64, i64) {
    world.with(hero, |me| (me.get(GOLD), me.get(BAG.key("gem"))))
}

fn heard(world: &mut World, hero: EntityId) -> Vec<Notice> {
    world.tick(20);
    world.notices(hero)
}

fn place(world: &mut World, hero: EntityId) -> Location {
    world.with(hero, |me| me.location())
}

#[test]
fn of_two_buyers_one_gets_the_gem_and_the_backend_hears_once_whenever_it_crashes() -> Result {
    for ticks in 0..6 {
        let (mut world, [ada, bob, cyd]) = camp(ticks.into(), ["ada", "bob", "cyd"]);
        give(&mut world, ada, Item::Gem)?;
        world.input(ada, Input::Sell { item: Item::Gem, price: 7 })?;
        world.input(bob, Input::Browse(Item::Gem))?;
        let listings = vec![Listing { id: 1, seller: ada, item: Item::Gem, price: 7 }];
        assert_eq!(heard(&mut world, bob), [Notice::Listings { listings }]);
        for buyer in [bob, cyd] {
            world.send::<()>(buyer, Msg::Grant(10))?;
        }
        world.input(bob, Input::Buy { listing: 1, price: 7 })?;
        world.tick(ticks);
        world.crash();
        world.input(cyd, Input::Buy { listing: 1, price: 7 })?;
        world.tick(ticks);
        world.crash();
        world.tick(100);
        let mut buyers = [bob, cyd].map(|hero| wealth(&mut world, hero));
        buyers.sort();
        assert_eq!((wealth(&mut world, ada), buyers), ((7, 0), [(3, 1), (10, 0)]));
        assert_eq!(world.events::<serde_json::Value>("purchase").len(), 1);
        assert_eq!(world.thing(market::the_market(), |market| market.row_count(market::LISTINGS))?, 0);
    }
    Ok(())
}

#[test]
fn a_trade_is_whole_or_not_at_all_and_a_chest_keeps_what_it_is_given() -> Result {
    let (mut world, [ada, bob]) = camp(1, ["ada", "bob"]);
    give(&mut world, ada, Item::Gem)?;
    world.send::<()>(bob, Msg::Grant(10))?;
    assert_eq!(world.send::<()>(bob, Msg::Pay(10)).map_err(|error| error.kind()), Err(ErrorKind::NotAllowed));
    world.input(ada, Input::Offer { item: Item::Gem, price: 4 })?;
    assert!(world.input(bob, Input::Accept { from: ada, item: Item::Gem, price: 3 }).is_err());
    world.input(bob, Input::Accept { from: ada, item: Item::Gem, price: 4 })?;
    assert_eq!([ada, bob].map(|hero| wealth(&mut world, hero)), [(4, 0), (6, 1)]);
    world.input(bob, Input::Store(Item::Gem))?;
    world.input(ada, Input::Open)?;
    world.tick(20);
    world.crash();
    world.input(ada, Input::Take)?;
    world.input(bob, Input::Take)?;
    assert_eq!([ada, bob].map(|hero| wealth(&mut world, hero)), [(4, 1), (6, 0)]);
    Ok(())
}

#[test]
fn each_chat_reaches_its_own_and_friends_are_found() -> Result {
    let (mut world, [ada, bob, cyd]) = camp(2, ["ada", "bob", "cyd"]);
    for hero in [ada, cyd] {
        world.input(hero, Input::Join(Group::Guild, "owls".into()))?;
    }
    world.with(cyd, |me| me.teleport(Location::new("wilds", 9000.0, 0.0, 0.0)))?;
    world.tick(20);
    world.crash();
    world.tick(100);
    assert_eq!(world.thing(social::GUILD.named("owls"), |guild| guild.row_count(social::MEMBERS))?, 2);
    for channel in [Channel::Local, Channel::Guild, Channel::World] {
        world.input(ada, Input::Say(channel, "hi".into()))?;
    }
    let line = |channel| Notice::Chat { channel, from: "ada".into(), text: "hi".into() };
    assert_eq!(heard(&mut world, bob), [Channel::Local, Channel::World].map(line));
    assert_eq!(heard(&mut world, cyd), [Channel::Guild, Channel::World].map(line));

    world.input(bob, Input::Befriend("ADA".into()))?;
    let friend = |is_online| [Notice::Friend { name: "ada".into(), is_online, at: CAMP }];
    assert_eq!(heard(&mut world, bob), friend(true));
    world.log_out(ada)?;
    world.input(bob, Input::Friends)?;
    assert_eq!(heard(&mut world, bob), friend(false));
    Ok(())
}

#[test]
fn a_party_fights_through_a_dungeon_of_its_own_which_then_goes() -> Result {
    let (mut world, [ada, bob, cyd]) = camp(3, ["ada", "bob", "cyd"]);
    for (hero, party) in [(ada, "red"), (bob, "red"), (cyd, "blue")] {
        world.input(hero, Input::Join(Group::Party, party.into()))?;
    }
    world.input(ada, Input::Delve)?;
    world.input(cyd, Input::Delve)?;
    world.tick(40);
    world.crash();
    world.tick(100);
    let [red, also_red, blue] = [ada, bob, cyd].map(|hero| place(&mut world, hero));
    assert!(red == also_red && red.world() != blue.world() && blue.declared_world() == "dungeon");

    world.input(cyd, Input::Walk { x: 0.0, z: -1.0 })?;
    world.tick(60);
    assert!((1.25..1.26).contains(&place(&mut world, cyd).z), "the wall stops her");

    world.with(ada, |me| me.teleport(me.location().offset(DVec3::X * 16.0)))?;
    world.tick(80);
    assert!(world.with(ada, |me| me.get(HP)) < FULL_HP, "the wolf has come for her");
    (0..3).try_for_each(|_| world.input(ada, Input::Attack))?;
    world.tick(2);
    world.input(ada, Input::Take)?;
    assert_eq!(world.with(ada, |me| me.get(BAG.key("pelt"))), 1);
    world.input(ada, Input::Top)?;
    let scores = vec![Score { hero: ada, name: "ada".into(), kills: 1 }];
    assert_eq!(heard(&mut world, ada), [Notice::Top { scores }]);

    world.input(ada, Input::Camp)?;
    [bob, cyd].into_iter().try_for_each(|hero| world.log_out(hero))?;
    world.tick(1000);
    assert_eq!(world.instances(), [""; 0]);
    world.join("bob", "")?;
    assert_eq!(place(&mut world, bob), CAMP);
    assert_eq!(world.failures(), [""; 0]);
    Ok(())
}
