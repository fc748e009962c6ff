//! Players in a test's world. Each has a real client, which reads on while the world ticks.

use std::{collections::BTreeMap, sync::Arc};

use marchland_node::game::{Error, Game, Result};
use marchland_shared::{
    model::EntityId,
    player::{Event, Join, PlayError, Player},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};

use super::TestWorld;

/// An input, or else a logout.
type Errand = (Option<serde_json::Value>, oneshot::Sender<Result>);

#[derive(Default)]
pub struct Players(BTreeMap<EntityId, (mpsc::Sender<Errand>, Notices)>);

/// What a player has been told since the test last asked.
type Notices = Arc<Mutex<Vec<String>>>;

fn keep_notice(notices: &Notices, event: Event) {
    if let Event::Notice(json) | Event::Published { json, .. } = event {
        notices.lock().push(json);
    }
}

fn refusal(error: impl ToString) -> Error {
    Error::refuse(error.to_string())
}

/// Players.
impl<G: Game> TestWorld<G> {
    /// Logs in from loopback, with the character that has the account's name.
    pub fn join(&mut self, account: &str, secret: &str) -> Result<EntityId> {
        let (env, (errands, waiting)) = (&self.cluster.env, mpsc::channel(1));
        let join = Join::new("gateway:1", account).secret(secret).view_distance(2);
        let player = self.wait(join.enter_over(env.clone(), self.cluster.wires.clone())).map_err(refusal)?;
        let id = player.id();
        let notices = Notices::default();
        self.players.0.insert(id, (errands, notices.clone()));
        env.spawn(attend(player, waiting, notices));
        Ok(id)
    }

    /// Returns once it is applied. The error is the game's refusal, or why the player is no longer there.
    pub fn input(&mut self, player: EntityId, input: G::Input) -> Result {
        self.run_errand(player, Some(serde_json::to_value(input).map_err(refusal)?))
    }

    /// Returns once the character is offline.
    pub fn log_out(&mut self, player: EntityId) -> Result {
        self.run_errand(player, None)
    }

    /// Ends a player's connection without a logout.
    pub fn disconnect(&mut self, player: EntityId) {
        self.players.0.remove(&player);
    }

    /// Takes what a player has been told, on topics too, in order. What a hook has just sent needs a few ticks to get there.
    pub fn notices<T: DeserializeOwned>(&mut self, player: EntityId) -> Vec<T> {
        let (_, notices) = self.players.0.get(&player).unwrap_or_else(|| panic!("{player} has not joined"));
        let read = |json: String| {
            serde_json::from_str(&json).unwrap_or_else(|error| panic!("{json} is of another type: {error}"))
        };
        std::mem::take(&mut *notices.lock()).into_iter().map(read).collect()
    }

    fn run_errand(&self, player: EntityId, input: Option<serde_json::Value>) -> Result {
        let (reply, answer) = oneshot::channel();
        self.players.0.get(&player).map(|(errands, _)| errands.try_send((input, reply)));
        self.wait(answer).map_err(|_| refusal(format!("{player} is not playing")))?
    }
}

async fn attend(mut player: Player, mut errands: mpsc::Receiver<Errand>, notices: Notices) {
    let why = loop {
        let errand = tokio::select! {
            biased;
            errand = errands.recv() => errand,
            event = player.next() => match event {
                Ok(event) => {
                    keep_notice(&notices, event);
                    continue;
                }
                Err(why) => break why,
            },
        };
        let Some((input, reply)) = errand else { return };
        let Some(input) = input else { return drop(reply.send(player.log_out().await.map_err(refusal))) };
        match apply(&mut player, &input, &notices).await {
            Ok(verdict) => drop(reply.send(verdict)),
            Err(why) => {
                let _ = reply.send(Err(refusal(&why)));
                break why;
            }
        }
    };
    while let Some((_, reply)) = errands.recv().await {
        let _ = reply.send(Err(refusal(&why)));
    }
}

async fn apply(
    player: &mut Player,
    input: &serde_json::Value,
    notices: &Notices,
) -> Result<Result, PlayError> {
    let mut verdict = player.send(input).map(drop).map_err(refusal);
    while player.pending() > 0 {
        match player.next().await? {
            Event::Refused(_, why) => verdict = Err(Error::refuse(why)),
            event => keep_notice(notices, event),
        }
    }
    Ok(verdict)
}
