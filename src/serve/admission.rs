//! Limiting how many connections one address has.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use marchland_shared::net::customer;
use parking_lot::Mutex;

#[derive(Clone)]
pub struct Admission {
    limit: usize,
    counts: Arc<Mutex<BTreeMap<IpAddr, usize>>>,
}

/// Counts against its address until it is dropped.
pub struct Admitted(Admission, IpAddr);

impl Admission {
    pub fn new(limit: usize) -> Self {
        Self { limit, counts: Arc::default() }
    }

    /// This machine's own connections, such as a load test's, are not limited.
    pub fn admit(&self, from: IpAddr) -> Option<Admitted> {
        let (customer, mut counts) = (customer(from), self.counts.lock());
        let count = counts.entry(customer).or_default();
        (*count < self.limit || from.to_canonical().is_loopback()).then(|| {
            *count += 1;
            Admitted(self.clone(), customer)
        })
    }
}

impl Drop for Admitted {
    fn drop(&mut self) {
        let mut counts = self.0.counts.lock();
        if let Some(count @ 2..) = counts.remove(&self.1) {
            counts.insert(self.1, count - 1);
        }
    }
}
