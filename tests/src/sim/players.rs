//! Players in a seed. No input may be applied twice or out of order, and every frame must follow from the
//! last, in any version of the protocol. No player may be sent what another has hidden. If only planned things happen, none may be lost either, and nobody may be dropped.
//! What each says on a topic is heard at most once and in order, and with no gap if only planned things happen.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, bail, ensure};
use marchland::{
    DVec3, EntityId, Location,
    client::{Event, PlayError, Player},
};
use marchland_proto::v1::send_message_request::To;
use tokio_util::sync::CancellationToken;

use super::{Cluster, Tap};
use crate::{
    ground::{Input, Msg},
    market::Deal,
    players::{middle_of, reading, sees_the_same},
    requests::int,
};

pub async fn play(
    cluster: &Cluster,
    number: u32,
    seed: u64,
    planned: bool,
    calm: &CancellationToken,
) -> Result<()> {
    let (api, account, mut count) = (&cluster.api, format!("player {number}"), 0);
    let (protocol, tap) = ([3, 2, 3, 1, 3][(seed / 2 + u64::from(number)) as usize % 5], Tap::default());
    // While the only node restarts, no gateway keeps what is published.
    let mut heard = Heard { last: BTreeMap::new(), misses_none: planned && cluster.shape.nodes > 1 };
    let mut player = loop {
        let stay = async {
            let mut player =
                cluster.join_tapped(&cluster.nodes().join(","), &account, 2, protocol, &tap).await?;
            player.send(&Input::Haunt(format!("the ghost of {account}")))?;
            player.send(&Input::Deal(Deal::Subscribe))?;
            // A player who left in the same tick would rightly never see it.
            while player.pending() > 0 {
                player.next().await?;
            }
            act(cluster, &mut player, &mut count, &mut heard, calm)
                .await
                .map(|verdict| verdict.map(|()| player))
        };
        match stay.await {
            Ok(verdict) => break verdict?,
            // With one node, a login can find no gateway at all.
            Err(PlayError::Unreachable(_)) if !planned || count == 0 => api.pause(500).await,
            Err(PlayError::Closed(why)) if !planned && why.contains("stay is over") => {}
            Err(why) => bail!("{account} was dropped: {why}"),
        }
    };
    sees_the_same(api, &mut player, &["player", "rock", "gate", "marker", "cart"]).await?;
    for chunk in player.surroundings().chunks().step_by(6).collect::<Vec<_>>() {
        let place = To::Location(middle_of(&player, chunk));
        let stored = reading(&mut player, api.send(place, Msg::Peek)).await??;
        let seen = player.surroundings().terrain::<u32>(chunk);
        ensure!(seen == stored.parse().ok(), "{account} sees {seen:?} in chunk {chunk:?}, which is {stored}");
    }
    ensure!(!planned || player.rewinds() == 0, "{account} was told to reset, and nothing has crashed");
    ensure!(
        !tap.has(&format!("the ghost of player {}", 1 - number)),
        "{account} was sent what is hidden from it"
    );
    ensure!(!planned || tap.has(&format!("the ghost of {account}")), "{account} never saw its own ghost");
    ensure!(!planned || protocol == 1 || heard.last.len() == 2, "{account} heard only {:?}", heard.last);
    let id = player.id().to_string();
    player.log_out().await?;
    let entity = api.entity(&id).await?;
    let (counted, skipped) = (int(&entity, "counted"), int(&entity, "skipped"));
    ensure!(
        counted == count && (skipped == 0 || !planned),
        "{account} sent {count}: {counted} came, less {skipped}"
    );
    Ok(())
}

/// The last number that a player has heard from each.
struct Heard {
    last: BTreeMap<EntityId, i64>,
    misses_none: bool,
}

impl Heard {
    fn check(&mut self, json: &str) -> Result<()> {
        let (speaker, number) = serde_json::from_str(json)?;
        let last = self.last.insert(speaker, number).unwrap_or(number - 1);
        ensure!(
            number == last + 1 || (number > last && !self.misses_none),
            "{speaker} said {number} after {last}"
        );
        Ok(())
    }
}

/// Sends random inputs until the faults have ended, and then until the player stands still with every input applied.
async fn act(
    cluster: &Cluster,
    player: &mut Player,
    count: &mut i64,
    heard: &mut Heard,
    calm: &CancellationToken,
) -> Result<Result<()>, PlayError> {
    let (api, mut stopping) = (&cluster.api, false);
    while !stopping || player.pending() > 0 {
        if !stopping && player.pending() < 30 {
            stopping = calm.is_cancelled();
            let place = Location::new(
                ["overworld", "nether"][api.number(0..2) as usize],
                (api.number(-1..2) * 160).into(),
                64.0,
                0.0,
            );
            let input = match api.number(0..40) {
                _ if stopping => {
                    [Input::ShowTo(None), Input::Confide(Vec::new())]
                        .iter()
                        .try_for_each(|it| player.send(it).map(drop))?;
                    Some(Input::Walk(DVec3::ZERO))
                }
                12 => Some(Input::ShowTo((api.number(0..2) == 0).then(Vec::new))),
                13 => Some(Input::Confide(
                    player
                        .surroundings()
                        .entities()
                        .map(|it| it.id)
                        .take(api.number(0..9) as usize)
                        .collect(),
                )),
                14..17 => Some(Input::Swerve),
                17 => Some(Input::Stow(
                    api.number(0..3).to_string(),
                    Some(api.number(0..3).into()).filter(|it| *it > 0),
                )),
                18 => Some(Input::Deal(Deal::Delve(1))),
                0 => Some(Input::Teleport(place)),
                1 => Some(Input::Portal(place)),
                2..6 => Some(Input::Paint(api.number(2..1000).cast_unsigned())),
                6..12 => {
                    Some(Input::Walk(DVec3::new(api.number(-8..9).into(), 0.0, api.number(-8..9).into())))
                }
                _ => None,
            };
            input.iter().try_for_each(|input| player.send(input).map(drop))?;
            *count += 1;
            player.send(&Input::Count(*count))?;
            player.send(&Input::Deal(Deal::Say(*count)))?;
        }
        let listen = async {
            loop {
                match player.next().await? {
                    Event::Refused(number, why) => return Ok(format!("input {number} was refused: {why}")),
                    Event::Published { json, .. } if let Err(why) = heard.check(&json) => {
                        return Ok(why.to_string());
                    }
                    _ => continue,
                }
            }
        };
        match cluster.env.timeout(Duration::from_millis(150), listen).await {
            Some(Ok(refusal)) => return Ok(Err(anyhow::anyhow!(refusal))),
            Some(Err(error)) => return Err(error),
            None => {}
        }
    }
    Ok(Ok(()))
}
