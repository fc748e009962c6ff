//! Things: entities that have a name and no place, such as a guild or a market.
//!
//! A thing's id and its section follow from its class and its name. The section is in a world that no game can declare, too
//! far from any other to merge with it. So a thing is leased, committed and moved as a region of its own, and goes cold like
//! any land. Stored data depends on these digests never changing.

use std::fmt;

use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

use super::{EntityId, Location, Reason, Refusal, WorldName, digest, limits};

/// Eight sections of the largest size.
const SPACING: f64 = 16_384.0;
/// Marks a thing's id, so that no caller takes that for another entity.
const ID_SUFFIX: &[u8] = b"thng";

/// A thing's class and name. A message for it finds it wherever it is, and the first one makes it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Thing {
    class: [u8; limits::NAME_BYTES],
    name: [u8; limits::THING_NAME_BYTES],
}

/// Text that does not fit becomes empty, which is no name.
fn inline<const N: usize>(text: &str) -> [u8; N] {
    let mut bytes = [0; N];
    if text.len() <= N && !text.contains('\0') {
        bytes[..text.len()].copy_from_slice(text.as_bytes());
    }
    bytes
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).expect("copied from a str")
}

impl Thing {
    /// A name is 1 to 64 bytes, with no control characters. Both are checked where the thing is used.
    pub fn new(class: &str, name: &str) -> Self {
        Self { class: inline(class), name: inline(name) }
    }

    /// Its class.
    pub fn class(&self) -> &str {
        text(&self.class)
    }

    /// Its name.
    pub fn name(&self) -> &str {
        text(&self.name)
    }

    /// The id that it has as an entity, whenever it exists.
    pub fn id(&self) -> EntityId {
        let mut id = digest(format!("thing {} {}", self.class(), self.name()).as_bytes());
        id[16 - ID_SUFFIX.len()..].copy_from_slice(ID_SUFFIX);
        EntityId::from_bytes(id)
    }

    #[doc(hidden)]
    pub fn may_have_id(id: EntityId) -> bool {
        id.as_bytes().ends_with(ID_SUFFIX)
    }

    #[doc(hidden)]
    pub fn location(&self) -> Location {
        let [a, b, c, d, ..] = *self.id().as_bytes();
        let [x, z] = [[a, b], [c, d]].map(|bytes| f64::from(i16::from_be_bytes(bytes)) * SPACING);
        WorldName::THINGS.at([x, 0.0, z].into())
    }

    #[doc(hidden)]
    pub fn check_name(&self) -> Result<(), Refusal> {
        match self.name().is_empty() || self.name().contains(char::is_control) {
            true => {
                Err(Reason::Malformed.because("a thing's name is 1 to 64 bytes, with no control characters"))
            }
            false => Ok(()),
        }
    }
}

impl fmt::Display for Thing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.class().escape_debug(), self.name())
    }
}

impl fmt::Debug for Thing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<C> Encode<C> for Thing {
    fn encode<W: encode::Write>(
        &self,
        to: &mut Encoder<W>,
        c: &mut C,
    ) -> Result<(), encode::Error<W::Error>> {
        (self.class(), self.name()).encode(to, c)
    }
}

impl<C> Decode<'_, C> for Thing {
    fn decode(from: &mut Decoder<'_>, c: &mut C) -> Result<Self, decode::Error> {
        <(&str, &str)>::decode(from, c).map(|(class, name)| Self::new(class, name))
    }
}

impl serde::Serialize for Thing {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        (self.class(), self.name()).serialize(to)
    }
}

impl<'de> serde::Deserialize<'de> for Thing {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        <(String, String)>::deserialize(from).map(|(class, name)| Self::new(&class, &name))
    }
}
