//! Answering nodes and other coordinators.

use std::sync::Arc;

use async_trait::async_trait;
use marchland_shared::{
    mirror::Update,
    model::{Ban, Mailbox},
    net::Peers,
    net::{CallRequest, CallResponse, Endpoint, SendRequest, serve},
    protocol::{
        self, Describe, Fault, Method,
        directory::{self, FOLLOW_WAIT, Follow, TETHER_WAIT, Tether},
        play::{Find, FindGenerations, Located},
        store,
    },
};

use tokio_util::sync::CancellationToken;

use crate::{
    cluster::{Groups, Join, Membership, PATIENCE},
    disk::Disk,
    liveness::{IsTethered, Tethers},
    mail::Notifier,
    metrics::Metrics,
    raft::{FetchPiece, Status},
    store::{Found, Query, ReadBatcher, Store, Stored, Whereabouts},
};

pub struct PeerService {
    pub groups: Groups,
    pub peers: Peers,
    pub store: Store,
    pub look_ups: ReadBatcher<Query, Found>,
    pub membership: Membership,
    pub mail: Notifier,
    pub tethers: Arc<Tethers>,
    pub metrics: Arc<Metrics>,
    /// The store's disk, whose free space is a metric.
    pub disk: Arc<dyn Disk>,
    pub stopping: CancellationToken,
}

#[async_trait]
impl Endpoint for PeerService {
    async fn answer(&self, request: CallRequest) -> CallResponse {
        if self.peers.is_foreign(&request.cluster_id) {
            return Fault::ForeignCluster.into();
        }
        // Until we know our own cluster, we cannot tell whether the caller is in it.
        let unsure = !request.cluster_id.is_empty() && self.groups.mirror.read().roster.cluster.is_none();
        if unsure || self.stopping.is_cancelled() {
            return Fault::NoLeader.into();
        }
        let request = &request;
        let mut response = match request.method() {
            Method::Directory => {
                serve(request, |call: directory::Command| self.groups.claims.propose(call)).await
            }
            Method::Follow => serve(request, |call| self.follow(call)).await,
            Method::Tether => serve(request, |call| self.hold_tether(call)).await,
            Method::IsTethered => serve(request, async |IsTethered(node)| Ok(self.tethers.has(node))).await,
            Method::Store => serve(request, |call| self.execute(call)).await,
            Method::Load => serve::<store::Load, _>(request, |call| self.store.load(call)).await,
            Method::Find => serve(request, |call| self.find(call)).await,
            Method::Describe => serve(request, async |_: Describe| Ok(self.groups.describe())).await,
            Method::Generations => {
                serve(request, async |FindGenerations(account)| {
                    let found = self.look_ups.ask(Query::of_account(&account)).await?;
                    Ok((found.generations.unwrap_or_default(), self.in_force(found.ban)))
                })
                .await
            }
            Method::Piece => serve(request, |call| self.piece(call)).await,
            Method::Join => {
                serve(request, |call: Join| async {
                    self.groups
                        .env
                        .timeout(PATIENCE, self.membership.admit(call))
                        .await
                        .ok_or(Fault::TimedOut)
                })
                .await
            }
            method => {
                Fault::NotUnderstood(format!("{method:?} is for a node, and this is a coordinator")).into()
            }
        };
        response.cluster_version = self.peers.version();
        response.leader = match protocol::group_of(request.method()) {
            Some(protocol::Group::Directory) => other_leader(&self.groups.directory.status()),
            Some(protocol::Group::Store) => other_leader(&self.groups.store.status()),
            _ => String::new(),
        };
        if request.method() == Method::Follow {
            response.coordinators.extend(
                self.groups.directory.status().members.current.values().map(|it| it.address.to_string()),
            );
        }
        response
    }

    fn receive(&self, message: SendRequest) {
        match message.group() {
            protocol::Group::Directory => self.groups.directory.receive(message),
            protocol::Group::Store => self.groups.store.receive(message),
            protocol::Group::Unspecified => {}
        }
    }

    fn is_ready(&self) -> bool {
        self.groups.are_ready() && !self.stopping.is_cancelled()
    }

    fn metrics(&self) -> String {
        let groups = [
            ("directory", self.groups.directory.status().clone()),
            ("store", self.groups.store.status().clone()),
        ];
        let space = self.disk.space();
        self.metrics.text(groups, &self.groups.mirror.read(), space, self.store.trouble().is_some())
    }
}

fn other_leader(status: &Status) -> String {
    let leader = status.leader.filter(|_| !status.leads).and_then(|id| status.members.current.get(&id));
    leader.map(|leader| leader.address.to_string()).unwrap_or_default()
}

impl PeerService {
    async fn execute(&self, command: store::Command) -> Result<store::Reply, Fault> {
        let reply = self.store.execute(&command).await?;
        self.mail.notify_of_posts(&command);
        Ok(reply)
    }

    async fn find(&self, Find { ids, with_attributes }: Find) -> Result<Vec<Located>, Fault> {
        let query = |id| Query {
            entity: Some(id),
            mailbox: Some(Mailbox::Entity(id)),
            owners_ban: true,
            ..Query::default()
        };
        let (mut queries, mut answers): (Vec<_>, _) = (ids.into_iter().map(query).collect(), Vec::new());
        while !queries.is_empty() {
            let some = self.store.look_up(queries.clone()).await?;
            queries.drain(..some.len());
            answers.extend(some);
        }
        let mut located = Vec::new();
        for found in answers {
            let Some(Stored { mut record, place }) = found.entity else { continue };
            // A character that is online again may have letters that were kept while it was offline.
            if !found.letters.is_empty() && !record.is_offline() {
                self.mail.notify(Mailbox::Entity(record.id));
            }
            record.attributes.retain(|_, _| with_attributes);
            let section = if let Whereabouts::Section(section) = place { Some(section) } else { None };
            located.push(Located {
                record,
                section,
                read_at: Some(found.index),
                ban: self.in_force(found.ban),
            });
        }
        Ok(located)
    }

    fn in_force(&self, ban: Option<Ban>) -> Option<Ban> {
        ban.filter(|ban| ban.holds_at(self.groups.env.wall_clock()))
    }

    async fn follow(&self, Follow(after): Follow) -> Result<Update, Fault> {
        let news = self.groups.mirror.wait(|atlas| (atlas.index > after).then_some(()));
        if self.groups.env.timeout(FOLLOW_WAIT, self.stopping.run_until_cancelled(news)).await.is_none() {
            // No news may mean that this coordinator is cut off. An error then sends the node to another.
            self.groups.directory.catch_up().await?;
        }
        Ok(self.groups.mirror.since_index(after))
    }

    async fn hold_tether(&self, Tether(node): Tether) -> Result<(), Fault> {
        self.tethers.hold(node, self.groups.env.timeout(TETHER_WAIT, self.stopping.cancelled())).await;
        Ok(())
    }

    async fn piece(&self, call: FetchPiece) -> Result<Option<minicbor::bytes::ByteVec>, Fault> {
        match call.group() {
            protocol::Group::Directory => self.groups.directory.piece(call).await,
            protocol::Group::Store => self.groups.store.piece(call).await,
            protocol::Group::Unspecified => Ok(None),
        }
    }
}
