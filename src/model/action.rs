//! What the watchdog can do to a cluster, and its record of deciding to. Both are stored in the
//! ledger, and decisions are also a public interface.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::text::listed;
use super::{FindingId, Id, JobKey, Name, Time};

/// The names by which an operator switches actions on.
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
    strum::IntoStaticStr,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ActionKind {
    ReplaceCanary,
    FailDeployment,
    Promote,
    RestoreCount,
    FailUnplaced,
    MakeEligible,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Action {
    pub kind: ActionKind,
    pub object: ActionObject,
    /// The trouble that it is for: a deployment's ID, or when a node's spell began. No kind of
    /// action is taken twice for one case.
    pub case: String,
    pub write: Write,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActionObject {
    Job(JobKey),
    Node(Id),
}

/// Every write that the watchdog can make.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Write {
    StopAllocations(Vec<Id>),
    Fail(Id),
    Promote(Id),
    /// Nomad refuses it if the job is no longer at `spec_index`.
    Scale {
        group: Name,
        count: u32,
        spec_index: u64,
    },
    MakeEligible,
}

/// Completes "would …".
impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StopAllocations(ids) => {
                write!(f, "replace canary {}", listed(ids.iter().map(Id::short), 3))
            }
            Self::Fail(id) => write!(f, "fail deployment {}", id.short()),
            Self::Promote(id) => write!(f, "promote deployment {}", id.short()),
            Self::Scale { group, count, .. } => {
                write!(f, "redeploy group {group} at its current count of {count}")
            }
            Self::MakeEligible => f.write_str("make the node eligible"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WriteResult {
    Accepted,
    Refused(String),
    /// Nomad may or may not have acted.
    Unclear(String),
    /// No connection was made, so it is safe to try again.
    NotSent(String),
}

/// A line in the audit trail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum TrailEntry {
    Decision(Decision),
    KillSwitch(KillSwitchEntry),
}

/// A halt or a resume. It has a decision's fields, so that one program can read both.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KillSwitchEntry {
    pub at: Time,
    finding: (),
    namespace: (),
    job: (),
    node: (),
    action: Name,
    pub outcome: KillSwitchOutcome,
    pub summary: String,
    by: Option<String>,
    comment: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum KillSwitchOutcome {
    Halted,
    Resumed,
}

impl KillSwitchEntry {
    pub fn new(
        outcome: KillSwitchOutcome,
        at: Time,
        by: Option<String>,
        comment: Option<String>,
    ) -> Self {
        let who = by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
        let why = comment.as_ref().map(|comment| format!(": {comment}")).unwrap_or_default();
        Self {
            at,
            finding: (),
            namespace: (),
            job: (),
            node: (),
            action: "kill_switch".into(),
            outcome,
            summary: format!("remediation was {outcome}{who}{why}"),
            by,
            comment,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Decision {
    pub at: Time,
    pub finding: FindingId,
    pub namespace: Option<Name>,
    pub job: Option<Name>,
    pub node: Option<Name>,
    pub action: ActionKind,
    pub outcome: Outcome,
    pub summary: String,
}

impl Decision {
    pub fn job_key(&self) -> Option<JobKey> {
        Some(JobKey { namespace: self.namespace.clone()?, id: self.job.clone()? })
    }
}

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
    strum::IntoStaticStr,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    /// Only `check` says this: nothing stands in the way.
    Planned,
    Refused,
    DryRun,
    Attempted,
    /// It was decided on and then not done.
    Abandoned,
    Helped,
    /// A person has to take over, unless another action follows.
    Failed,
}

impl Outcome {
    /// Worth a notification of its own. The others go along with the next one.
    pub fn is_news(self) -> bool {
        matches!(self, Self::DryRun | Self::Attempted | Self::Failed)
    }
}
