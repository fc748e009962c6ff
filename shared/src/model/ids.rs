//! Ids and counters, each a type of its own.

use std::{fmt, str::FromStr};

use derive_more::Display;
use minicbor::{Decode, Encode};
use uuid::Uuid;

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
        #[cbor(transparent)]
        pub struct $name(#[n(0)] pub u64);
    )*};
}

counters! {
    /// A position in the directory's log.
    DirectoryIndex,
    /// A position in the order of the store's commands.
    StoreIndex,
    /// An event's place among all of a world's. No event has 0.
    EventOffset,
    /// Counts the changes to regions, without gaps.
    Revision,
    /// The directory index at which a section was last granted.
    Token,
    /// One incarnation of a node: the directory index at which it registered.
    NodeId,
    /// The directory index at which a move began.
    MoveId,
    /// A coordinator's `--id`.
    CoordinatorId,
    /// Never reused.
    RegionId,
    /// Grows with every change of a region's node or shape.
    Epoch,
    /// Orders the commits of one node incarnation.
    Sequence,
    /// A reading of one section's clock.
    Tick,
}

macro_rules! uuids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
        #[cbor(transparent)]
        pub struct $name(#[cbor(n(0), with = "minicbor::bytes")] [u8; 16]);

        impl $name {
            /// The id with these bytes.
            pub const fn from_bytes(bytes: [u8; 16]) -> Self {
                Self(bytes)
            }

            /// The id's bytes.
            pub const fn as_bytes(&self) -> &[u8; 16] {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                Uuid::from_bytes(self.0).fmt(f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = NotAUuid;

            fn from_str(text: &str) -> Result<Self, NotAUuid> {
                Uuid::try_parse(text).map(|uuid| Self(uuid.into_bytes())).map_err(|_| NotAUuid)
            }
        }
    )*};
}

uuids! {
    /// An entity's UUID, which it keeps for life.
    EntityId,
    /// Fresh for every handoff, so that a late `Place` can never deliver a later one.
    HandoffId,
    ClusterId,
    BackupId,
    /// Made with a data directory, so that a coordinator that lost its disk is not taken for itself.
    DiskId,
    /// Tells a node's repeated registration from another process that has the same name.
    BootId,
    /// The digest of a caller's `request_id`.
    RequestId,
    /// The digest of a call's arguments, or of a secret.
    Fingerprint,
    /// A player's connection to a gateway.
    ConnectionId,
    /// One end of a line between a gateway and a region.
    LineId,
}

/// The error of parsing an id.
#[derive(Debug, thiserror::Error)]
#[error("not a UUID")]
#[non_exhaustive]
pub struct NotAUuid;

/// The bytes of a version 4 UUID.
pub fn random_uuid(random: u128) -> [u8; 16] {
    uuid::Builder::from_random_bytes(random.to_be_bytes()).into_uuid().into_bytes()
}

/// The bytes of a version 7 UUID. Rows under such ids are added at one end of a tree, where it is in the cache.
pub fn ordered_uuid(wall_clock: u64, random: u128) -> [u8; 16] {
    let [_, _, _, _, _, _, low @ ..] = random.to_be_bytes();
    uuid::Builder::from_unix_timestamp_millis(wall_clock, &low).into_uuid().into_bytes()
}

/// The bytes of a version 5 UUID. Stored data depends on this never changing.
pub fn digest(bytes: &[u8]) -> [u8; 16] {
    const NAMESPACE: Uuid = Uuid::from_bytes(*b"marchland digest");
    Uuid::new_v5(&NAMESPACE, bytes).into_bytes()
}

#[derive(Clone, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct TicketId(#[n(0)] pub String);

/// A caller's write: which one it claims to be, and what it asks for.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Request {
    #[n(0)]
    pub id: RequestId,
    #[n(1)]
    pub fingerprint: Fingerprint,
}

impl Request {
    /// A request for a write that one of the cluster's own processes begins.
    pub fn random(dice: u128) -> Self {
        let bytes = dice.to_be_bytes();
        Self { id: RequestId::from_bytes(bytes), fingerprint: Fingerprint::from_bytes(bytes) }
    }

    pub fn is_random(self) -> bool {
        self.id.as_bytes() == self.fingerprint.as_bytes()
    }

    /// The request for one of several writes that this request makes.
    pub fn part(self, name: &[u8]) -> Self {
        Self { id: RequestId::from_bytes(digest(&[self.id.as_bytes(), name].concat())), ..self }
    }
}

impl serde::Serialize for EntityId {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for EntityId {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
    }
}
