//! A deployment, which events and lists describe alike.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use super::{Reduced, Text, Wire, count, time};
use crate::model::{
    DeploymentFailure, DeploymentReport, DeploymentStatus, FailureCause, GroupProgress, JobKey,
    Object, Rollback, Time,
};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Deployment<'a> {
    #[serde(borrow, rename = "ID")]
    id: Text<'a>,
    namespace: Text<'a>,
    #[serde(rename = "JobID")]
    job_id: Text<'a>,
    #[serde(default)]
    job_version: u64,
    status: Text<'a>,
    #[serde(default)]
    status_description: Text<'a>,
    task_groups: Option<BTreeMap<Text<'a>, Group<'a>>>,
    #[serde(default)]
    create_index: u64,
    #[serde(default)]
    modify_index: u64,
    #[serde(default)]
    create_time: i64,
    #[serde(default)]
    modify_time: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Group<'a> {
    desired_total: i64,
    placed_allocs: i64,
    healthy_allocs: i64,
    unhealthy_allocs: i64,
    desired_canaries: i64,
    #[serde(borrow)]
    placed_canaries: Option<Vec<Text<'a>>>,
    promoted: bool,
    auto_promote: bool,
    auto_revert: bool,
    progress_deadline: i64,
    require_progress_by: Option<Text<'a>>,
}

impl Wire for Deployment<'_> {
    fn reduce(self) -> Reduced {
        let status = match &*self.status {
            "running" => DeploymentStatus::Running,
            "paused" => DeploymentStatus::Paused,
            "blocked" | "unblocking" | "pending" | "initializing" => DeploymentStatus::Blocked,
            "successful" => DeploymentStatus::Successful,
            "failed" => DeploymentStatus::Failed(failure(&self.status_description)),
            "cancelled" => DeploymentStatus::Cancelled,
            _ => DeploymentStatus::Unknown,
        };
        let progress = |(name, group): (Text<'_>, Group<'_>)| GroupProgress {
            name: (*name).into(),
            desired: count(group.desired_total),
            placed: count(group.placed_allocs),
            healthy: count(group.healthy_allocs),
            unhealthy: count(group.unhealthy_allocs),
            desired_canaries: count(group.desired_canaries),
            canaries: group.placed_canaries.iter().flatten().filter_map(Text::id).collect(),
            promoted: group.promoted,
            auto_promote: group.auto_promote,
            auto_revert: group.auto_revert,
            progress_deadline: Duration::from_nanos(group.progress_deadline.max(0).unsigned_abs()),
            require_progress_by: time(group.require_progress_by.as_ref()),
        };
        let modified_at = Time::from_unix_nanos(self.modify_time);
        let report = DeploymentReport {
            id: (*self.id).into(),
            job: JobKey::new(&self.namespace, &self.job_id),
            job_version: self.job_version,
            status,
            groups: self.task_groups.unwrap_or_default().into_iter().map(progress).collect(),
            create_index: self.create_index,
            created_at: Time::from_unix_nanos(self.create_time),
            modified_at,
        };
        Reduced { object: Object::Deployment(report), modify_index: self.modify_index, modified_at }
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
