//! The text by which an operator names a letter.

use std::{fmt, str::FromStr};

use marchland_shared::{
    model::{Mailbox, Reason, Refusal, RequestId, Section, SectionPos, WorldName},
    protocol::store::LetterId,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Name {
    Stored(LetterId),
    /// A task, a job or an entity that a node holds back.
    Held(RequestId),
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Held(id) => write!(f, "held/{id}"),
            Self::Stored(LetterId::Aside(id)) => write!(f, "{id}"),
            Self::Stored(LetterId::Waiting(Mailbox::Entity(id), number)) => write!(f, "{id}/{number}"),
            Self::Stored(LetterId::Waiting(Mailbox::Section(Section { world, pos }), number)) => {
                write!(f, "{world}/{}/{}/{number}", pos.x, pos.z)
            }
        }
    }
}

impl FromStr for Name {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let read = || {
            Some(match text.split('/').collect::<Vec<_>>()[..] {
                ["held", id] => Self::Held(id.parse().ok()?),
                [id] => Self::Stored(LetterId::Aside(id.parse().ok()?)),
                [id, number] => {
                    Self::Stored(LetterId::Waiting(Mailbox::Entity(id.parse().ok()?), number.parse().ok()?))
                }
                [world, x, z, number] => {
                    let pos = SectionPos { x: x.parse().ok()?, z: z.parse().ok()? };
                    let mailbox = Mailbox::Section(Section { world: WorldName::new(world), pos });
                    Self::Stored(LetterId::Waiting(mailbox, number.parse().ok()?))
                }
                _ => return None,
            })
        };
        read().ok_or_else(|| Reason::Malformed.because(format!("{text:?} is not the id of a letter")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_reads_back() {
        let id = RequestId::from_bytes([3; 16]);
        let mailboxes = [Mailbox::Entity(id.to_string().parse().unwrap()), Mailbox::Section(Section::GLOBAL)];
        let stored = mailboxes.map(|it| LetterId::Waiting(it, 7)).into_iter().chain([LetterId::Aside(id)]);
        for name in stored.map(Name::Stored).chain([Name::Held(id)]) {
            assert_eq!(name.to_string().parse(), Ok(name));
        }
    }
}
