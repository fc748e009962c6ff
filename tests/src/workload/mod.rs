//! Callers that use a cluster hard, and know at every moment what it may answer.

mod census;
mod keeper;
mod listener;
mod merchants;
mod owners;
mod penpals;
mod stirrer;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use marchland_proto::v1;
use tokio_util::sync::CancellationToken;

use self::{census::Census, keeper::Keeper, owners::History};
pub use self::{merchants::Merchants, owners::Map, penpals::Penpals, stirrer::stir};
use crate::api::Api;

#[derive(Clone, Copy)]
pub struct Mix {
    /// Entities that the game itself moves and changes.
    pub traders: usize,
    /// Callers that each look after a few entities of their own.
    pub keepers: usize,
    /// The longest that a keeper rests between calls, in milliseconds.
    pub rest: i32,
    /// In blocks.
    pub section: i32,
}

pub struct Workload {
    api: Api,
    mix: Mix,
    census: Census,
}

impl Workload {
    pub async fn prepare(api: Api, mix: Mix) -> Result<Self> {
        Ok(Self { census: Census::found(&api, mix).await?, api, mix })
    }

    /// Runs until `trouble` has ended and then until the cluster has settled, and fails at the
    /// first answer that breaks a guarantee.
    pub async fn endure(&self, trouble: impl Future<Output = Result<()>>) -> Result<()> {
        let (api, over, history) = (&self.api, CancellationToken::new(), History::default());
        let keepers = (0..self.mix.keepers).map(|_| Keeper::new(api.clone(), self.mix).run(&over));
        let trouble = async {
            trouble.await?;
            over.cancel();
            Ok(())
        };
        let ((), kept, ..) = tokio::try_join!(
            trouble,
            try_join_all(keepers),
            self.census.run(api, &over),
            stir(api, self.mix.section, &over),
            listener::listen(api, &over),
            history.run(api, self.mix.section, &over),
        )?;
        history.check()?;
        self.census.check(api).await?;
        let mut found = api.entities("marker").await?;
        found.extend(api.entities("cart").await?);
        for (id, expected) in kept.into_iter().flatten() {
            let found = found.remove(&id).map(crate::requests::essence);
            ensure!(found.as_ref() == Some(&expected), "acknowledged {expected:?}, and found {found:?}");
        }
        ensure!(found.is_empty(), "deleted entities are back: {found:?}");
        Ok(())
    }

    /// Deletes everything, after which no region and no handoff may be left.
    pub async fn clear(&self) -> Result<()> {
        let api = &self.api;
        api.eventually(|| async {
            // A trader may be in transit just then, and a chunk may still be about to spawn something.
            for id in api.entities("").await?.keys() {
                api.delete(id).await?;
            }
            let (regions, handoffs) =
                (api.regions().await?, api.list_handoffs(v1::ListHandoffsRequest::default()).await?);
            ensure!(
                regions.is_empty() && handoffs.handoffs.is_empty(),
                "left over: {regions:?} {handoffs:?}"
            );
            Ok(())
        })
        .await?;
        let report = api.audit().await?;
        ensure!(
            (report.entities, report.tickets, report.table_rows, report.problem_count) == (0, 0, 0, 0),
            "left over: {report:?}"
        );
        Ok(())
    }
}
