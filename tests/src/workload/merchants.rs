//! Merchants that pay each other through markets, which are things with tables, and leave instances behind them. No coin
//! may be made or lost. Needs the proving ground.

use anyhow::{Result, ensure};
use marchland_proto::v1::{self, send_message_request::To};

use crate::{
    api::Api,
    ground::Msg,
    market::{Bid, Deal, MARKETS},
    requests::{at, int, spawn},
};

pub struct Merchants(Vec<String>);

impl Merchants {
    pub async fn begin(api: &Api, count: i32) -> Result<Self> {
        let mut ids = Vec::new();
        for n in 0..count {
            let request = v1::SpawnEntityRequest { load_radius: 1, ..spawn("merchant", at(n * 160, 0)) };
            ids.push(api.spawn(request).await?.id);
        }
        for (id, other) in ids.iter().zip(ids.iter().cycle().skip(1)) {
            api.send(To::EntityId(id.clone()), Msg::Deal(Deal::Trade(Some(other.parse()?)))).await?;
        }
        Ok(Self(ids))
    }

    /// Call once no player is online.
    pub async fn finish(&self, api: &Api) -> Result<()> {
        for id in &self.0 {
            api.send(To::EntityId(id.clone()), Msg::Deal(Deal::Trade(None))).await?;
        }
        api.eventually(|| self.check_coin(api)).await?;
        api.eventually(|| async {
            let (instances, shades) =
                (api.list_instances(Default::default()).await?, api.entities("shade").await?);
            ensure!(
                instances.instances.is_empty() && shades.is_empty(),
                "left over: {instances:?} {shades:?}"
            );
            Ok(())
        })
        .await
    }

    async fn check_coin(&self, api: &Api) -> Result<()> {
        let (mut total, mut rows) = (0, 0);
        for id in &self.0 {
            total += int(&api.entity(id).await?, "coin");
        }
        let markets = api.entities("market").await?;
        ensure!(!markets.is_empty(), "no market was made");
        for market in markets.values() {
            ensure!(MARKETS.contains(&&*market.thing_name), "{market:?}");
            let (mut by_key, by_coin) =
                (bids(api, &market.thing_name, "").await?, bids(api, &market.thing_name, "by_coin").await?);
            ensure!(by_key.is_sorted_by_key(|bid| (bid.from, bid.number)), "{by_key:?}");
            by_key.sort_by_key(|bid| bid.coin);
            ensure!(by_key == by_coin, "the index has {by_coin:?}, and the table {by_key:?}");
            let held: i64 = by_coin.iter().map(|bid| bid.coin).sum();
            ensure!(held == int(market, "coin"), "the bids hold {held} of {market:?}");
            (total, rows) = (total + held, rows + by_coin.len() as u64);
        }
        ensure!(total == 0, "{total} coin has been made");
        let report = api.audit().await?;
        ensure!((report.things, report.table_rows) == (markets.len() as u64, rows), "{report:?}");
        Ok(())
    }
}

async fn bids(api: &Api, market: &str, index: &str) -> Result<Vec<Bid>> {
    let thing = Some(v1::Thing { class_name: "market".into(), name: market.into() });
    let mut request = v1::ListRowsRequest {
        thing,
        table: "bids".into(),
        index: index.into(),
        page_size: 7,
        ..Default::default()
    };
    let mut bids = Vec::new();
    loop {
        let page = api.list_rows(request.clone()).await?;
        bids.extend(
            page.rows_json.iter().map(|json| serde_json::from_str(json)).collect::<Result<Vec<Bid>, _>>()?,
        );
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return Ok(bids);
        }
    }
}
