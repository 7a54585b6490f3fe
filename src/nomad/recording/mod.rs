//! What `record` writes: a header, then each batch of observations with its arrival time.
//!
//! Nothing of Nomad's JSON is copied. A capture holds the fields that [`layout`] lists, less what
//! the [`Veil`] withholds.

mod layout;
mod stored;
mod veil;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use self::stored::{Stored, field, fields};
pub use self::veil::Veil;
use crate::model::{Name, Observation, Time};

const FORMAT: &str = "nomad-watchdog capture";
/// Raise it for any change that an earlier release would misread, and keep reading the old ones.
const VERSION: u64 = 2;

#[derive(Clone, Debug)]
pub struct Header {
    pub started_at: Time,
    pub cluster: Name,
    pub ui_url: String,
    /// The keys of job and node meta whose values were kept.
    pub meta_keys: BTreeSet<Name>,
}

fields!(Header {
    "started_at": started_at,
    "cluster": cluster,
    "ui_url": ui_url,
    "meta_keys": meta_keys,
});

/// A line after the header. One with no observations only moves the clock.
#[derive(Debug)]
pub struct Batch {
    pub at: Time,
    pub observations: Vec<Observation>,
    /// The recording was ended in good order here.
    pub is_last: bool,
}

impl Header {
    pub fn encode(&self, veil: &Veil) -> Value {
        let mut line = self.store(veil.view());
        line["format"] = FORMAT.into();
        line["version"] = VERSION.into();
        line["written_by"] = env!("CARGO_PKG_VERSION").into();
        line
    }

    /// `None` if the text is no header.
    pub(super) fn decode(text: &[u8]) -> Option<Result<Self, String>> {
        memchr::memmem::find(text, FORMAT.as_bytes())?;
        let line = parse(text).ok().filter(|it| it["format"] == FORMAT)?;
        Some(match line["version"].as_u64() {
            Some(1..=VERSION) => {
                Self::restore(&line).map_err(|flaw| format!("its header is damaged: {flaw}"))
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
    pub fn encode(&self, veil: &Veil) -> Value {
        let mut line = json!({ "at": self.at.store(veil.view()), "observations": [] });
        line["observations"] = self.observations.iter().map(|it| it.store(veil.over(it))).collect();
        if self.is_last {
            line["end"] = true.into();
        }
        line
    }

    pub(super) fn decode(text: &[u8]) -> Result<Self, String> {
        let line = parse(text)?;
        let at: Option<Time> = field(&line, "at")?;
        Ok(Self {
            at: at.ok_or("not a line of this capture, which would have the key at")?,
            observations: field(&line, "observations")?,
            is_last: field(&line, "end")?,
        })
    }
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
