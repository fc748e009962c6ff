//! What goes on in a cluster that a backup was restored into.

use futures::TryStreamExt;
use marchland_proto::v1::watch_regions_response::Event;

use super::*;

#[test]
fn jobs_resume_on_cold_land_and_a_watcher_of_the_old_cluster_gets_a_snapshot() -> Result<()> {
    let mut saved = None;
    sim::script(0, Shape::default(), async |cluster| {
        let api = &cluster.api;
        let sleeper = api.spawn(spawn("penpal", at(9000, 0))).await?;
        tell(cluster, &sleeper, Msg::Job(20, word("done").into())).await?;
        let parts: Vec<_> = api.create_backup(Default::default()).await?.try_collect().await?;
        saved = Some((sleeper, parts, api.list_regions(Default::default()).await?.revision));
        Ok(())
    })?;
    let (sleeper, parts, revision) = saved.context("no backup")?;
    let script = async |cluster: &Arc<Cluster>| {
        let api = &cluster.api;
        for v1::CreateBackupResponse { part, .. } in parts {
            api.restore_backup(v1::RestoreBackupRequest { part, request_id: api.id() }).await?;
        }
        cluster.env.sleep(SECOND * 30).await;
        assert_eq!(words(cluster, &sleeper).await?, "done");

        for n in 0..20 {
            api.load(n * 100, 900).await?;
        }
        // A cluster that the first release founded counts from 1.
        for after_revision in [revision, 5] {
            let mut events =
                api.watch_regions(v1::WatchRegionsRequest { after_revision, ..Default::default() }).await?;
            let first = events.message().await?.and_then(|it| it.event);
            assert!(matches!(&first, Some(Event::Snapshot(page)) if page.first), "{first:?}");
        }
        Ok(())
    };
    sim::script(1, Shape::default(), script).map(drop)
}
