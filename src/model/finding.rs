//! What the watchdog has to say. The JSON form is a public interface: add fields, rename none.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::{Decision, Name, Rule, Steps, Time};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub id: FindingId,
    pub state: FindingState,
    pub rule: Rule,
    pub reason: Name,
    pub trigger: Option<Trigger>,
    pub severity: Severity,
    pub cluster: Name,
    pub namespace: Option<Name>,
    pub job: Option<Name>,
    pub group: Option<Name>,
    pub task: Option<Name>,
    pub node: Option<Name>,
    pub summary: String,
    pub started_at: Time,
    pub resolved_at: Option<Time>,
    pub evidence: Vec<String>,
    #[serde(flatten)]
    pub steps: Steps,
    pub url: String,
    /// The finding that speaks for this one in notifications, since they share a cause.
    pub folded_into: Option<FindingId>,
    /// The silence that keeps it from notifying.
    pub silenced_by: Option<Name>,
    /// The last decision about mending it.
    pub remediation: Option<Decision>,
}

impl Finding {
    /// A firing warning about nothing in particular, for the caller to fill in.
    pub fn new(id: FindingId, rule: Rule, reason: &str, cluster: Name, started_at: Time) -> Self {
        Self {
            id,
            state: FindingState::Firing,
            rule,
            reason: reason.into(),
            trigger: None,
            severity: Severity::Warning,
            cluster,
            namespace: None,
            job: None,
            group: None,
            task: None,
            node: None,
            summary: String::new(),
            started_at,
            resolved_at: None,
            evidence: Vec::new(),
            steps: Steps::default(),
            url: String::new(),
            folded_into: None,
            silenced_by: None,
            remediation: None,
        }
    }

    pub fn is_firing(&self) -> bool {
        self.state == FindingState::Firing
    }

    /// `rule/reason/trigger`.
    pub fn label(&self) -> String {
        match self.trigger {
            Some(trigger) => format!("{}/{}/{trigger}", self.rule, self.reason),
            None => format!("{}/{}", self.rule, self.reason),
        }
    }

    /// Whether the two differ in more than their wording.
    pub fn differs_from(&self, other: &Self) -> bool {
        (self.state, &self.reason, self.trigger, self.severity)
            != (other.state, &other.reason, other.trigger, other.severity)
    }

    pub fn is_storm(&self) -> bool {
        self.rule == Rule::RestartStorm && self.severity > Severity::Info
    }

    /// Sorts the worst first, then the oldest.
    pub fn urgency(&self) -> impl Ord + use<> {
        (std::cmp::Reverse(self.severity), self.started_at, self.id.clone())
    }
}

/// Receivers deduplicate on it, so how it is derived must never change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FindingId(Name);

impl FindingId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn new<'a>(
        cluster: &'a str,
        rule: Rule,
        subject: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let mut hasher = xxhash_rust::xxh3::Xxh3::new();
        for part in [cluster, rule.into()].into_iter().chain(subject) {
            hasher.update(part.as_bytes());
            hasher.update(&[0]);
        }
        Self(format!("{:016x}", hasher.digest()).into())
    }
}

impl std::fmt::Display for FindingId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FindingState {
    Firing,
    Resolved,
}

/// What set off a restart whose direct cause was something else.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Trigger {
    Scale,
    JobUpdate,
    AgentRestart,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    IntoStaticStr,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    Info,
    Warning,
    Critical,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_the_same_in_every_release() {
        let id = FindingId::new("nomad", Rule::DeploymentStalled, ["default", "shop"]);
        assert_eq!(id.to_string(), "0c328bb21423772d");
    }

    #[test]
    fn parts_of_a_subject_cannot_run_together() {
        let id = |subject| FindingId::new("nomad", Rule::DeploymentStalled, subject);
        assert_ne!(id(["a", "bc"]), id(["ab", "c"]));
    }
}
