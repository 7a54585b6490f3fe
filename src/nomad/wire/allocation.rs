//! An allocation, from an event or a list.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::task_event::Event;
use super::{Reduced, Text, Wire, count, time};
use crate::model::{AllocationReport, ClientStatus, Desire, JobKey, Object, TaskReport, Time};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Allocation<'a> {
    #[serde(borrow, rename = "ID")]
    id: Text<'a>,
    namespace: Text<'a>,
    #[serde(rename = "JobID")]
    job_id: Text<'a>,
    task_group: Text<'a>,
    #[serde(default)]
    name: Text<'a>,
    #[serde(default, rename = "NodeID")]
    node_id: Text<'a>,
    #[serde(default, rename = "EvalID")]
    eval_id: Text<'a>,
    #[serde(default, rename = "DeploymentID")]
    deployment_id: Text<'a>,
    job_version: Option<u64>,
    #[serde(default)]
    desired_status: Text<'a>,
    #[serde(default)]
    desired_description: Text<'a>,
    #[serde(default)]
    client_status: Text<'a>,
    deployment_status: Option<Health<'a>>,
    reschedule_tracker: Option<RescheduleTracker>,
    #[serde(default, rename = "FollowupEvalID")]
    followup_eval_id: Text<'a>,
    #[serde(default)]
    next_allocation: Text<'a>,
    #[serde(default)]
    preempted_by_allocation: Text<'a>,
    task_states: Option<BTreeMap<Text<'a>, TaskState<'a>>>,
    #[serde(default)]
    create_index: u64,
    #[serde(default)]
    modify_index: u64,
    #[serde(default)]
    create_time: i64,
    #[serde(default)]
    modify_time: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Health<'a> {
    healthy: Option<bool>,
    #[serde(borrow)]
    timestamp: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct RescheduleTracker {
    events: Option<Vec<IgnoredAny>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct TaskState<'a> {
    restarts: i64,
    failed: bool,
    #[serde(borrow)]
    events: Option<Vec<Event<'a>>>,
}

impl Allocation<'_> {
    fn desire(&self) -> Desire {
        match (&*self.desired_status, &*self.desired_description) {
            ("evict", _) => Desire::Evict { by: self.preempted_by_allocation.id() },
            ("stop", "alloc is being updated due to job update") => Desire::Update,
            ("stop", "alloc is being migrated") => Desire::Migrate,
            ("stop", "alloc not needed due to job update") => Desire::NotNeeded,
            ("stop", _) => Desire::Stop,
            _ => Desire::Run,
        }
    }

    fn status(&self) -> ClientStatus {
        match &*self.client_status {
            "pending" => ClientStatus::Pending,
            "complete" => ClientStatus::Complete,
            "failed" => ClientStatus::Failed,
            "lost" => ClientStatus::Lost,
            "unknown" => ClientStatus::Unknown,
            // A status from a later Nomad is taken for the one that raises no alarm.
            _ => ClientStatus::Running,
        }
    }
}

impl Wire for Allocation<'_> {
    fn reduce(self) -> Reduced {
        let modified_at = Time::from_unix_nanos(self.modify_time);
        let health = self.deployment_status.as_ref().filter(|health| health.healthy.is_some());
        let slot =
            self.name.rsplit_once('[').and_then(|(_, slot)| slot.strip_suffix(']')?.parse().ok());
        let task = |(name, state): (&Text<'_>, &TaskState<'_>)| TaskReport {
            name: (**name).into(),
            restarts: count(state.restarts),
            failed: state.failed,
            events: state.events.iter().flatten().filter_map(Event::reduce).collect(),
        };
        let reschedules =
            self.reschedule_tracker.as_ref().and_then(|tracker| tracker.events.as_ref());
        let report = AllocationReport {
            id: (*self.id).into(),
            job: JobKey::new(&self.namespace, &self.job_id),
            group: (*self.task_group).into(),
            slot: slot.unwrap_or_default(),
            node: (*self.node_id).into(),
            evaluation: (*self.eval_id).into(),
            deployment: self.deployment_id.id(),
            job_version: self.job_version,
            desire: self.desire(),
            status: self.status(),
            healthy: health.and_then(|health| health.healthy),
            health_decided_at: health.and_then(|health| time(health.timestamp.as_ref())),
            rescheduled: reschedules.is_some_and(|events| !events.is_empty()),
            has_follow_up: !self.followup_eval_id.is_empty(),
            next: self.next_allocation.id(),
            tasks: self.task_states.iter().flatten().map(task).collect(),
            create_index: self.create_index,
            created_at: Time::from_unix_nanos(self.create_time).unwrap_or_default(),
            modified_at: modified_at.unwrap_or_default(),
        };
        Reduced { object: Object::Allocation(report), modify_index: self.modify_index, modified_at }
    }
}
