//! Events, as a backend gets them.

use anyhow::ensure;
use marchland_coordinator::Retention;
use marchland_proto::v1::watch_events_request::Start;
use marchland_tests::{ground::Input, requests::reason};

use super::*;

fn emit(kind: &str, text: &str) -> Msg {
    Msg::Do(Input::Emit(kind.into(), text.into()))
}

fn values(events: &[v1::Event]) -> Vec<&str> {
    events.iter().map(|event| event.json.trim_matches('"')).collect()
}

#[test]
fn a_watcher_gets_its_kinds_in_order_and_its_offset_moves_past_the_others() -> Result<()> {
    on_both_stores(Shape::default(), async |cluster| {
        let (api, pal) = (&cluster.api, live(cluster, "penpal", 16, "a").await?);
        tell(cluster, &pal, emit("sale", "early")).await?;
        let request =
            v1::WatchEventsRequest { start: Some(Start::FromNow(true)), kinds: vec!["sale".into()] };
        let mut stream = api.watch_events(request).await?;
        let mut next = async || {
            cluster
                .env
                .timeout(SECOND / 4, stream.message())
                .await
                .context("none in time")??
                .context("it ended")
        };
        let first = next().await?;
        ensure!(first.events.is_empty() && first.caught_up);
        tell(cluster, &pal, emit("login", "other")).await?;
        let passed = next().await?;
        ensure!(passed.events.is_empty() && passed.offset == first.offset + 1);

        // Nobody waits for a task's commit, and yet its event does not wait for the usual one.
        pass(cluster, &pal, &pal.id, vec![(2, emit("sale", "one")), (2, emit("sale", "two"))]).await?;
        let sold = next().await?;
        ensure!(values(&sold.events) == ["one", "two"] && sold.offset == first.offset + 3, "{sold:?}");
        let source = sold.events[0].source.clone().and_then(|it| it.kind);
        ensure!(source == Some(v1::recipient::Kind::EntityId(pal.id.clone())));
        ensure!(values(&api.events(None, &["login", "none"]).await?) == ["other"]);
        Ok(())
    })
}

#[test]
fn an_event_is_never_heard_if_a_crash_or_a_panic_undoes_its_hook() -> Result<()> {
    on_both_stores(Shape::default(), async |cluster| {
        let (api, pal) = (&cluster.api, live(cluster, "penpal", 16, "a").await?);
        ensure!(tell(cluster, &pal, Msg::Do(Input::EmitAndPanic)).await.is_err());
        pass(cluster, &pal, &pal.id, vec![(10, emit("sale", "once"))]).await?;
        let cut = cluster
            .net
            .cut(|it| it.from == "a" && it.method == Some(marchland_shared::protocol::Method::Store));
        cluster.env.sleep(SECOND).await;
        ensure!(api.events(None, &[]).await?.is_empty());
        cluster.kill("a", FOR_GOOD);
        drop(cut);
        cluster.env.sleep(SECOND * 9).await;
        ensure!(values(&api.events(None, &[]).await?) == ["once"]);
        Ok(())
    })
}

#[test]
fn events_past_their_age_or_size_are_forgotten_and_an_offset_before_them_is_refused() -> Result<()> {
    let by_age = Retention { age: SECOND * 30, ..Retention::DEFAULT };
    [by_age, Retention { bytes: 100, ..Retention::DEFAULT }].into_iter().try_for_each(|event_retention| {
        on_both_stores(Shape { event_retention, ..Shape::default() }, async |cluster| {
            let (api, pal) = (&cluster.api, live(cluster, "penpal", 16, "a").await?);
            tell(cluster, &pal, emit("sale", "first")).await?;
            let first = api.events(None, &[]).await?[0].offset;
            tell(cluster, &pal, emit("sale", "second")).await?;
            cluster.env.sleep(SECOND * 25).await;
            tell(cluster, &pal, emit("sale", "third")).await?;
            cluster.env.sleep(SECOND * 20).await;
            ensure!(values(&api.events(None, &[]).await?) == ["third"]);
            ensure!(values(&api.events(Some(first + 1), &[]).await?) == ["third"]);
            for (after, expected) in [(first, "OFFSET_TOO_OLD"), (first + 3, "OFFSET_UNKNOWN")] {
                let request =
                    v1::WatchEventsRequest { start: Some(Start::AfterOffset(after)), kinds: Vec::new() };
                let refusal = api.watch_events(request).await.err().context("it was followed")?;
                ensure!(
                    (refusal.code(), &*reason(&refusal)) == (tonic::Code::OutOfRange, expected),
                    "{refusal}"
                );
            }
            Ok(())
        })
    })
}

#[test]
fn a_wrong_kind_a_large_value_and_one_watcher_too_many_are_refused() -> Result<()> {
    each(0..1, async |cluster, _| {
        let (api, pal) = (cluster.api.at(0), live(cluster, "penpal", 16, "a").await?);
        let (most, long) = ("x".repeat((64 << 10) - 2), "k".repeat(65));
        tell(cluster, &pal, emit(&long[1..], &most)).await?;
        for (kind, text, cause) in
            [("", "", "kind"), ("a b", "", "kind"), (&long, "", "kind"), ("a", &format!("{most}x"), "64 KiB")]
        {
            let refusal = tell(cluster, &pal, emit(kind, text)).await.err().context("it was emitted")?;
            ensure!(refusal.to_string().contains(cause), "{refusal}");
        }
        for (kinds, expected) in [(vec!["a,b".into()], "MALFORMED"), (vec!["a".into(); 101], "OVER_LIMIT")] {
            let refusal = api.watch_events(v1::WatchEventsRequest { start: None, kinds }).await.err();
            ensure!(reason(&refusal.context("it was watched")?) == expected);
        }
        let _watchers =
            futures::future::try_join_all((0..64).map(|_| api.watch_events(Default::default()))).await?;
        let refusal = api.watch_events(Default::default()).await.err();
        ensure!(reason(&refusal.context("it was watched")?) == "OVERLOADED");
        Ok(())
    })
}
