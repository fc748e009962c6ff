//! The rows of things' tables. Each is a note, whose name sorts as its key does.
//!
//! | Bytes | Are |
//! | --- | --- |
//! | A row's name | The thing's id, the table's name, 0, and the key |
//! | An entry of an index | The thing's id, the table's name, 0, the index's name, 0, the key in the index, 0, and the row's key |
//!
//! Indexes are never stored. They are built as rows load, so a new version of a game can add or change one.

use std::{collections::BTreeMap, ops::Bound};

use marchland_shared::model::EntityId;
use minicbor::{Decode, Encode};
use serde_json::Value;

#[derive(Clone, Debug, Encode, Decode)]
pub struct Row {
    #[n(0)]
    pub json: String,
    /// Its entries in its table's indexes, each with the length of the row's key at its end.
    #[cbor(skip)]
    pub entries: Vec<Box<[u8]>>,
}

/// What the names of a table's rows begin with. With an index's name, the same for that index's entries.
pub fn prefix(thing: EntityId, table: &str, index: Option<&str>) -> Vec<u8> {
    let mut bytes = thing.as_bytes().to_vec();
    [table].into_iter().chain(index).for_each(|name| bytes.extend(name.bytes().chain([0])));
    bytes
}

/// The thing, the table and the key that a row's name is made of.
pub fn split_name(name: &[u8]) -> Option<(EntityId, &str, &[u8])> {
    let (thing, rest) = name.split_first_chunk()?;
    let (table, key) = rest.split_at(rest.iter().position(|byte| *byte == 0)?);
    Some((EntityId::from_bytes(*thing), str::from_utf8(table).ok()?, &key[1..]))
}

/// An entry of an index. `prefix` is the index's.
pub fn entry(prefix: Vec<u8>, indexed: &[u8], key: &[u8]) -> Box<[u8]> {
    [&prefix[..], indexed, &[0], key, &(key.len() as u16).to_be_bytes()].concat().into()
}

/// The key of the row that an entry of an index is for.
pub fn key_in(entry: &[u8]) -> &[u8] {
    let (rest, length) = entry.split_last_chunk().expect("an entry ends with a length");
    &rest[rest.len() - usize::from(u16::from_be_bytes(*length))..]
}

/// Bytes that sort as the key does: null, false, true, numbers, text, and then lists, part by part. Those of a list
/// begin with those of each shorter list that it begins with. Stored data depends on this never changing.
pub fn key_bytes(key: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    key.as_array()
        .map_or(std::slice::from_ref(key), Vec::as_slice)
        .iter()
        .for_each(|it| write(it, &mut bytes));
    bytes
}

/// Each value begins with a byte from 1 to 7, which 0 sorts before and [`PAST`] after.
fn write(value: &Value, bytes: &mut Vec<u8>) {
    match value {
        Value::Null => bytes.push(1),
        Value::Bool(it) => bytes.push(2 + u8::from(*it)),
        Value::Number(number) => {
            // A large whole number is the nearest float and a remainder, so that all numbers sort together, exactly.
            let nearest = number.as_f64().unwrap_or_default() + 0.0;
            let remainder = number.as_i128().map_or(0, |exact| (exact - nearest as i128) as i16);
            let bits = nearest.to_bits();
            bytes.push(4);
            bytes.extend((if nearest < 0.0 { !bits } else { bits | 1 << 63 }).to_be_bytes());
            bytes.extend((remainder.cast_unsigned() ^ 1 << 15).to_be_bytes());
        }
        // No byte of UTF-8 is over 0xf4, so adding 1 frees 0 to end the text.
        Value::String(text) => bytes.extend([5].into_iter().chain(text.bytes().map(|it| it + 1)).chain([0])),
        Value::Array(parts) => {
            bytes.push(6);
            parts.iter().for_each(|part| write(part, bytes));
            bytes.push(0);
        }
        Value::Object(fields) => {
            bytes.push(7);
            for (name, field) in fields.iter().collect::<BTreeMap<_, _>>() {
                write(&name.as_str().into(), bytes);
                write(field, bytes);
            }
            bytes.push(0);
        }
    }
}

const PAST: u8 = 0xff;

/// The names or entries from `start` up to, but without, `end`.
#[derive(Clone, Debug)]
pub struct Span {
    pub start: Vec<u8>,
    pub end: Vec<u8>,
}

impl Span {
    /// Those under a prefix whose keys are within bounds. A bound covers every key that begins with it.
    pub fn new(prefix: &[u8], low: Bound<Vec<u8>>, high: Bound<Vec<u8>>) -> Self {
        let joined = |key: &[u8], last: &[u8]| [prefix, key, last].concat();
        let start = match low {
            Bound::Unbounded => joined(&[], &[]),
            Bound::Included(key) => joined(&key, &[]),
            Bound::Excluded(key) => joined(&key, &[PAST]),
        };
        let end = match high {
            Bound::Unbounded => joined(&[], &[PAST]),
            Bound::Included(key) => joined(&key, &[PAST]),
            Bound::Excluded(key) => joined(&key, &[]),
        };
        Self { end: end.max(start.clone()), start }
    }

    /// What is left of it after a name or an entry, which may be anything at all.
    pub fn after(self, last: &[u8], descending: bool) -> Self {
        match descending {
            true => Self { end: last.clamp(&self.start, &self.end).into(), ..self },
            false => Self { start: [last, &[0]].concat().clamp(self.start, self.end.clone()), ..self },
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn number() -> impl Strategy<Value = i128> {
        let near = |base: i128| {
            (-2000..2000_i128).prop_map(move |by| (base + by).clamp(i64::MIN.into(), u64::MAX.into()))
        };
        prop_oneof![near(0), near(i64::MIN.into()), near(1 << 53), near(u64::MAX.into())]
    }

    proptest! {
        #[test]
        fn keys_sort_as_their_parts_do(a in (number(), "[\\x00ab€]{0,3}", any::<Option<bool>>()), b in (number(), "[\\x00ab€]{0,3}", any::<Option<bool>>())) {
            prop_assert_eq!(key_bytes(&json!(a)).cmp(&key_bytes(&json!(b))), a.cmp(&b));
            let [c, d] = [&a, &b].map(|(number, text, _)| (text, *number));
            prop_assert_eq!(key_bytes(&json!(c)).cmp(&key_bytes(&json!(d))), c.cmp(&d));
        }

        #[test]
        fn floats_sort_among_whole_numbers(float in -9.0..9.0_f64, whole in -9..9_i32) {
            prop_assert_eq!(Some(key_bytes(&json!(float)).cmp(&key_bytes(&json!(whole)))), float.partial_cmp(&f64::from(whole)));
            prop_assert_eq!(key_bytes(&json!(f64::from(whole))), key_bytes(&json!(whole)));
        }
    }

    #[test]
    fn the_stored_form_of_a_key_is_fixed() {
        let expected = [4, 0xbf, 0xf0, 0, 0, 0, 0, 0, 0, 0x80, 0, 5, b'b', 0, 6, 3, 0];
        assert_eq!(key_bytes(&json!([1, "a", [true]])), expected);
    }
}
