//! Text that shows a finding's cause as it was written: the end of a log, or a check's output.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Id, JobKey, Name};

/// The JSON form is a public interface.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Attachment {
    pub kind: AttachmentKind,
    pub allocation: Id,
    pub task: Option<Name>,
    /// Such as `stderr of task app in allocation 3f2a9c1b at 2026-03-01T22:00:00Z`.
    pub title: Name,
    /// Redacted, and without control characters other than the ends of lines.
    pub text: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttachmentKind {
    Log,
    Check,
}

/// Attachments that the ledger does not get, since it can be kept in Nomad's variables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Unsaved(pub Vec<Attachment>);

impl Serialize for Unsaved {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(None::<()>)
    }
}

impl<'de> Deserialize<'de> for Unsaved {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde::de::IgnoredAny::deserialize(deserializer).map(|_| Self::default())
    }
}

/// The log that can tell why a task is unwell.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TaskLog {
    pub job: JobKey,
    pub group: Name,
    pub allocation: Id,
    pub task: Name,
    /// What matters is the end of a run that failed, and not what the task writes now.
    pub is_of_failure: bool,
}

/// The end of one of a task's two logs.
#[derive(Clone, Debug, Default)]
pub struct LogTail {
    pub is_stdout: bool,
    /// Redacted. Empty if both logs are.
    pub lines: Vec<String>,
    /// They begin with the task's first start.
    pub is_whole: bool,
}
