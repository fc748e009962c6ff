//! Loopback ports that no other test will take.

use std::{
    net::{Ipv4Addr, TcpListener},
    sync::atomic::{AtomicU16, Ordering},
};

use anyhow::{Context, Result};

const BLOCK: u16 = 20;
/// Below the ports that the system gives to outgoing connections.
const FIRST: u16 = 20_000;
const BLOCKS: u16 = 600;

/// A block of ports. Holding its first one keeps other test programs off the rest.
pub struct Ports {
    first: u16,
    _claim: TcpListener,
}

impl Ports {
    pub fn reserve() -> Result<Self> {
        // A block is not used again soon, since the processes of its last user may still be going.
        static NEXT: AtomicU16 = AtomicU16::new(0);
        let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok();
        let claim = |_| {
            let first = FIRST + NEXT.fetch_add(1, Ordering::Relaxed) % BLOCKS * BLOCK;
            let _claim = bind(first)?;
            // Connecting, unlike binding, leaves nothing for a process that is forked meanwhile to inherit.
            let is_free = |port| std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err();
            (first + 1..first + BLOCK).all(is_free).then_some(Self { first, _claim })
        };
        (0..BLOCKS).find_map(claim).context("no block of ports is free")
    }

    pub fn port(&self, number: u16) -> u16 {
        self.first + 1 + number
    }

    pub fn address(&self, number: u16) -> String {
        format!("127.0.0.1:{}", self.port(number))
    }
}
