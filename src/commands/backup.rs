//! `audit` and `backup`.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, anyhow, ensure};

use marchland_coordinator::{Salvage, disk::DataDir};
use marchland_proto::v1;
use marchland_shared::model::{BackupId, random_uuid};
use serde_json::json;
use tonic::Streaming;

use super::{
    connection::next,
    destination::Destination,
    session::{Session, bar, columns},
};
use crate::{
    cli::{BackupArgs, BackupCheck},
    security,
};

const STEPS: f64 = 1000.0;
const UNCOUNTED: &str =
    "Every index agrees. Creations and deletions are counted from `marchland upgrade finalize` on.";

pub struct Saved {
    pub source: Source,
    takes_stdout: bool,
    bytes: u64,
}

pub enum Source {
    /// A running cluster, with its id.
    Cluster(String),
    /// A data directory or a database, with what may be missing, in words.
    Salvage(String),
}

impl Session {
    pub async fn audit(&self, total_attributes: Vec<String>) -> Result<()> {
        let mut stream = self.client.audit_world(v1::AuditWorldRequest { total_attributes }).await?;
        let bar = bar("auditing", STEPS as u64)?;
        let report = loop {
            let response = self.more(&mut stream).await?;
            bar.set_position((response.progress * STEPS) as u64);
            if let Some(report) = response.report {
                break report;
            }
        };
        drop(bar);
        self.print_audit(&report)
    }

    /// Fails if the audit has found a problem.
    pub(super) fn print_audit(&self, report: &v1::AuditReport) -> Result<()> {
        self.print(report, |report| {
            let counts = [
                ("entities", report.entities),
                ("in transit", report.entities_in_transit),
                ("tickets", report.tickets),
            ];
            let rows = counts.map(|(name, count)| [name.into(), count.to_string()]).into_iter();
            let things = [("things", report.things), ("table rows", report.table_rows)].into_iter();
            let rows = rows.chain(
                things.filter(|_| report.things > 0).map(|(name, count)| [name.into(), count.to_string()]),
            );
            let turnover = [("created", report.entities_created), ("deleted", report.entities_deleted)];
            let rows = rows.chain(
                turnover.into_iter().filter_map(|(name, count)| Some([name.into(), count?.to_string()])),
            );
            let totals =
                report.totals.iter().map(|(name, total)| [format!("total {name}"), total.to_string()]);
            let verdict = match &report.problems[..] {
                [] if report.entities_created.is_none() => UNCOUNTED.into(),
                [] => "Every entity exists once, and every index agrees.".into(),
                problems => problems.join("\n"),
            };
            format!("{}\n\n{verdict}", columns(rows.chain(totals)))
        })?;
        ensure!(report.problem_count == 0, "the audit found {} problems", report.problem_count);
        Ok(())
    }

    pub async fn backup(&self, mut args: BackupArgs) -> Result<()> {
        let path = match args.check.take() {
            // With no file after it, the word names the file to write, as it did before it named a command.
            Some(BackupCheck::Verify { file: None, .. }) => "verify".into(),
            Some(BackupCheck::Inspect { file: None, .. }) => "inspect".into(),
            Some(BackupCheck::Verify { file: Some(file), audit }) => return self.verify(&file, audit.total),
            Some(BackupCheck::Inspect { file: Some(file), entity, account }) => {
                return self.inspect(&file, entity, account);
            }
            None => args.file.take().unwrap_or_default(),
        };
        match args.keep {
            Some(keep) => self.keep_backups(&path, keep as usize, &args).await,
            None => self.announce(&path, self.save(&path, &args).await?).await,
        }
    }

    pub(super) async fn save(&self, path: &Path, args: &BackupArgs) -> Result<Saved> {
        let mut file = Destination::open(path)?;
        let source = match (&args.from_data, &args.from_store) {
            (Some(data), _) => Source::Salvage(self.salvage(data, &mut file).await?),
            (_, Some(url)) => Source::Salvage(self.salvage_database(url, args, &mut file).await?),
            _ => Source::Cluster(self.download(&mut file).await?),
        };
        Ok(Saved { source, takes_stdout: file.is_stdout(), bytes: file.finish()? })
    }

    /// Tells the cluster and the operator of a backup that is whole.
    pub(super) async fn announce(
        &self,
        path: &Path,
        Saved { source, takes_stdout, bytes }: Saved,
    ) -> Result<()> {
        let caveat = match source {
            Source::Salvage(caveat) => Some(caveat),
            // 0.1.0 gives no id, and keeps no time.
            Source::Cluster(id) if id.is_empty() => None,
            Source::Cluster(_) => {
                let confirmed = self.client.confirm_backup(v1::ConfirmBackupRequest {}).await;
                confirmed
                    .err()
                    .map(|error| format!("It is whole, but the cluster has not noted its time: {error}"))
            }
        };
        let saved = json!({ "file": path.to_string_lossy(), "bytes": bytes, "caveat": caveat });
        let text = format!("Saved {} to {}.", indicatif::HumanBytes(bytes), path.display());
        let text = caveat.iter().fold(text, |text, caveat| format!("{text}\n{caveat}"));
        if takes_stdout {
            eprintln!("{}", if self.json { saved.to_string() } else { text });
            return Ok(());
        }
        self.print(&saved, |_| text)
    }

    /// Returns the cluster's id.
    async fn download(&self, file: &mut Destination) -> Result<String> {
        let mut stream = self.client.create_backup(v1::CreateBackupRequest {}).await?;
        let (bar, mut cluster_id) = (bar("saving", STEPS as u64)?, None);
        loop {
            let response = self.more(&mut stream).await?;
            let (part, cluster_id) = (
                response.part.context("the coordinator sent no part")?,
                cluster_id.get_or_insert(response.cluster_id),
            );
            file.write(&part)?;
            bar.set_position((response.progress * STEPS) as u64);
            if part.last {
                return Ok(cluster_id.clone());
            }
        }
    }

    /// Writes a backup from one coordinator's data directory. Returns what may be missing, in words.
    async fn salvage(&self, data: &Path, file: &mut Destination) -> Result<String> {
        let cannot = |error| anyhow!("cannot read {}: {error}", data.display());
        ensure!(data.join("store/log").is_dir(), "{} is not a coordinator's data directory", data.display());
        let written = std::fs::metadata(data.join("store/written"))?.modified()?;
        let (data, id) = (DataDir::open(data)?, BackupId::from_bytes(random_uuid(self.client.env.random())));
        let mut salvage = Salvage::open(&*data.directory, &*data.store, id).map_err(cannot)?;
        while let Some(part) = salvage.next_part().await.map_err(cannot)? {
            file.write(&part)?;
        }
        Ok(format!(
            "This disk was last written at {}. Whatever the other coordinators committed without it is missing: all \
             that came later, and more if it was lagging. Its last {} log entries are included, though it had not \
             heard that they were committed.",
            humantime::format_rfc3339_seconds(written),
            salvage.unconfirmed,
        ))
    }

    /// Writes a backup from a database. Returns what is missing, in words.
    async fn salvage_database(&self, url: &str, args: &BackupArgs, file: &mut Destination) -> Result<String> {
        let (env, cannot) = (&self.client.env, |error| anyhow!("cannot read the database: {error}"));
        let database = security::database(env, "--from-store", url, &args.database, args.insecure)?;
        let id = BackupId::from_bytes(random_uuid(env.random()));
        let mut salvage = Salvage::of_database(env, Arc::new(database), id).await.map_err(cannot)?;
        while let Some(part) = salvage.next_part().await.map_err(cannot)? {
            file.write(&part)?;
        }
        Ok("It lacks the game's declaration, so nothing checks that the nodes of the cluster that you restore it \
            into run the same game."
            .into())
    }

    async fn more<T>(&self, stream: &mut Streaming<T>) -> Result<T> {
        let message = self.client.env.timeout(self.client.timeout, next(stream)).await;
        message
            .context("the coordinator sent nothing more within --timeout")??
            .context("the coordinator stopped early")
    }
}
