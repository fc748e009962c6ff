//! Why a call was refused. A refused call has changed nothing.

use minicbor::{Decode, Encode};

#[derive(Clone, Debug, PartialEq, thiserror::Error, Encode, Decode)]
#[error("{message}")]
pub struct Refusal {
    #[n(0)]
    pub reason: Reason,
    #[n(1)]
    pub message: String,
}

macro_rules! reasons {
    ($($number:tt $variant:ident $name:literal $code:ident,)*) => {
        /// Programs match on the names of these, so a name and its code never change.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
        #[cbor(index_only)]
        pub enum Reason {
            $(#[n($number)] $variant,)*
        }

        impl Reason {
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            pub fn code(self) -> tonic::Code {
                match self {
                    $(Self::$variant => tonic::Code::$code,)*
                }
            }
        }
    };
}

reasons! {
    0 Malformed "MALFORMED" InvalidArgument,
    1 NotFinite "NOT_FINITE" InvalidArgument,
    2 OutsideBorder "OUTSIDE_BORDER" InvalidArgument,
    3 UnknownWorld "UNKNOWN_WORLD" InvalidArgument,
    4 UnknownClass "UNKNOWN_CLASS" InvalidArgument,
    5 UnknownAttribute "UNKNOWN_ATTRIBUTE" InvalidArgument,
    6 WrongType "WRONG_TYPE" InvalidArgument,
    7 OverLimit "OVER_LIMIT" InvalidArgument,
    8 RequestIdReused "REQUEST_ID_REUSED" InvalidArgument,
    9 EntityNotFound "ENTITY_NOT_FOUND" NotFound,
    10 TicketNotFound "TICKET_NOT_FOUND" NotFound,
    11 RegionNotFound "REGION_NOT_FOUND" NotFound,
    12 NodeNotFound "NODE_NOT_FOUND" NotFound,
    13 AlreadyExists "ALREADY_EXISTS" AlreadyExists,
    14 IsRider "IS_RIDER" FailedPrecondition,
    15 NodeTakesNoRegions "NODE_TAKES_NO_REGIONS" FailedPrecondition,
    16 GameConflict "GAME_CONFLICT" FailedPrecondition,
    17 InTransit "IN_TRANSIT" Aborted,
    18 StaleVersion "STALE_VERSION" Aborted,
    19 Overloaded "OVERLOADED" ResourceExhausted,
    20 NoQuorum "NO_QUORUM" Unavailable,
    21 NoNode "NO_NODE" Unavailable,
    22 Stopping "STOPPING" Unavailable,
    23 DeadlineExceeded "DEADLINE_EXCEEDED" DeadlineExceeded,
    24 Membership "MEMBERSHIP" FailedPrecondition,
    25 Quarantined "QUARANTINED" FailedPrecondition,
    26 CannotRestore "CANNOT_RESTORE" FailedPrecondition,
    27 Restoring "RESTORING" Unavailable,
    28 Interrupted "INTERRUPTED" Aborted,
    29 Refused "REFUSED" FailedPrecondition,
    30 Unauthenticated "UNAUTHENTICATED" Unauthenticated,
    31 PermissionDenied "PERMISSION_DENIED" PermissionDenied,
    32 UpgradeIncomplete "UPGRADE_INCOMPLETE" FailedPrecondition,
    33 MailboxFull "MAILBOX_FULL" ResourceExhausted,
    34 LetterNotFound "LETTER_NOT_FOUND" NotFound,
    35 BelowFloor "BELOW_FLOOR" FailedPrecondition,
    36 OffsetTooOld "OFFSET_TOO_OLD" OutOfRange,
    37 OffsetUnknown "OFFSET_UNKNOWN" OutOfRange,
    38 DatabaseDown "DATABASE_DOWN" Unavailable,
    39 UnknownTable "UNKNOWN_TABLE" InvalidArgument,
    40 UnknownTopic "UNKNOWN_TOPIC" InvalidArgument,
    41 InstanceNotFound "INSTANCE_NOT_FOUND" NotFound,
}

impl Reason {
    pub fn because(self, message: impl Into<String>) -> Refusal {
        /// Messages quote the caller's input, and travel in a header of limited size.
        const MESSAGE_BYTES: usize = 512;

        let mut message = message.into();
        if message.len() > MESSAGE_BYTES {
            let tail = message.ceil_char_boundary(message.len() - MESSAGE_BYTES / 2);
            message.replace_range(message.floor_char_boundary(MESSAGE_BYTES / 2)..tail, "...");
        }
        Refusal { reason: self, message }
    }
}

/// Refusals that more than one process gives.
impl Refusal {
    pub fn request_id_reused() -> Self {
        Reason::RequestIdReused
            .because("this request_id was used for a different call; give each call its own")
    }

    pub fn no_entity(id: super::EntityId) -> Self {
        Reason::EntityNotFound.because(format!("there is no entity {id}"))
    }

    pub fn no_place(thing: impl std::fmt::Display) -> Self {
        Reason::Malformed.because(format!("{thing} is a thing, and has no place"))
    }

    pub fn no_instance(world: impl std::fmt::Display) -> Self {
        Reason::InstanceNotFound.because(format!("the instance {world} has been deleted, or was never made"))
    }

    pub fn no_letter() -> Self {
        Reason::LetterNotFound.because("there is no such letter; `marchland letters` lists them")
    }

    pub fn no_region(id: super::RegionId) -> Self {
        Reason::RegionNotFound.because(format!("there is no region {id}; `marchland regions` lists them"))
    }
}
