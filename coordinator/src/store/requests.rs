//! Operators' commands that go to the store and not to a region, and take effect once all the same.

use marchland_shared::{
    model::{Refusal, Request, StoreIndex},
    protocol::store::{Outcome, Reply},
};

use super::rows;
use crate::disk::{ReadExt, Result, Txn};

/// Runs `act` unless the request has been done, and records the request if `act` replies that it is.
pub fn once(
    txn: &mut Txn,
    index: StoreIndex,
    request: Request,
    act: impl FnOnce(&mut Txn) -> Result<Reply>,
) -> Result<Reply> {
    if let Some(done) = txn.get::<Outcome>(&rows::outcome(request.id))? {
        return Ok(if done.request == request {
            Reply::Done
        } else {
            Reply::Refused(Refusal::request_id_reused())
        });
    }
    let reply = act(txn)?;
    if reply == Reply::Done {
        txn.put(rows::outcome(request.id), &Outcome::of(request, None));
        txn.put(rows::expiry(index, request.id.as_bytes()), &[request.id]);
    }
    Ok(reply)
}
