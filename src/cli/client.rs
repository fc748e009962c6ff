//! The commands that call a running cluster.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Subcommand, value_parser};
use marchland_shared::{model::CoordinatorId, net::Address};

use super::{
    backups::{AuditArgs, BackupArgs, RestoreArgs},
    entities::*,
    players::PlayersArgs,
    servers::{DEFAULT_ADDRESS, coordinator_id},
};

#[derive(Args, Clone)]
#[command(next_help_heading = "Client options")]
pub struct ClientArgs {
    /// Coordinators to call, tried in turn
    #[arg(long, global = true, value_name = "ADDR", value_delimiter = ',', default_value = DEFAULT_ADDRESS)]
    pub endpoint: Vec<Address>,
    /// The world [default: all in a list, and otherwise the game's first]
    #[arg(long, global = true)]
    pub world: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// How long to wait for an answer
    #[arg(long, global = true, value_name = "TIME", default_value = "30s", value_parser = timeout)]
    pub timeout: Duration,
    /// Makes a write safe to repeat: for 10 minutes, it takes effect once
    #[arg(long, global = true, value_name = "TEXT")]
    pub request_id: Option<String>,
    /// Connect over TLS, and trust the authorities in this PEM file
    #[arg(long, global = true, value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
    /// A file that holds an API key
    #[arg(long, global = true, value_name = "FILE")]
    pub api_key_file: Option<PathBuf>,
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(1)..=Duration::from_secs(600);
    let time = humantime::parse_duration(text).ok().filter(|time| allowed.contains(time));
    time.ok_or("write a time from 1ms to 10m, such as 5s")
}

/// One command's own arguments, and those that all share.
#[derive(Args)]
#[group(skip)]
pub struct Call<T: Args> {
    #[command(flatten)]
    pub args: T,
    #[command(flatten)]
    pub client: ClientArgs,
}

#[derive(Subcommand)]
pub enum ClientCommand {
    /// Show the coordinators and the nodes
    Status(ClientArgs),
    /// Say what is wrong with the cluster, and exit with 1 if anything is
    Health(ClientArgs),
    /// List the regions and their nodes
    Regions(Call<RegionsArgs>),
    /// Say who owns a block
    Owner(Call<OwnerArgs>),
    /// List the teleports that are under way
    Handoffs(ClientArgs),
    /// Show how hard each region is working, the busiest first
    Tps(ClientArgs),
    /// Time a region for a few seconds, and show where its ticks go
    Profile(Call<ProfileArgs>),
    /// Show the nodes and the busiest regions, again every second
    Top(ClientArgs),
    /// Create an entity
    Spawn(Call<SpawnArgs>),
    /// Show an entity
    Entity(Call<EntityArgs>),
    /// List entities, as they were last committed
    Entities(Call<EntitiesArgs>),
    /// Change an entity's attributes
    Update(Call<UpdateArgs>),
    /// Delete an entity
    Delete(Call<EntityArgs>),
    /// Send the game a message, and print its reply
    Send(Call<SendArgs>),
    /// List the tickets that keep chunks loaded, or create or delete one
    Tickets(Call<TicketsArgs>),
    /// List who is online, or find, kick, ban, export or erase an account
    Players(Call<PlayersArgs>),
    /// Teleport an entity and its riders, and print the trace id
    Teleport(Call<TeleportArgs>),
    /// Move every region off a node, which then exits
    Drain(Call<NodeName>),
    /// Give a node no new regions
    Cordon(Call<NodeName>),
    /// Lift a cordon
    Uncordon(Call<NodeName>),
    /// Stop listing a lost node that will not come back
    Forget(Call<NodeName>),
    /// Move a region to a node
    Move(Call<MoveArgs>),
    /// Start a quarantined region again
    Retry(Call<RetryArgs>),
    /// List the messages and tasks that wait or are set aside, or show, retry or drop one
    Letters(Call<LettersArgs>),
    /// Print the events that the game has emitted
    Events(Call<EventsArgs>),
    /// Show which versions may run, or finalize an upgrade
    Upgrade(Call<UpgradeArgs>),
    /// List the coordinators, or remove one
    Members(Call<MembersArgs>),
    /// Check that every entity exists once and that every index agrees
    Audit(Call<AuditArgs>),
    /// Save the world, as it is at one moment, to a file, or check such a file
    Backup(Call<BackupArgs>),
    /// Load a backup into a new cluster, or put one entity back into a running one
    Restore(Call<RestoreArgs>),
    /// Play as many players, and report how they fared
    Bots(Call<BotsArgs>),
}

#[derive(Args)]
pub struct RegionsArgs {
    /// Go on to print each change
    #[arg(long)]
    pub watch: bool,
}

#[derive(Args)]
pub struct NodeName {
    /// The node's name
    pub node: String,
}

#[derive(Args)]
pub struct MoveArgs {
    /// The region's id
    pub region: u64,
    /// The node's name
    pub node: String,
}

#[derive(Args)]
pub struct ProfileArgs {
    /// The region's id
    pub region: u64,
    /// For how long, from 0.1 to 5
    #[arg(long, value_name = "S", default_value_t = 3.0, value_parser = profile_seconds)]
    pub seconds: f64,
}

fn profile_seconds(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|seconds| (0.1..=5.0).contains(seconds))
        .ok_or("a profile lasts from 0.1 to 5 seconds")
}

#[derive(Args)]
pub struct RetryArgs {
    /// The region's id
    pub region: u64,
}

#[derive(Args)]
pub struct MembersArgs {
    #[command(subcommand)]
    pub change: Option<MembersChange>,
}

#[derive(Subcommand)]
pub enum MembersChange {
    /// Take a coordinator out of the cluster for good. To add one, start it with --join
    Remove {
        /// The coordinator's --id
        #[arg(value_parser = coordinator_id)]
        id: CoordinatorId,
    },
}

#[derive(Args)]
pub struct EventsArgs {
    /// Go on to print each new one, through restarts
    #[arg(long)]
    pub follow: bool,
    /// Begin after the event with this offset [default: with the oldest that is kept]
    #[arg(long, value_name = "OFFSET")]
    pub after: Option<u64>,
    /// Only events of these kinds
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    pub kind: Vec<String>,
}

#[derive(Args)]
pub struct LettersArgs {
    #[command(subcommand)]
    pub action: Option<LettersAction>,
}

#[derive(Subcommand)]
pub enum LettersAction {
    /// Show one, with its message
    Show(LetterName),
    /// Post one again, or have an entity that is set aside tick again
    Retry(LetterName),
    /// Delete one for good
    Drop(LetterName),
}

#[derive(Args)]
pub struct LetterName {
    /// As the list shows it
    pub id: String,
}

#[derive(Args)]
pub struct UpgradeArgs {
    #[command(subcommand)]
    pub step: Option<UpgradeStep>,
}

#[derive(Subcommand)]
pub enum UpgradeStep {
    /// End the way back to earlier versions of Marchland and of the game
    Finalize,
}

#[derive(Args)]
pub struct BotsArgs {
    /// How many players
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(1..=100_000))]
    pub count: u32,
    /// How long they play, once all have joined
    #[arg(long, value_name = "S", default_value_t = 30)]
    pub seconds: u32,
    /// How long they play before that, which the figures of traffic leave out
    #[arg(long, value_name = "S", default_value_t = 0)]
    pub settle: u32,
    /// Have them scatter over a square this wide around (0, 0) and walk there, instead of doing what the game says
    #[arg(long, value_name = "BLOCKS", value_parser = value_parser!(u32).range(1..=60_000_000))]
    pub square: Option<u32>,
    /// The version of the player protocol that they speak
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..=3))]
    pub protocol: u32,
    /// How far each sees
    #[arg(long, value_name = "CHUNKS", default_value_t = 4, value_parser = value_parser!(u32).range(2..=32))]
    pub view_distance: u32,
    /// Play addresses [default: those of all nodes]
    #[arg(long, value_name = "ADDR", value_delimiter = ',')]
    pub gateways: Vec<Address>,
    /// Play over TLS, and trust the authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    pub gateway_ca: Option<PathBuf>,
    /// Their accounts are this and a number
    #[arg(long, value_name = "TEXT", default_value = "bot")]
    pub prefix: String,
}
