//! What each command does to the rows. Both stores run this, and it reads no clock and no network.

use marchland_shared::{
    model::{RequestId, StoreIndex},
    protocol::store::{Command, Commit, Outstanding, Receipt, Rejection, Reply, Verdict},
    wire,
};

use super::{
    accounts, aside, census, commit, counters::Counters, events, instance_deletion, letters, mailboxes,
    requests, restore, rows,
};
use crate::disk::{ReadExt, Result, Row, Rows, Txn, scan};

/// Outcomes forgotten by one command, so that it holds up no commit for long.
const FORGET_AT_ONCE: usize = 2048;

/// `rows` is the state before the command, for scans. All writes go to `txn`.
pub fn apply(index: StoreIndex, command: Command, rows: &dyn Rows, txn: &mut Txn) -> Result<Reply> {
    match command {
        Command::Open(sections) if !sections.is_empty() && restore::is_under_way(rows)? => Ok(Reply::Closed),
        Command::DeleteInstance(..) | Command::Ban(..) | Command::Finish(_) | Command::Erase(_)
            if restore::is_under_way(rows)? =>
        {
            Ok(Reply::Closed)
        }
        Command::Open(sections) => commit::open(txn, &sections),
        Command::Stage(part) => commit::stage(txn, &part),
        Command::Commit(commits) => {
            let receipts = commits.into_iter().map(|one| commit_and_answer(rows, txn, index, one));
            receipts.collect::<Result<_>>().map(Reply::of_answers)
        }
        Command::Bounce(entity, size) => letters::bounce(rows, txn, entity, size),
        Command::Upgrade(version, size) => census::step(rows, txn, version, size),
        Command::Dispose(request, letter, how) => {
            requests::once(txn, index, request, |txn| aside::dispose(txn, letter, how))
        }
        Command::Ban(request, account, ban) => {
            requests::once(txn, index, request, |txn| accounts::set_ban(txn, account, ban))
        }
        Command::Finish(request) => requests::once(txn, index, request, |_| Ok(Reply::Done)),
        Command::Erase(erasure) => {
            requests::once(txn, index, erasure.request, |txn| accounts::erase(rows, txn, index, &erasure))
        }
        Command::DeleteInstance(world, step) => instance_deletion::step(rows, txn, index, world, step),
        Command::Forget(through) => forget(rows, txn, index, through),
        Command::ForgetEvents(retention) => events::forget(rows, txn, retention),
        Command::Restore(part) => restore::apply(rows, txn, index, part),
        Command::Mark(_) => Ok(Reply::Done),
    }
}

/// Whether any outcome from up to `through` is left.
pub fn has_outcomes(rows: &dyn Rows, through: StoreIndex) -> Result<bool> {
    Ok(expired(rows, through).next().transpose()?.is_some())
}

fn expired(rows: &dyn Rows, through: StoreIndex) -> impl Iterator<Item = Result<Row>> {
    let end = rows::expiry(StoreIndex(through.0.saturating_add(1)), &[]);
    scan(rows, &[rows::EXPIRY], None)
        .take_while(move |row| row.as_ref().map_or(true, |(key, _)| **key < *end))
}

fn forget(rows: &dyn Rows, txn: &mut Txn, index: StoreIndex, through: StoreIndex) -> Result<Reply> {
    let mut forgotten = 0;
    for row in expired(rows, through) {
        let (key, value) = row?;
        for request in wire::decode::<Vec<RequestId>>(&value)? {
            txn.remove(rows::outcome(request));
            forgotten += 1;
        }
        txn.remove(key);
        if forgotten >= FORGET_AT_ONCE {
            break;
        }
    }
    accounts::note_forgotten(txn, index, through, forgotten < FORGET_AT_ONCE)?;
    Ok(Reply::Done)
}

/// Applies a commit, and answers its inquiry.
fn commit_and_answer(
    rows: &dyn Rows,
    txn: &mut Txn,
    index: StoreIndex,
    mut one: Commit,
) -> Result<Result<Receipt, Rejection>> {
    let (mut receipt, asked) = match (one.inquiry.take(), commit::commit(txn, index, one)?) {
        (Some(asked), Ok(receipt)) => (receipt, asked),
        (_, answer) => return Ok(answer),
    };
    let (mut answer, indexed) = (Outstanding::default(), Counters::complete(txn)?.is_some());
    for route in asked.routes {
        answer.routes.extend((!indexed || mailboxes::is_due(txn, route)?).then_some(route));
    }
    for handoff in asked.handoffs {
        answer.handoffs.extend(txn.has(&rows::handoff(handoff))?.then_some(handoff));
    }
    for verdict in &receipt.verdicts {
        let Verdict::Taken(arrivals) = verdict else { continue };
        for arrival in arrivals {
            // The letters that a traveller has sent were committed with its departure, in an earlier entry.
            answer.routes.extend(mailboxes::routes_of(rows, arrival)?);
        }
    }
    receipt.outstanding = Some(answer);
    Ok(Ok(receipt))
}
