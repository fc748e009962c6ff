//! Running a coordinator or a node as a real process.

mod admission;
mod caller;
mod dashboard;
mod door;
mod listener;
mod page;
mod play;
mod port;
mod probe;
mod runtimes;
mod same_site;
mod stop;

use std::{
    collections::BTreeMap, num::NonZeroUsize, sync::Arc, thread::available_parallelism, time::Duration,
};

use anyhow::{Result, anyhow, bail, ensure};
use marchland_coordinator::{Coordinator, Engine, EngineError, Retention, Start, WrongStore, disk::DataDir};
use marchland_node::{Node, Pacing, Play, TileMode, game::Rules};
use marchland_shared::{
    env::Env,
    model::{ClusterVersion, SoftArrival},
    net::{Network, grpc::GrpcNetwork},
    platform, system,
    telemetry::Telemetry,
};

pub use self::{listener::Listener, probe::probe, runtimes::io_threads, stop::Signals};
use self::{
    play::{Origins, PlayPort},
    port::Port,
};
use crate::{
    cli::{self, CoordinatorArgs, LogFormat, NodeArgs, ServerArgs, StoreArgs},
    security::{self, Acceptor, Security},
};

pub const GUESTS: &str = "This game lets anyone play under any name, with no password.";
const FIRST_CONNECTION: Duration = Duration::from_secs(3);

async fn open(args: &ServerArgs, needs_keys: bool) -> Result<(Port, Arc<dyn Network>)> {
    let control = runtimes::control()?;
    let env = system::env_with_control(control.clone());
    let security = Security::new(&env, args, needs_keys)?;
    let listener =
        Listener::bind(&args.listen, Listener::CLUSTER, args.insecure || security.acceptor.encrypts())
            .await?;
    let network = GrpcNetwork::new(env.clone(), control.clone(), security.connector.clone());
    Ok((Port { env, listener, security, control }, network))
}

pub async fn coordinator(args: CoordinatorArgs) -> Result<()> {
    let (id, start) = (args.id, start(&args)?);
    let mut signals = Signals::new(args.server.supervised)?;
    let (port, network) = open(&args.server, true).await?;
    let own = args.peers.iter().find(|(peer, _)| *peer == id).map(|(_, address)| address.clone());
    let address = port.listener.advertised(args.server.advertise.or(own))?;
    let database = open_database(&port.env, &args.store, args.server.insecure).await?;
    let data = DataDir::open(&args.data)?;
    traced("marchland-coordinator", format!("coordinator-{id}"), args.server.log_format, async {
        let options = marchland_coordinator::Options {
            id,
            address: address.clone(),
            start,
            section_size: args.section_size,
            compact_after: marchland_coordinator::Options::COMPACT_AFTER,
            rebalance: !args.no_rebalance,
            lease: args.lease.length,
            directory_disk: data.directory.clone(),
            store_disk: data.store.clone(),
            database,
            event_retention: Retention {
                age: *args.store.event_retention,
                bytes: args.store.event_retention_size << 20,
            },
        };
        let coordinator = tokio::select! {
            started = Coordinator::start(port.env.clone(), network, options) => started?,
            () = signals.next() => return Ok(()),
        };
        tracing::info!(%id, %address, "coordinator listening");
        let marking = async {
            let mut version = ClusterVersion::FIRST;
            loop {
                version = coordinator.upgraded(version).await;
                if let Err(error) = data.require(version) {
                    return error;
                }
            }
        };
        let life = async {
            tokio::select! {
                biased;
                error = coordinator.failed() => Err(error.into()),
                error = marking => Err(error.into()),
                result = signals.stop_with(coordinator.retire()) => result,
            }
        };
        let api = coordinator.api();
        let routes = api.routes().into_axum_router().merge(dashboard::routes(api, args.jaeger_url));
        port.serve(routes, coordinator.endpoint(), life).await
    })
    .await
}

/// A database that is down is waited for, but one that turns this coordinator away ends it before it founds anything.
async fn open_database(env: &Env, args: &StoreArgs, is_insecure: bool) -> Result<Option<Arc<dyn Engine>>> {
    let Some(url) = &args.store else { return Ok(None) };
    let database = security::database(env, "--store", url, &args.database, is_insecure)?;
    match env.timeout(FIRST_CONNECTION, database.check()).await {
        Some(Err(EngineError::Refused(why))) => Err(WrongStore::Refused(why).into()),
        _ => Ok(Some(Arc::new(database))),
    }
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
    let NodeArgs { name, coordinators, runners, tiles, server, play, pacing } = args;
    let mut signals = Signals::new(server.supervised)?;
    let unnamed = |why| anyhow!("the host's name will not do for the node's: {why}; pass --name");
    let name = name.map_or_else(|| cli::node_name(&platform::host_name()?).map_err(unnamed), Ok)?;
    let (port, network) = open(&server, false).await?;
    let (env, address) = (port.env.clone(), port.listener.advertised(server.advertise)?);
    let acceptor = match (play.play_tls_cert, play.play_tls_key) {
        (Some(certificate), Some(key)) => Acceptor::following(&env, vec![certificate, key])?,
        (None, None) => Acceptor::default(),
        _ => bail!("pass both --play-tls-cert and --play-tls-key"),
    };
    let door = match &play.play_listen {
        Some(address) => {
            Some(Listener::bind(address, Listener::PLAY, server.insecure || acceptor.encrypts()).await?)
        }
        None => None,
    };
    let play_address = door.as_ref().map(|door| door.advertised(play.play_advertise)).transpose()?;
    traced("marchland-node", format!("node-{name}"), server.log_format, async {
        tracing::info!(name, %address, play = play_address.as_ref().map(|it| it.as_str()), "node listening");
        let arrival = SoftArrival {
            view_distance: pacing.teleport_view_distance,
            restore_ticks: pacing.view_restore_ticks,
        };
        let pacing = Pacing {
            arrival,
            chunk_load_rate: pacing.chunk_load_rate,
            chunk_send_rate: pacing.chunk_send_rate,
            client_rate: pacing.client_rate,
        };
        let options = marchland_node::Options {
            name,
            address,
            coordinators,
            runners: runners.or(available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN),
            tiles: match tiles {
                cli::Tiles::On => TileMode::On,
                cli::Tiles::Off => TileMode::Off,
                cli::Tiles::Always => TileMode::Always,
            },
            rules: rules.clone(),
            play: Play { address: play_address, max_players: play.max_players, pacing },
        };
        let node = Node::new(env, network, options);
        if let Some(door) = door {
            if rules.guests {
                // `dev` says it once for all of its nodes.
                if server.supervised { tracing::info!("{GUESTS}") } else { tracing::warn!("{GUESTS}") }
            }
            let origins = Origins { listed: play.play_origins, on_loopback: door.bound.ip().is_loopback() };
            // The port's sockets and tasks belong to the runtime that it starts in.
            let runtime = runtimes::players()?;
            let _entered = runtime.enter();
            PlayPort {
                env: system::env(),
                acceptor,
                gateway: node.gateway(),
                origins,
                proxies: play.play_proxies,
            }
            .start(door, rules.page, play.max_players)?;
        }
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
        port.serve(axum::Router::new(), node.endpoint(), life).await
    })
    .await
}

async fn traced(
    service: &'static str,
    instance: String,
    logs: LogFormat,
    life: impl Future<Output = Result<()>>,
) -> Result<()> {
    let telemetry = Telemetry::start(service, instance, logs == LogFormat::Json);
    let result = life.await;
    telemetry.finish();
    result
}
