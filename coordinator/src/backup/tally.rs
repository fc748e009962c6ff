//! Adding up the pages of a scan of the whole store.

use std::collections::BTreeMap;

use marchland_proto::v1;
use marchland_shared::{
    model::{Reason, Refusal, Value},
    protocol::store::{Home, Record, Turnover, row_owner},
};

use crate::store::ScanPage;

const PROBLEMS_SHOWN: usize = 100;

#[derive(Default)]
pub struct Tally {
    report: v1::AuditReport,
    totals: BTreeMap<String, i128>,
}

impl Tally {
    /// It adds up these whole-number attributes too.
    pub fn of(attributes: Vec<String>) -> Self {
        Self { totals: attributes.into_iter().map(|name| (name, 0)).collect(), ..Self::default() }
    }

    pub fn add(&mut self, page: ScanPage) {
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

    pub fn finish(&self) -> Result<v1::AuditReport, Refusal> {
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
    pub fn an_audit_fails_if_what_was_created_and_not_deleted_is_not_what_is_there() {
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
