//! An allocation, from an event or a list.

use std::collections::BTreeMap;

use super::json::{Optional, Text, wire_struct};
use super::names::{job_key, name};
use super::task_event::Event;
use super::{Malformed, Reduced, Wire, count, id, required, time};
use crate::model::{AllocationReport, ClientStatus, Desire, Object, TaskReport, TaskStatus, Time};

wire_struct! {
    pub struct Allocation<'a> {
        "ID" => id: Text<'a>,
        "Namespace" => namespace: Text<'a>,
        "JobID" => job_id: Text<'a>,
        "TaskGroup" => task_group: Text<'a>,
        "Name" => name: Text<'a>,
        "NodeID" => node_id: Text<'a>,
        "EvalID" => eval_id: Text<'a>,
        "DeploymentID" => deployment_id: Text<'a>,
        "JobVersion" => job_version: Option<u64>,
        "DesiredStatus" => desired_status: Text<'a>,
        "DesiredDescription" => desired_description: Text<'a>,
        "DesiredTransition" => desired_transition: Optional<Transition>,
        "ClientStatus" => client_status: Text<'a>,
        "ClientDescription" => client_description: Optional<Text<'a>>,
        "DeploymentStatus" => deployment_status: Health<'a>,
        "RescheduleTracker" => reschedule_tracker: RescheduleTracker,
        "FollowupEvalID" => followup_eval_id: Text<'a>,
        "NextAllocation" => next_allocation: Text<'a>,
        "PreemptedByAllocation" => preempted_by_allocation: Text<'a>,
        "TaskStates" => task_states: BTreeMap<Text<'a>, TaskState<'a>>,
        "CreateIndex" => create_index: u64,
        "ModifyIndex" => modify_index: u64,
        "CreateTime" => create_time: i64,
        "ModifyTime" => modify_time: i64,
    }
}

wire_struct! {
    struct Health<'a> {
        "Healthy" => healthy: Option<bool>,
        "Timestamp" => timestamp: Text<'a>,
    }
}

wire_struct! {
    struct Transition {
        "Migrate" => migrate: bool,
    }
}

wire_struct! {
    struct RescheduleTracker {
        "Events" => events: Vec<()>,
    }
}

wire_struct! {
    struct TaskState<'a> {
        "State" => state: Text<'a>,
        "Paused" => paused: Optional<Text<'a>>,
        "Restarts" => restarts: i64,
        "Failed" => failed: bool,
        "Events" => events: Vec<Event<'a>>,
    }
}

impl TaskState<'_> {
    fn status(&self) -> Option<TaskStatus> {
        match &*self.state {
            "pending" if self.paused.0.ends_with("pause") => Some(TaskStatus::Paused),
            "pending" => Some(TaskStatus::Pending),
            "running" => Some(TaskStatus::Running),
            "dead" => Some(TaskStatus::Dead),
            _ => None,
        }
    }
}

impl Allocation<'_> {
    fn desire(&self) -> Desire {
        match (&*self.desired_status, &*self.desired_description) {
            ("evict", _) => Desire::Evict { by: id(&self.preempted_by_allocation) },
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

impl<'a> Wire<'a> for Allocation<'a> {
    /// Left out, it would be missed, and its job reported as running short.
    const IS_KEPT_IN_PART: bool = true;

    fn reduce(&self) -> Result<Reduced, Malformed> {
        let modified_at = Time::from_unix_nanos(self.modify_time);
        let health = &self.deployment_status;
        let slot =
            self.name.rsplit_once('[').and_then(|(_, slot)| slot.strip_suffix(']')?.parse().ok());
        let task = |(task, state): (&Text<'_>, &TaskState<'_>)| TaskReport {
            name: name(task),
            status: state.status(),
            restarts: count(state.restarts),
            failed: state.failed,
            events: state.events.iter().filter_map(Event::reduce).collect(),
        };
        let report = AllocationReport {
            id: required("ID", &self.id)?.into(),
            job: job_key(required("Namespace", &self.namespace)?, required("JobID", &self.job_id)?),
            group: name(required("TaskGroup", &self.task_group)?),
            slot: slot.unwrap_or_default(),
            node: (*self.node_id).into(),
            evaluation: (*self.eval_id).into(),
            deployment: id(&self.deployment_id),
            job_version: self.job_version,
            desire: self.desire(),
            was_told_to_migrate: self.desired_transition.0.migrate,
            status: self.status(),
            timed_out: self.client_description.0.contains("max_run_duration"),
            healthy: health.healthy,
            health_decided_at: health.healthy.and_then(|_| time(&health.timestamp)),
            rescheduled: !self.reschedule_tracker.events.is_empty(),
            has_follow_up: !self.followup_eval_id.is_empty(),
            next: id(&self.next_allocation),
            tasks: self.task_states.iter().map(task).collect(),
            create_index: self.create_index,
            created_at: Time::from_unix_nanos(self.create_time).unwrap_or_default(),
            modified_at: modified_at.unwrap_or_default(),
        };
        Ok(Reduced {
            object: Object::Allocation(report),
            modify_index: self.modify_index,
            modified_at,
        })
    }
}
