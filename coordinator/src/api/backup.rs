//! `BackupService`.

use std::collections::BTreeMap;

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use marchland_proto::v1::{self, backup_service_server::BackupService};
use marchland_shared::{
    model::{BackupId, ClusterVersion, Kind, Manifest, Reason, Refusal, SectionSize, Value, random_uuid},
    protocol::{
        Fault, directory,
        store::{self, Home, Record, Restore, Turnover, row_owner},
    },
    public, wire,
};
use tonic::{Request, Status};
use tracing::Span;

use super::{
    Api,
    call::{self, Reply},
    parse,
};
use crate::{
    backup::{Content, Packer},
    store::ScanPage,
};

const PROBLEMS_SHOWN: usize = 100;

type Answers<T> = BoxStream<'static, Result<T, Status>>;

#[tonic::async_trait]
impl BackupService for Api {
    type AuditWorldStream = Answers<v1::AuditWorldResponse>;
    type CreateBackupStream = Answers<v1::CreateBackupResponse>;

    async fn audit_world(&self, request: Request<v1::AuditWorldRequest>) -> Reply<Self::AuditWorldStream> {
        self.serve(request, |request| self.audit(request.total_attributes)).await
    }

    async fn create_backup(
        &self,
        request: Request<v1::CreateBackupRequest>,
    ) -> Reply<Self::CreateBackupStream> {
        self.serve(request, |_| self.backup()).await
    }

    async fn restore_backup(
        &self,
        request: Request<v1::RestoreBackupRequest>,
    ) -> Reply<v1::RestoreBackupResponse> {
        self.serve(request, |request| self.restore(request)).await
    }
}

fn answers<T: Send + 'static>(
    pages: BoxStream<'static, Result<ScanPage, Refusal>>,
    mut answer: impl FnMut(ScanPage) -> Result<T, Refusal> + Send + 'static,
) -> Answers<T> {
    pages
        .map(move |page| page.and_then(&mut answer).map_err(|why| call::status(why, &Span::none(), None)))
        .boxed()
}

impl Api {
    /// The last page, and no other, has a progress of 1.
    async fn full_scan(&self) -> Result<BoxStream<'static, Result<ScanPage, Refusal>>, Refusal> {
        let slot = self.full_scans.clone().try_acquire_owned().map_err(|_| {
            Reason::Overloaded
                .because(format!("{} audits or backups are running at this coordinator", Self::FULL_SCANS))
        })?;
        let size = self.cluster().await?.section_size;
        let pages = self.services.groups.retry(|| self.services.store.full_scan(size)).await?;
        let given_up = move |fault| {
            let _held = &slot;
            Reason::Interrupted.because(match fault {
                Fault::StoreDown(_) => format!("{fault}; start again"),
                _ => "the world changed too much while it was being read; start again".into(),
            })
        };
        Ok(futures::TryStreamExt::map_err(pages, given_up).boxed())
    }

    async fn audit(&self, attributes: Vec<String>) -> Result<Answers<v1::AuditWorldResponse>, Refusal> {
        for name in &attributes {
            let manifest = self.manifest().await?;
            let mut declared = manifest.classes.values().filter_map(|class| class.attributes.get(name));
            if !declared.any(|attribute| Kind::of(&attribute.default) == Kind::Int) {
                return Err(Reason::UnknownAttribute
                    .because(format!("no class has a whole-number attribute {name:?}")));
            }
        }
        let mut tally =
            Tally { totals: attributes.into_iter().map(|name| (name, 0)).collect(), ..Tally::default() };
        Ok(answers(self.full_scan().await?, move |page| {
            let progress = page.progress;
            tally.add(page);
            Ok(v1::AuditWorldResponse {
                progress,
                report: (progress >= 1.0).then(|| tally.finish()).transpose()?,
            })
        }))
    }

    async fn backup(&self) -> Result<Answers<v1::CreateBackupResponse>, Refusal> {
        let pages = self.full_scan().await?;
        // After the cut, so that the manifest is at least as new as every record.
        self.catch_up().await?;
        let size = self.cluster().await?.section_size;
        let header = Content::header(size, &self.services.mirror.read().roster);
        let mut packer = Packer::new(BackupId::from_bytes(random_uuid(self.services.env.random())));
        let mut part = move |content: Content, progress: f64| v1::CreateBackupResponse {
            part: Some(packer.pack(&content, progress >= 1.0)),
            progress,
        };
        let first = stream::iter([Ok(part(header, 0.0))]);
        Ok(first
            .chain(answers(pages, move |page| Ok(part(Content::Records(page.records), page.progress))))
            .boxed())
    }

    async fn restore(&self, call: v1::RestoreBackupRequest) -> Result<v1::RestoreBackupResponse, Refusal> {
        let part = parse::required("part", call.part)?;
        let malformed = |why: &dyn std::fmt::Display| {
            Reason::Malformed.because(format!("part {} of the backup: {why}", part.number))
        };
        if part.sha256 != public::checksum(&part) {
            return Err(malformed(&"its checksum does not match"));
        }
        let (records, manifest) =
            match (wire::decode(&part.data).map_err(|error| malformed(&error))?, part.number) {
                (Content::Header(size, manifest, version), 0) => {
                    self.check_header(size, manifest.as_deref(), version.unwrap_or_default()).await?;
                    (Vec::new(), manifest)
                }
                (Content::Records(records), 1..) => (records, None),
                _ => return Err(malformed(&"it is out of order")),
            };
        let backup = parse::uuid("backup_id", &part.backup_id)?;
        let command =
            store::Command::Restore(Restore { backup, number: part.number, last: part.last, records });
        if let store::Reply::Refused(refusal) =
            self.services.groups.retry(|| self.services.store.execute(&command)).await?
        {
            return Err(refusal);
        }
        if let Some(command) = manifest.map(directory::Command::RestoreManifest)
            && let directory::Reply::Refused(refusal) =
                self.services.groups.retry(|| self.services.groups.directory.propose(&command)).await?
        {
            return Err(refusal);
        }
        Ok(v1::RestoreBackupResponse {})
    }

    async fn check_header(
        &self,
        size: SectionSize,
        game: Option<&Manifest>,
        version: ClusterVersion,
    ) -> Result<(), Refusal> {
        self.catch_up().await?;
        if version > self.services.mirror.read().roster.version() {
            let why = format!(
                "the backup needs cluster version {version}; upgrade, and run `marchland upgrade finalize`"
            );
            return Err(Reason::CannotRestore.because(why));
        }
        if version > ClusterVersion::FIRST {
            self.services.upgrader.await_census().await?;
        }
        let ours = self.cluster().await?.section_size;
        if ours != size {
            let why = format!(
                "the backup needs a cluster created with --section-size {size}, and this one has {ours}"
            );
            return Err(Reason::CannotRestore.because(why));
        }
        let running = self.services.mirror.read().roster.manifest.clone();
        game.zip(running).map_or(Ok(()), |(game, running)| game.check_heir(&running))
    }
}

#[derive(Default)]
struct Tally {
    report: v1::AuditReport,
    totals: BTreeMap<String, i128>,
}

impl Tally {
    fn add(&mut self, page: ScanPage) {
        let report = &mut self.report;
        report.problem_count += page.problems.len() as u64;
        report.problems.extend(page.problems);
        report.problems.truncate(PROBLEMS_SHOWN);
        for record in page.records {
            report.tickets += u64::from(matches!(record, Record::Ticket(_)));
            report.table_rows +=
                u64::from(matches!(&record, Record::Note(_, name, _) if row_owner(name).is_some()));
            let Record::Entity(home, entity) = record else { continue };
            report.things += u64::from(entity.thing().is_some());
            report.entities += 1;
            report.entities_in_transit += u64::from(matches!(home, Home::Handoff(_)));
            for (name, total) in &mut self.totals {
                if let Some(&Value::Int(amount)) = entity.attributes.get(name) {
                    *total += i128::from(amount);
                }
            }
        }
        if let Some(Turnover { created, deleted }) = page.turnover {
            (report.entities_created, report.entities_deleted) = (Some(created), Some(deleted));
            if created.checked_sub(deleted) != Some(report.entities) {
                report.problem_count += 1;
                report.problems.truncate(PROBLEMS_SHOWN - 1);
                let found = report.entities;
                report.problems.push(format!(
                    "{created} entities were created and {deleted} deleted, but there are {found}"
                ));
            }
        }
    }

    fn finish(&self) -> Result<v1::AuditReport, Refusal> {
        let narrow =
            |(name, &total): (&String, &i128)| match i64::try_from(total) {
                Ok(total) => Ok((name.clone(), total)),
                Err(_) => Err(Reason::OverLimit
                    .because(format!("the total of {name:?} is {total}, which is past 64 bits"))),
            };
        Ok(v1::AuditReport {
            totals: self.totals.iter().map(narrow).collect::<Result<_, _>>()?,
            ..self.report.clone()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_audit_fails_if_what_was_created_and_not_deleted_is_not_what_is_there() {
        let problems = |created, deleted| {
            let mut tally = Tally::default();
            tally.add(ScanPage { turnover: Some(Turnover { created, deleted }), ..ScanPage::default() });
            tally.report.problems
        };
        assert_eq!(problems(3, 3), [""; 0]);
        assert_eq!(problems(3, 2), ["3 entities were created and 2 deleted, but there are 0"]);
        assert_eq!(problems(2, 3).len(), 1);
    }
}
