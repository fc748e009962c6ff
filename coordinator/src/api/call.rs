//! What every call goes through: admission, its deadline, and the form of its errors.

use std::time::{Duration, Instant};

use marchland_shared::{
    atlas::Cluster,
    model::{ClusterVersion, Manifest, Reason, Refusal},
    trace::{self, Trace},
    wire::Shared,
};
use serde::Serialize;
use tonic::{Request, Response, Status, metadata::MetadataMap};
use tonic_types::{ErrorDetails, StatusExt};
use tracing::{Span, info_span};

use super::{Api, Subject};
use crate::cluster::PATIENCE;

/// How long a call may take if its caller sets no deadline.
const DEFAULT_LIMIT: Duration = Duration::from_secs(30);
const LONGEST_LIMIT: Duration = Duration::from_secs(600);
/// A call gives up its place among those that run after this long, since it must be waiting for something such as a
/// failover.
const TURN: Duration = Duration::from_millis(500);

pub type Reply<T> = Result<Response<T>, Status>;

pub fn caller_trace(metadata: &MetadataMap) -> Option<Trace> {
    let state = metadata.get_all("tracestate").into_iter().filter_map(|header| header.to_str().ok());
    Trace::from_headers(metadata.get("traceparent")?.to_str().ok()?, state)
}

/// The time that a call may take. It is a little less than the caller's `grpc-timeout`, so that the caller hears the
/// cause instead of timing out.
fn time_limit(metadata: &MetadataMap) -> Option<Duration> {
    let header = metadata.get("grpc-timeout")?.to_str().ok()?;
    let (count, unit) = header.split_at_checked(header.len().checked_sub(1)?)?;
    let nanos: u64 = match unit {
        "H" => 3_600_000_000_000,
        "M" => 60_000_000_000,
        "S" => 1_000_000_000,
        "m" => 1_000_000,
        "u" => 1_000,
        "n" => 1,
        _ => return None,
    };
    let limit = Duration::from_nanos(nanos.saturating_mul(count.parse().ok()?)).min(LONGEST_LIMIT);
    Some(limit - (limit / 10).min(Duration::from_millis(100)))
}

/// A refusal gets a span of its own unless the call has one, so that its trace id leads somewhere.
pub fn status(refusal: Refusal, span: &Span, caller: Option<Trace>) -> Status {
    let reason = refusal.reason.name();
    let own =
        || Trace::adopt(caller.as_ref(), info_span!(parent: None, "refusal", marchland.reason = reason));
    let span = if span.is_none() { own() } else { span.clone() };
    trace::mark_failed(&span, &refusal.message);
    let trace_id = Trace::id(Trace::of(&span).as_ref());
    tracing::debug!(trace_id, reason, "refused a call");
    let metadata = [("trace_id".to_owned(), trace_id)];
    let details = ErrorDetails::with_error_info(reason, "marchland", metadata);
    Status::with_error_details(refusal.reason.code(), refusal.message, details)
}

pub fn stopping() -> Refusal {
    Reason::Stopping
        .because("this coordinator is stopping; repeat the call at another, with the same request_id")
}

fn late() -> Refusal {
    Reason::DeadlineExceeded
        .because("the deadline passed, and the outcome is unknown; repeat the call with the same request_id")
}

impl Api {
    /// A refusal in the form that every error of the API has.
    pub fn refuse(refusal: Refusal) -> Status {
        status(refusal, &Span::none(), None)
    }

    pub(super) async fn serve<In: Serialize, Out, F>(
        &self,
        request: Request<In>,
        call: impl FnOnce(In) -> F,
    ) -> Reply<Out>
    where
        F: Future<Output = Result<Out, Refusal>>,
    {
        self.serve_in(&Span::none(), request, call).await
    }

    pub(super) async fn serve_in<In: Serialize, Out, F>(
        &self,
        span: &Span,
        request: Request<In>,
        call: impl FnOnce(In) -> F,
    ) -> Reply<Out>
    where
        F: Future<Output = Result<Out, Refusal>>,
    {
        let (metadata, extensions, message) = request.into_parts();
        if let Some(subject) = extensions.get::<Subject>() {
            subject.fill(&message);
        }
        let (began, limit) = (self.services.env.now(), time_limit(&metadata).unwrap_or(DEFAULT_LIMIT));
        let result = self.in_turn(began + limit, || call(message)).await;
        self.services.metrics.called(
            result.as_ref().map_or_else(|it| it.reason.name(), |_| "OK"),
            self.services.env.now() - began,
        );
        result.map(Response::new).map_err(|refusal| status(refusal, span, caller_trace(&metadata)))
    }

    async fn in_turn<T, F: Future<Output = Result<T, Refusal>>>(
        &self,
        deadline: Instant,
        call: impl FnOnce() -> F,
    ) -> Result<T, Refusal> {
        if self.services.stopping.is_cancelled() {
            return Err(stopping());
        }
        let _admitted = self.admitted.try_acquire().map_err(|_| {
            Reason::Overloaded
                .because(format!("{} calls are in progress at this coordinator; slow down", Self::ADMITTED))
        })?;
        let env = &self.services.env;
        let turn = env.timeout_at(deadline, self.running.acquire()).await.ok_or_else(late)?;
        // Boxed only now, so that a call that waits its turn takes little memory.
        let mut call = Box::pin(call());
        if let Some(result) = env.timeout_at(deadline.min(env.now() + TURN), &mut call).await {
            return result;
        }
        drop(turn);
        let rest = env.timeout_at(deadline, self.services.stopping.run_until_cancelled(call));
        rest.await.ok_or_else(late)?.ok_or_else(stopping)?
    }

    pub(super) async fn catch_up(&self) -> Result<(), Refusal> {
        self.services.groups.retry(|| self.services.catch_ups.ask(())).await
    }

    pub(super) async fn cluster(&self) -> Result<Cluster, Refusal> {
        let founded = self
            .services
            .env
            .timeout(PATIENCE, self.services.mirror.wait_for_roster(|roster| roster.cluster));
        founded.await.ok_or_else(|| {
            Reason::NoQuorum.because("the cluster has not formed yet; most coordinators must be up")
        })
    }

    /// The game's declaration, with each world's border where it is now.
    pub(super) async fn manifest(&self) -> Result<Shared<Manifest>, Refusal> {
        let mut manifest = self.declared().await?;
        let globals = self.services.mirror.read().published.globals.clone();
        if !globals.borders.is_empty() {
            manifest.make_mut().worlds.iter_mut().for_each(|world| *world = globals.narrow(*world));
        }
        Ok(manifest)
    }

    async fn declared(&self) -> Result<Shared<Manifest>, Refusal> {
        self.cluster().await?;
        let known = self.services.mirror.wait_for_roster(|roster| roster.manifest.clone());
        self.services.env.timeout(PATIENCE, known).await.ok_or_else(|| {
            Reason::NoNode
                .because("no node has joined yet, so the game is unknown; start one with `marchland node`")
        })
    }

    /// Waits until the directory and the store are both of the second cluster version. `what` says what needs that.
    pub(super) async fn require_second_version(&self, what: &str) -> Result<(), Refusal> {
        self.catch_up().await?;
        self.check_second_version(&format!("{what} only after `marchland upgrade finalize`"))?;
        self.services.upgrader.await_census().await
    }

    /// Refuses, with `why`, a call that a process of the first cluster version would ignore or misread.
    pub(super) fn check_second_version(&self, why: &str) -> Result<(), Refusal> {
        if self.services.mirror.read().roster.version() < ClusterVersion::SECOND {
            return Err(Reason::UpgradeIncomplete.because(why));
        }
        Ok(())
    }
}
