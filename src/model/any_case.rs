//! Fixed words, such as severities, as people type them.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// For `deserialize_with`: reads an enum with lower-case names, or a list of them, in any case.
pub fn any_case<'de, D: Deserializer<'de>, T: DeserializeOwned>(input: D) -> Result<T, D::Error> {
    T::deserialize(lowered(Value::deserialize(input)?)).map_err(D::Error::custom)
}

fn lowered(value: Value) -> Value {
    match value {
        Value::String(word) => word.trim().to_lowercase().into(),
        Value::Array(words) => words.into_iter().map(lowered).collect(),
        other => other,
    }
}
