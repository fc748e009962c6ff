//! Typed calls over a [`Network`], each stamped with the cluster's id.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;

use super::{Address, CallRequest, CallResponse, Network, SendRequest};
use crate::{
    env::Env,
    model::{ClusterId, ClusterVersion},
    protocol::{Call, Fault, Group, Method},
    wire,
};

/// What a coordinator adds to a reply, for the caller's next call.
pub struct Hints {
    /// The leader's address, unless the coordinator that replies is the leader.
    pub leader: Option<Address>,
    /// Every coordinator's address, or none.
    pub coordinators: Vec<Address>,
}

#[derive(Clone)]
pub struct Peers {
    env: Env,
    network: Arc<dyn Network>,
    cluster: Arc<OnceLock<ClusterId>>,
    /// The cluster's version, or 0 while it is not known to be past the first.
    version: Arc<AtomicU32>,
}

impl Peers {
    pub fn new(env: Env, network: Arc<dyn Network>) -> Self {
        Self { env, network, cluster: Arc::default(), version: Arc::default() }
    }

    /// Allows whatever is sent from now on to need this cluster version.
    pub fn upgrade(&self, version: ClusterVersion) {
        self.version.fetch_max(version.0, Ordering::Relaxed);
    }

    pub fn version(&self) -> u32 {
        self.version.load(Ordering::Relaxed)
    }

    fn may_split(&self) -> bool {
        self.version() >= ClusterVersion::SECOND.0
    }

    /// A process belongs to the first cluster that it joins.
    pub fn join(&self, cluster: ClusterId) {
        self.cluster.get_or_init(|| cluster);
    }

    /// Whether a message with this stamp is from another cluster.
    pub fn is_foreign(&self, stamp: &[u8]) -> bool {
        !stamp.is_empty() && self.cluster.get().is_some_and(|ours| ours.as_bytes() != stamp)
    }

    fn stamp(&self) -> Bytes {
        self.cluster.get().map(|id| Bytes::copy_from_slice(id.as_bytes())).unwrap_or_default()
    }

    pub async fn call<C: Call>(
        &self,
        to: &Address,
        call: &C,
        limit: Duration,
    ) -> Result<(C::Reply, Hints), Fault> {
        let request = CallRequest {
            cluster_id: self.stamp(),
            method: C::METHOD.into(),
            body: wire::encode(call).into(),
            // `Describe` is never split, because it goes to processes whose version is not known yet.
            may_split: self.may_split() && C::METHOD != Method::Describe,
        };
        let response =
            self.env.timeout(limit, self.network.call(to, request)).await.ok_or(Fault::TimedOut)??;
        self.upgrade(ClusterVersion(response.cluster_version));
        let reply: Result<C::Reply, Fault> = wire::decode(&response.body).map_err(not_understood)?;
        let leader = Some(response.leader).filter(|leader| !leader.is_empty()).and_then(|at| at.parse().ok());
        Ok((
            reply?,
            Hints { leader, coordinators: response.coordinators.iter().flat_map(|at| at.parse()).collect() },
        ))
    }

    pub fn send(&self, to: &Address, group: Group, message: Vec<u8>) {
        self.network.send(
            to,
            SendRequest {
                cluster_id: self.stamp(),
                group: group.into(),
                message: message.into(),
                may_split: self.may_split(),
                continues: false,
            },
        );
    }
}

fn not_understood(error: wire::DecodeError) -> Fault {
    Fault::NotUnderstood(error.to_string())
}

/// Decodes a call, runs `handler` and encodes its reply.
pub async fn serve<C: Call, F>(request: &CallRequest, handler: impl FnOnce(C) -> F) -> CallResponse
where
    F: Future<Output = Result<C::Reply, Fault>>,
{
    match wire::decode(&request.body) {
        Ok(call) => {
            CallResponse { body: wire::encode(&handler(call).await).into(), ..CallResponse::default() }
        }
        Err(error) => not_understood(error).into(),
    }
}

impl From<Fault> for CallResponse {
    fn from(fault: Fault) -> Self {
        Self { body: wire::encode(&Err::<(), _>(fault)).into(), ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Sizes(parking_lot::Mutex<Vec<usize>>);

    #[async_trait::async_trait]
    impl Network for Sizes {
        async fn call(&self, _: &Address, _: CallRequest) -> Result<CallResponse, Fault> {
            Err(Fault::TimedOut)
        }

        fn send(&self, _: &Address, message: SendRequest) {
            self.0.lock().extend(crate::net::parts::cut_send(message).iter().map(|part| part.message.len()));
        }
    }

    #[tokio::test]
    async fn a_large_message_goes_in_parts_once_the_cluster_is_finalized() {
        let sizes = Arc::new(Sizes::default());
        let (peers, to) = (Peers::new(crate::system::env(), sizes.clone()), "a:1".parse().unwrap());
        peers.send(&to, Group::Store, vec![0; 5 << 20]);
        assert_eq!(std::mem::take(&mut *sizes.0.lock()), [5 << 20]);
        peers.upgrade(ClusterVersion::SECOND);
        peers.send(&to, Group::Store, vec![0; 5 << 20]);
        let sizes = sizes.0.lock();
        assert!(
            sizes.iter().all(|size| *size < 4 << 20) && sizes.iter().sum::<usize>() == 5 << 20,
            "{sizes:?}"
        );
    }
}
