//! A first game: woodcutters fell trees, which grow back. `cargo run --example grove -- dev`

use marchland::prelude::*;

const WOOD: Attr<i64> = Attr::new("wood");

#[derive(serde::Serialize, serde::Deserialize)]
struct Regrow;

struct Grove;

impl Game for Grove {
    type Chunk = Tiles<bool>; // true: a tree
    type Input = ();
    type Message = Regrow;

    fn declare(&self, schema: &mut Schema) {
        schema.game("grove", 1).world("overworld");
        schema.class("woodcutter").attr(WOOD, 0);
    }

    fn generate(&self, cx: &mut Generate<Self>) -> Tiles<bool> {
        Tiles::from_fn(|_| cx.chance(0.1))
    }

    fn tick(&self, me: &mut EntityCx<Self>) -> Result {
        if me.every(40) {
            let velocity = DVec3::new(me.random(-4.0..4.0), 0.0, me.random(-4.0..4.0));
            me.set_velocity(velocity)?;
        }
        let here = me.location();
        if me.replace_tile(BlockPos::of(here), false)? {
            me.add(WOOD, 1)?;
            me.schedule(here, "regrow", Timing::after(1200), Regrow)?;
        }
        Ok(())
    }

    fn message_at(&self, here: &mut PlaceCx<Self>, _: Regrow) -> Result {
        here.replace_tile(BlockPos::of(here.location()), true).map(drop)
    }

    fn bot(&self, number: u32) -> Option<Spawn> {
        let camp = Location::new("overworld", f64::from(number % 4) * 5000.0, 0.0, 0.0);
        Some(Spawn::new("woodcutter", camp).load_radius(1))
    }
}

fn main() -> std::process::ExitCode {
    marchland::run(Grove)
}
