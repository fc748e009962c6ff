//! Attribute values as people type and read them.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use marchland_proto::v1::{self, ValueType, value::Kind};
use serde_json::Value as Json;

/// Quoted and escaped, so that a name cannot steer the terminal.
pub fn show(value: &v1::Value) -> String {
    let list = |items: Vec<String>| items.join(", ");
    match &value.kind {
        Some(Kind::BoolValue(it)) => it.to_string(),
        Some(Kind::IntValue(it)) => it.to_string(),
        Some(Kind::FloatValue(it)) => format!("{it:?}"),
        Some(Kind::TextValue(it)) => format!("{it:?}"),
        Some(Kind::BytesValue(it)) => format!("({} bytes)", it.len()),
        Some(Kind::ListValue(it)) => format!("[{}]", list(it.values.iter().map(show).collect())),
        Some(Kind::MapValue(it)) => {
            format!(
                "{{{}}}",
                list(it.entries.iter().map(|(key, it)| format!("{key:?}: {}", show(it))).collect())
            )
        }
        None => "?".into(),
    }
}

/// Reads each `NAME=VALUE` or `MAP.KEY=VALUE` as the type that the class gives it. The
/// coordinator refuses what does not fit.
pub fn assign(
    class: &v1::ClassSchema,
    assignments: &[(String, String)],
) -> Result<BTreeMap<String, v1::Value>> {
    let mut attributes = BTreeMap::<String, v1::Value>::new();
    for (path, text) in assignments {
        let (name, key) = path.split_once('.').map_or((path.as_str(), None), |(name, key)| (name, Some(key)));
        let declared = class.attributes.iter().find(|it| it.name == name).cloned().unwrap_or_default();
        let value = typed(if key.is_some() { declared.entry_type() } else { declared.r#type() }, text)?;
        match (&mut attributes.entry(name.into()).or_default().kind, key) {
            (Some(Kind::MapValue(map)), Some(key)) => drop(map.entries.insert(key.into(), value)),
            (slot, Some(key)) => {
                *slot = Some(Kind::MapValue(v1::MapValue { entries: [(key.into(), value)].into() }))
            }
            (slot, None) => *slot = value.kind,
        }
    }
    Ok(attributes)
}

fn typed(wanted: ValueType, text: &str) -> Result<v1::Value> {
    let kind = match (wanted, serde_json::from_str::<Json>(text)) {
        (ValueType::Bytes, _) => Kind::BytesValue(text.into()),
        (ValueType::Text, _) | (_, Err(_)) => Kind::TextValue(text.into()),
        (ValueType::Float, Ok(Json::Number(_))) => Kind::FloatValue(text.trim().parse()?),
        (_, Ok(json)) => return from_json(json),
    };
    Ok(v1::Value { kind: Some(kind) })
}

fn from_json(json: Json) -> Result<v1::Value> {
    let kind = match json {
        Json::Null => bail!("an attribute cannot be null"),
        Json::Bool(it) => Kind::BoolValue(it),
        Json::Number(it) => {
            it.as_i64().map_or(Kind::FloatValue(it.as_f64().unwrap_or(f64::NAN)), Kind::IntValue)
        }
        Json::String(it) => Kind::TextValue(it),
        Json::Array(items) => Kind::ListValue(v1::ListValue {
            values: items.into_iter().map(from_json).collect::<Result<_>>()?,
        }),
        Json::Object(map) => {
            let entries = map.into_iter().map(|(key, inner)| Ok((key, from_json(inner)?)));
            Kind::MapValue(v1::MapValue { entries: entries.collect::<Result<_>>()? })
        }
    };
    Ok(v1::Value { kind: Some(kind) })
}
