//! Bans, and erasing an account.
//!
//! A row that is removed stays in a coordinator's log, snapshot and scratch files. So an erasure ends by naming an index,
//! and each coordinator rids its files of all that was removed up to there.

use marchland_shared::{
    model::{Aside, Ban, Fingerprint, Recipient, StoreIndex, limits::ByteBudget},
    protocol::store::{Disposal, Erasure, LetterId, Reply},
    wire,
};
use minicbor::{Decode, Encode};

use super::{
    aside,
    rows::{self, MotionRow},
};
use crate::disk::{Read, ReadExt, Result, Rows, Txn, scan};

/// How many rows one step of an erasure reads, so that it holds up no commit for long.
const STEP_ROWS: usize = 2048;

#[derive(Encode, Decode)]
struct Erased {
    #[n(0)]
    scrub_through: StoreIndex,
    /// The outcomes of requests up to here may hold the game's replies about the account. Once they are forgotten, the
    /// files are scrubbed again.
    #[n(1)]
    outcomes_through: Option<StoreIndex>,
}

pub fn ban_of(rows: &(impl Read + ?Sized), account: &str) -> Result<Option<Ban>> {
    rows.get(&rows::ban(Ban::key_of(account)))
}

pub fn set_ban(txn: &mut Txn, account: Fingerprint, ban: Option<Ban>) -> Result<Reply> {
    match ban {
        Some(ban) => txn.put(rows::ban(account), &ban),
        None => txn.remove(rows::ban(account)),
    }
    Ok(Reply::Done)
}

/// Goes through the letters that are set aside, and then through the checkpoints, which a section that has gone cold
/// keeps although a character has left it.
pub fn erase(rows: &dyn Rows, txn: &mut Txn, index: StoreIndex, erasure: &Erasure) -> Result<Reply> {
    let (Erasure { account, characters, after, .. }, mut room, mut count) =
        (erasure, ByteBudget::default(), 0);
    for kind in [rows::ASIDE, rows::MOTION].into_iter().filter(|_| !characters.is_empty()) {
        let after = after.as_ref().map(|key| &key[..]).filter(|key| key.first() >= Some(&kind));
        for row in scan(rows, &[kind], after) {
            let (key, value) = row?;
            if kind == rows::ASIDE {
                let Aside { letter, .. } = wire::decode(&value)?;
                if matches!(letter.to, Recipient::Entity(id) if characters.contains(&id)) {
                    aside::dispose(txn, LetterId::Aside(letter.id), Disposal::Drop)?;
                }
            } else if let mut checkpoint = wire::decode::<MotionRow>(&value)?
                && characters.iter().any(|id| checkpoint.packed.get(*id).is_some())
            {
                checkpoint.packed = checkpoint.packed.without(characters);
                checkpoint.volatile.retain(|id, _| !characters.contains(id));
                checkpoint
                    .facings
                    .iter_mut()
                    .for_each(|facings| facings.retain(|id, _| !characters.contains(id)));
                txn.put(&key, &checkpoint);
            }
            count += 1;
            if count == STEP_ROWS || !room.take(value.len()) {
                return Ok(Reply::Unfinished(key.into()));
            }
        }
    }
    txn.remove(rows::ban(*account));
    txn.put([rows::ERASED], &Erased { scrub_through: index, outcomes_through: Some(index) });
    Ok(Reply::Done)
}

/// Call when outcomes up to `through` have been forgotten: some of them, or with `are_all` all.
pub fn note_forgotten(txn: &mut Txn, index: StoreIndex, through: StoreIndex, are_all: bool) -> Result<()> {
    if let Some(Erased { outcomes_through: Some(awaited), .. }) = txn.get(&[rows::ERASED])?
        && awaited <= through
    {
        txn.put(
            [rows::ERASED],
            &Erased { scrub_through: index, outcomes_through: (!are_all).then_some(awaited) },
        );
    }
    Ok(())
}

/// The index up to which nothing that was removed may stay in any file.
pub fn scrub_through(rows: &dyn Rows) -> Result<StoreIndex> {
    Ok(rows.get::<Erased>(&[rows::ERASED])?.map_or(StoreIndex(0), |erased| erased.scrub_through))
}
