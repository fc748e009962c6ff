//! What callers' reads may cost at once, in memory and in the store's time.

use std::{sync::Arc, time::Duration};

use axum::body::{Body, Bytes};
use http_body_util::BodyExt;
use marchland_shared::{
    env::Env,
    model::{Reason, Refusal},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

/// The most bytes of large entities and pages that may be held, from when they are read until they have been sent.
const BYTES: usize = 128 << 20;
/// A reply under this size is not counted, since the limit on calls bounds such replies well enough.
const SMALL_BYTES: usize = 16 << 10;
const LISTS: usize = 16;
const LIST_PATIENCE: Duration = Duration::from_secs(5);
/// Scans run on the store's thread, so no more than these ever come between two commits.
const SCANS: usize = 2;

pub struct Budget {
    bytes: Arc<Semaphore>,
    lists: Semaphore,
    scans: Semaphore,
}

/// A share of the budget, which is given back when the last clone is dropped.
#[derive(Clone)]
pub struct Charge {
    _permit: Option<Arc<OwnedSemaphorePermit>>,
}

impl Budget {
    pub fn new() -> Self {
        Self {
            bytes: Arc::new(Semaphore::new(BYTES)),
            lists: Semaphore::new(LISTS),
            scans: Semaphore::new(SCANS),
        }
    }

    pub fn charge(&self, bytes: usize) -> Result<Charge, Refusal> {
        let permit = (bytes > SMALL_BYTES).then(|| self.bytes.clone().try_acquire_many_owned(bytes as u32));
        let spent =
            |_| Reason::Overloaded.because("this coordinator is sending 128 MiB of entities; slow down");
        Ok(Charge { _permit: permit.transpose().map_err(spent)?.map(Arc::new) })
    }

    pub async fn begin_list(&self, env: &Env) -> Result<SemaphorePermit<'_>, Refusal> {
        let turn = env.timeout(LIST_PATIENCE, self.lists.acquire()).await.and_then(Result::ok);
        turn.ok_or_else(|| {
            Reason::Overloaded.because("too many lists are being read at this coordinator; slow down")
        })
    }

    pub async fn scan<T>(&self, scan: impl Future<Output = T>) -> T {
        let _turn = self.scans.acquire().await;
        scan.await
    }
}

/// Has a reply carry its charge.
pub fn charged<T>(reply: tonic::Response<(T, Charge)>) -> tonic::Response<T> {
    let (metadata, (message, charge), mut extensions) = reply.into_parts();
    extensions.insert(charge);
    tonic::Response::from_parts(metadata, message, extensions)
}

/// Ties a reply's charge to its bytes, which a caller that reads slowly keeps alive long after the call.
pub fn charge_until_sent(mut response: axum::response::Response) -> axum::response::Response {
    struct Owned(Bytes, #[expect(dead_code, reason = "it is held until it is dropped")] Charge);
    impl AsRef<[u8]> for Owned {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    let Some(charge) = response.extensions_mut().remove::<Charge>() else { return response };
    let own = move |data| Bytes::from_owner(Owned(data, charge.clone()));
    response.map(|body| Body::new(body.map_frame(move |frame| frame.map_data(&own))))
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn only_two_scans_and_sixteen_lists_run_at_once() {
        let (budget, env) = (Budget::new(), marchland_shared::system::env());
        let mut scans: Vec<_> = (0..2).map(|_| Box::pin(budget.scan(std::future::pending::<()>()))).collect();
        scans.iter_mut().for_each(|scan| assert!(scan.now_or_never().is_none()));
        assert!(budget.scan(async {}).now_or_never().is_none(), "a third scan ran");
        let _turns = futures::future::try_join_all((0..16).map(|_| budget.begin_list(&env))).await.unwrap();
        assert!(budget.begin_list(&env).now_or_never().is_none(), "a seventeenth list began");
    }
}
