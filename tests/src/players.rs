//! Checking what players see.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use marchland::{
    DVec3,
    client::{Event, PlayError, Player},
};
use marchland_proto::v1;
use marchland_shared::{model::ChunkPos, public};

use crate::api::{Api, PATIENCE};

/// Does some work while the player reads on.
pub async fn reading<T>(player: &mut Player, work: impl Future<Output = T>) -> Result<T> {
    let mut work = std::pin::pin!(work);
    loop {
        tokio::select! {
            biased;
            event = player.next() => drop(event?),
            done = &mut work => return Ok(done),
        }
    }
}

/// Reads until something holds, and returns the events on the way.
pub async fn until(api: &Api, player: &mut Player, holds: impl Fn(&Player) -> bool) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    let wait = async {
        while !holds(player) {
            events.push(player.next().await?);
        }
        anyhow::Ok(())
    };
    api.env.timeout(PATIENCE, wait).await.context("the player never saw it")??;
    Ok(events)
}

pub fn has_whole_view(player: &Player) -> bool {
    let view = player.surroundings();
    view.view_distance() > 0 && view.chunks().len() as u32 == (2 * view.view_distance() + 1).pow(2)
}

pub fn middle_of(player: &Player, (x, z): (i32, i32)) -> v1::Location {
    let world = player.surroundings().location().map(|at| at.world().into()).unwrap_or_default();
    v1::Location { world, x: (x * 16 + 8).into(), y: 64.0, z: (z * 16 + 8).into() }
}

/// Waits until a player's stream, replayed, gives just the entities of these classes that the server has in its view.
pub async fn sees_the_same(api: &Api, player: &mut Player, classes: &[&str]) -> Result<()> {
    let began = api.env.now();
    loop {
        let stored = reading(player, api.entities("")).await??;
        match compare(player, stored, classes) {
            Err(_) if api.env.now() - began < PATIENCE => reading(player, api.pause(200)).await?,
            result => return result,
        }
    }
}

fn compare(player: &Player, stored: BTreeMap<String, v1::Entity>, classes: &[&str]) -> Result<()> {
    let (view, mut there) = (player.surroundings(), BTreeMap::new());
    let here = view.location().filter(|_| has_whole_view(player)).context("its view is not whole")?;
    for mut entity in stored
        .into_values()
        .filter(|it| classes.contains(&&*it.class_name) && it.state() != v1::EntityState::Offline)
    {
        let at = entity.location.take().unwrap_or_default();
        let position = DVec3::new(at.x, at.y, at.z);
        let private = ["inventory", "counted"].map(|name| (name, entity.attributes.remove(name)));
        // Versions 1 and 2 of the protocol have neither ticks nor facings.
        let facing = entity.facing.filter(|_| view.tick() > 0).map(public::read_facing).unwrap_or_default();
        if entity.id == player.id().to_string() {
            // Where the game has `inventory` as public, it is not compared.
            let is_right = |(name, value): &(&str, Option<v1::Value>)| {
                view.private(name).is_none_or(|seen| Some(public::value(seen.clone())) == *value)
            };
            ensure!(private.iter().all(is_right), "its private attributes are {private:?}");
        }
        if at.world == here.world()
            && ChunkPos::of(position).distance(ChunkPos::of(here.position())) <= view.view_distance()
        {
            there.insert(
                entity.id,
                (entity.class_name, position, facing, entity.vehicle_id, entity.attributes),
            );
        }
    }
    let seen = view.entities().filter(|it| classes.contains(&&*it.class)).cloned().map(|mut it| {
        it.attributes.remove("inventory");
        (
            it.id.to_string(),
            (
                it.class,
                it.position,
                it.facing,
                it.vehicle.map(|id| id.to_string()).unwrap_or_default(),
                public::attributes(it.attributes),
            ),
        )
    });
    let seen: Vec<_> = seen.collect();
    ensure!(
        seen.len() == there.len() && BTreeMap::from_iter(seen.clone()) == there,
        "it sees {seen:?}, and there is {there:?}"
    );
    Ok(())
}

/// Reads until the stay ends, and returns why.
pub async fn end_of(player: &mut Player) -> PlayError {
    loop {
        if let Err(error) = player.next().await {
            return error;
        }
    }
}
