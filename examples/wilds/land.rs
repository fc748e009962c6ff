//! The wilds, and the dungeon that each party gets a copy of.

use marchland::prelude::*;

use crate::model::*;

/// Within this many blocks of the camp there is no tree, and no wolf hunts.
const CLEARING: f64 = 12.0;

pub fn is_in_camp(at: Location) -> bool {
    at.world() == CAMP.world() && at.position().distance(CAMP.position()) < CLEARING
}

pub fn generate(cx: &mut Generate<Wilds>) -> Tiles<Tile> {
    if cx.center().declared_world() == DUNGEON.world() { dungeon(cx) } else { wilds(cx) }
}

fn wilds(cx: &mut Generate<Wilds>) -> Tiles<Tile> {
    let (corner, center) = (cx.corner(), cx.center());
    if (corner.x, corner.z) == (0, 0) {
        cx.spawn(Spawn::new(CHEST, CAMP.offset(DVec3::X * 2.0)));
    } else if cx.chance(0.5) {
        let class = if cx.chance(0.3) { WOLF } else { DEER };
        cx.spawn(Spawn::new(class, center));
    }
    Tiles::from_fn(|block| {
        let at = corner.offset(block.x, 0, block.z).center(CAMP.world());
        let is_clear = is_in_camp(at) || at.position().with_y(center.y).distance(center.position()) < 2.0;
        if !is_clear && cx.chance(0.07) { Tile::Tree } else { Tile::Ground }
    })
}

/// Three rooms in a row, each a chunk. The second has a wolf, and the third a chest too.
fn dungeon(cx: &mut Generate<Wilds>) -> Tiles<Tile> {
    let (corner, center) = (cx.corner(), cx.center());
    let room = corner.x / 16;
    if corner.z != 0 || !(0..3).contains(&room) {
        return Tiles::from_fn(|_| Tile::Wall);
    }
    if room > 0 {
        cx.spawn(Spawn::new(WOLF, center));
    }
    if room == 2 {
        cx.spawn(Spawn::new(CHEST, center).with(BAG.key(Item::Gem.name()), 3));
    }
    Tiles::from_fn(|block| {
        let is_door = (7..=9).contains(&block.z);
        if block.z == 0 || (block.x == 0 && !is_door) { Tile::Wall } else { Tile::Ground }
    })
}
