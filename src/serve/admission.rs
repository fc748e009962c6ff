//! Limiting how many connections one address has.

use std::net::IpAddr;

use marchland_shared::{
    net::customer,
    tally::{Counted, Tally},
};

#[derive(Clone)]
pub struct Admission {
    limit: usize,
    open: Tally<IpAddr>,
}

pub type Admitted = Counted<IpAddr>;

impl Admission {
    pub fn new(limit: usize) -> Self {
        Self { limit, open: Tally::default() }
    }

    /// This machine's own connections, such as a load test's, are not limited.
    pub fn admit(&self, from: IpAddr) -> Option<Admitted> {
        let limit = if from.to_canonical().is_loopback() { usize::MAX } else { self.limit };
        self.open.add_within(customer(from), limit)
    }
}
