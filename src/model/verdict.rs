//! What `wait` waits for, and what it has to say. The JSON forms are a public interface.

use std::time::Duration;

use serde::Serialize;

use super::{Attachment, JobKey, Name, Steps};

#[derive(Clone, Debug)]
pub struct Goal {
    pub job: JobKey,
    /// By default, the one that was last submitted.
    pub version: Option<u64>,
    pub settle: Duration,
    pub placement_timeout: Duration,
    pub accepts_canaries: bool,
}

/// What all of one job's evaluations tell, which a watch of a cluster never reads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scheduling {
    pub has_evaluations: bool,
    /// Also one that is only due later, as the next step of a system job's update is.
    pub has_pending: bool,
    /// The latest has failed.
    pub has_given_up: bool,
    /// The index at which someone last submitted the job, changed or not.
    pub submitted_in: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct GroupStanding {
    pub group: Name,
    pub done: u32,
    pub total: u32,
    /// What `done` counts.
    pub state: &'static str,
}

#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub reason: VerdictReason,
    pub summary: String,
    pub evidence: Vec<String>,
    pub attachments: Vec<Attachment>,
    #[serde(flatten)]
    pub steps: Steps,
    pub url: Option<String>,
}

impl Verdict {
    pub fn plain(reason: VerdictReason, summary: String) -> Self {
        let (evidence, attachments, steps, url) = Default::default();
        Self { reason, summary, evidence, attachments, steps, url }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum VerdictReason {
    Deployed,
    CanariesHealthy,
    Completed,
    CanaryWedged,
    Overdue,
    DeploymentFailed,
    RolledBack,
    Crashed,
    Unhealthy,
    Unplaced,
    RunFailed,
    RunTimedOut,
    NotRun,
    Stopped,
    NotFound,
    Unreadable,
    Timeout,
    AwaitingPromotion,
    Paused,
    PartlyUpdated,
    Superseded,
}

/// Each is its exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum VerdictKind {
    Succeeded = 0,
    Failed = 1,
    Unknown = 2,
    Unfinished = 3,
}

impl VerdictReason {
    pub fn kind(self) -> VerdictKind {
        match self {
            Self::Deployed | Self::CanariesHealthy | Self::Completed => VerdictKind::Succeeded,
            Self::CanaryWedged
            | Self::Overdue
            | Self::DeploymentFailed
            | Self::RolledBack
            | Self::Crashed
            | Self::Unhealthy
            | Self::Unplaced
            | Self::RunFailed
            | Self::RunTimedOut
            | Self::NotRun
            | Self::Stopped => VerdictKind::Failed,
            Self::NotFound | Self::Unreadable => VerdictKind::Unknown,
            Self::Timeout
            | Self::AwaitingPromotion
            | Self::Paused
            | Self::PartlyUpdated
            | Self::Superseded => VerdictKind::Unfinished,
        }
    }
}
