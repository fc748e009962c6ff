//! Reading all of a database at one snapshot.

use std::time::Duration;

use marchland_shared::model::SectionSize;

use super::{
    engine::EngineError,
    fetched::Fetched,
    session::{Fetch, Session},
};
use crate::{
    disk::{self, Rows},
    store::full_scan::{self, ScanCursor, ScanPage},
};

/// How long a scan's reader may take over a page. A scan holds no lock, but it keeps old rows from being vacuumed.
pub const SCAN_LIMIT: Duration = Duration::from_secs(60);

pub struct Scan {
    /// `None` after the last page.
    session: Option<Session>,
    cursor: ScanCursor,
}

impl Scan {
    pub fn new(session: Session) -> Self {
        Self { session: Some(session), cursor: ScanCursor::default() }
    }

    pub async fn read<T>(&mut self, rule: impl Fn(&dyn Rows) -> disk::Result<T>) -> Result<T, EngineError> {
        let session =
            self.session.as_mut().ok_or_else(|| EngineError::Unavailable("the scan is over".into()))?;
        let found = session.run(&mut Fetched::default(), Fetch::APage, |rows| rule(rows)).await?;
        found.map_err(|error| EngineError::Refused(format!("it is damaged: {error}")))
    }

    /// The last page comes only once a failover cannot undo the snapshot. Without that page the others are of no use.
    pub async fn next_page(&mut self, size: SectionSize) -> Result<Option<ScanPage>, EngineError> {
        if self.session.is_none() {
            return Ok(None);
        }
        let from = self.cursor.clone();
        let (page, next) = self.read(|rows| full_scan::page(rows, size, &from)).await?;
        if let Some(session) = self.session.take_if(|_| next.is_none()) {
            session.confirm().await?;
        }
        self.cursor = next.unwrap_or_default();
        Ok(Some(page))
    }
}
