//! A client that says just what it is told to.

use anyhow::{Result, bail};
use futures::StreamExt;
use marchland_proto::play::{
    self, CloseReason, PlayRequest, play_request::Kind as Say, play_response::Kind as Heard,
};
use marchland_shared::player::{Dial, Responses};
use marchland_tests::{ground::Input, sim::Cluster};
use tokio::sync::mpsc;

pub struct Raw(mpsc::Sender<PlayRequest>, Responses);

impl Raw {
    pub fn open(cluster: &Cluster, says: impl IntoIterator<Item = Say>) -> Self {
        Self::at(cluster, "a", says)
    }

    pub fn at(cluster: &Cluster, node: &str, says: impl IntoIterator<Item = Say>) -> Self {
        let (requests, queue) = mpsc::channel(4096);
        let raw =
            Self(requests, cluster.net.dial(&format!("{node}:7400").parse().expect("an address"), queue));
        says.into_iter().for_each(|kind| raw.say(kind));
        raw
    }

    pub fn say(&self, kind: Say) {
        let _ = self.0.try_send(PlayRequest { kind: Some(kind) });
    }

    pub async fn find<T>(&mut self, mut wanted: impl FnMut(Heard) -> Option<T>) -> Result<T> {
        while let Some(Ok(response)) = self.1.next().await {
            if let Some(found) = response.kind.and_then(&mut wanted) {
                return Ok(found);
            }
        }
        bail!("the connection ended")
    }

    pub async fn closed(&mut self) -> Result<CloseReason> {
        self.find(|heard| if let Heard::Closed(closed) = heard { Some(closed.reason()) } else { None }).await
    }

    pub async fn joined(&mut self) -> Result<play::Joined> {
        self.find(|heard| if let Heard::Joined(joined) = heard { Some(joined) } else { None }).await
    }
}

pub fn hello(version: u32) -> Say {
    Say::Hello(play::Hello { version })
}

pub fn login(account: &str, secret: &str) -> Say {
    Say::Login(play::Login { account: account.into(), secret: secret.into() })
}

pub fn choose(name: &str, view_distance: u32) -> Say {
    Say::Choose(play::Choose { name: name.into(), create: true, view_distance })
}

pub fn input(sequence: u64, input: &Input) -> Say {
    Say::Input(play::Input { sequence, json: serde_json::to_string(input).expect("JSON") })
}
