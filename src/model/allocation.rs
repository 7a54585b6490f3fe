//! An allocation as Nomad last described it.

use serde::{Deserialize, Serialize};

use super::capture_form::{bare_variant, exact_time};
use super::{Id, JobKey, Name, TaskReport, Time};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AllocationReport {
    pub id: Id,
    pub job: JobKey,
    pub group: Name,
    /// The number in `job.group[3]`.
    pub slot: u32,
    pub node: Id,
    /// Changes when the allocation is updated in place.
    pub evaluation: Id,
    /// Only events carry it.
    pub deployment: Option<Id>,
    /// Only lists carry it.
    pub job_version: Option<u64>,
    #[serde(with = "bare_variant")]
    pub desire: Desire,
    /// Unlike the desire, this is not overwritten when a failed deployment stops it once more.
    #[serde(default)]
    pub was_told_to_migrate: bool,
    pub status: ClientStatus,
    /// Its group's `max_run_duration` ended it, which Nomad calls complete.
    #[serde(default)]
    pub timed_out: bool,
    /// The deployment's verdict. It stays `true` after the allocation dies.
    pub healthy: Option<bool>,
    #[serde(default, with = "exact_time")]
    pub health_decided_at: Option<Time>,
    /// It was placed because another failed or disconnected.
    #[serde(default)]
    pub rescheduled: bool,
    /// Nomad means to replace it once a delay has passed.
    #[serde(default)]
    pub has_follow_up: bool,
    pub next: Option<Id>,
    #[serde(default)]
    pub tasks: Vec<TaskReport>,
    pub create_index: u64,
    #[serde(default, with = "exact_time")]
    pub created_at: Time,
    #[serde(default, with = "exact_time")]
    pub modified_at: Time,
}

/// What the scheduler wants of an allocation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Desire {
    Run,
    /// A destructive job update.
    Update,
    /// A drain or `nomad alloc stop`.
    Migrate,
    /// A scale-down, a job stop, or a promoted canary took its place.
    NotNeeded,
    Evict {
        by: Option<Id>,
    },
    /// Stopped for any other reason, such as having failed or been lost.
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClientStatus {
    Pending,
    Running,
    Complete,
    Failed,
    Lost,
    /// Its node is disconnected.
    Unknown,
}

impl ClientStatus {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Complete | Self::Failed | Self::Lost)
    }
}
