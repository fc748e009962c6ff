//! `WatchRegions`. A watcher holds only its revision, so one that is slow costs no queue: when it
//! falls behind the mirror's history, it gets a snapshot.

use std::{sync::Arc, time::Duration};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use marchland_proto::v1::{self, WatchRegionsResponse, watch_regions_response::Event};
use marchland_shared::{
    atlas::{Change, Region, RegionEdit},
    mirror::Update,
    model::{Reason, Refusal, Revision},
    wire::Shared,
};
use tonic::Status;
use tracing::Span;

use super::{Api, call, ownership::PAGE_SECTIONS, present};

/// After this long with no change, the coordinator checks that it is not cut off from the others.
const QUIET: Duration = Duration::from_secs(2);

type Events = BoxStream<'static, WatchRegionsResponse>;

impl Api {
    pub(super) async fn watch(
        &self,
        request: v1::WatchRegionsRequest,
    ) -> Result<BoxStream<'static, Result<WatchRegionsResponse, Status>>, Refusal> {
        let slot = self.watchers.clone().try_acquire_owned().map_err(|_| {
            Reason::Overloaded.because(format!("this coordinator has {} watchers already", Self::WATCHERS))
        })?;
        self.catch_up().await?;
        // A revision that we have not reached is from another cluster, such as the one that a backup came from.
        let seen = Some(Revision(request.after_revision))
            .filter(|at| at.0 > 0 && *at <= self.services.mirror.read().revision);
        let edits = request.edits;
        let batches =
            stream::try_unfold((self.clone(), seen, Arc::new(slot)), move |(api, seen, slot)| async move {
                let (events, seen) = api
                    .after(seen, edits)
                    .await
                    .map_err(|refusal| call::status(refusal, &Span::none(), None))?;
                Ok::<_, Status>(Some((events.map(Ok), (api, Some(seen), slot))))
            });
        Ok(batches.try_flatten().boxed())
    }

    /// The next events, and the revision that they lead to.
    async fn after(&self, seen: Option<Revision>, edits: bool) -> Result<(Events, Revision), Refusal> {
        let (env, mirror) = (&self.services.env, &self.services.mirror);
        let Some(seen) = seen else { return Ok(snapshot(mirror.read().snapshot())) };
        let news = || {
            self.services
                .stopping
                .run_until_cancelled(mirror.wait(|atlas| (atlas.revision > seen).then_some(())))
        };
        loop {
            match env.timeout(QUIET, news()).await {
                Some(Some(())) => break,
                Some(None) => return Err(call::stopping()),
                None => self.catch_up().await?,
            }
        }
        Ok(match mirror.since_revision(seen) {
            Update::Snapshot(all) => snapshot(all),
            // A change is one message, and a snapshot has pages.
            Update::Changes(changes) if changes.iter().any(|it| weight(it, edits) > PAGE_SECTIONS) => {
                snapshot(mirror.read().snapshot())
            }
            Update::Changes(changes) => {
                let last = changes.last().map_or(seen, |change| change.revision);
                (stream::iter(changes.into_iter().filter_map(move |it| change(&it, edits))).boxed(), last)
            }
        })
    }
}

/// The regions that a watcher gets whole, and those that it gets as edits.
fn forms(change: &Change, edits: bool) -> (Vec<&Shared<Region>>, &[RegionEdit]) {
    if edits {
        (change.new_regions().collect(), change.edits())
    } else {
        (change.upserted.iter().collect(), &[])
    }
}

fn weight(change: &Change, edits: bool) -> usize {
    let (whole, edited) = forms(change, edits);
    let sections = whole.iter().map(|it| it.sections.len()).chain(edited.iter().map(|it| it.sections.len()));
    change.removed.len() + sections.map(|sections| 32 + sections).sum::<usize>()
}

/// `None` for a change of nodes alone.
fn change(change: &Change, edits: bool) -> Option<WatchRegionsResponse> {
    let (whole, edited) = forms(change, edits);
    let event = Event::Change(v1::RegionChange {
        edited: edited.iter().map(present::region_edit).collect(),
        cause: present::cause(change.cause?).into(),
        upserted: whole.iter().map(|region| present::region(region, true)).collect(),
        removed: change.removed.iter().map(|id| id.0).collect(),
    });
    Some(WatchRegionsResponse { revision: change.revision.0, event: Some(event) })
}

fn snapshot(all: Change) -> (Events, Revision) {
    let (mut pages, mut weight) = (vec![Vec::new()], 0);
    for region in all.upserted {
        weight += 32 + region.sections.len();
        if weight > PAGE_SECTIONS {
            weight = region.sections.len();
            pages.push(Vec::new());
        }
        pages.last_mut().expect("there is a first page").push(region);
    }
    let pages = pages.into_iter().enumerate().map(|(number, page)| {
        let regions = page.iter().map(|region| present::region(region, true)).collect();
        Event::Snapshot(v1::RegionSnapshot { regions, first: number == 0 })
    });
    let (events, revision) = (pages.chain([Event::Synced(v1::RegionsSynced {})]), all.revision);
    (
        stream::iter(
            events.map(move |event| WatchRegionsResponse { revision: revision.0, event: Some(event) }),
        )
        .boxed(),
        revision,
    )
}
