//! What the watchdog has to say. The JSON form is a public interface: add fields, rename none.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::{
    Attachment, Decision, Evidence, Id, JobKey, Meta, Name, Resolution, Sentence, Severity, Steps,
    Time, Unsaved,
};

/// A finding as the engine keeps it. [`FindingData::at`] puts it into words.
pub type FindingData = Finding<Sentence, Evidence, Unsaved>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Finding<Summary = String, Item = String, Attached = Vec<Attachment>> {
    pub id: FindingId,
    pub state: FindingState,
    pub rule: RuleName,
    pub reason: Name,
    pub trigger: Option<Trigger>,
    pub severity: Severity,
    pub cluster: Name,
    pub namespace: Option<Name>,
    pub job: Option<Name>,
    pub group: Option<Name>,
    pub task: Option<Name>,
    pub node: Option<Name>,
    /// Of its job, the keys that the operator has named. Redacted.
    #[serde(default)]
    pub meta: Meta,
    /// Those that the evidence names.
    #[serde(default)]
    pub allocations: Vec<Id>,
    pub deployment: Option<Id>,
    pub summary: Summary,
    pub started_at: Time,
    pub resolved_at: Option<Time>,
    pub resolution: Option<Resolution>,
    pub evidence: Vec<Item>,
    #[serde(default)]
    pub attachments: Attached,
    #[serde(flatten)]
    pub steps: Steps,
    pub url: String,
    /// Its incident on the status page.
    pub page_url: Option<String>,
    /// The finding that speaks for this one in notifications, since they share a cause.
    pub folded_into: Option<FindingId>,
    /// The silence that keeps it from notifying.
    pub silenced_by: Option<Name>,
    /// Who has taken its incident on, when and why.
    pub acknowledged_by: Option<String>,
    pub acknowledged_at: Option<Time>,
    pub acknowledged_comment: Option<String>,
    /// The last decision about mending it.
    pub remediation: Option<Decision>,
    /// The occurrence of the incident that it is part of.
    pub incident_id: Option<Name>,
    /// Unknown only for one from a ledger of version 1, until it is judged again.
    #[serde(skip)]
    pub labels: Option<RoutingLabels>,
    /// Its first notification waits until then for a cause that may be about to show.
    #[serde(skip)]
    pub held_until: Option<Time>,
    /// Its trouble has been over since then, and it stays open only until that is certain.
    #[serde(skip)]
    pub well_since: Option<Time>,
}

/// What receivers select a job by, as it stood when its finding was judged.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RoutingLabels {
    /// The receivers that the job picks, of those that exist.
    pub receivers: Vec<Name>,
    /// Only the keys that some receiver selects by.
    pub meta: Meta,
    /// The receiver that it is about, which is not told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub about_receiver: Option<Name>,
}

impl FindingData {
    /// One whose trouble is over reads as it did then.
    fn reads_at(&self, now: Time) -> Time {
        self.well_since.or(self.resolved_at).unwrap_or(now)
    }

    pub fn summary_at(&self, now: Time) -> String {
        self.summary.at(self.reads_at(now))
    }

    pub fn at(&self, now: Time) -> Finding {
        let (it, now) = (self.clone(), self.reads_at(now));
        Finding {
            id: it.id,
            state: it.state,
            rule: it.rule,
            reason: it.reason,
            trigger: it.trigger,
            severity: it.severity,
            cluster: it.cluster,
            namespace: it.namespace,
            job: it.job,
            group: it.group,
            task: it.task,
            node: it.node,
            meta: it.meta,
            allocations: it.allocations,
            deployment: it.deployment,
            summary: it.summary.at(now),
            started_at: it.started_at,
            resolved_at: it.resolved_at,
            resolution: it.resolution,
            evidence: it.evidence.iter().map(|item| item.at(now)).collect(),
            attachments: it.attachments.0,
            steps: it.steps,
            url: it.url,
            page_url: it.page_url,
            folded_into: it.folded_into,
            silenced_by: it.silenced_by,
            acknowledged_by: it.acknowledged_by,
            acknowledged_at: it.acknowledged_at,
            acknowledged_comment: it.acknowledged_comment,
            remediation: it.remediation,
            incident_id: it.incident_id,
            labels: None,
            held_until: None,
            well_since: None,
        }
    }
}

impl<Summary: From<&'static str> + Extend<Summary>, Item, Attached>
    Finding<Summary, Item, Attached>
{
    pub fn resolved(self, at: Time, resolution: Resolution) -> Self {
        let mut summary = Summary::from(resolution.preface());
        summary.extend([self.summary]);
        let (state, resolved_at) = (FindingState::Resolved, Some(at));
        Self { state, resolved_at, resolution: Some(resolution), summary, ..self }
    }
}

impl<Summary: Default, Item, Attached: Default> Finding<Summary, Item, Attached> {
    /// A firing warning about nothing in particular, for the caller to fill in.
    pub fn new(id: FindingId, rule: &str, reason: &str, cluster: Name, started_at: Time) -> Self {
        Self {
            id,
            state: FindingState::Firing,
            rule: RuleName(rule.into()),
            reason: reason.into(),
            trigger: None,
            severity: Severity::Warning,
            cluster,
            namespace: None,
            job: None,
            group: None,
            task: None,
            node: None,
            meta: Meta::new(),
            allocations: Vec::new(),
            deployment: None,
            summary: Summary::default(),
            started_at,
            resolved_at: None,
            resolution: None,
            evidence: Vec::new(),
            attachments: Attached::default(),
            steps: Steps::default(),
            url: String::new(),
            page_url: None,
            folded_into: None,
            silenced_by: None,
            acknowledged_by: None,
            acknowledged_at: None,
            acknowledged_comment: None,
            remediation: None,
            incident_id: None,
            labels: None,
            held_until: None,
            well_since: None,
        }
    }

    pub fn is_firing(&self) -> bool {
        self.state == FindingState::Firing
    }

    /// `rule/reason/trigger`.
    pub fn label(&self) -> String {
        match self.trigger {
            Some(trigger) => format!("{}/{}/{trigger}", &*self.rule, self.reason),
            None => format!("{}/{}", &*self.rule, self.reason),
        }
    }

    /// Whether the two differ in more than their wording.
    pub fn differs_from(&self, other: &Self) -> bool {
        (self.state, &self.reason, self.trigger, self.severity)
            != (other.state, &other.reason, other.trigger, other.severity)
    }

    pub fn job_key(&self) -> Option<JobKey> {
        Some(JobKey { namespace: self.namespace.clone()?, id: self.job.clone()? })
    }

    /// Sorts the worst first, then the oldest.
    pub fn urgency(&self) -> (std::cmp::Reverse<Severity>, Time, FindingId) {
        (std::cmp::Reverse(self.severity), self.started_at, self.id.clone())
    }
}

/// A rule's name, or what stands in its place in a notification that no rule is behind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RuleName(Name);

impl std::ops::Deref for RuleName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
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
        rule: &'a str,
        subject: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let mut hasher = xxhash_rust::xxh3::Xxh3::new();
        for part in [cluster, rule].into_iter().chain(subject) {
            hasher.update(part.as_bytes());
            hasher.update(&[0]);
        }
        Self(format!("{:016x}", hasher.digest()).into())
    }
}

impl From<Name> for FindingId {
    fn from(id: Name) -> Self {
        Self(id)
    }
}

impl std::fmt::Display for FindingId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FindingState {
    Firing,
    Resolved,
}

/// What set off a restart whose direct cause was something else.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Trigger {
    Scale,
    JobUpdate,
    AgentRestart,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_the_same_in_every_release() {
        let id = FindingId::new("nomad", "deployment_stalled", ["default", "shop"]);
        assert_eq!(id.to_string(), "0c328bb21423772d");
    }

    #[test]
    fn parts_of_a_subject_cannot_run_together() {
        let id = |subject| FindingId::new("nomad", "deployment_stalled", subject);
        assert_ne!(id(["a", "bc"]), id(["ab", "c"]));
    }
}
