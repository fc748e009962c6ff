//! The flags of `players`.

use std::time::{Duration, SystemTime};

use clap::{ArgGroup, Args, Subcommand};

use super::entities::Limit;

#[derive(Args)]
pub struct PlayersArgs {
    #[command(subcommand)]
    pub action: Option<PlayersAction>,
    #[command(flatten)]
    pub limit: Limit,
}

#[derive(Subcommand)]
pub enum PlayersAction {
    /// Find the characters of an account, and those with a name in any account
    Find {
        #[arg(value_name = "ACCOUNT_OR_NAME")]
        text: String,
        #[command(flatten)]
        limit: Limit,
    },
    /// Log an account's characters out
    Kick(Rebuke),
    /// Kick an account, and refuse its logins
    Ban(BanArgs),
    /// Lift a ban
    Unban { account: String },
    /// List the bans that are in force
    Bans(Limit),
    /// Print an account's ban, its characters and the letters that wait for them, as JSON
    Export { account: String },
    /// Delete an account's characters and its ban for good, from the coordinators' files too
    Erase {
        account: String,
        /// Go ahead. Without this, it only shows what would be deleted
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Args)]
pub struct Rebuke {
    pub account: String,
    /// What the player is told
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    pub reason: String,
}

#[derive(Args)]
#[command(group = ArgGroup::new("end").args(["length", "until", "forever"]).required(true))]
pub struct BanArgs {
    #[command(flatten)]
    pub rebuke: Rebuke,
    /// How long, such as 7d
    #[arg(long = "for", value_name = "TIME", value_parser = humantime::parse_duration)]
    pub length: Option<Duration>,
    /// Until this time in UTC, such as 2030-01-31T18:00:00Z
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_rfc3339_weak)]
    pub until: Option<SystemTime>,
    /// Until it is lifted
    #[arg(long)]
    pub forever: bool,
}
