//! The flags of the commands that run a cluster.

use std::{num::NonZeroUsize, path::PathBuf};

use clap::{Args, value_parser};
use marchland_shared::{
    model::{CoordinatorId, SectionSize},
    net::Address,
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
    /// Stop when standard input closes, so that no child outlives a `dev` that was killed
    #[arg(long, hide = true)]
    pub supervised: bool,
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
    /// The directory that holds this coordinator's copy of the world
    #[arg(long, value_name = "DIR")]
    pub data: PathBuf,
    /// The side of a section in chunks, for a new cluster [default: 16]
    #[arg(long, value_name = "CHUNKS")]
    pub section_size: Option<SectionSize>,
    #[command(flatten)]
    pub server: ServerArgs,
}

#[derive(Args)]
pub struct NodeArgs {
    /// A name that no other running node has
    #[arg(long, value_parser = node_name)]
    pub name: String,
    /// The cluster's coordinators
    #[arg(long, value_name = "ADDR", value_delimiter = ',', required = true)]
    pub coordinators: Vec<Address>,
    /// Threads that tick regions [default: one for each core]
    #[arg(long, value_name = "N", value_parser = runners)]
    pub runners: Option<NonZeroUsize>,
    #[command(flatten)]
    pub server: ServerArgs,
}

pub fn coordinator_id(text: &str) -> Result<CoordinatorId, &'static str> {
    text.trim().parse().ok().filter(|id| *id > 0).map(CoordinatorId).ok_or("an id is a whole number from 1")
}

fn peer(text: &str) -> Result<(CoordinatorId, Address), String> {
    let (id, address) = text.split_once('=').ok_or("write ID=HOST:PORT, such as 1=127.0.0.1:7400")?;
    Ok((coordinator_id(id)?, address.parse()?))
}

/// Long enough for any host name.
fn node_name(text: &str) -> Result<String, &'static str> {
    let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    let fits = plain && (1..=253).contains(&text.len());
    fits.then(|| text.into()).ok_or("a name is 1 to 253 letters, digits, dots, _ and -")
}

fn runners(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= 1024).ok_or("a node has 1 to 1024 runners")
}
