//! Attribute values as people type and read them.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail, ensure};
use marchland_proto::v1::{self, ValueType, value::Kind};
use serde_json::{Value as Json, value::RawValue};

/// A value as text. Strings are quoted and escaped, so that a name cannot steer the terminal.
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

/// Reads `NAME` or `MAP.KEY`, and an amount of the type that the class gives that.
pub fn addition(class: &v1::ClassSchema, path: &str, amount: &str) -> Result<v1::Addition> {
    let mut steps = path.split('.').map(String::from);
    let (attribute, keys): (_, Vec<_>) = (steps.next().unwrap_or_default(), steps.collect());
    let declared = class.attributes.iter().find(|it| it.name == attribute).cloned().unwrap_or_default();
    let amount = typed(
        if keys.is_empty() { declared.r#type() } else { declared.entry_type() },
        amount.trim_start_matches('+'),
    )?;
    Ok(v1::Addition { attribute, keys, amount: Some(amount), floor: None })
}

fn typed(wanted: ValueType, text: &str) -> Result<v1::Value> {
    let kind = match (wanted, serde_json::from_str::<Json>(text)) {
        (ValueType::Bytes, _) => Kind::BytesValue(text.into()),
        (ValueType::Text, _) | (_, Err(_)) => Kind::TextValue(text.into()),
        (ValueType::Float, Ok(Json::Number(_))) => Kind::FloatValue(float(text.trim())?),
        (_, Ok(_)) => return from_json(text.trim()),
    };
    Ok(v1::Value { kind: Some(kind) })
}

/// Reads a value from JSON. It looks at the text, since a parsed number no longer shows whether it was written as a
/// whole one.
fn from_json(text: &str) -> Result<v1::Value> {
    let kind = match serde_json::from_str(text)? {
        Json::Null => bail!("an attribute cannot be null"),
        Json::Bool(it) => Kind::BoolValue(it),
        Json::Number(_) if text.contains(['.', 'e', 'E']) => Kind::FloatValue(text.parse()?),
        Json::Number(_) => Kind::IntValue(text.parse().map_err(|_| {
            anyhow!(
                "{text} does not fit a whole number of 64 bits; put it in double quotes to store it as text"
            )
        })?),
        Json::String(it) => Kind::TextValue(it),
        Json::Array(_) => {
            let items: Vec<&RawValue> = serde_json::from_str(text)?;
            Kind::ListValue(v1::ListValue {
                values: items.iter().map(|it| from_json(it.get())).collect::<Result<_>>()?,
            })
        }
        Json::Object(_) => {
            let map: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
            let entries = map.into_iter().map(|(key, inner)| Ok((key, from_json(inner.get())?)));
            Kind::MapValue(v1::MapValue { entries: entries.collect::<Result<_>>()? })
        }
    };
    Ok(v1::Value { kind: Some(kind) })
}

fn float(text: &str) -> Result<f64> {
    let number: f64 = text.parse()?;
    ensure!(
        text.contains(['.', 'e', 'E']) || format!("{number:.0}") == text,
        "a float cannot hold {text} exactly"
    );
    Ok(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_number_is_stored_exactly_or_refused() {
        for wanted in [ValueType::Unspecified, ValueType::Int, ValueType::Float] {
            for text in [
                "18446744073709551557",
                "-9223372036854775809",
                "[1, 99999999999999999999999]",
                r#"{"a": 9223372036854775809}"#,
            ] {
                assert!(typed(wanted, text).is_err(), "{text} as {wanted:?}");
            }
        }
        let read = |wanted, text| typed(wanted, text).map(|value| show(&value)).unwrap();
        assert_eq!(
            read(ValueType::Unspecified, "[9223372036854775807, 1.0, 1e3]"),
            "[9223372036854775807, 1.0, 1000.0]"
        );
        assert_eq!(read(ValueType::Float, "3"), "3.0");
    }
}
