//! Finalizing an upgrade, once every process runs the newest version.
//!
//! Each process is asked for its version. Versions are not kept in the log, because a replica of the first
//! release would drop that field.

use marchland_shared::{
    model::{ClusterVersion, Reason, Refusal},
    protocol::{
        Description,
        directory::{Command, Finalize, Reply},
    },
};

use super::{Groups, Processes};
use crate::store::Store;

pub struct Upgrader {
    groups: Groups,
    processes: Processes,
    store: Store,
}

impl Upgrader {
    pub fn new(groups: Groups, processes: Processes, store: Store) -> Self {
        Self { groups, processes, store }
    }

    /// Raises the cluster's version, once every process can speak it. The caller sets the deadline.
    pub async fn finalize(&self) -> Result<(), Refusal> {
        let Self { groups, processes, .. } = self;
        loop {
            groups.retry(|| groups.directory.catch_up()).await?;
            groups.retry(|| groups.store.catch_up()).await?;
            let roster = groups.mirror.read().roster.clone();
            let (coordinators, nodes) =
                tokio::join!(processes.describe_coordinators(), processes.describe_nodes(&roster));
            let game = roster.manifest.as_ref().map(|manifest| manifest.version);
            for id in processes.coordinators().keys() {
                check(&format!("coordinator {id}"), coordinators.get(id), None)?;
            }
            for (id, node) in &roster.nodes {
                check(&format!("node {}", node.who.name), nodes.get(id), game)?;
            }
            let finalize =
                Finalize { version: ClusterVersion::NEWEST, game, nodes: nodes.into_keys().collect() };
            let command = Command::Finalize(finalize);
            if groups.retry(|| groups.directory.propose(&command)).await? == Reply::Done {
                return self.await_census().await;
            }
        }
    }

    /// Returns once the store has followed the directory to its version. The caller sets the deadline.
    pub async fn await_census(&self) -> Result<(), Refusal> {
        let (groups, mut backoff) = (&self.groups, self.groups.env.backoff());
        while groups.retry(|| self.store.counters()).await?.is_none() {
            backoff.pause().await;
        }
        Ok(())
    }
}

fn check(process: &str, found: Option<&Description>, game: Option<u32>) -> Result<(), Refusal> {
    let why = match (found, game) {
        (None, _) => "does not answer".into(),
        (Some(found), _) if found.speaks < ClusterVersion::NEWEST => {
            format!("still runs Marchland {}", found.release)
        }
        (Some(Description { game: Some(its), .. }), Some(newest)) if *its != newest => {
            format!("runs version {its} of the game, and the newest that has joined is {newest}")
        }
        _ => return Ok(()),
    };
    Err(Reason::UpgradeIncomplete.because(format!("cannot finalize: {process} {why}")))
}
