//! The values of attributes.

use std::collections::BTreeMap;

use derive_more::{Display, From};
use minicbor::{Decode, Encode};

use super::{EntityId, Location, Reason, Refusal, limits};

/// The value of an attribute, of whatever type.
#[derive(Clone, Debug, PartialEq, From, Encode, Decode)]
#[cbor(flat)]
#[non_exhaustive]
pub enum Value {
    /// True or false.
    #[n(0)]
    Bool(#[n(0)] bool),
    /// A whole number.
    #[n(1)]
    Int(#[n(0)] i64),
    /// A finite number.
    #[n(2)]
    Float(#[n(0)] f64),
    /// Text.
    #[n(3)]
    Text(#[n(0)] String),
    /// Bytes.
    #[n(4)]
    Bytes(#[cbor(n(0), with = "minicbor::bytes")] Vec<u8>),
    /// Values in order.
    #[n(5)]
    List(#[n(0)] Vec<Value>),
    /// Values by key.
    #[n(6)]
    Map(#[n(0)] BTreeMap<String, Value>),
}

/// The id as text, which is empty for `None`.
impl From<Option<EntityId>> for Value {
    fn from(id: Option<EntityId>) -> Self {
        Self::Text(id.map(|id| id.to_string()).unwrap_or_default())
    }
}

/// A map of `world`, `x`, `y` and `z`, which is empty for `None`.
impl From<Option<Location>> for Value {
    fn from(location: Option<Location>) -> Self {
        let entries = location.into_iter().flat_map(|at| {
            [
                ("world", Self::Text(at.world().into())),
                ("x", at.x.into()),
                ("y", at.y.into()),
                ("z", at.z.into()),
            ]
        });
        Self::Map(entries.map(|(key, value)| (key.into(), value)).collect())
    }
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Encode, Decode)]
#[display(rename_all = "lowercase")]
#[cbor(index_only)]
pub enum Kind {
    #[n(0)]
    Bool,
    #[n(1)]
    Int,
    #[n(2)]
    Float,
    #[n(3)]
    Text,
    #[n(4)]
    Bytes,
    #[n(5)]
    List,
    #[n(6)]
    Map,
}

impl Kind {
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Bool(_) => Self::Bool,
            Value::Int(_) => Self::Int,
            Value::Float(_) => Self::Float,
            Value::Text(_) => Self::Text,
            Value::Bytes(_) => Self::Bytes,
            Value::List(_) => Self::List,
            Value::Map(_) => Self::Map,
        }
    }
}

/// What each value and each key counts for beyond its own bytes. No encoding of ours needs more.
const OVERHEAD: usize = 12;

pub fn size_of_map(map: &BTreeMap<String, Value>) -> usize {
    map.iter().map(|(key, value)| size_of_entry(key, value)).sum()
}

/// What an attribute, or one key of a map, counts for towards an entity's size.
pub fn size_of_entry(key: &str, value: &Value) -> usize {
    OVERHEAD + key.len() + size(value)
}

fn size(value: &Value) -> usize {
    OVERHEAD
        + match value {
            Value::Bool(_) | Value::Int(_) | Value::Float(_) => 0,
            Value::Text(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::List(list) => list.iter().map(size).sum(),
            Value::Map(map) => size_of_map(map),
        }
}

/// Refuses numbers that are not finite, and nesting past the limit.
pub(super) fn check(attribute: &str, value: &Value, depth: usize) -> Result<(), Refusal> {
    let inner = |value| check(attribute, value, depth + 1);
    match value {
        Value::Float(number) if !number.is_finite() => {
            Err(Reason::NotFinite
                .because(format!("attribute {attribute:?} holds {number}, which is not finite")))
        }
        Value::List(_) | Value::Map(_) if depth == limits::VALUE_DEPTH => {
            Err(Reason::OverLimit
                .because(format!("attribute {attribute:?} is nested more than {depth} deep")))
        }
        Value::List(list) => list.iter().try_for_each(inner),
        Value::Map(map) => map.values().try_for_each(inner),
        _ => Ok(()),
    }
}

/// Maps merge by key, at every depth. Anything else is replaced.
pub(super) fn merge(into: &mut BTreeMap<String, Value>, patch: BTreeMap<String, Value>) {
    for (key, value) in patch {
        match (into.get_mut(&key), value) {
            (Some(Value::Map(old)), Value::Map(new)) => merge(old, new),
            (_, value) => drop(into.insert(key, value)),
        }
    }
}

/// Removes the key at a dotted path, if it is there. Keys may hold dots themselves.
pub(super) fn remove(map: &mut BTreeMap<String, Value>, path: &str) -> bool {
    map.remove(path).is_some()
        || map.iter_mut().any(|(key, value)| {
            match (path.strip_prefix(key.as_str()).and_then(|rest| rest.strip_prefix('.')), value) {
                (Some(rest), Value::Map(inner)) => remove(inner, rest),
                _ => false,
            }
        })
}
