//! The results of health checks, which no event or list has.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::capture_form::exact_time;
use super::text::{redact, truncate};
use super::{ChecksSpec, Id, JobKey, Name, Time};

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
    /// With what the token lacks.
    Refused(Name),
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

impl ChecksSpec {
    pub fn ignores(&self, check: &FailedCheck) -> bool {
        let mut all = self.ignored.iter();
        all.any(|(service, name)| {
            may_become(service, &check.service) && may_become(name, &check.name)
        })
    }
}

/// Nomad fills in each `${variable}` on the client.
fn may_become(declared: &str, registered: &str) -> bool {
    let Some((before, rest)) = declared.split_once("${") else { return declared == registered };
    let after = rest.rsplit_once('}').map_or("", |(_, it)| it);
    registered.strip_prefix(before).is_some_and(|it| it.ends_with(after))
}

pub fn check_name(name: &str) -> Name {
    truncate(name, LONGEST_NAME).into()
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ConsulReport {
    /// All that are of Nomad's allocations.
    pub critical: Vec<CriticalCheck>,
    /// The allocations that have any check there which is not critical.
    pub passing: BTreeSet<Id>,
    /// Consul has left out what the token may not read.
    pub is_partial: bool,
}

impl ConsulReport {
    pub const PARTIAL: &str = "some Consul checks are not judged: the token may not read them";
}

/// A check that Consul has as critical.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CriticalCheck {
    pub allocation: Id,
    pub check: FailedCheck,
}
