//! Parts of the public API that a coordinator and the command line both produce.

use std::collections::BTreeMap;

use marchland_proto::v1::{self, value::Kind};
use sha2::{Digest, Sha256};

use crate::model::{Attributes, Location, Value};

pub fn location(at: &Location) -> v1::Location {
    v1::Location { world: at.world().into(), x: at.x, y: at.y, z: at.z }
}

pub fn attributes(map: Attributes) -> BTreeMap<String, v1::Value> {
    map.into_iter().map(|(key, inner)| (key, value(inner))).collect()
}

pub fn value(from: Value) -> v1::Value {
    let kind = match from {
        Value::Bool(it) => Kind::BoolValue(it),
        Value::Int(it) => Kind::IntValue(it),
        Value::Float(it) => Kind::FloatValue(it),
        Value::Text(it) => Kind::TextValue(it),
        Value::Bytes(it) => Kind::BytesValue(it),
        Value::List(list) => Kind::ListValue(v1::ListValue { values: list.into_iter().map(value).collect() }),
        Value::Map(map) => Kind::MapValue(v1::MapValue { entries: attributes(map) }),
    };
    v1::Value { kind: Some(kind) }
}

/// What a part's `sha256` must be.
pub fn checksum(part: &v1::BackupPart) -> Vec<u8> {
    let fields = [part.backup_id.as_bytes(), &part.number.to_be_bytes(), &[part.last.into()], &part.data];
    fields.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize().to_vec()
}
