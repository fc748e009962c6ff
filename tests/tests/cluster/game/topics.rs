//! Topics, notices, presence and disconnections.

use marchland::{ErrorKind, Topic, Who};

use super::{town::*, *};

fn heard(world: &mut TestWorld<Town>, player: EntityId) -> String {
    world.tick(10);
    world.notices::<String>(player).join(" ")
}

#[test]
fn subscribers_hear_their_topics_once_and_in_order_wherever_they_go() -> Result {
    let mut world = TestWorld::new(Town(1), 0);
    let [ada, bob] = [world.join("ada", "")?, world.join("bob", "")?];
    world.with(ada, |me| me.subscribe(CHAT).and(me.subscribe(CHAT.key("red"))))?;
    world.with(bob, |me| me.subscribe(CHAT))?;
    for (word, to) in [("a", EAST), ("b", CAVE), ("c", WEST)] {
        world.with(bob, move |me| me.publish(CHAT, &word.into()).and(me.teleport(to)))?;
        world.with(ada, move |me| me.teleport(to.offset(DVec3::Z * 500.0)))?;
        world.move_regions();
    }
    world.global(|cx| {
        cx.publish(CHAT.key("red"), &"red".into()).and(cx.publish(CHAT.key("blue"), &"blue".into()))
    })?;
    assert_eq!([heard(&mut world, ada), heard(&mut world, bob)], ["a b c red", "a b c"]);

    world.with(ada, |me| me.unsubscribe(CHAT))?;
    world.log_out(bob)?;
    world.global(|cx| cx.publish(CHAT, &"unheard".into()))?;
    world.join("bob", "")?;
    world.global(|cx| {
        let undone =
            cx.atomically(|cx| cx.publish(CHAT, &"undone".into()).and(Err::<(), _>(Error::refuse("back"))));
        cx.publish(CHAT, &undone.unwrap_err().to_string())
    })?;
    assert_eq!([heard(&mut world, ada), heard(&mut world, bob)], ["", "back"]);
    Ok(())
}

#[test]
fn a_player_is_told_from_afar_or_from_nearby() -> Result {
    let mut world = TestWorld::new(Town(1), 0);
    let players = [world.join("ada", "")?, world.join("bob", "")?, world.join("cy", "")?];
    let [ada, bob, cy] = players;
    world.with(cy, |me| me.move_to(WEST.offset(DVec3::Z * 9.0)))?;
    world.with(ada, |me| me.tell_nearby(8.0, "near"))?;
    world.tick(5);
    world.thing(GUILD.named("a"), move |me| me.tell_player(bob, "far"))?;
    assert_eq!(players.map(|player| heard(&mut world, player)), ["near", "near far", ""]);
    Ok(())
}

#[test]
fn bad_topics_are_refused_by_kind() -> Result {
    let mut world = TestWorld::new(Town(1), 0);
    let (ada, folk) = (world.join("ada", "")?, world.spawn(Spawn::new(FOLK, WEST))?);
    assert_eq!(world.with(folk, |me| me.subscribe(CHAT)).unwrap_err().kind(), ErrorKind::NotPlaying);
    world.with(ada, |me| {
        let errors = [
            me.subscribe(Topic::<()>::new("caht")),
            me.publish(Topic::new("caht"), &()),
            me.subscribe(CHAT.key("")),
            me.publish(CHAT, &"x".repeat(17_000)),
            (0..65).try_for_each(|key| me.subscribe(CHAT.key(&key.to_string()))),
        ];
        let kinds = [
            ErrorKind::Undeclared,
            ErrorKind::Undeclared,
            ErrorKind::InvalidArgument,
            ErrorKind::OverLimit,
            ErrorKind::OverLimit,
        ];
        assert_eq!(errors.map(|it| it.unwrap_err().kind()), kinds);
    });
    Ok(())
}

#[test]
fn a_message_for_whoever_is_online_is_never_kept_for_a_later_login() -> Result {
    let mut world = TestWorld::new(Town(1), 0);
    let ada = world.join("ada", "")?;
    let send = move |world: &mut TestWorld<Town>, word: &'static str| {
        world.at(WEST, move |here| here.send_if_online(ada, say(word)))?;
        world.global(move |cx| cx.send_if_online(ada, say(word))).map(|()| world.tick(20))
    };
    send(&mut world, "on ")?;
    world.log_out(ada)?;
    send(&mut world, "off ")?;
    world.global(move |cx| {
        cx.send(ada, say("kept ")).and(cx.send_if_online(EntityId::from_bytes([7; 16]), Say::Ping))
    })?;
    world.join("ada", "")?;
    world.tick(60);
    assert_eq!((diary(&mut world, ada), world.failures()), ("on on kept ".into(), vec![]));
    Ok(())
}

#[test]
fn characters_are_found_by_id_account_or_name() -> Result {
    let mut world = TestWorld::new(Town(1), 0);
    let [ada, other] = [world.join("Ada", "")?, world.join("ada", "")?];
    world.with(other, |me| me.teleport(EAST))?;
    world.log_out(other)?;
    let find = move |world: &mut TestWorld<Town>, who: Who| {
        world.thing(GUILD.named("a"), |me| me.find(who, Say::Ping)).unwrap();
        world.tick(10);
        world.thing(GUILD.named("a"), |me| me.get(LOG))
    };
    assert_eq!(find(&mut world, ada.into()), "Ada true 100");
    assert_eq!(find(&mut world, Who::Account("ada".into())), "ada false 2100");
    assert_eq!(find(&mut world, Who::Name("ADA".into())), "Ada true 100, ada false 2100");
    world.with(ada, |me| me.despawn())?;
    assert_eq!(find(&mut world, Who::Name("ada".into())), "ada false 2100");
    assert_eq!(find(&mut world, GUILD.named("a").id().into()), "");
    Ok(())
}

#[test]
fn the_game_is_told_once_of_a_disconnection_and_not_of_a_move_or_a_logout() -> Result {
    let mut world = TestWorld::new(Town(1), 0);
    let [ada, bob] = [world.join("ada", "")?, world.join("bob", "")?];
    world.move_regions();
    world.log_out(bob)?;
    world.with(ada, |me| me.set_velocity(DVec3::Z * 6.0))?;
    world.disconnect(ada);
    world.tick(200);
    assert!(world.with(ada, |me| me.location().z) < WEST.z + 2.0);
    assert_eq!([diary(&mut world, ada), diary(&mut world, bob)], ["gone ", ""]);
    Ok(())
}
