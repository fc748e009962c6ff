//! Letters that are set aside, and what an operator does with them and with those that wait.

use marchland_shared::{
    model::{Aside, Letter, Mailbox, Refusal, RequestId, digest},
    protocol::store::{Disposal, LetterId, Reply},
};

use super::{counters::Counters, letters, rows};
use crate::disk::{ReadExt, Result, Txn};

pub fn put(txn: &mut Txn, aside: &Aside) -> Result<()> {
    let key = rows::aside(aside.letter.id);
    txn.put(&key, aside);
    Counters::note(txn, &key, |counters| counters.letters_aside += 1)
}

pub fn dispose(txn: &mut Txn, id: LetterId, how: Disposal) -> Result<Reply> {
    let found = match (id, how) {
        (LetterId::Aside(id), _) => take(txn, id, how)?,
        (LetterId::Waiting(mailbox, number), Disposal::Drop) => letters::remove(txn, mailbox, number)?,
        (LetterId::Waiting(mailbox, number), Disposal::Retry) => txn.has(&rows::letter(mailbox, number))?,
    };
    Ok(if found { Reply::Done } else { Reply::Refused(Refusal::no_letter()) })
}

fn take(txn: &mut Txn, id: RequestId, how: Disposal) -> Result<bool> {
    let key = rows::aside(id);
    let Some((Aside { letter, .. }, counters)) = txn.get(&key)?.zip(Counters::read(txn)?) else {
        return Ok(false);
    };
    txn.remove(&key);
    Counters::note(txn, &key, |counters| counters.letters_aside -= 1)?;
    if how == Disposal::Retry {
        // The letter needs a new id, because its region remembers the old one as already handled.
        let letter = Letter { id: RequestId::from_bytes(digest(id.as_bytes())), ..letter };
        letters::post(txn, Mailbox::of(letter.to, counters.section_size), letter)?;
    }
    Ok(true)
}
