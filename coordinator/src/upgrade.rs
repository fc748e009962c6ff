//! Finding out what each process runs, and finalizing an upgrade once all run the newest.
//!
//! Processes are asked, and their versions never logged: a replica of the first release would drop them.

use std::{collections::BTreeMap, time::Duration};

use futures::future::join_all;
use marchland_shared::{
    atlas::Roster,
    model::{ClusterVersion, CoordinatorId, NodeId, Reason, Refusal},
    net::Address,
    protocol::{
        Describe, Description, Fault,
        directory::{Command, Finalize, Reply},
    },
};

use crate::{parts::Parts, store::Books};

const DESCRIBE_LIMIT: Duration = Duration::from_secs(1);

impl Parts {
    /// Those that answer.
    async fn describe<K: Ord>(&self, processes: Vec<(K, Address)>) -> BTreeMap<K, Description> {
        let ask = |(key, address): (K, Address)| async move {
            match self.peers.call(&address, &Describe, DESCRIBE_LIMIT).await {
                Ok((description, _)) => Some((key, description)),
                Err(Fault::NotUnderstood(_)) => Some((key, Description::of_the_first_release())),
                Err(_) => None,
            }
        };
        join_all(processes.into_iter().map(ask)).await.into_iter().flatten().collect()
    }

    fn coordinators(&self) -> BTreeMap<CoordinatorId, Address> {
        let groups = [self.embedded.status().members.clone(), self.directory.status().members.clone()];
        groups
            .into_iter()
            .flat_map(|members| members.current)
            .map(|(id, member)| (id, member.address))
            .collect()
    }

    pub async fn describe_coordinators(&self) -> BTreeMap<CoordinatorId, Description> {
        let others = self.coordinators().into_iter().filter(|(id, _)| *id != self.id).collect();
        let mut described = self.describe(others).await;
        described.insert(self.id, Description::of_this_process(None));
        described
    }

    pub async fn describe_nodes(&self, roster: &Roster) -> BTreeMap<NodeId, Description> {
        self.describe(roster.nodes.iter().map(|(id, node)| (*id, node.who.address.clone())).collect()).await
    }

    /// The caller sets the deadline.
    pub async fn finalize(&self) -> Result<(), Refusal> {
        loop {
            self.insist(|| self.directory.catch_up()).await?;
            self.insist(|| self.embedded.catch_up()).await?;
            let roster = self.mirror.read().roster.clone();
            let (coordinators, nodes) =
                tokio::join!(self.describe_coordinators(), self.describe_nodes(&roster));
            let game = roster.manifest.as_ref().map(|manifest| manifest.version);
            for id in self.coordinators().keys() {
                check(&format!("coordinator {id}"), coordinators.get(id), None)?;
            }
            for (id, node) in &roster.nodes {
                check(&format!("node {}", node.who.name), nodes.get(id), game)?;
            }
            let finalize =
                Finalize { version: ClusterVersion::NEWEST, game, nodes: nodes.into_keys().collect() };
            let command = Command::Finalize(finalize);
            if self.insist(|| self.directory.propose(&command)).await? == Reply::Done {
                return self.await_books().await;
            }
        }
    }

    /// Returns once the store has followed the directory to its version. The caller sets the deadline.
    pub async fn await_books(&self) -> Result<(), Refusal> {
        let mut backoff = self.env.backoff();
        while self.insist(|| self.embedded.read(|view| Books::complete(view.rows))).await?.is_none() {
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
