//! `EventService`. A watcher holds only its offset, so one that is slow costs no queue.

use std::{sync::Arc, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use marchland_proto::v1::{self, event_service_server::EventService, watch_events_request::Start};
use marchland_shared::{
    env::Env,
    model::{Event, EventOffset, Reason, Refusal},
};
use tokio::sync::{OwnedSemaphorePermit, watch};
use tonic::{Request, Status};
use tracing::Span;

use super::{
    Api,
    call::{self, Reply},
    present,
};
use crate::store::Store;

const KINDS: usize = 100;
/// How often the store is asked for its last event, while anyone watches.
const POLL_EVERY: Duration = Duration::from_millis(25);
/// After this long with no event, a watcher reads anyway, and so hears if the store is out of reach.
const QUIET: Duration = Duration::from_secs(2);

/// Tells all of a coordinator's watchers of the store's last event, for the cost of one read.
#[derive(Clone)]
pub struct LastEvent {
    offset: watch::Sender<EventOffset>,
    watched: Arc<tokio::sync::Notify>,
}

impl LastEvent {
    pub fn start(env: &Env, store: Store) -> Self {
        let this = Self { offset: watch::Sender::default(), watched: Arc::default() };
        let (Self { offset, watched }, clock) = (this.clone(), env.clone());
        env.spawn(async move {
            loop {
                if offset.receiver_count() == 0 {
                    watched.notified().await;
                }
                let next = clock.sleep(POLL_EVERY);
                if let Ok(last) = store.last_event().await {
                    offset.send_if_modified(|known| std::mem::replace(known, last) != last);
                }
                next.await;
            }
        });
        this
    }

    fn subscribe(&self) -> watch::Receiver<EventOffset> {
        let receiver = self.offset.subscribe();
        self.watched.notify_one();
        receiver
    }
}

struct Watcher {
    api: Api,
    kinds: Vec<String>,
    after: Option<EventOffset>,
    last_event: watch::Receiver<EventOffset>,
    _slot: OwnedSemaphorePermit,
}

impl Watcher {
    async fn read(&mut self) -> Result<v1::WatchEventsResponse, Refusal> {
        let (Api { services, budget, .. }, after) = (&self.api, self.after);
        let found = services.groups.retry(|| budget.scan(services.store.events(after))).await??;
        self.after = Some(found.through);
        let is_wanted = |(_, event): &(_, Event)| self.kinds.is_empty() || self.kinds.contains(&event.kind);
        let present = |(offset, event): (EventOffset, Event)| v1::Event {
            offset: offset.0,
            kind: event.kind,
            json: event.json,
            source: Some(present::recipient(event.source)),
            emitted_at_millis: event.emitted_at,
        };
        let events = found.events.into_iter().filter(is_wanted).map(present).collect();
        Ok(v1::WatchEventsResponse { events, offset: found.through.0, caught_up: found.is_caught_up })
    }

    /// The next response that moves the offset.
    async fn next(&mut self, mut is_caught_up: bool) -> Result<v1::WatchEventsResponse, Refusal> {
        let (services, before) = (self.api.services.clone(), self.after);
        while !services.stopping.is_cancelled() {
            if is_caught_up {
                let news = async { self.last_event.wait_for(|last| Some(*last) > before).await.is_ok() };
                services.env.timeout(QUIET, services.stopping.run_until_cancelled(news)).await;
            }
            let response = self.read().await?;
            if self.after != before {
                return Ok(response);
            }
            is_caught_up = true;
        }
        Err(call::stopping())
    }
}

#[tonic::async_trait]
impl EventService for Api {
    type WatchEventsStream = BoxStream<'static, Result<v1::WatchEventsResponse, Status>>;

    async fn watch_events(&self, request: Request<v1::WatchEventsRequest>) -> Reply<Self::WatchEventsStream> {
        self.serve(request, |v1::WatchEventsRequest { start, kinds }| async move {
            if kinds.len() > KINDS {
                return Err(Reason::OverLimit.because(format!("a watch may name {KINDS} kinds")));
            }
            kinds.iter().try_for_each(|kind| Event::check_kind(kind))?;
            let _slot = self.event_watchers.clone().try_acquire_owned().map_err(|_| {
                let why = format!("this coordinator has {} watchers of events already", Self::EVENT_WATCHERS);
                Reason::Overloaded.because(why)
            })?;
            let after = match start {
                Some(Start::AfterOffset(offset)) => Some(EventOffset(offset)),
                Some(Start::FromNow(true)) => {
                    Some(self.services.groups.retry(|| self.services.store.last_event()).await?)
                }
                Some(Start::FromNow(false)) | None => None,
            };
            let mut watcher =
                Watcher { api: self.clone(), kinds, after, last_event: self.last_event.subscribe(), _slot };
            let first = watcher.read().await?;
            let rest =
                stream::try_unfold((watcher, first.caught_up), |(mut watcher, is_caught_up)| async move {
                    let response = watcher
                        .next(is_caught_up)
                        .await
                        .map_err(|why| call::status(why, &Span::none(), None))?;
                    let state = (watcher, response.caught_up);
                    Ok(Some((response, state)))
                });
            Ok(stream::iter([Ok(first)]).chain(rest).boxed())
        })
        .await
    }
}
