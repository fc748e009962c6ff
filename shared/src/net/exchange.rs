//! Many calls on one gRPC stream. Those that are ready together share a write.

use std::{collections::BTreeMap, sync::Arc, task::Poll};

use futures::{
    FutureExt, StreamExt,
    future::abortable,
    stream::{self, BoxStream, FuturesUnordered},
};
use marchland_proto::peer::{ExchangeRequest, ExchangeResponse, peer_service_client::PeerServiceClient};
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot},
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming, transport::Channel};

use super::{CallRequest, CallResponse, Endpoint};
use crate::protocol::Fault;

/// How many calls may be in progress on one stream. More wait for their turn.
const CALLS: usize = 32_768;

/// The calling end of a stream of calls. Once it has failed, it is of no more use.
pub struct Exchange {
    requests: mpsc::Sender<ExchangeRequest>,
    waiting: Arc<Mutex<Waiting>>,
}

#[derive(Default)]
struct Waiting {
    last: u64,
    replies: BTreeMap<u64, oneshot::Sender<CallResponse>>,
    failure: Option<Fault>,
}

/// Tells the far end if the caller gives up, so that work which nobody waits for is shed.
struct Pending<'a>(&'a Exchange, u64);

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if self.0.waiting.lock().replies.remove(&self.1).is_some() {
            let _ = self.0.requests.try_send(ExchangeRequest { number: self.1, call: None });
        }
    }
}

impl Exchange {
    pub fn open(runtime: &Handle, mut client: PeerServiceClient<Channel>) -> Self {
        let ((requests, queue), waiting) = (mpsc::channel(CALLS), Arc::<Mutex<Waiting>>::default());
        let shared = waiting.clone();
        runtime.spawn(async move {
            let heard = async {
                let mut responses = client.exchange(ReceiverStream::new(queue)).await?.into_inner();
                while let Some(ExchangeResponse { number, response }) = responses.message().await? {
                    shared
                        .lock()
                        .replies
                        .remove(&number)
                        .zip(response)
                        .map(|(reply, response)| reply.send(response));
                }
                Ok(())
            };
            let failure = Some(super::http2::fault(
                heard.await.err().unwrap_or_else(|| Status::unavailable("it hung up")),
            ));
            *shared.lock() = Waiting { failure, ..Waiting::default() };
        });
        Self { requests, waiting }
    }

    pub fn has_failed(&self) -> bool {
        self.waiting.lock().failure.is_some()
    }

    pub async fn call(&self, call: CallRequest) -> Result<CallResponse, Fault> {
        let (reply, response) = oneshot::channel();
        let pending = {
            let Waiting { last, replies, failure } = &mut *self.waiting.lock();
            failure.clone().map_or(Ok(()), Err)?;
            *last += 1;
            replies.insert(*last, reply);
            Pending(self, *last)
        };
        let _ = self.requests.send(ExchangeRequest { number: pending.1, call: Some(call) }).await;
        response.await.map_err(|_| self.waiting.lock().failure.clone().unwrap_or(Fault::TimedOut))
    }
}

/// The answering end. Calls run as the stream is polled, and end with it.
pub fn answer(
    endpoint: Arc<dyn Endpoint>,
    mut requests: Streaming<ExchangeRequest>,
) -> BoxStream<'static, Result<ExchangeResponse, Status>> {
    let (mut running, mut handles) = (FuturesUnordered::new(), BTreeMap::new());
    let next = move |context: &mut std::task::Context| {
        while running.len() < CALLS
            && let Poll::Ready(request) = requests.poll_next_unpin(context)
        {
            let Some(Ok(ExchangeRequest { number, call })) = request else { return Poll::Ready(None) };
            let Some(call) = call else {
                handles.get(&number).into_iter().for_each(futures::future::AbortHandle::abort);
                continue;
            };
            let endpoint = endpoint.clone();
            let (answer, handle) = abortable(async move { endpoint.answer(call).await });
            handles.insert(number, handle);
            running.push(answer.map(move |response| ExchangeResponse { number, response: response.ok() }));
        }
        // With no call running, only a new request wakes this task.
        let Poll::Ready(Some(response)) = running.poll_next_unpin(context) else { return Poll::Pending };
        handles.remove(&response.number);
        Poll::Ready(Some(Ok(response)))
    };
    stream::poll_fn(next).boxed()
}
