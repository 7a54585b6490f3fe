//! Choosing jobs and nodes by name or meta.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::model::Meta;

/// One pattern or a list of them, in which `*` stands for any text and `?` for one character.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Patterns(Vec<WildMatch>);

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a pattern or a list of patterns")]
enum Written {
    One(String),
    Many(Vec<String>),
}

impl TryFrom<Written> for Patterns {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        match written {
            Written::One(pattern) => Ok(pattern.as_str().into()),
            Written::Many(patterns) if patterns.is_empty() => Err("an empty list matches nothing"),
            Written::Many(patterns) => {
                Ok(Self(patterns.iter().map(|pattern| WildMatch::new(pattern)).collect()))
            }
        }
    }
}

impl From<Patterns> for Written {
    fn from(patterns: Patterns) -> Self {
        match &patterns.0[..] {
            [pattern] => Self::One(pattern.to_string()),
            patterns => Self::Many(patterns.iter().map(WildMatch::to_string).collect()),
        }
    }
}

impl From<&str> for Patterns {
    fn from(pattern: &str) -> Self {
        Self(vec![WildMatch::new(pattern)])
    }
}

impl Patterns {
    pub fn texts(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(WildMatch::to_string)
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(text))
    }
}

/// Patterns that are not given match anything. Those that are given match no absent value.
pub fn allows(patterns: &Option<Patterns>, value: Option<&str>) -> bool {
    patterns.as_ref().is_none_or(|patterns| value.is_some_and(|value| patterns.matches(value)))
}

/// A pattern with a slash may also be `NAMESPACE/ID`, as messages print a job.
pub fn allows_job(patterns: &Option<Patterns>, job: Option<(&str, &str)>) -> bool {
    patterns.as_ref().is_none_or(|patterns| {
        job.is_some_and(|(namespace, id)| {
            let mut qualified = patterns.0.iter().filter(|it| it.pattern_chars().contains(&'/'));
            patterns.matches(id) || qualified.any(|it| it.matches(&format!("{namespace}/{id}")))
        })
    })
}

pub fn allows_meta(wanted: &BTreeMap<String, Patterns>, meta: Option<&Meta>) -> bool {
    wanted.iter().all(|(key, patterns)| {
        meta.and_then(|meta| meta.get(&**key)).is_some_and(|value| patterns.matches(value))
    })
}
