//! What has happened to a job. The JSON form is a public interface.

use serde::{Deserialize, Serialize};

use super::{Name, Time};

/// One event, or a run of like ones.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimelineEntry {
    pub at: Time,
    pub last_at: Time,
    pub count: u64,
    pub kind: EntryKind,
    /// A restart's or replacement's cause, a deployment's status, a finding's state or an outcome.
    pub cause: Option<std::borrow::Cow<'static, str>>,
    pub group: Option<Name>,
    pub task: Option<Name>,
    pub summary: Box<str>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EntryKind {
    Version,
    Scale,
    Stop,
    Deployment,
    Restart,
    /// One that Nomad did not restart the task for.
    Failure,
    Replacement,
    Run,
    Node,
    Finding,
    Notification,
    Acknowledgement,
    Remediation,
}

impl TimelineEntry {
    pub fn new(at: Time, kind: EntryKind, summary: String) -> Self {
        let summary = summary.into();
        Self { at, last_at: at, count: 1, kind, cause: None, group: None, task: None, summary }
    }

    pub fn because(self, cause: impl Into<&'static str>) -> Self {
        Self { cause: Some(cause.into().into()), ..self }
    }
}
