//! An operator's order that an account may not log in.

use std::{
    fmt,
    time::{Duration, UNIX_EPOCH},
};

use minicbor::{Decode, Encode};

use super::{Fingerprint, digest};

/// It displays as what the player is told.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Ban {
    #[n(0)]
    pub account: String,
    /// Milliseconds since 1970, or `None` if it has no end.
    #[n(1)]
    pub until: Option<u64>,
    #[n(2)]
    pub reason: String,
}

impl Ban {
    /// The start of the year 10000, from which a time cannot be written.
    pub const LATEST: u64 = 253_402_300_800_000;

    /// What the store keeps an account's ban under.
    pub fn key_of(account: &str) -> Fingerprint {
        Fingerprint::from_bytes(digest(account.as_bytes()))
    }

    pub fn holds_at(&self, wall_clock: u64) -> bool {
        self.until.is_none_or(|until| wall_clock < until)
    }
}

impl fmt::Display for Ban {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("this account is banned")?;
        if let Some(until) = self.until.filter(|until| *until < Self::LATEST) {
            write!(
                f,
                " until {}",
                humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(until))
            )?;
        }
        if self.reason.is_empty() { Ok(()) } else { write!(f, ": {}", self.reason) }
    }
}
