//! Conservation: each trader exists once, and their gold adds up, at every cut.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use marchland_proto::v1;
use tokio_util::sync::CancellationToken;

use super::Mix;
use crate::{
    api::Api,
    requests::{at, attribute, spawn},
};

const PURSE: i64 = 100;

pub struct Census {
    /// The traders' ids, sorted.
    traders: Vec<String>,
}

impl Census {
    pub async fn found(api: &Api, mix: Mix) -> Result<Self> {
        let trader = |n: usize| v1::SpawnEntityRequest {
            attributes: attribute("gold", PURSE),
            load_radius: 1,
            ..spawn("trader", at((n % 3) as i32 * 5 * mix.section, 0))
        };
        let traders = try_join_all((0..mix.traders).map(|n| api.spawn(trader(n)))).await?;
        let mut traders: Vec<_> = traders.into_iter().map(|trader| trader.id).collect();
        traders.sort();
        Ok(Self { traders })
    }

    pub async fn run(&self, api: &Api, over: &CancellationToken) -> Result<()> {
        while !over.is_cancelled() {
            self.check(api).await?;
            api.pause(1000).await;
        }
        Ok(())
    }

    pub async fn check(&self, api: &Api) -> Result<()> {
        let (report, gold) = (api.audit().await?, PURSE * self.traders.len() as i64);
        ensure!(report.problem_count == 0, "the audit found {:?}", report.problems);
        ensure!(
            report.totals["gold"] == gold,
            "there was {gold} gold, and now there is {}",
            report.totals["gold"]
        );
        let found: Vec<_> = api.entities("trader").await?.into_keys().collect();
        ensure!(found == self.traders, "the traders were {:?}, and now are {found:?}", self.traders);
        Ok(())
    }
}
