//! The commands that call a running cluster. They use the public API alone, but for those that read
//! backups, data directories and databases.

mod archive;
mod backup;
mod backup_checks;
mod backup_schedule;
mod bots;
mod cluster;
mod connection;
mod destination;
mod entities;
mod events;
mod letters;
mod loads;
mod players;
mod profile;
mod regions;
mod restore;
mod session;
mod tickets;
mod top;
mod upgrade;
mod values;

use std::sync::Arc;

use anyhow::Result;
use marchland_node::game::Rules;

pub use self::connection::{Client, reason_of};
use self::session::Session;
use crate::cli::{Call, ClientCommand};

pub async fn run(command: ClientCommand, rules: Arc<Rules>) -> Result<()> {
    let open = Session::new;
    match command {
        ClientCommand::Status(client) => open(client)?.status().await,
        ClientCommand::Regions(Call { args, client }) if args.watch => open(client)?.watch().await,
        ClientCommand::Regions(Call { client, .. }) => open(client)?.regions().await,
        ClientCommand::Owner(Call { args, client }) => open(client)?.owner(args).await,
        ClientCommand::Health(client) => open(client)?.health().await,
        ClientCommand::Forget(Call { args, client }) => open(client)?.forget(args.node).await,
        ClientCommand::Entities(Call { args, client }) => open(client)?.entities(args).await,
        ClientCommand::Update(Call { args, client }) => open(client)?.update(args).await,
        ClientCommand::Delete(Call { args, client }) => open(client)?.delete(args.id).await,
        ClientCommand::Send(Call { args, client }) => open(client)?.send(args).await,
        ClientCommand::Tickets(Call { args, client }) => open(client)?.tickets(args).await,
        ClientCommand::Players(Call { args, client }) => open(client)?.players(args).await,
        ClientCommand::Handoffs(client) => open(client)?.handoffs().await,
        ClientCommand::Tps(client) => open(client)?.tps().await,
        ClientCommand::Profile(Call { args, client }) => open(client)?.profile(args).await,
        ClientCommand::Top(client) => open(client)?.top().await,
        ClientCommand::Bots(Call { args, client }) => open(client)?.bots(args, rules).await,
        ClientCommand::Spawn(Call { args, client }) => open(client)?.spawn(args).await,
        ClientCommand::Entity(Call { args, client }) => open(client)?.entity(args.id).await,
        ClientCommand::Teleport(Call { args, client }) => open(client)?.teleport(args).await,
        ClientCommand::Drain(Call { args, client }) => open(client)?.drain(args.node).await,
        ClientCommand::Cordon(Call { args, client }) => open(client)?.cordon(args.node).await,
        ClientCommand::Uncordon(Call { args, client }) => open(client)?.uncordon(args.node).await,
        ClientCommand::Move(Call { args, client }) => open(client)?.relocate(args).await,
        ClientCommand::Retry(Call { args, client }) => open(client)?.retry(args.region).await,
        ClientCommand::Members(Call { args, client }) => open(client)?.members(args.change).await,
        ClientCommand::Audit(Call { args, client }) => open(client)?.audit(args.total).await,
        ClientCommand::Backup(Call { args, client }) => open(client)?.backup(args).await,
        ClientCommand::Letters(Call { args, client }) => open(client)?.letters(args.action).await,
        ClientCommand::Events(Call { args, client }) => open(client)?.events(args).await,
        ClientCommand::Upgrade(Call { args, client }) => open(client)?.upgrade(args.step).await,
        ClientCommand::Restore(Call { args, client }) => open(client)?.restore(args).await,
    }
}
