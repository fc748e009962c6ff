//! Running a coordinator or a node as a real process.

mod port;
mod stop;

use std::{collections::BTreeMap, num::NonZeroUsize, sync::Arc, thread::available_parallelism};

use anyhow::{Result, bail, ensure};
use marchland_coordinator::{Coordinator, Start, disk::DataDir};
use marchland_node::{Node, game::Rules};
use marchland_shared::{net::grpc::GrpcNetwork, system, telemetry::Telemetry};
use tonic::service::Routes;

pub use self::{port::Port, stop::Signals};
use crate::cli::{CoordinatorArgs, NodeArgs};

pub async fn coordinator(args: CoordinatorArgs) -> Result<()> {
    let (id, start) = (args.id, start(&args)?);
    let mut signals = Signals::new(args.server.supervised)?;
    let port = Port::bind(&args.server.listen, args.server.insecure).await?;
    let own = args.peers.iter().find(|(peer, _)| *peer == id).map(|(_, address)| address.clone());
    let address = port.advertised(args.server.advertise.or(own))?;
    let data = DataDir::open(&args.data)?;
    traced("marchland-coordinator", format!("coordinator-{id}"), async {
        let (env, control) = (system::env(), control_runtime()?);
        let options = marchland_coordinator::Options {
            id,
            address: address.clone(),
            start,
            section_size: args.section_size,
            compact_after: marchland_coordinator::Options::COMPACT_AFTER,
            directory_disk: data.directory.clone(),
            store_disk: data.store.clone(),
        };
        let coordinator = tokio::select! {
            started = Coordinator::start(env.clone(), GrpcNetwork::new(env.clone(), control.clone()), options) => started?,
            () = signals.next() => return Ok(()),
        };
        tracing::info!(%id, %address, "coordinator listening");
        let life = async {
            tokio::select! {
                biased;
                error = coordinator.failed() => Err(error.into()),
                result = signals.stop_with(coordinator.retire()) => result,
            }
        };
        port.serve(&env, &control, coordinator.api().routes(), coordinator.endpoint(), life).await
    })
    .await
}

fn start(args: &CoordinatorArgs) -> Result<Start> {
    if !args.join.is_empty() {
        return Ok(Start::Join(args.join.clone()));
    }
    ensure!(!args.peers.is_empty(), "pass --peers to found a cluster, or --join to join one");
    let mut peers = BTreeMap::new();
    for (id, address) in &args.peers {
        if peers.values().any(|other| other == address) || peers.insert(*id, address.clone()).is_some() {
            bail!("--peers repeats the id or the address of {id}={address}");
        }
    }
    ensure!(peers.contains_key(&args.id), "--peers must include this coordinator, whose --id is {}", args.id);
    Ok(Start::Found(peers))
}

pub async fn node(args: NodeArgs, rules: Arc<Rules>) -> Result<()> {
    let mut signals = Signals::new(args.server.supervised)?;
    let port = Port::bind(&args.server.listen, args.server.insecure).await?;
    let address = port.advertised(args.server.advertise)?;
    traced("marchland-node", format!("node-{}", args.name), async {
        tracing::info!(name = args.name, %address, "node listening");
        let options = marchland_node::Options {
            name: args.name,
            address,
            coordinators: args.coordinators,
            runners: args.runners.or(available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN),
            rules,
        };
        let (env, control) = (system::env(), control_runtime()?);
        let node = Node::new(env.clone(), GrpcNetwork::new(env.clone(), control.clone()), options);
        let draining = async {
            node.stop();
            std::future::pending().await
        };
        let life = async {
            tokio::select! {
                biased;
                result = node.run() => Ok(result?),
                result = signals.stop_with(draining) => result,
            }
        };
        port.serve(&env, &control, Routes::default(), node.endpoint(), life).await
    })
    .await
}

async fn traced(
    service: &'static str,
    instance: String,
    life: impl Future<Output = Result<()>>,
) -> Result<()> {
    let telemetry = Telemetry::start(service, instance)?;
    let result = life.await;
    telemetry.flush();
    result
}

/// A thread for raft, leases and commits, so that no flood of callers can make them late.
fn control_runtime() -> Result<tokio::runtime::Handle> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name("control".into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}
