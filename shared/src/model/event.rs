//! What a game tells its backends.

use minicbor::{Decode, Encode};

use super::{EventOffset, Reason, Recipient, Refusal, limits};

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Event {
    #[n(0)]
    pub kind: String,
    #[n(1)]
    pub json: String,
    #[n(2)]
    pub source: Recipient,
    /// Milliseconds since 1970.
    #[n(3)]
    pub emitted_at: u64,
}

impl Event {
    /// Roughly its encoded bytes.
    pub fn size(&self) -> usize {
        64 + self.kind.len() + self.json.len()
    }

    pub fn check_kind(kind: &str) -> Result<(), Refusal> {
        let is_plain = kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if is_plain && (1..=limits::EVENT_KIND_BYTES).contains(&kind.len()) {
            return Ok(());
        }
        Err(Reason::Malformed
            .because(format!("an event's kind is 1 to 64 letters, digits, dots, _ and -, not {kind:?}")))
    }
}

/// Events with consecutive offsets, as they are stored.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct EventPage {
    /// The offset of the event before these, or 0 if there has been none.
    #[n(0)]
    pub previous: EventOffset,
    #[n(1)]
    pub last: EventOffset,
    #[n(2)]
    pub events: Vec<Event>,
}

impl EventPage {
    pub fn first(&self) -> EventOffset {
        EventOffset(self.last.0.saturating_add(1).saturating_sub(self.events.len() as u64))
    }

    pub fn size(&self) -> usize {
        self.events.iter().map(Event::size).sum()
    }
}
