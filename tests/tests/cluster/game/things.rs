//! Things and their tables.

use std::ops::Bound::{Excluded, Unbounded};

use marchland::{ErrorKind, Table, Thing};

use super::{town::*, *};

fn names(rows: impl Iterator<Item = Result<Member>>) -> String {
    rows.map(|row| row.map_or_else(|error| error.to_string(), |row| row.name)).collect::<Vec<_>>().join(" ")
}

fn enrol(world: &mut TestWorld<Town>, guild: Thing) -> Result {
    let members = [("eve", 5), ("al", -2), ("bob", 5), ("dora", 9), ("cy", 0)];
    world.thing(guild, move |me| {
        members
            .into_iter()
            .try_for_each(|(name, score)| me.put_row(MEMBERS, &Member { name: name.into(), score }))
    })
}

#[test]
fn the_first_message_makes_a_thing_which_goes_cold_and_comes_back() -> Result {
    let mut world = TestWorld::new(Town(1), 0);
    let (knights, folk) = (GUILD.named("Knights ⚔"), world.spawn(Spawn::new(FOLK, WEST))?);
    world.with(folk, move |me| me.send(knights, Say::Gold(2)).and(me.send(knights, Say::Ping)))?;
    world.crash();
    world.tick(100);
    assert_eq!((world.send(knights, Say::Gold(3)), diary(&mut world, folk)), (Ok(5), "pong ".into()));
    assert_eq!(world.send(GUILD.named("Knaves"), Say::Gold(1)), Ok(1));
    world.tick(400);
    assert_eq!(world.send(knights.id(), Say::Gold(1)), Ok(6));
    assert_eq!(world.with(knights.id(), |me| me.thing()), Some(knights));
    assert_eq!((world.entities(GUILD).len(), world.failures()), (2, vec![]));
    Ok(())
}

#[test]
fn an_idle_things_task_runs_on_time_and_once_through_moves_and_crashes() -> Result {
    let mut world = TestWorld::new(Town(1), 0);
    let guild = GUILD.named("a");
    world.global(move |cx| cx.schedule(guild, "dues", Timing::after(1000), Say::Gold(7)))?;
    world.tick(400);
    world.move_regions();
    world.crash();
    world.tick(800);
    assert_eq!(world.send(guild, Say::Gold(0)), Ok(7));
    Ok(())
}

#[test]
fn bad_input_is_refused_by_kind_and_makes_no_thing() -> Result {
    let mut world = TestWorld::new(Town(1), 0);
    let cases = [
        (GUILD.named(""), ErrorKind::InvalidArgument),
        (GUILD.named(&"x".repeat(65)), ErrorKind::InvalidArgument),
        (GUILD.named("a\nb"), ErrorKind::InvalidArgument),
        (GUILD.named("a\0b"), ErrorKind::InvalidArgument),
        (Thing::new("gild", "a"), ErrorKind::Undeclared),
        (FOLK.named("a"), ErrorKind::Undeclared),
    ];
    for (thing, kind) in cases {
        assert_eq!(world.global(move |cx| cx.send(thing, Say::Ping)).unwrap_err().kind(), kind, "{thing}");
        assert_eq!(world.send::<()>(thing, Say::Ping).unwrap_err().kind(), kind, "{thing}");
    }
    assert!(world.send::<()>(GUILD.named("a"), Say::Refuse).is_err());
    world.global(|cx| cx.send(GUILD.named("b"), Say::Refuse).and(cx.cancel(GUILD.named("c"), "dues")))?;
    assert_eq!(world.spawn(Spawn::new(GUILD, WEST)).unwrap_err().kind(), ErrorKind::InvalidArgument);
    world.thing(GUILD.named("d"), |me| {
        let put = |me: &mut EntityCx<Town>, bytes| {
            me.put_row(MEMBERS, &Member { name: "x".repeat(bytes), score: 0 })
        };
        let errors =
            [put(me, 600), put(me, 70_000), me.teleport(WEST), me.put_row(Table::new("membres", |_| 0), &0)];
        let kinds =
            [ErrorKind::OverLimit, ErrorKind::OverLimit, ErrorKind::InvalidArgument, ErrorKind::Undeclared];
        assert_eq!(errors.map(|it| it.unwrap_err().kind()), kinds);
        assert_eq!(me.rows(BY_LENGTH, ..).err().map(|it| it.kind()), Some(ErrorKind::Undeclared));
    });
    world.tick(40);
    assert_eq!(world.entities(GUILD), []);
    let folk = world.spawn(Spawn::new(FOLK, WEST))?;
    assert_eq!(world.with(folk, |me| me.row_count(MEMBERS)).unwrap_err().kind(), ErrorKind::Undeclared);
    Ok(())
}

#[test]
fn rows_are_read_in_order_of_their_key_or_of_an_index_that_a_later_version_adds() -> Result {
    let (mut world, guild) = (TestWorld::new(Town(1), 0), GUILD.named("a"));
    enrol(&mut world, guild)?;
    world.thing(guild, |me| {
        me.put_row(MEMBERS, &Member { name: "al".into(), score: 7 })?;
        assert_eq!(
            [me.remove_row(MEMBERS, &"cy".into())?, me.remove_row(MEMBERS, &"cy".into())?],
            [true, false]
        );
        let undone = me.atomically(|me| {
            me.put_row(MEMBERS, &Member { name: "bob".into(), score: 99 })?;
            me.remove_row(MEMBERS, &"eve".into()).and(Err::<(), _>(Error::refuse("back")))
        });
        undone.err().map(drop).ok_or(Error::refuse("it was not undone"))
    })?;
    let check = move |world: &mut TestWorld<Town>| {
        world.thing(guild, |me| {
            assert_eq!(
                (me.row_count(MEMBERS)?, me.row(MEMBERS, &"al".into())?.map(|it| it.score)),
                (4, Some(7))
            );
            assert_eq!(names(me.rows(MEMBERS, "b".to_owned().."dora".into())?), "bob");
            assert_eq!(names(me.rows(BY_SCORE, 5..=7)?), "bob eve al");
            assert_eq!(names(me.rows(BY_SCORE, (Excluded(5), Unbounded))?), "al dora");
            assert_eq!(names(me.rows(BY_SCORE, ..)?.rev().take(3)), "dora al eve");
            me.rows(BY_SCORE, (Excluded(9), Excluded(5))).map(|rows| assert_eq!(rows.count(), 0))
        })
    };
    check(&mut world)?;
    world.crash();
    check(&mut world)?;
    let mut world = world.upgrade(Town(2))?;
    assert_eq!(world.thing(guild, |me| me.rows(BY_LENGTH, (3, 0)..).map(names))?, "bob eve dora");
    check(&mut world)
}

#[test]
fn a_thing_that_is_deleted_takes_its_rows_along_and_is_made_anew() -> Result {
    let (mut world, guild) = (TestWorld::new(Town(1), 0), GUILD.named("a"));
    enrol(&mut world, guild)?;
    world.thing(guild, move |me| me.add(GOLD, 5).and(me.despawn()).and(me.send(guild, Say::Gold(1))))?;
    world.crash();
    assert_eq!(world.thing(guild, |me| (me.get(GOLD), me.row_count(MEMBERS))), (1, Ok(0)));
    Ok(())
}

#[test]
fn a_things_own_task_does_not_bring_it_back() -> Result {
    let (mut world, owls) = (TestWorld::new(Town(1), 0), GUILD.named("owls"));
    world.thing(owls, |me| me.schedule(me.id(), "upkeep", Timing::every(20), Say::Gold(1)))?;
    world.tick(30);
    assert_eq!(world.entities(GUILD), [owls.id()]);
    world.thing(owls, |me| me.despawn())?;
    world.tick(60);
    assert_eq!(world.entities(GUILD), []);
    Ok(())
}

#[test]
fn a_thing_with_more_rows_than_one_commit_should_remove_is_not_deleted() -> Result {
    let (mut world, owls) = (TestWorld::new(Town(1), 0), GUILD.named("owls"));
    world.thing(owls, |me| {
        (0..=10_000).try_for_each(|score| me.put_row(MEMBERS, &Member { name: score.to_string(), score }))?;
        assert_eq!(me.despawn().map_err(|error| error.kind()), Err(ErrorKind::OverLimit));
        me.remove_row(MEMBERS, &"0".into()).and(me.despawn())
    })?;
    assert_eq!(world.entities(GUILD), []);
    Ok(())
}
