//! What operators ask for. Each request takes effect once.

use std::collections::BTreeSet;

use marchland_shared::{
    atlas::{Cause, Node, NodeState},
    model::{Fingerprint, MoveId, NodeId, Reason, Refusal, RegionId, Request, RequestId},
    protocol::directory::{Order, Reply},
};
use minicbor::{Decode, Encode};

use super::Directory;

/// The most orders that are remembered at once.
const ORDERS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub(super) struct AcceptedOrder {
    #[n(0)]
    fingerprint: Fingerprint,
    #[n(1)]
    awaits: Awaits,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
enum Awaits {
    #[n(0)]
    Nothing,
    #[n(1)]
    Drain(#[n(0)] NodeId),
    #[n(2)]
    Move(#[n(0)] RegionId, #[n(1)] MoveId),
    /// A move of a region to the node that it was on already, so there is nothing to wait for.
    #[n(3)]
    AlreadyThere(#[n(0)] RegionId),
}

impl Directory {
    /// `Pending` until the order has been carried out.
    pub(super) fn order(&mut self, request: Request, order: Order) -> Reply {
        let awaits = match self.bookkeeping.orders.get(&request.id) {
            Some(taken) if taken.fingerprint == request.fingerprint => taken.awaits,
            Some(_) => return Reply::Refused(Refusal::request_id_reused()),
            None if self.bookkeeping.orders.len() >= ORDERS => {
                let why = format!("more than {ORDERS} drains, moves and cordons in 10 minutes");
                return Reply::Refused(Reason::Overloaded.because(why));
            }
            None => match self.take(order) {
                Ok(Some(awaits)) => awaits,
                Ok(None) => return Reply::Pending,
                Err(refusal) => return Reply::Refused(refusal),
            },
        };
        self.bookkeeping
            .orders
            .insert(request.id, AcceptedOrder { fingerprint: request.fingerprint, awaits });
        match awaits {
            Awaits::Drain(node) if self.atlas.regions_on(node).next().is_some() => Reply::Pending,
            Awaits::Move(region, id) if self.is_moving(region, id) => Reply::Pending,
            _ => Reply::Done,
        }
    }

    /// The regions that the rebalancer must leave where they are. Its own moves hold until a node joins, and an
    /// operator's for as long as the region's node is one that was there then.
    pub fn held_in_place(&self) -> BTreeSet<RegionId> {
        // A node's id and a move's are both indexes in the log.
        let newest = self.leases.keys().next_back().copied();
        let held = |(&id, &AcceptedOrder { fingerprint, awaits }): (&RequestId, &AcceptedOrder)| match awaits
        {
            Awaits::Move(region, moved) => {
                let node = if (Request { id, fingerprint }).is_random() {
                    newest
                } else {
                    self.region(region)?.node_id()
                };
                (node?.0 < moved.0).then_some(region)
            }
            Awaits::AlreadyThere(region) => Some(region),
            Awaits::Nothing | Awaits::Drain(_) => None,
        };
        self.bookkeeping.orders.iter().filter_map(held).collect()
    }

    /// Forgets the order of a move that was cancelled, so that a repeat of the order starts another move.
    pub(super) fn forget_move_order(&mut self, region: RegionId, id: MoveId) {
        self.bookkeeping.orders.retain(|_, taken| taken.awaits != Awaits::Move(region, id));
    }

    /// Starts to carry out an order. Returns `None` if the order has to wait for another operation to end.
    fn take(&mut self, order: Order) -> Result<Option<Awaits>, Refusal> {
        match order {
            Order::Drain(name) => {
                let node = self.named(&name)?.who.id;
                self.drain(node);
                return Ok(Some(Awaits::Drain(node)));
            }
            Order::Cordon(name) => {
                self.set_state(self.named(&name)?.who.id, NodeState::Cordoned);
                self.bookkeeping.cordoned.insert(name);
            }
            Order::Uncordon(name) => match (self.bookkeeping.cordoned.remove(&name), self.named(&name)) {
                (_, Ok(node)) => self.set_state(node.who.id, NodeState::Active),
                (true, Err(_)) => {}
                (false, Err(refusal)) => return Err(refusal),
            },
            Order::Retry(id) => {
                if self.region(id).ok_or_else(|| Refusal::no_region(id))?.quarantined {
                    self.bookkeeping.crashes.remove(&id);
                    self.edit(id, Cause::Restart, |region| region.quarantined = false);
                }
            }
            Order::Move(region, name) => return self.take_move(region, &name),
            Order::Forget(name) => {
                if !self.forget_lost(|lost| lost.name == name) {
                    let why = format!("no lost node is named {name:?}; `marchland status` lists them");
                    return Err(Reason::NodeNotFound.because(why));
                }
            }
        }
        Ok(Some(Awaits::Nothing))
    }

    fn take_move(&mut self, id: RegionId, name: &str) -> Result<Option<Awaits>, Refusal> {
        let region = self.region(id).ok_or_else(|| Refusal::no_region(id))?;
        let target = self.named(name)?.who.id;
        if region.moving.is_some() || self.planned_regions().contains(&id) {
            return Ok(None);
        }
        if region.node_id() == Some(target) {
            return Ok(Some(Awaits::AlreadyThere(id)));
        }
        if !self.takes_regions(target) {
            let why = format!("node {name:?} is cordoned or draining, so it takes no regions");
            return Err(Reason::NodeTakesNoRegions.because(why));
        }
        Ok(Some(Awaits::Move(id, self.begin_move(id, target))))
    }

    fn named(&self, name: &str) -> Result<&Node, Refusal> {
        self.atlas.roster.named(name).ok_or_else(|| {
            Reason::NodeNotFound.because(format!("no node is named {name:?}; `marchland status` lists them"))
        })
    }
}
