//! The flags of the commands that run a cluster.

use std::{net::IpAddr, num::NonZeroUsize, path::PathBuf, time::Duration};

use clap::{Args, ValueEnum, value_parser};
use ipnet::IpNet;
use marchland_coordinator::Retention;
use marchland_node::{Pacing, Play};
use marchland_shared::{
    model::{CoordinatorId, SectionSize},
    net::Address,
    protocol::directory::LEASE,
};

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7400";

#[derive(Args)]
pub struct DevArgs {
    /// How many nodes to run
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u16).range(1..=26))]
    pub node_count: u16,
    /// How many coordinators to run
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u16).range(1..=7))]
    pub coordinator_count: u16,
    /// Keep the world in this directory. Without it, the world is deleted at exit
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// The first coordinator's address. The other processes take the ports after it
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    pub listen: Address,
    /// How many bots to fill a new world with
    #[arg(long, value_name = "N", default_value_t = 60)]
    pub bots: u32,
    /// The side of a section in chunks, for a new world [default: 16]
    #[arg(long, value_name = "CHUNKS")]
    pub section_size: Option<SectionSize>,
    /// Listen beyond loopback although nothing is encrypted or authenticated
    #[arg(long)]
    pub insecure: bool,
    /// Where Jaeger's pages are, for the dashboard's links to traces
    #[arg(long, value_name = "URL", value_parser = url)]
    pub jaeger_url: Option<String>,
    /// Never move a region to even out the load
    #[arg(long)]
    pub no_rebalance: bool,
    /// Which regions tick on several cores
    #[arg(long, value_name = "WHEN", default_value = "on")]
    pub tiles: Tiles,
    #[command(flatten)]
    pub lease: LeaseArgs,
    #[command(flatten)]
    pub store: StoreArgs,
    #[command(flatten)]
    pub pacing: PacingArgs,
}

#[derive(Args)]
pub struct LeaseArgs {
    /// How long a node may be silent before its regions go elsewhere, from 750ms to 30s. The leader's holds
    #[arg(long = "lease", value_name = "TIME", default_value = humantime::format_duration(LEASE).to_string(), value_parser = lease)]
    pub length: Duration,
}

fn lease(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(750)..=Duration::from_secs(30);
    humantime::parse_duration(text)
        .ok()
        .filter(|time| allowed.contains(time))
        .ok_or("write a time from 750ms to 30s")
}

#[derive(Args)]
#[command(next_help_heading = "The store")]
pub struct StoreArgs {
    /// Keep the world in this database, such as postgres://marchland@db1,db2/world [default: on the coordinators]
    #[arg(long, value_name = "URL")]
    pub store: Option<String>,
    #[command(flatten)]
    pub database: DatabaseArgs,
    /// How long events are kept
    #[arg(long, value_name = "TIME", default_value_t = Retention::DEFAULT.age.into())]
    pub event_retention: humantime::Duration,
    /// How many MiB of events are kept, however new they are
    #[arg(long, value_name = "MIB", default_value_t = Retention::DEFAULT.bytes >> 20, value_parser = value_parser!(u64).range(1..1 << 40))]
    pub event_retention_size: u64,
}

#[derive(Args)]
pub struct DatabaseArgs {
    /// A file that holds the database's password
    #[arg(long, value_name = "FILE")]
    pub store_password_file: Option<PathBuf>,
    /// Reach the database over TLS, and trust the authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    pub store_ca: Option<PathBuf>,
}

#[derive(Args)]
pub struct ServerArgs {
    /// The address to listen on
    #[arg(long, value_name = "ADDR")]
    pub listen: Address,
    /// The address at which the rest of the cluster reaches this process, if not --listen
    #[arg(long, value_name = "ADDR")]
    pub advertise: Option<Address>,
    /// Listen beyond loopback although nothing is encrypted or authenticated
    #[arg(long)]
    pub insecure: bool,
    /// This process's certificate, as PEM
    #[arg(long, value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The key of --tls-cert
    #[arg(long, value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// The authorities whose certificates make a member, as PEM
    #[arg(long, value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
    /// The keys that callers may use, as lines of ROLE KEY NAME
    #[arg(long, value_name = "FILE")]
    pub api_keys: Option<PathBuf>,
    /// How to write the log
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
    /// Stop when standard input closes, so that no child outlives a `dev` that was killed
    #[arg(long, hide = true)]
    pub supervised: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
pub struct CoordinatorArgs {
    /// This coordinator's number, from 1. No other may ever have had it in this cluster
    #[arg(long, value_name = "N", value_parser = coordinator_id)]
    pub id: CoordinatorId,
    /// The coordinators that found the cluster, this one included
    #[arg(long, value_name = "ID=ADDR", value_delimiter = ',', value_parser = peer)]
    pub peers: Vec<(CoordinatorId, Address)>,
    /// Coordinators of a running cluster, to join that instead
    #[arg(long, value_name = "ADDR", value_delimiter = ',')]
    pub join: Vec<Address>,
    /// The directory that holds this coordinator's copy of who owns what, and of the world unless --store has that
    #[arg(long, value_name = "DIR")]
    pub data: PathBuf,
    /// The side of a section in chunks, for a new cluster [default: 16]
    #[arg(long, value_name = "CHUNKS")]
    pub section_size: Option<SectionSize>,
    /// Where Jaeger's pages are, for the dashboard's links to traces
    #[arg(long, value_name = "URL", value_parser = url)]
    pub jaeger_url: Option<String>,
    /// Never move a region to even out the load
    #[arg(long)]
    pub no_rebalance: bool,
    #[command(flatten)]
    pub lease: LeaseArgs,
    #[command(flatten)]
    pub server: ServerArgs,
    #[command(flatten)]
    pub store: StoreArgs,
}

#[derive(Args)]
pub struct NodeArgs {
    /// A name that no other running node has [default: the host's name]
    #[arg(long, value_parser = node_name)]
    pub name: Option<String>,
    /// The cluster's coordinators
    #[arg(long, value_name = "ADDR", value_delimiter = ',', required = true)]
    pub coordinators: Vec<Address>,
    /// How many cores tick regions [default: all that there are]
    #[arg(long, value_name = "N", value_parser = runners)]
    pub runners: Option<NonZeroUsize>,
    /// Which regions tick on several of those cores
    #[arg(long, value_name = "WHEN", default_value = "on")]
    pub tiles: Tiles,
    #[command(flatten)]
    pub server: ServerArgs,
    #[command(flatten)]
    pub play: PlayArgs,
    #[command(flatten)]
    pub pacing: PacingArgs,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Tiles {
    /// Those with 1,024 entities or more
    On,
    /// None
    Off,
    /// All, for a game with slow hooks and few entities
    Always,
}

#[derive(Args)]
#[command(next_help_heading = "Players")]
pub struct PlayArgs {
    /// The address at which to take players. Without it, this node is no gateway
    #[arg(long, value_name = "ADDR")]
    pub play_listen: Option<Address>,
    /// The address at which players reach this node, if not --play-listen
    #[arg(long, value_name = "ADDR")]
    pub play_advertise: Option<Address>,
    /// The play port's certificate, as PEM
    #[arg(long, value_name = "FILE")]
    pub play_tls_cert: Option<PathBuf>,
    /// The key of --play-tls-cert
    #[arg(long, value_name = "FILE")]
    pub play_tls_key: Option<PathBuf>,
    /// Other origins whose pages may connect, such as https://example.com, capacitor://localhost or null
    #[arg(long, value_name = "URL", value_delimiter = ',', value_parser = origin)]
    pub play_origins: Vec<String>,
    /// Load balancers, whose connections must begin with the PROXY protocol: addresses, or networks such as 10.0.0.0/8
    #[arg(long, value_name = "NETWORK", value_delimiter = ',', value_parser = network)]
    pub play_proxies: Vec<IpNet>,
    /// How many clients may be connected to this node
    #[arg(long, value_name = "N", default_value_t = Play::DEFAULT.max_players, value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub max_players: u32,
}

#[derive(Args)]
#[command(next_help_heading = "Players")]
pub struct PacingArgs {
    /// How far a player sees on arriving from a teleport
    #[arg(long, value_name = "CHUNKS", default_value_t = Pacing::DEFAULT.arrival.view_distance, value_parser = value_parser!(u32).range(0..=32))]
    pub teleport_view_distance: u32,
    /// How long the rest of the view then takes to come back. 0 gives all of it at once
    #[arg(long, value_name = "TICKS", default_value_t = Pacing::DEFAULT.arrival.restore_ticks)]
    pub view_restore_ticks: u32,
    /// Chunks a second by which a player's view may grow. 0 is no limit
    #[arg(long, value_name = "N", default_value_t = Pacing::DEFAULT.chunk_load_rate)]
    pub chunk_load_rate: u32,
    /// Chunks a second that a player may be sent. 0 is no limit
    #[arg(long, value_name = "N", default_value_t = Pacing::DEFAULT.chunk_send_rate)]
    pub chunk_send_rate: u32,
    /// Bytes a second that a client of protocol 3 may be sent about motion, nearest first. 0 is no limit
    #[arg(long, value_name = "BYTES", default_value_t = Pacing::DEFAULT.client_rate)]
    pub client_rate: u32,
}

#[derive(Args)]
pub struct ProbeArgs {
    /// The server's own --listen
    #[arg(long, value_name = "ADDR")]
    pub listen: Address,
    /// Its --tls-ca, if it has TLS
    #[arg(long, value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
}

#[derive(Args)]
pub struct KeygenArgs {
    /// Where to put the files. If it has an authority already, only the member's certificate is renewed
    #[arg(value_name = "DIR")]
    pub directory: PathBuf,
    /// The names and addresses by which clients reach the coordinators
    #[arg(long, value_name = "HOST", value_delimiter = ',', default_value = "localhost,127.0.0.1")]
    pub hosts: Vec<String>,
}

fn url(text: &str) -> Result<String, &'static str> {
    let text = text.trim().trim_end_matches('/');
    let is_web =
        text.parse::<axum::http::Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    is_web.then(|| text.into()).ok_or("write a URL, such as https://example.com")
}

/// Packaged games have schemes of their own, and a page from a file has `null` or `file://`.
fn origin(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        opaque @ ("null" | "file://") => Ok(opaque.into()),
        text if text.parse::<axum::http::Uri>().is_ok_and(|uri| uri.scheme().is_some()) => {
            Ok(text.trim_end_matches('/').into())
        }
        _ => Err("write an origin, such as https://example.com, tauri://localhost or null"),
    }
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let alone = |_| text.trim().parse::<IpAddr>().map(IpNet::from);
    text.trim().parse().or_else(alone).map_err(|_| "write an IP address, or a network such as 10.0.0.0/8")
}

pub fn coordinator_id(text: &str) -> Result<CoordinatorId, &'static str> {
    text.trim().parse().ok().filter(|id| *id > 0).map(CoordinatorId).ok_or("an id is a whole number from 1")
}

fn peer(text: &str) -> Result<(CoordinatorId, Address), String> {
    let (id, address) = text.split_once('=').ok_or("write ID=HOST:PORT, such as 1=127.0.0.1:7400")?;
    Ok((coordinator_id(id)?, address.parse()?))
}

/// Long enough for any host name.
pub fn node_name(text: &str) -> Result<String, &'static str> {
    let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    let fits = plain && (1..=253).contains(&text.len());
    fits.then(|| text.into()).ok_or("a name is 1 to 253 letters, digits, dots, _ and -")
}

fn runners(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= 1024).ok_or("a node has 1 to 1024 runners")
}
