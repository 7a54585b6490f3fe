//! A scheduler run: why it ran, and what it could not place.

use super::{Id, JobKey, Name, Time};

#[derive(Clone, Debug)]
pub struct EvaluationReport {
    pub id: Id,
    pub job: JobKey,
    pub trigger: EvaluationTrigger,
    /// The scheduler has run it, so `failures` is all that it could not place.
    pub is_complete: bool,
    pub failures: Vec<(Name, PlacementFailure)>,
    pub create_index: u64,
    pub created_at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvaluationTrigger {
    Scaling,
    AllocationStop,
    NodeDrain,
    Deregistration,
    Other,
}

/// Why a group found no node. Each list pairs a cause with how many nodes it ruled out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PlacementFailure {
    pub nodes_evaluated: u32,
    pub constraints: Vec<(String, u32)>,
    pub exhausted: Vec<(String, u32)>,
    pub quotas: Vec<String>,
}
