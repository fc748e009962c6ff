//! `BackupService`.

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use marchland_proto::v1::{self, backup_service_server::BackupService};
use marchland_shared::{
    model::{BackupId, ClusterVersion, Kind, Manifest, Reason, Refusal, SectionSize, random_uuid},
    protocol::{
        Fault, directory,
        store::{self, Restore},
    },
};
use tonic::{Request, Status};
use tracing::Span;

use super::{
    Api,
    call::{self, Reply},
    parse,
};
use crate::{
    backup::{Content, Packer, Tally},
    store::ScanPage,
};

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

    async fn confirm_backup(
        &self,
        request: Request<v1::ConfirmBackupRequest>,
    ) -> Reply<v1::ConfirmBackupResponse> {
        self.serve(request, async |_| {
            self.catch_up().await?;
            // Until then the time is not kept, and a backup is no worse for that.
            if self.services.mirror.read().roster.version() >= ClusterVersion::SECOND {
                let command = directory::Command::BackedUp(self.services.env.wall_clock());
                self.services.groups.retry(|| self.services.groups.directory.propose(&command)).await?;
            }
            Ok(v1::ConfirmBackupResponse {})
        })
        .await
    }

    async fn restore_entity(
        &self,
        request: Request<v1::RestoreEntityRequest>,
    ) -> Reply<v1::RestoreEntityResponse> {
        self.serve(request, |request| self.put_back(request)).await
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
        let mut tally = Tally::of(attributes);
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
        let cluster = self.cluster().await?;
        let header = Content::header(
            cluster.section_size,
            &self.services.mirror.read().roster,
            Some(self.services.env.wall_clock()),
        );
        let mut packer = Packer::new(BackupId::from_bytes(random_uuid(self.services.env.random())));
        let mut part = move |content: Content, progress: f64| v1::CreateBackupResponse {
            part: Some(packer.pack(&content, progress >= 1.0)),
            progress,
            cluster_id: String::new(),
        };
        let first = stream::iter([Ok(v1::CreateBackupResponse {
            cluster_id: cluster.id.to_string(),
            ..part(header, 0.0)
        })]);
        Ok(first
            .chain(answers(pages, move |page| Ok(part(Content::Records(page.records), page.progress))))
            .boxed())
    }

    async fn restore(&self, call: v1::RestoreBackupRequest) -> Result<v1::RestoreBackupResponse, Refusal> {
        let part = parse::required("part", call.part)?;
        let (records, manifest) = match Content::unpack(&part)? {
            Content::Header(size, manifest, version, _) => {
                self.check_header(size, manifest.as_deref(), version.unwrap_or_default()).await?;
                (Vec::new(), manifest)
            }
            Content::Records(records) => (records, None),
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
        // First, since a new cluster has no version until it is founded.
        let ours = self.cluster().await?.section_size;
        if version > self.services.mirror.read().roster.version() {
            let why = format!(
                "the backup needs cluster version {version}; upgrade, and run `marchland upgrade finalize`"
            );
            return Err(Reason::CannotRestore.because(why));
        }
        if version > ClusterVersion::FIRST {
            self.services.upgrader.await_census().await?;
        }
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
