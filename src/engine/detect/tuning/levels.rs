//! Turning a rule off, or changing its severity.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::Deserialize;

use crate::engine::detect::Rule;
use crate::model::Severity;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::EnumString)]
#[serde(try_from = "String")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Level {
    Off,
    /// At the rule's own severity.
    On,
    Info,
    Warning,
    Critical,
}

impl TryFrom<String> for Level {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.trim().parse().map_err(|_| "expected off, on, info, warning or critical")
    }
}

impl Level {
    pub fn severity(self, own: Severity) -> Option<Severity> {
        match self {
            Self::Off => None,
            Self::On => Some(own),
            Self::Info => Some(Severity::Info),
            Self::Warning => Some(Severity::Warning),
            Self::Critical => Some(Severity::Critical),
        }
    }
}

/// `rule` or `rule/reason`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RulePattern {
    rule: Rule,
    reason: Option<&'static str>,
}

impl FromStr for RulePattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = &*text.trim().to_lowercase();
        let (rule, reason) =
            text.split_once('/').map_or((text, None), |(rule, reason)| (rule, Some(reason)));
        let rule = rule.parse::<Rule>().map_err(|_| {
            format!(
                "unknown rule, expected one of {}",
                Rule::all().map(Rule::name).collect::<Vec<_>>().join(", ")
            )
        })?;
        let known = |reason| {
            let known = rule.reasons().iter().copied().find(|known| *known == reason);
            known.ok_or_else(|| {
                format!("unknown reason, expected one of {}", rule.reasons().join(", "))
            })
        };
        Ok(Self { rule, reason: reason.map(known).transpose()? })
    }
}

impl<'de> Deserialize<'de> for RulePattern {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl From<Rule> for RulePattern {
    fn from(rule: Rule) -> Self {
        Self { rule, reason: None }
    }
}

impl RulePattern {
    pub fn matches(self, rule: &str, reason: &str) -> bool {
        self.rule.name() == rule && self.reason.is_none_or(|own| own == reason)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Levels(pub(super) BTreeMap<RulePattern, Level>);

impl Levels {
    /// A level for the reason beats one for the whole rule, which sorts before it.
    pub fn get(&self, rule: Rule, reason: &str) -> Option<Level> {
        self.0
            .iter()
            .rfind(|(pattern, _)| pattern.matches(rule.name(), reason))
            .map(|(_, level)| *level)
    }
}
