//! Typed state, and who may send what.

use marchland::{ErrorKind, Json};

use super::{town::*, *};

#[test]
fn any_serde_type_an_id_and_a_location_are_attributes_that_outlast_a_crash() -> Result {
    let mut world = TestWorld::new(Town(1), 0);
    let ghost = world.spawn(Spawn::new(GHOST, WEST).with(HOME, Some(CAVE)))?;
    let read = |me: &mut EntityCx<Town>| (me.get(FRIEND), me.get(HOME), me.get(ORDER).0);
    assert_eq!(world.with(ghost, read), (None, Some(CAVE), Order::Rest));

    let hunt = |patience| Json(Order::Hunt { prey: ghost, patience });
    let (good, bad) = (hunt(0.1), hunt(f64::NAN));
    world.with(ghost, move |me| {
        me.set(FRIEND, Some(ghost)).and(me.set(HOME, None)).and(me.set(ORDER, good))
    })?;
    assert_eq!(world.with(ghost, |me| me.set(ORDER, bad)).unwrap_err().kind(), ErrorKind::Json);
    world.crash();
    assert_eq!(world.with(ghost, read), (Some(ghost), None, hunt(0.1).0));
    Ok(())
}

#[test]
fn a_map_is_counted_and_gone_through_from_every_side() -> Result {
    let mut world = TestWorld::new(Town(1), 0);
    let hoarder = world.spawn(Spawn::new(FOLK, WEST).with(BAG.key("wood"), 3).with(BAG.key("ore"), 0))?;
    world.with(hoarder, |me| {
        assert_eq!(me.map(BAG).iter().collect::<Vec<_>>(), [("ore", 0), ("wood", 3)]);
        assert_eq!([me.map(BAG).get("ore"), me.map(BAG).get("gem")], [Some(0), None]);
    });
    world.at(WEST, move |here| {
        assert_eq!(here.entity(hoarder)?.map(BAG).len(), 2);
        here.edit(hoarder, |it| it.clear(BAG.key("ore")).map(|()| assert_eq!(it.map(BAG).len(), 1)))
    })
}

#[test]
fn a_typo_keeps_its_result_and_is_logged_once() -> Result {
    let file = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_writer(file.reopen().unwrap()).finish();
    let _logging = tracing::subscriber::set_default(subscriber);
    let mut world = TestWorld::new(Town(1), 0);
    let folk = world.spawn(Spawn::new(FOLK, WEST).with(GOLD, 5))?;
    for _ in 0..2 {
        world.with(folk, |me| {
            assert_eq!((me.get(Attr::<i64>::new("glod")), me.global(Attr::<i64>::new("tiem"))), (0, 0));
            assert!(me.nearby("wlof", 9.0).is_empty() && me.nearest("baer", 9.0).is_none() && !me.is("flok"));
            // Other classes have these.
            assert!(me.get(FRIEND).is_none() && !me.is(GHOST) && me.nearby(GHOST, 9.0).is_empty());
        });
    }
    let log = std::fs::read_to_string(file.path()).unwrap();
    let typos: Vec<_> =
        log.lines().filter(|it| it.contains("not declare")).flat_map(|it| it.split('"').nth(1)).collect();
    assert_eq!(typos, ["glod", "tiem", "wlof", "baer", "flok"]);
    assert_eq!(world.failures(), [""; 0]);
    Ok(())
}

#[test]
fn the_api_cannot_send_what_the_game_keeps_to_itself() -> Result {
    let mut world = TestWorld::new(Town(1), 0);
    let folk = world.spawn(Spawn::new(FOLK, WEST))?;
    for to in [folk.into(), GUILD.named("a").into(), WEST.into(), Recipient::Global] {
        let error = world.send::<()>(to, Say::Secret).unwrap_err();
        assert_eq!(
            (error.kind(), &*error.to_string()),
            (ErrorKind::NotAllowed, "the game does not let the API send \"Secret\"")
        );
    }
    assert_eq!(world.entities(GUILD), []);
    world.with(folk, move |me| me.send(folk, Say::Secret))?;
    assert_eq!(world.send(folk, Say::Gold(1)), Ok(1001));
    Ok(())
}
