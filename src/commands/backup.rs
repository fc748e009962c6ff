//! `audit`, `backup` and `restore`.

use std::{
    fs::File,
    io::{self, BufReader, Seek},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use marchland_coordinator::{Salvage, disk::DataDir};
use marchland_proto::v1;
use marchland_shared::model::{BackupId, random_uuid};
use serde_json::json;
use tonic::Streaming;

use super::{
    archive,
    connection::{Unknown, next},
    destination::Destination,
    session::{Session, columns},
};
use crate::{cli::BackupArgs, security};

const STEPS: f64 = 1000.0;
const UNCOUNTED: &str =
    "Every index agrees. Creations and deletions are counted from `marchland upgrade finalize` on.";

/// A progress bar. It is drawn on stderr, and only if that is a terminal.
fn bar(doing: &'static str, length: u64) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%")?;
    Ok(ProgressBar::new(length).with_style(style).with_message(doing).with_finish(ProgressFinish::AndClear))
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
        self.print(&report, |report| {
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

    pub async fn backup(&self, args: BackupArgs) -> Result<()> {
        let path = &args.file;
        let mut file = Destination::open(path)?;
        let caveat = match (&args.from_data, &args.from_store) {
            (Some(data), _) => Some(self.salvage(data, &mut file).await?),
            (_, Some(url)) => Some(self.salvage_database(url, &args, &mut file).await?),
            _ => self.download(&mut file).await.map(|()| None)?,
        };
        let (takes_stdout, bytes) = (file.is_stdout(), file.finish()?);
        let saved = json!({ "file": path.to_string_lossy(), "bytes": bytes, "caveat": caveat });
        let text = format!("Saved {} to {}.", indicatif::HumanBytes(bytes), path.display());
        let text = caveat.iter().fold(text, |text, caveat| format!("{text}\n{caveat}"));
        if takes_stdout {
            eprintln!("{}", if self.json { saved.to_string() } else { text });
            return Ok(());
        }
        self.print(&saved, |_| text)
    }

    async fn download(&self, file: &mut Destination) -> Result<()> {
        let mut stream = self.client.create_backup(v1::CreateBackupRequest {}).await?;
        let bar = bar("saving", STEPS as u64)?;
        loop {
            let response = self.more(&mut stream).await?;
            let part = response.part.context("the coordinator sent no part")?;
            file.write(&part)?;
            bar.set_position((response.progress * STEPS) as u64);
            if part.last {
                return Ok(());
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

    /// Reads the backup twice, so that nothing is sent unless all of it is sound.
    pub async fn restore(&self, path: &Path) -> Result<()> {
        let cannot = |error: anyhow::Error| anyhow!("cannot restore {}: {error}", path.display());
        let file = rereadable(path).map_err(|error| cannot(error.into()))?;
        let open = |doing| {
            (&file).rewind()?;
            archive::Reader::new(bar(doing, file.metadata()?.len())?.wrap_read(BufReader::new(&file)))
        };
        let mut reader = open("checking").map_err(cannot)?;
        while reader.next_part().map_err(cannot)?.is_some() {}
        drop(reader);
        let mut reader = open("restoring").map_err(cannot)?;
        while let part @ Some(_) = reader.next_part().map_err(cannot)? {
            let sent =
                self.client.restore_backup(v1::RestoreBackupRequest { part, ..Default::default() }).await;
            sent.map_err(|error| match error.is::<Unknown>() {
                true => anyhow!("{error}; run the same restore again to finish it"),
                false => cannot(error),
            })?;
        }
        drop(reader);
        self.print(&json!({ "file": path.to_string_lossy() }), |_| format!("Restored {}.", path.display()))
    }

    async fn more<T>(&self, stream: &mut Streaming<T>) -> Result<T> {
        let message = self.client.env.timeout(self.client.timeout, next(stream)).await;
        message
            .context("the coordinator sent nothing more within --timeout")??
            .context("the coordinator stopped early")
    }
}

/// What comes through a pipe is kept in a temporary file.
fn rereadable(path: &Path) -> io::Result<File> {
    let mut source: Box<dyn io::Read> = match path {
        _ if path == "-" => Box::new(io::stdin()),
        _ if path.is_file() => return File::open(path),
        _ => Box::new(File::open(path)?),
    };
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut source, &mut copy).map(|_| copy)
}
