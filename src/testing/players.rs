//! Players in a test's world. Each has a real client, which reads on while the world ticks.

use std::collections::BTreeMap;

use marchland_node::game::{Error, Game, Result};
use marchland_shared::{
    model::EntityId,
    player::{Event, Join, PlayError, Player},
};
use tokio::sync::{mpsc, oneshot};

use super::TestWorld;

/// An input, or else a logout.
type Errand = (Option<serde_json::Value>, oneshot::Sender<Result>);

#[derive(Default)]
pub struct Players(BTreeMap<EntityId, mpsc::Sender<Errand>>);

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
        self.players.0.insert(id, errands);
        env.spawn(attend(player, waiting));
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

    fn run_errand(&self, player: EntityId, input: Option<serde_json::Value>) -> Result {
        let (reply, answer) = oneshot::channel();
        self.players.0.get(&player).map(|errands| errands.try_send((input, reply)));
        self.wait(answer).map_err(|_| refusal(format!("{player} is not playing")))?
    }
}

async fn attend(mut player: Player, mut errands: mpsc::Receiver<Errand>) {
    let why = loop {
        let errand = tokio::select! {
            biased;
            errand = errands.recv() => errand,
            event = player.next() => match event {
                Ok(_) => continue,
                Err(why) => break why,
            },
        };
        let Some((input, reply)) = errand else { return };
        let Some(input) = input else { return drop(reply.send(player.log_out().await.map_err(refusal))) };
        match apply(&mut player, &input).await {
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

async fn apply(player: &mut Player, input: &serde_json::Value) -> Result<Result, PlayError> {
    let mut verdict = player.send(input).map(drop).map_err(refusal);
    while player.pending() > 0 {
        if let Event::Refused(_, why) = player.next().await? {
            verdict = Err(Error::refuse(why));
        }
    }
    Ok(verdict)
}
