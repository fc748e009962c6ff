//! The types that a game's clients need to know.

use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::Value;

/// A JSON schema is made only when it is asked for.
type Describe = fn() -> Value;

/// What a game has said of its inputs and its notices.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClientTypes {
    /// Gives the JSON schema of what the game reads.
    pub inputs: Option<Describe>,
    /// Gives the JSON schema of what the game writes.
    pub notices: Option<Describe>,
}

pub(super) fn as_read<T: JsonSchema>() -> Value {
    SchemaGenerator::default().into_root_schema_for::<T>().into()
}

pub(super) fn as_written<T: JsonSchema>() -> Value {
    SchemaSettings::default().for_serialize().into_generator().into_root_schema_for::<T>().into()
}
