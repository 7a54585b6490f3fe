//! The results of health checks, which no event or list has.

use serde::{Deserialize, Serialize};

use super::capture_form::exact_time;
use super::text::{redact, truncate};
use super::{Id, JobKey, Name, Time};

const LONGEST_NAME: usize = 100;

/// An allocation whose client is asked about Nomad's own checks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckTarget {
    pub job: JobKey,
    pub group: Name,
    pub allocation: Id,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckResult {
    Passing {
        /// When the oldest result was taken, by the node's clock.
        #[serde(default, with = "exact_time")]
        checked_at: Time,
    },
    Failing(FailedCheck),
    /// None fails, and not all have run.
    Pending,
    /// The client could not be asked.
    Unanswered,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailedCheck {
    pub service: Name,
    pub name: Name,
    pub status_code: Option<u16>,
    /// The first line.
    pub output: Name,
}

impl FailedCheck {
    /// The output is whatever the service answered, so it is cut and redacted here.
    pub fn new(service: &str, name: &str, status_code: Option<u16>, output: &str) -> Self {
        let line = output.lines().map(str::trim).find(|line| !line.is_empty());
        let (service, name) = (check_name(service), check_name(name));
        Self { service, name, status_code, output: redact(line.unwrap_or_default()).into() }
    }
}

pub fn check_name(name: &str) -> Name {
    truncate(name, LONGEST_NAME).into()
}

/// A check that Consul has as critical.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CriticalCheck {
    pub allocation: Id,
    pub check: FailedCheck,
}
