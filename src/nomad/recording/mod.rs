//! What `record` writes: a header, then each batch of observations with its arrival time.
//!
//! Nothing of Nomad's JSON is copied. A capture holds the serde form of each [`Observation`], less
//! what the [`Redactor`] takes out.

mod redactor;

use std::collections::BTreeSet;
use std::ops::Not;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::redactor::Redactor;
use crate::model::capture_form::exact_time;
use crate::model::{Name, Observation, Time};

const FORMAT: &str = "nomad-watchdog capture";
/// Raise it for any change that an earlier release would misread, and keep reading the old ones.
const VERSION: u64 = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    #[serde(default, with = "exact_time")]
    pub started_at: Time,
    pub cluster: Name,
    pub ui_url: String,
    /// The keys of job and node meta whose values were kept.
    #[serde(default)]
    pub meta_keys: BTreeSet<Name>,
}

/// A line after the header. One with no observations only moves the clock.
#[derive(Debug, Serialize, Deserialize)]
pub struct Batch {
    #[serde(with = "exact_time")]
    pub at: Time,
    #[serde(default)]
    pub observations: Vec<Observation>,
    /// The recording was ended in good order here.
    #[serde(default, rename = "end", skip_serializing_if = "Not::not")]
    pub is_last: bool,
}

impl Header {
    pub fn encode(&self) -> serde_json::Result<Value> {
        let mut line = serde_json::to_value(self)?;
        line["format"] = FORMAT.into();
        line["version"] = VERSION.into();
        line["written_by"] = env!("CARGO_PKG_VERSION").into();
        Ok(line)
    }

    /// `None` if the text is no header.
    pub(super) fn decode(text: &[u8]) -> Option<Result<Self, String>> {
        memchr::memmem::find(text, FORMAT.as_bytes())?;
        let line = parse(text).ok().filter(|it| it["format"] == FORMAT)?;
        Some(match line["version"].as_u64() {
            Some(1..=VERSION) => {
                from_line(line).map_err(|flaw| format!("its header is damaged: {flaw}"))
            }
            Some(version @ 1..) => Err(format!(
                "it is a capture of version {version}, and this release reads up to version \
                 {VERSION}; replay it with a newer nomad-watchdog"
            )),
            _ => Err("its header has no version".into()),
        })
    }
}

impl Batch {
    pub fn encode(mut self, redactor: &Redactor) -> serde_json::Result<Value> {
        for observation in &mut self.observations {
            redactor.redact(observation);
        }
        let mut line = serde_json::to_value(self)?;
        remove_nulls(&mut line);
        Ok(line)
    }

    pub(super) fn decode(text: &[u8]) -> Result<Self, String> {
        let line = parse(text)?;
        if line["at"].is_null() {
            return Err("not a line of this capture, which would have the key at".into());
        }
        from_line(line)
    }
}

/// A key that is null is not written, and reads as if it were absent.
fn remove_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        Value::Object(entries) => {
            entries.retain(|_, value| !value.is_null());
            entries.values_mut().for_each(remove_nulls);
        }
        _ => {}
    }
}

/// An error gives the path, and never the value.
fn from_line<T: DeserializeOwned>(mut line: Value) -> Result<T, String> {
    remove_nulls(&mut line);
    serde_path_to_error::deserialize(line).map_err(|error| {
        let (path, message) = (error.path(), error.inner().to_string());
        // serde quotes what it found before it says what it expected.
        match message.rsplit_once(", expected ") {
            _ if message.starts_with("unknown variant") => {
                format!("{path}: a name that this release does not know")
            }
            Some((_, expected)) => format!("{path}: expected {expected}"),
            None => format!("{path}: {message}"),
        }
    })
}

/// A `Value` takes up to a hundred times the room of its text, so its parts are counted first.
fn parse(text: &[u8]) -> Result<Value, String> {
    const MOST_OBJECTS: usize = 1_000_000;
    const MOST_VALUES: usize = 8_000_000;
    if memchr::memchr2_iter(b'{', b'[', text).nth(MOST_OBJECTS).is_some()
        || memchr::memchr_iter(b',', text).nth(MOST_VALUES).is_some()
    {
        return Err(format!("it has more than {MOST_OBJECTS} objects or {MOST_VALUES} values"));
    }
    // For a `Value`, serde's messages give a position and quote nothing.
    serde_json::from_slice(text).map_err(|error| format!("not JSON: {error}"))
}

#[cfg(test)]
mod tests;
