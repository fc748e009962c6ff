//! Entities that send each other numbered letters by message, task, job, location and bounce, while they
//! ride each other and take portals. Each number must come once by each way. Needs the proving ground.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use marchland::Location;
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

    pub fn first(&self) -> &str {
        &self.0[0]
    }

    /// Has each take the same portal, so that there is certainly an exit and a rock to be doubled.
    pub async fn visit_the_nether(&self, api: &Api) -> Result<()> {
        for id in &self.0 {
            api.send(To::EntityId(id.clone()), Msg::Portal(Location::new("nether", 0.0, 64.0, 0.0))).await?;
        }
        Ok(())
    }

    pub async fn finish(&self, api: &Api) -> Result<()> {
        for id in &self.0 {
            api.send(To::EntityId(id.clone()), Msg::Stop).await?;
        }
        // Twice, so that a copy that comes after the last letter shows too.
        for _ in 0..2 {
            api.eventually(|| self.all_arrived(api)).await?;
        }
        self.check_events(api).await?;
        self.check_uniques(api).await
    }

    /// Each pen pal's `wrote` events must be numbered from 1 up to the count that it has stored, and must come before
    /// the friend's `heard` for the same letter.
    async fn check_events(&self, api: &Api) -> Result<()> {
        let events = api.events(None, &["wrote", "heard"]).await?;
        let of = |kind: &'static str, id: &str| {
            let source = Some(v1::Recipient { kind: Some(v1::recipient::Kind::EntityId(id.into())) });
            let own = events.iter().filter(move |event| event.kind == kind && event.source == source);
            own.map(|event| {
                serde_json::from_str(&event.json).map(|(count, letter)| (count, letter, event.offset))
            })
            .collect::<Result<Vec<(i64, i64, u64)>, _>>()
        };
        for (id, friend) in self.0.iter().zip(self.0.iter().cycle().skip(1)) {
            let (wrote, heard) = (of("wrote", id)?, of("heard", friend)?);
            for (kind, id, events) in [("wrote", id, &wrote), ("heard", friend, &heard)] {
                let stored: i64 =
                    api.send(To::EntityId(id.clone()), Msg::Heard(kind.into())).await?.parse()?;
                let counts: Vec<_> = events.iter().map(|event| event.0).collect();
                ensure!(
                    stored > 0 && counts.iter().copied().eq(1..=stored),
                    "{id} {kind} {stored} times, but {counts:?}"
                );
            }
            let early =
                heard.iter().find(|heard| wrote.iter().any(|wrote| wrote.1 == heard.1 && wrote.2 > heard.2));
            ensure!(early.is_none(), "{friend} heard {early:?} before it was written");
        }
        Ok(())
    }

    async fn all_arrived(&self, api: &Api) -> Result<()> {
        let (mut expected, mut total) = (Vec::new(), 0);
        for (id, friend) in self.0.iter().zip(self.0.iter().cycle().skip(1)) {
            let entity = api.entity(id).await?;
            let sent = int(&entity, "sent");
            ensure!(sent > 0, "pen pal {id} never wrote");
            let (sum, friend) = (sent * (sent + 1) / 2, To::EntityId(friend.clone()));
            expected.extend(["direct", "timer", "place", "job"].map(|way| (friend.clone(), way, sum)));
            expected.extend(
                entity.attributes.contains_key("novel").then(|| (friend, "novel", int(&entity, "novel"))),
            );
            expected.push((To::EntityId(id.clone()), "bounce", sum));
            total += sum;
        }
        expected.push((To::Global(true), "global", total));
        for (to, way, sum) in expected {
            let heard = api.send(to.clone(), Msg::Heard(way.into())).await?;
            ensure!(heard == sum.to_string(), "{to:?} heard {heard} by {way}, and {sum} was sent");
        }
        Ok(())
    }

    async fn check_uniques(&self, api: &Api) -> Result<()> {
        for class in ["gate", "rock"] {
            let all = api.entities(class).await?;
            ensure!(!all.is_empty(), "there is no {class}");
            let places: BTreeSet<_> =
                all.values().map(|it| format!("{:?}", it.location).replace("-0.0", "0.0")).collect();
            ensure!(places.len() == all.len(), "a {class} was made twice: {all:?}");
        }
        Ok(())
    }
}
