//! What an operator can tune in the engine.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use crate::model::{Name, Severity, WrittenDuration};

#[derive(Clone, Debug)]
pub struct Settings {
    /// Part of every finding and of its ID.
    pub cluster: Name,
    /// Where people reach Nomad's UI, without a trailing slash.
    pub ui_url: String,
    pub thresholds: Thresholds,
    /// One for each receiver, which is known to the engine by its position here.
    pub routes: Vec<Route>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    #[serde(deserialize_with = "duration")]
    pub deployment_grace: Duration,
    #[serde(deserialize_with = "duration")]
    pub deployment_quiet: Duration,
    #[serde(deserialize_with = "duration")]
    pub deployment_waiting: Duration,
    #[serde(deserialize_with = "duration")]
    pub event_quiet: Duration,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            deployment_grace: Duration::from_mins(1),
            deployment_quiet: Duration::from_mins(10),
            deployment_waiting: Duration::from_hours(1),
            event_quiet: Duration::from_mins(10),
        }
    }
}

/// Which findings a receiver gets, and when.
#[derive(Clone, Debug)]
pub struct Route {
    pub name: Name,
    pub min_severity: Severity,
    pub group_wait: Duration,
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    Ok(WrittenDuration::deserialize(deserializer)?.0)
}
