//! `UpdateEntity`'s additions: none is lost, none is made twice, and none takes a number below its floor.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::try_join_all;
use marchland::Value;
use marchland_proto::v1;
use marchland_tests::{
    ground::{Input, Msg},
    requests::{add, addition, at, attribute, int, update},
};
use tonic::{Code, Status};

use super::{MILLISECOND, SECOND, each, live, tell};

fn map(entries: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect::<BTreeMap<_, _>>().into()
}

fn is_below_floor<T>(answer: &Result<T, Status>) -> bool {
    answer.as_ref().is_err_and(|it| it.code() == Code::FailedPrecondition && it.message().contains("floor"))
}

#[test]
fn additions_come_after_the_patch_and_in_order_and_a_missing_number_is_zero() -> Result<()> {
    each(0..1, async |cluster, _| {
        let cart = live(cluster, "cart", 16, "a").await?;
        let additions = vec![
            addition(&["gold"], 5, None),
            addition(&["gold"], -15, Some(0)),
            addition(&["inventory", "oak.log"], 3, None),
            addition(&["inventory", "flasks", "oil"], 0.75, None),
            addition(&["inventory", "flasks", "oil"], -0.5, Some(0.25)),
        ];
        let request = v1::UpdateEntityRequest { additions, ..update(&cart.id, "gold", 10) };
        cluster.api.update_entity(request).await?;

        let after = cluster.api.entity(&cart.id).await?;
        let inventory = map([("oak.log", 3.into()), ("flasks", map([("oil", 0.25.into())]))]);
        assert_eq!((int(&after, "gold"), after.version), (0, cart.version + 1));
        assert_eq!(after.attributes["inventory"], attribute("inventory", inventory)["inventory"]);
        Ok(())
    })
}

#[test]
fn racing_debits_of_a_busy_entity_spend_exactly_what_it_has_through_teleports_and_a_crash() -> Result<()> {
    each(0..6, async |cluster, seed| {
        let (api, cart) = (&cluster.api, live(cluster, "cart", 16, "a").await?);
        let other = live(cluster, "cart", 9000, "b").await?;
        api.set(&cart.id, "gold", 100).await?;
        let debit = async |_| {
            api.pause(2000).await;
            let additions = [addition(&["gold"], -3, Some(0)), addition(&["inventory", "pies"], 1, None)];
            let request = v1::UpdateEntityRequest { request_id: api.id(), ..add(&cart.id, additions) };
            let send = || {
                api.eventually(|| async {
                    match api.update_entity(request.clone()).await {
                        Err(status) if status.message().contains("in transit") => Err(status.into()),
                        answer => Ok(answer),
                    }
                })
            };
            let (first, copy) = tokio::try_join!(send(), send())?;
            assert!(first.is_ok() && copy.is_ok() || is_below_floor(&first) && is_below_floor(&copy));
            anyhow::Ok(first.is_ok())
        };
        let bustle = async {
            for x in [9000, 16, 9000] {
                tell(cluster, &cart, Msg::Do(Input::Stow("stones".into(), Some(x.into())))).await?;
                api.teleport(&cart.id, at(x, 16)).await?;
                api.pause(600).await;
            }
            anyhow::Ok(())
        };
        let crash = async {
            cluster.env.sleep(300 * seed as u32 * MILLISECOND).await;
            cluster.kill(if seed.is_multiple_of(2) { &cart.node } else { &other.node }, SECOND);
        };
        let (paid, bustled, ()) = tokio::join!(try_join_all((0..50).map(debit)), bustle, crash);
        bustled?;

        let after = api.entity(&cart.id).await?;
        let inventory = map([("pies", 33.into()), ("stones", 9000.into())]);
        assert_eq!((paid?.into_iter().filter(|paid| *paid).count(), int(&after, "gold")), (33, 1));
        assert_eq!(after.attributes["inventory"], attribute("inventory", inventory)["inventory"]);
        Ok(())
    })
}

#[test]
fn a_refused_debit_stays_refused_once_the_gold_is_there() -> Result<()> {
    each(0..1, async |cluster, _| {
        let (api, cart) = (&cluster.api, live(cluster, "cart", 16, "a").await?);
        let debit = add(&cart.id, [addition(&["gold"], -5, Some(0))]);
        let debit = v1::UpdateEntityRequest { request_id: api.id(), ..debit };
        assert!(is_below_floor(&api.update_entity(debit.clone()).await));
        cluster.kill("a", SECOND);
        api.set(&cart.id, "gold", 5).await?;
        assert!(is_below_floor(&api.update_entity(debit.clone()).await));
        assert_eq!(int(&api.entity(&cart.id).await?, "gold"), 5);

        api.update_entity(v1::UpdateEntityRequest { request_id: api.id(), ..debit }).await?;
        assert_eq!(int(&api.entity(&cart.id).await?, "gold"), 0);
        Ok(())
    })
}
