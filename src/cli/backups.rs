//! The flags of `audit`, `backup` and `restore`.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Subcommand, value_parser};
use marchland_shared::model::EntityId;

use super::servers::DatabaseArgs;

#[derive(Args)]
pub struct AuditArgs {
    /// Also add up this whole-number attribute over all entities
    #[arg(long, value_name = "ATTRIBUTE", value_delimiter = ',')]
    pub total: Vec<String>,
}

#[derive(Args)]
pub struct RestoreArgs {
    /// The backup, or - for standard input
    pub file: PathBuf,
    /// Put only this entity back. Whatever it has given away since the backup then exists twice
    #[arg(long, value_name = "ID")]
    pub entity: Option<EntityId>,
    /// Go ahead with --entity. Without this, it only shows what would change
    #[arg(long)]
    pub yes: bool,
}

#[derive(Args)]
#[command(subcommand_negates_reqs = true, disable_help_subcommand = true)]
pub struct BackupArgs {
    #[command(subcommand)]
    pub check: Option<BackupCheck>,
    /// The backup, or - for standard output. With --keep, a directory
    #[arg(required = true)]
    pub file: Option<PathBuf>,
    /// Name the backup by its time, in that directory, and then delete all but the newest N
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub keep: Option<u32>,
    /// Go on to make one this often, until stopped
    #[arg(long, value_name = "TIME", requires = "keep", value_parser = interval)]
    pub every: Option<Duration>,
    /// Read a stopped coordinator's data directory instead, which needs no quorum
    #[arg(long, value_name = "DIR")]
    pub from_data: Option<PathBuf>,
    /// Read this database instead, which needs no cluster
    #[arg(long, value_name = "URL", conflicts_with = "from_data")]
    pub from_store: Option<String>,
    #[command(flatten)]
    pub database: DatabaseArgs,
    /// Reach that database on another machine although nothing is encrypted
    #[arg(long)]
    pub insecure: bool,
}

#[derive(Subcommand)]
pub enum BackupCheck {
    /// Restore a backup into temporary files and audit it, which needs no cluster
    Verify {
        /// The backup, or - for standard input
        file: Option<PathBuf>,
        #[command(flatten)]
        audit: AuditArgs,
    },
    /// Say what a backup holds, which needs no cluster
    Inspect {
        /// The backup, or - for standard input
        file: Option<PathBuf>,
        /// Show this entity instead
        #[arg(long, value_name = "ID")]
        entity: Option<EntityId>,
        /// Show this account's characters instead
        #[arg(long, conflicts_with = "entity")]
        account: Option<String>,
    },
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_secs(1)..=Duration::from_hours(24 * 366);
    humantime::parse_duration(text)
        .ok()
        .filter(|time| allowed.contains(time))
        .ok_or("write a time from 1s to a year, such as 6h")
}
