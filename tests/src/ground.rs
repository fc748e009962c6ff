//! The proving ground: a game that does in seconds what a real one does in hours, and can be made to fail.

use std::{fs, panic::resume_unwind};

use marchland::prelude::*;

const NAME: Attr<String> = Attr::new("name");
const GOLD: Attr<i64> = Attr::new("gold");
const INVENTORY: MapAttr<Value> = MapAttr::new("inventory");
/// Counts a clock's or a trader's ticks, durably.
const AGE: Attr<i64> = Attr::new("age");

/// A walker goes east by this many blocks a tick, so its position counts its ticks, softly.
pub const STRIDE: f64 = 0.5;
/// Traders stay within about this many blocks of the origin.
const FIELD: f64 = 300.0;

/// Sees what no caller can: every tick, whether or not it is ever committed.
pub trait Witness: Send + Sync + 'static {
    fn aged(&self, _entity: EntityId, _ticks: i64) {}
    fn walked(&self, _entity: EntityId, _ticks: i64) {}
    fn should_panic(&self, _entity: EntityId) -> bool {
        false
    }
}

impl Witness for () {}

pub struct Ground<W>(pub W);

impl<W: Witness> Game for Ground<W> {
    type Chunk = ();
    type Input = ();
    type Message = ();

    fn declare(&self, schema: &mut Schema) {
        schema.game("ground", 1).world("overworld").world("nether");
        schema.class("base").attr(NAME, String::new()).attr(GOLD, 0).map(INVENTORY);
        schema.class("clock").extends("base").attr(AGE, 0);
        schema.class("trader").extends("clock");
        for class in ["marker", "cart", "walker", "bomb"] {
            schema.class(class).extends("base");
        }
    }

    fn tick(&self, me: &mut EntityCx<Self>) -> Result {
        if me.is("clock") {
            me.add(AGE, 1)?;
            self.0.aged(me.id(), me.get(AGE));
        }
        if me.is("trader") {
            trade(me)?;
        } else if me.is("walker") {
            me.set_velocity(DVec3::X * STRIDE * 20.0)?;
            self.0.walked(me.id(), (me.location().x / STRIDE).round() as i64);
        } else if me.is("bomb") {
            go_off(&me.get(NAME));
        }
        if self.0.should_panic(me.id()) {
            // This skips the panic hook, which a simulation keeps for real bugs.
            resume_unwind(Box::new(()));
        }
        Ok(())
    }
}

fn trade<G: Game>(me: &mut EntityCx<G>) -> Result {
    if me.every(10) {
        let velocity = DVec3::new(me.random(-12.0..12.0), 0.0, me.random(-12.0..12.0));
        me.set_velocity(velocity)?;
    }
    if let Some(other) = me.nearest("trader", 16.0) {
        let price = me.random(1.0..10.0) as i64;
        me.together(other, |me, other| me.add(GOLD, -price).and(other.add(GOLD, price)))?;
    }
    if me.chance(0.02) {
        // A few meeting points, each on a section's edge.
        let x = (me.random(-FIELD..FIELD) / 160.0).round() * 160.0;
        let world = if me.chance(0.2) { "nether" } else { "overworld" };
        me.teleport(Location::new(world, x, 64.0, 0.0))?;
    }
    Ok(())
}

/// A bomb's name is a file, which says what its tick does.
fn go_off(file: &str) {
    match fs::read_to_string(file).as_deref() {
        Ok("panic") => panic!("the bomb went off"),
        Ok("panic once") if fs::remove_file(file).is_ok() => panic!("the bomb went off"),
        Ok("hang once") if fs::remove_file(file).is_ok() => loop {
            std::thread::park();
        },
        _ => {}
    }
}
