//! The real network: gRPC over HTTP/2.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use marchland_proto::peer::{
    CallInPartsRequest, CallInPartsResponse, ExchangeRequest, ExchangeResponse, SendResponse,
    peer_service_client::PeerServiceClient,
    peer_service_server::{PeerService, PeerServiceServer},
};
use parking_lot::Mutex;
use prost::Message;
use tokio::{runtime::Handle, sync::mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming, transport::Channel};

use super::{
    Address, CallRequest, CallResponse, Connector, Endpoint, Network, SendRequest,
    exchange::{self, Exchange},
    http2::{fault, root_cause},
    parts::{self, WHOLE_BYTES},
};
use crate::{
    env::Env,
    protocol::{Fault, Group, Method, group_of},
};

/// A longer call gets a stream of its own, so that it holds up no other.
const SHORT_BYTES: usize = 64 << 10;
/// Raft messages waiting for one peer. Raft sends again what is dropped.
const SEND_QUEUE: usize = 1024;
/// The most connections that are kept. Nodes come and go, so the oldest addresses are eventually forgotten.
const CONNECTIONS: usize = 4096;
const RECONNECT_AFTER: Duration = Duration::from_millis(50);

/// Each raft group has its own connection to a peer, so a renewal never queues behind a commit.
type Lane = (Address, Option<Group>);

pub struct GrpcNetwork {
    env: Env,
    /// Connections live here, although a dedicated thread may be the first to use one.
    runtime: Handle,
    /// The runtime of the connections that carry raft, leases, loads and commits.
    control: Handle,
    connector: Connector,
    clients: Mutex<BTreeMap<Lane, PeerServiceClient<Channel>>>,
    streams: Mutex<BTreeMap<Lane, mpsc::Sender<SendRequest>>>,
    exchanges: Mutex<BTreeMap<Address, Arc<Exchange>>>,
}

impl GrpcNetwork {
    pub fn new(env: Env, control: Handle, connector: Connector) -> Arc<Self> {
        Arc::new(Self {
            env,
            runtime: Handle::current(),
            control,
            connector,
            clients: Mutex::default(),
            streams: Mutex::default(),
            exchanges: Mutex::default(),
        })
    }

    fn client(&self, lane: Lane) -> Result<PeerServiceClient<Channel>, Fault> {
        let mut clients = self.clients.lock();
        if let Some(client) = clients.get(&lane) {
            return Ok(client.clone());
        }
        if clients.len() >= CONNECTIONS {
            clients.clear();
        }
        let _inside = if lane.1.is_some() { self.control.enter() } else { self.runtime.enter() };
        let channel = self.connector.for_control(lane.1.is_some()).lazily(&lane.0);
        let channel = channel.map_err(|error| Fault::Unreachable(root_cause(&error)))?;
        let client = PeerServiceClient::new(channel).max_decoding_message_size(WHOLE_BYTES);
        Ok(clients.entry(lane).or_insert(client).clone())
    }

    fn exchange(&self, to: &Address) -> Result<Arc<Exchange>, Fault> {
        let mut exchanges = self.exchanges.lock();
        if let Some(exchange) = exchanges.get(to).filter(|exchange| !exchange.has_failed()) {
            return Ok(exchange.clone());
        }
        exchanges.retain(|_, exchange| !exchange.has_failed());
        let exchange = Exchange::open(&self.runtime, self.client((to.clone(), None))?);
        Ok(exchanges.entry(to.clone()).or_insert(exchange.into()).clone())
    }

    /// A stream that lasts until it fails, and then closes its queue so that another is opened.
    fn open_stream(&self, to: Address) -> mpsc::Sender<SendRequest> {
        let (sender, receiver) = mpsc::channel(SEND_QUEUE);
        let (env, closed, connector) = (self.env.clone(), sender.clone(), self.connector.for_control(true));
        self.control.spawn(async move {
            match connector.connect(&to).await {
                Ok(channel) => {
                    let mut client = PeerServiceClient::new(channel);
                    tokio::select! {
                        biased;
                        _ = client.send(ReceiverStream::new(receiver).flat_map(|it| stream::iter(parts::cut_send(it)))) => {}
                        () = closed.closed() => {}
                    }
                }
                Err(_) => env.sleep(RECONNECT_AFTER).await,
            }
        });
        sender
    }
}

#[async_trait]
impl Network for GrpcNetwork {
    async fn call(&self, to: &Address, request: CallRequest) -> Result<CallResponse, Fault> {
        let method = request.method();
        let has_short_answer = matches!(
            method,
            Method::Write
                | Method::Place
                | Method::Deliver
                | Method::Measure
                | Method::Attend
                | Method::Relay
        );
        if has_short_answer && request.body.len() <= SHORT_BYTES {
            return self.exchange(to)?.call(request).await;
        }
        let mut client = self.client((to.clone(), group_of(method)))?;
        if !request.may_split {
            return client.call(request).await.map(Response::into_inner).map_err(fault);
        }
        let sent = parts::cut(request.encode_to_vec().into()).map(|part| CallInPartsRequest { part });
        let received = client.call_in_parts(stream::iter(sent.collect::<Vec<_>>())).await.map_err(fault)?;
        parts::join(received.into_inner(), |it| &it.part).await.map_err(fault)
    }

    fn send(&self, to: &Address, message: SendRequest) {
        let mut streams = self.streams.lock();
        let stream = streams
            .entry((to.clone(), Some(message.group())))
            .or_insert_with(|| self.open_stream(to.clone()));
        if stream.is_closed() {
            *stream = self.open_stream(to.clone());
        }
        let _ = stream.try_send(message);
    }
}

pub fn service(endpoint: Arc<dyn Endpoint>) -> PeerServiceServer<Service> {
    PeerServiceServer::new(Service(endpoint)).max_decoding_message_size(WHOLE_BYTES)
}

pub struct Service(Arc<dyn Endpoint>);

#[async_trait]
impl PeerService for Service {
    type ExchangeStream = BoxStream<'static, Result<ExchangeResponse, Status>>;

    type CallInPartsStream = BoxStream<'static, Result<CallInPartsResponse, Status>>;

    async fn call_in_parts(
        &self,
        request: Request<Streaming<CallInPartsRequest>>,
    ) -> Result<Response<Self::CallInPartsStream>, Status> {
        let response = self.0.answer(parts::join(request.into_inner(), |it| &it.part).await?).await;
        let parts = parts::cut(response.encode_to_vec().into()).map(|part| Ok(CallInPartsResponse { part }));
        Ok(Response::new(stream::iter(parts).boxed()))
    }

    async fn exchange(
        &self,
        request: Request<Streaming<ExchangeRequest>>,
    ) -> Result<Response<Self::ExchangeStream>, Status> {
        Ok(Response::new(exchange::answer(self.0.clone(), request.into_inner())))
    }

    async fn call(&self, request: Request<CallRequest>) -> Result<Response<CallResponse>, Status> {
        Ok(Response::new(self.0.answer(request.into_inner()).await))
    }

    async fn send(&self, request: Request<Streaming<SendRequest>>) -> Result<Response<SendResponse>, Status> {
        let (mut messages, mut begun) = (request.into_inner(), Vec::new());
        while let Some(mut message) = messages.message().await? {
            if message.continues || !begun.is_empty() {
                parts::append(&mut begun, &message.message)?;
                if message.continues {
                    continue;
                }
                message.message = std::mem::take(&mut begun).into();
            }
            self.0.receive(message);
        }
        Ok(Response::new(SendResponse {}))
    }
}
