//! `audit`, `backup` and `restore`.

use std::{
    fs::File,
    io::{self, BufReader},
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use marchland_proto::v1;
use serde_json::json;
use tonic::Streaming;

use super::{
    archive,
    connection::{Unknown, next},
    session::{Session, columns},
};

const STEPS: f64 = 1000.0;

/// Drawn on stderr, and only if that is a terminal.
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
            let totals =
                report.totals.iter().map(|(name, total)| [format!("total {name}"), total.to_string()]);
            let verdict = match &report.problems[..] {
                [] => "Every entity exists once, and every index agrees.".into(),
                problems => problems.join("\n"),
            };
            format!("{}\n\n{verdict}", columns(rows.chain(totals)))
        })?;
        ensure!(report.problem_count == 0, "the audit found {} problems", report.problem_count);
        Ok(())
    }

    /// The file appears only once it is whole and synced, so a failure leaves an older one as it was.
    pub async fn backup(&self, path: &Path) -> Result<()> {
        let cannot = |error: io::Error| anyhow!("cannot write {}: {error}", path.display());
        ensure!(
            !path.exists() || path.is_file(),
            "cannot write {}: it is not a regular file",
            path.display()
        );
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(".".as_ref());
        let directory = File::open(folder).map_err(cannot)?;
        let mut file = tempfile::NamedTempFile::new_in(folder).map_err(cannot)?;
        let mut stream = self.client.create_backup(v1::CreateBackupRequest {}).await?;
        let bar = bar("saving", STEPS as u64)?;
        loop {
            let response = self.more(&mut stream).await?;
            let part = response.part.context("the coordinator sent no part")?;
            archive::write(&mut file, &part).map_err(cannot)?;
            bar.set_position((response.progress * STEPS) as u64);
            if part.last {
                break;
            }
        }
        file.as_file().sync_all().map_err(cannot)?;
        let bytes = file.persist(path).map_err(|error| cannot(error.error))?.metadata()?.len();
        directory.sync_all().map_err(cannot)?;
        drop(bar);
        let saved = json!({ "file": path.to_string_lossy(), "bytes": bytes });
        self.print(&saved, |_| format!("Saved {} to {}.", indicatif::HumanBytes(bytes), path.display()))
    }

    /// Reads the file twice, so that nothing is sent unless all of it is sound.
    pub async fn restore(&self, path: &Path) -> Result<()> {
        let cannot = |error: anyhow::Error| anyhow!("cannot restore {}: {error}", path.display());
        let open = |doing| {
            let file = File::open(path)?;
            archive::Reader::new(bar(doing, file.metadata()?.len())?.wrap_read(BufReader::new(file)))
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
