//! Players walk among trees, pick apples, and hear of each other's.
//!
//! `cargo run -- dev` runs it. After a change to `Input`, `Notice` or a class, `cargo run -- generate typescript` prints a
//! new `web/game.d.ts`. Raise the version when a class changes.

use marchland::{Class, Topic, prelude::*};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const PICKER: &Class = &Class::new("picker");
const APPLES: Attr<i64> = Attr::new("apples");
const NEWS: Topic<Notice> = Topic::new("news");

const HOME: Location = Location::new("meadow", 0.5, 0.0, 0.5);
/// In blocks a second.
const SPEED: f64 = 5.0;
const REGROWTH_TICKS: u32 = 600;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Tile {
    #[default]
    Grass,
    Apple,
    Tree,
}

#[derive(Serialize, Deserialize, JsonSchema)]
enum Input {
    Walk { x: f64, z: f64 },
}

#[derive(Serialize, Deserialize, JsonSchema)]
enum Notice {
    Picked { by: String, apples: i64 },
}

#[derive(Serialize, Deserialize)]
enum Message {
    Regrow,
}

struct Meadow;

impl Game for Meadow {
    type Chunk = Tiles<Tile>;
    type Input = Input;
    type Message = Message;

    fn declare(&self, schema: &mut Schema) {
        schema.game("starter", 1).world("meadow").solid(|tile: &Tile| *tile == Tile::Tree);
        schema.player(PICKER, HOME).attr(APPLES, 0);
        schema.topic(NEWS).inputs::<Input>().notices::<Notice>();
        schema.page(&[
            ("index.html", include_str!("web/index.html")),
            ("main.js", include_str!("web/main.js")),
            ("style.css", include_str!("web/style.css")),
        ]);
    }

    fn generate(&self, cx: &mut Generate<Self>) -> Tiles<Tile> {
        Tiles::from_fn(|block| match cx.random(0.0..1.0) {
            // Paths cross the meadow, and home is on one.
            _ if block.x == 0 || block.z == 0 => Tile::Grass,
            ..0.1 => Tile::Tree,
            ..0.14 => Tile::Apple,
            _ => Tile::Grass,
        })
    }

    fn joined(&self, me: &mut EntityCx<Self>) -> Result {
        me.subscribe(NEWS)
    }

    fn input(&self, me: &mut EntityCx<Self>, Input::Walk { x, z }: Input) -> Result {
        me.set_velocity(DVec3::new(x, 0.0, z).clamp_length_max(1.0) * SPEED)
    }

    fn disconnected(&self, me: &mut EntityCx<Self>) -> Result {
        me.set_velocity(DVec3::ZERO)
    }

    fn tick(&self, me: &mut EntityCx<Self>) -> Result {
        let here = me.location();
        if *me.tile(BlockPos::of(here))? != Tile::Apple {
            return Ok(());
        }
        me.replace_tile(BlockPos::of(here), Tile::Grass)?;
        me.add(APPLES, 1)?;
        me.schedule(here, "", Timing::after(REGROWTH_TICKS), Message::Regrow)?;
        let by = me.player_name().unwrap_or_default().into();
        me.publish(NEWS, &Notice::Picked { by, apples: me.get(APPLES) })
    }

    fn message_at(&self, here: &mut PlaceCx<Self>, Message::Regrow: Message) -> Result {
        here.replace_tile(BlockPos::of(here.location()), Tile::Apple).map(drop)
    }
}

fn main() -> std::process::ExitCode {
    marchland::run(Meadow)
}

#[cfg(test)]
mod tests {
    use marchland::TestWorld;

    use super::*;

    #[test]
    fn an_apple_is_picked_once_whatever_crashes() -> Result {
        let mut world = TestWorld::new(Meadow, 1);
        let ada = world.join("ada", "")?;
        world.at(HOME, |here| here.replace_tile(BlockPos::new(2, 0, 0), Tile::Apple))?;
        world.input(ada, Input::Walk { x: 1.0, z: 0.0 })?;
        world.tick(20);
        assert!(matches!(world.notices(ada)[..], [Notice::Picked { apples: 1, .. }]));
        world.crash();
        world.tick(20);
        assert_eq!(world.with(ada, |me| me.get(APPLES)), 1);
        Ok(())
    }
}
