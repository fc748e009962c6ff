//! What a cluster's processes may write and send.

use derive_more::Display;
use minicbor::{Decode, Encode};

/// A process speaks every version up to its newest. A cluster uses one, which rises only when an operator
/// finalizes an upgrade. Until then nothing may be stored or sent that the version before would misread or drop.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct ClusterVersion(#[n(0)] pub u32);

/// A process that says nothing is of the first release.
impl Default for ClusterVersion {
    fn default() -> Self {
        Self::FIRST
    }
}

impl ClusterVersion {
    pub const FIRST: Self = Self(1);
    pub const SECOND: Self = Self(2);
    pub const NEWEST: Self = Self::SECOND;

    /// What the versions after this one add, in an operator's words.
    pub fn lacks(self) -> impl Iterator<Item = &'static str> {
        let additions = [
            (Self::SECOND, "versions of a game running side by side"),
            (Self::SECOND, "setting messages and tasks aside, which until then wait"),
            (Self::SECOND, "limits on mailboxes, and sweeps that skip offline characters"),
            (Self::SECOND, "new ids for the characters that replace deleted ones"),
            (Self::SECOND, "telling the game of a job that failed"),
            (
                Self::SECOND,
                "one sender's order across regions, and ignoring late copies of a portal's arrival",
            ),
            (Self::SECOND, "a reset for clients that resume without a beat"),
            (Self::SECOND, "player protocol 3, and views that are made at each player's gateway"),
            (Self::SECOND, "saving which way entities face, and choosing who sees them"),
            (Self::SECOND, "generating a region's terrain on its next node before it moves"),
            (Self::SECOND, "profiles of regions"),
            (Self::SECOND, "additions in `UpdateEntity`"),
            (Self::SECOND, "events for backends"),
            (Self::SECOND, "things, and their tables"),
            (Self::SECOND, "instances"),
            (Self::SECOND, "`--lease`, listing the nodes that are lost, and the time of the last backup"),
            (
                Self::SECOND,
                "listing who is online, kicks, bans, erasure, and putting an entity back from a backup",
            ),
            (Self::SECOND, "topics, presence, and telling the game of a disconnection"),
            (Self::SECOND, "the audit's count of creations and deletions"),
        ];
        additions.into_iter().filter(move |(since, _)| *since > self).map(|(_, what)| what)
    }

    /// Whether a process may join a cluster of this version.
    pub fn admits(self, speaks: Option<Self>) -> Result<(), String> {
        match speaks.unwrap_or_default() {
            speaks if speaks < self => Err(format!(
                "this release of Marchland is too old: it speaks cluster version {speaks}, and the cluster is \
                 finalized at {self}"
            )),
            _ => Ok(()),
        }
    }
}
