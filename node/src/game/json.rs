//! A game's own values as JSON, which is how they are stored and sent.

use marchland_shared::model::limits;
use serde::{Serialize, de::DeserializeOwned};

use super::{ErrorKind, Result, error_of};

pub(super) fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value)
        .map_err(|error| ErrorKind::Json.because(format!("it has no JSON form: {error}")))
}

/// For what is stored. A float that is not finite, for one, is written as `null` and never reads back.
pub(super) fn lasting_json<T: Serialize + DeserializeOwned>(value: &T) -> Result<String> {
    let text = json(value)?;
    let lost = |error| ErrorKind::Json.because(format!("it would not read back from JSON: {error}"));
    serde_json::from_str::<T>(&text).map_err(lost).and(Ok(text))
}

pub(super) fn within_limit(json: String) -> Result<String> {
    limits::check_message_size(json.len()).map_err(error_of).and(Ok(json))
}

pub(super) fn encode<T: Serialize + DeserializeOwned>(message: &T) -> Result<String> {
    within_limit(lasting_json(message)?)
}

pub(super) fn decode<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json)
        .map_err(|error| ErrorKind::Json.because(format!("this is not one of the game's messages: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_would_not_read_back_is_refused() {
        assert_eq!(lasting_json(&[1.5]).unwrap(), "[1.5]");
        assert!(lasting_json(&[f64::NAN]).unwrap_err().to_string().contains("would not read back"));
    }
}
