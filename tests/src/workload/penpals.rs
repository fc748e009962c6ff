//! Entities that send each other numbered letters by message, task, job, location and bounce, while they
//! ride each other and take portals. Each number must come once by each way. Needs the proving ground.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use marchland_proto::v1::{self, send_message_request::To};

use crate::{
    api::Api,
    ground::Msg,
    requests::{at, int, spawn},
};

pub struct Penpals(Vec<String>);

impl Penpals {
    pub async fn begin(api: &Api, count: i32) -> Result<Self> {
        let mut ids = Vec::new();
        for n in 0..count {
            ids.push(
                api.spawn(v1::SpawnEntityRequest { load_radius: 1, ..spawn("penpal", at(n * 160, 0)) })
                    .await?
                    .id,
            );
        }
        for (id, friend) in ids.iter().zip(ids.iter().cycle().skip(1)) {
            api.send(To::EntityId(id.clone()), Msg::Begin(friend.parse()?)).await?;
        }
        Ok(Self(ids))
    }

    pub async fn finish(&self, api: &Api) -> Result<()> {
        let mut sums = Vec::new();
        for id in &self.0 {
            api.send(To::EntityId(id.clone()), Msg::Stop).await?;
            let sent = int(&api.entity(id).await?, "sent");
            ensure!(sent > 0, "pen pal {id} never wrote");
            sums.push(sent * (sent + 1) / 2);
        }
        let mut expected = vec![(To::Global(true), "global", sums.iter().sum())];
        for ((id, friend), sum) in self.0.iter().zip(self.0.iter().cycle().skip(1)).zip(sums) {
            expected.extend(
                ["direct", "timer", "place", "job"].map(|way| (To::EntityId(friend.clone()), way, sum)),
            );
            expected.push((To::EntityId(id.clone()), "bounce", sum));
        }
        // Twice, so that a copy that comes after the last letter shows too.
        for (to, way, sum) in expected.iter().chain(&expected) {
            let arrived = || async {
                let heard = api.send(to.clone(), Msg::Heard((*way).into())).await?;
                ensure!(heard == sum.to_string(), "{to:?} heard {heard} by {way}, and {sum} was sent");
                Ok(())
            };
            api.eventually(arrived).await?;
        }
        for class in ["gate", "rock"] {
            let all = api.entities(class).await?;
            let places: BTreeSet<_> =
                all.values().map(|it| format!("{:?}", it.location).replace("-0.0", "0.0")).collect();
            ensure!(places.len() == all.len(), "a {class} was made twice: {all:?}");
        }
        Ok(())
    }
}
