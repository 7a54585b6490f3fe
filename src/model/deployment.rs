//! A deployment as Nomad last described it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::capture_form::{exact_time, milliseconds};
use super::{Id, JobKey, Name, Time};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeploymentReport {
    pub id: Id,
    pub job: JobKey,
    pub job_version: u64,
    pub status: DeploymentStatus,
    /// Sorted by name.
    #[serde(default)]
    pub groups: Vec<GroupProgress>,
    pub create_index: u64,
    /// Both are missing before Nomad 1.9.2, and the second in some later events.
    #[serde(default, with = "exact_time")]
    pub created_at: Option<Time>,
    #[serde(default, with = "exact_time")]
    pub modified_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeploymentStatus {
    Running,
    Paused,
    /// Waiting for other regions.
    Blocked,
    Successful,
    Failed(DeploymentFailure),
    Cancelled,
    /// A status from a later Nomad.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeploymentFailure {
    pub cause: FailureCause,
    pub rollback: Rollback,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureCause {
    ProgressDeadline,
    UnhealthyAllocations,
    /// `nomad deployment fail`, or the same through the API.
    Requested,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rollback {
    To(u64),
    NotAskedFor,
    NoStableVersion,
    SameSpec,
}

/// Nomad's counters for one group. They never fall when allocations die.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupProgress {
    pub name: Name,
    pub desired: u32,
    pub placed: u32,
    pub healthy: u32,
    pub unhealthy: u32,
    pub desired_canaries: u32,
    /// Includes canaries that have since died.
    #[serde(default)]
    pub canaries: Vec<Id>,
    #[serde(default)]
    pub promoted: bool,
    #[serde(default)]
    pub auto_promote: bool,
    #[serde(default)]
    pub auto_revert: bool,
    #[serde(rename = "progress_deadline_ms", with = "milliseconds")]
    pub progress_deadline: Duration,
    /// Unset until something is placed, even with a deadline.
    #[serde(default, with = "exact_time")]
    pub require_progress_by: Option<Time>,
}

impl GroupProgress {
    pub fn awaits_promotion(&self) -> bool {
        self.desired_canaries > 0 && !self.promoted
    }

    pub fn is_done(&self) -> bool {
        !self.awaits_promotion() && self.healthy >= self.desired
    }
}
