//! A scheduler run: why it ran, and what it could not place.

use serde::{Deserialize, Serialize};

use super::capture_form::exact_time;
use super::{Id, JobKey, Name, Time};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EvaluationReport {
    pub id: Id,
    pub job: JobKey,
    pub trigger: EvaluationTrigger,
    /// The scheduler has run it, so `failures` is all that it could not place.
    #[serde(default)]
    pub is_complete: bool,
    /// It waits for a scheduler, and for nothing else.
    #[serde(default)]
    pub is_queued: bool,
    #[serde(default)]
    pub failures: Vec<(Name, PlacementFailure)>,
    pub create_index: u64,
    #[serde(default, with = "exact_time")]
    pub created_at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EvaluationTrigger {
    Scaling,
    AllocationStop,
    NodeDrain,
    Deregistration,
    Other,
}

/// Why a group found no node. Each list pairs a cause with how many nodes it ruled out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlacementFailure {
    pub nodes_evaluated: u32,
    #[serde(default)]
    pub constraints: Vec<(String, u32)>,
    #[serde(default)]
    pub exhausted: Vec<(String, u32)>,
    #[serde(default)]
    pub quotas: Vec<String>,
}
