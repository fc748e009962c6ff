//! What a call is about, for whoever logs the call without reading its message.

use std::sync::{Arc, OnceLock};

use serde::Serialize;
use serde_json::Value;

/// The fields that name what a call acts on. No attribute, message or reason is among them.
const NAMING: [&str; 12] = [
    "account",
    "ban",
    "class_name",
    "entity_id",
    "global",
    "id",
    "name",
    "node",
    "region_id",
    "thing",
    "topic",
    "until_unix_millis",
];

/// Put one in a request's extensions, and the API fills it in before it makes the call.
#[derive(Clone, Default)]
pub struct Subject(Arc<OnceLock<String>>);

impl Subject {
    /// As JSON, so that it is one line whatever a caller has sent. Empty if the request was never read.
    pub fn json(&self) -> &str {
        self.0.get().map_or("", String::as_str)
    }

    pub(super) fn fill(&self, request: &impl Serialize) {
        self.0.get_or_init(|| naming(serde_json::to_value(request).unwrap_or_default()).to_string());
    }
}

fn naming(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let fields = fields.into_iter().filter(|(name, value)| NAMING.contains(&&**name) && value != "");
            fields.map(|(name, value)| (name, naming(value))).collect()
        }
        Value::String(text) => text[..text.floor_char_boundary(256)].into(),
        other => other,
    }
}
