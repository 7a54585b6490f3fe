//! A deployment, which events and lists describe alike.

use std::collections::BTreeMap;
use std::time::Duration;

use super::json::{Text, wire_struct};
use super::names::{job_key, name};
use super::{Malformed, Reduced, Wire, count, id, required, time};
use crate::model::{
    DeploymentFailure, DeploymentReport, DeploymentStatus, FailureCause, GroupProgress, Object,
    Rollback, Time,
};

wire_struct! {
    pub struct Deployment<'a> {
        "ID" => id: Text<'a>,
        "Namespace" => namespace: Text<'a>,
        "JobID" => job_id: Text<'a>,
        "JobVersion" => job_version: u64,
        "Status" => status: Text<'a>,
        "StatusDescription" => status_description: Text<'a>,
        "TaskGroups" => task_groups: BTreeMap<Text<'a>, Group<'a>>,
        "CreateIndex" => create_index: u64,
        "ModifyIndex" => modify_index: u64,
        "CreateTime" => create_time: i64,
        "ModifyTime" => modify_time: i64,
    }
}

wire_struct! {
    struct Group<'a> {
        "DesiredTotal" => desired_total: i64,
        "PlacedAllocs" => placed_allocs: i64,
        "HealthyAllocs" => healthy_allocs: i64,
        "UnhealthyAllocs" => unhealthy_allocs: i64,
        "DesiredCanaries" => desired_canaries: i64,
        "PlacedCanaries" => placed_canaries: Vec<Text<'a>>,
        "Promoted" => promoted: bool,
        "AutoPromote" => auto_promote: bool,
        "AutoRevert" => auto_revert: bool,
        "ProgressDeadline" => progress_deadline: i64,
        "RequireProgressBy" => require_progress_by: Text<'a>,
    }
}

impl<'a> Wire<'a> for Deployment<'a> {
    fn reduce(&self) -> Result<Reduced, Malformed> {
        let status = match required("Status", &self.status)? {
            "running" => DeploymentStatus::Running,
            "paused" => DeploymentStatus::Paused,
            "blocked" | "unblocking" | "pending" | "initializing" => DeploymentStatus::Blocked,
            "successful" => DeploymentStatus::Successful,
            "failed" => DeploymentStatus::Failed(failure(&self.status_description)),
            "cancelled" => DeploymentStatus::Cancelled,
            _ => DeploymentStatus::Unknown,
        };
        let progress = |(key, group): (&Text<'_>, &Group<'_>)| GroupProgress {
            name: name(key),
            desired: count(group.desired_total),
            placed: count(group.placed_allocs),
            healthy: count(group.healthy_allocs),
            unhealthy: count(group.unhealthy_allocs),
            desired_canaries: count(group.desired_canaries),
            canaries: group.placed_canaries.iter().filter_map(|canary| id(canary)).collect(),
            promoted: group.promoted,
            auto_promote: group.auto_promote,
            auto_revert: group.auto_revert,
            progress_deadline: Duration::from_nanos(group.progress_deadline.max(0).unsigned_abs()),
            require_progress_by: time(&group.require_progress_by),
        };
        let modified_at = Time::from_unix_nanos(self.modify_time);
        let report = DeploymentReport {
            id: required("ID", &self.id)?.into(),
            job: job_key(required("Namespace", &self.namespace)?, required("JobID", &self.job_id)?),
            job_version: self.job_version,
            status,
            groups: self.task_groups.iter().map(progress).collect(),
            create_index: self.create_index,
            created_at: Time::from_unix_nanos(self.create_time),
            modified_at,
        };
        Ok(Reduced {
            object: Object::Deployment(report),
            modify_index: self.modify_index,
            modified_at,
        })
    }
}

/// The description is the only place where Nomad says why, and what it did next.
fn failure(description: &str) -> DeploymentFailure {
    let says = |phrase| description.contains(phrase);
    let cause = if says("progress deadline") {
        FailureCause::ProgressDeadline
    } else if says("unhealthy allocations") {
        FailureCause::UnhealthyAllocations
    } else if says("marked as failed") {
        FailureCause::Requested
    } else {
        FailureCause::Other
    };
    let target = description.split_once("- rolling back to job version ");
    let rollback = match target.and_then(|(_, version)| version.trim().parse().ok()) {
        Some(version) => Rollback::To(version),
        None if says("no stable job version") => Rollback::NoStableVersion,
        None if says("same specification") => Rollback::SameSpec,
        None => Rollback::NotAskedFor,
    };
    DeploymentFailure { cause, rollback }
}
