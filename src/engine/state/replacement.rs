//! Why an allocation left its job.

use std::sync::Arc;

use super::Place;
use super::allocation::{Allocation, Trouble};
use super::cause::CauseKind;
use super::deployment::DeploymentState;
use super::job::Job;
use super::spec_change::SpecChange;
use crate::model::{
    AllocationReport, ClientStatus, Desire, EvaluationTrigger, Id, JobKey, JobKind, NodeReport,
    Time,
};

#[derive(Clone, Debug)]
pub struct Replacement {
    pub place: Place,
    pub cause: ReplacementCause,
    pub next: Option<Id>,
    pub at: Time,
}

#[derive(Clone, Debug, strum::EnumDiscriminants)]
#[strum_discriminants(
    name(ReplacementKind),
    derive(PartialOrd, Ord, strum::IntoStaticStr, strum::VariantArray, strum::EnumCount),
    strum(serialize_all = "snake_case")
)]
pub enum ReplacementCause {
    Failed { trouble: Option<Trouble> },
    NodeLost { disconnected: bool },
    Preempted { by: Option<Id>, by_job: Option<JobKey> },
    NoSpecChange { change: Option<Arc<SpecChange>> },
    JobUpdate,
    Drain,
    Operator,
}

impl ReplacementCause {
    pub fn kind(&self) -> ReplacementKind {
        self.into()
    }
}

/// `None` if the allocation was not replaced at all, as in a scale-down or a stop.
pub(super) fn classify(
    report: &AllocationReport,
    job: &Job,
    node: Option<&NodeReport>,
) -> Option<ReplacementCause> {
    let group = job.groups.get(&report.group)?;
    let allocation = group.allocation(&report.id)?;
    let next = report.next.as_ref().and_then(|id| group.allocation(id));
    let definition = job.definition.as_ref();
    // Before 1.7.3 a purged job's allocations end with events of their own.
    if job.is_stopped() || definition.is_some_and(|job| allocation.create_index < job.create_index)
    {
        return None;
    }
    let unchanged =
        allocation.job_version.filter(|&version| job.is_unchanged_since(&report.group, version));
    let update = || match (unchanged, job.version()) {
        (Some(old), Some(new)) if old < new => {
            ReplacementCause::NoSpecChange { change: definition.and_then(|job| job.change.clone()) }
        }
        _ => ReplacementCause::JobUpdate,
    };
    let failed = || match allocation.trouble() {
        Some(Trouble::Failed { cause, .. }) if cause.kind() == CauseKind::Operator => {
            ReplacementCause::Operator
        }
        trouble => ReplacementCause::Failed { trouble },
    };

    Some(match (&report.desire, report.status) {
        (Desire::Evict { by }, _) => ReplacementCause::Preempted { by: by.clone(), by_job: None },
        (Desire::Migrate, _) => migration(job, node),
        // It was dead already: the update only swept it up.
        (Desire::Update, ClientStatus::Failed | ClientStatus::Complete)
            if was_down(allocation, report) =>
        {
            ReplacementCause::JobUpdate
        }
        (Desire::Update, _) => update(),
        (Desire::NotNeeded, _) => return is_superseded(allocation, report, job).then(update),
        // A drained node that is then switched off takes its system allocations with it.
        (_, ClientStatus::Lost) if job.kind().is_some_and(JobKind::runs_per_node) => return None,
        (_, ClientStatus::Lost) => ReplacementCause::NodeLost { disconnected: false },
        (_, ClientStatus::Unknown) => ReplacementCause::NodeLost { disconnected: true },
        // Its failed deployment has told of it, and this is the way out of that.
        (_, ClientStatus::Failed)
            if was_down(allocation, report) && is_of_abandoned_release(allocation, job) =>
        {
            ReplacementCause::JobUpdate
        }
        (_, ClientStatus::Failed)
            if unchanged.is_some() || next.is_none_or(|next| next.rescheduled) =>
        {
            failed()
        }
        (_, ClientStatus::Failed) => ReplacementCause::JobUpdate,
        (Desire::Run | Desire::Stop, _) => return None,
    })
}

fn was_down(allocation: &Allocation, report: &AllocationReport) -> bool {
    allocation.state.ended_at().is_some_and(|at| at < report.modified_at)
}

fn is_of_abandoned_release(allocation: &Allocation, job: &Job) -> bool {
    allocation.healthy != Some(true)
        && allocation.job_version < job.version()
        && job.deployments.iter().any(|deployment| {
            matches!(deployment.state, DeploymentState::Failed { .. })
                && allocation.job_version == Some(deployment.job_version)
        })
}

/// A drain and `nomad alloc stop` describe the allocation alike; only the evaluation differs.
fn migration(job: &Job, node: Option<&NodeReport>) -> ReplacementCause {
    let is_drain = node.is_some_and(|node| node.draining)
        || job.last_migration.map_or(node.is_some_and(|node| !node.eligible), |trigger| {
            trigger == EvaluationTrigger::NodeDrain
        });
    if is_drain { ReplacementCause::Drain } else { ReplacementCause::Operator }
}

/// Whether a promoted canary took the allocation's place. Canaries carry no link to it.
fn is_superseded(allocation: &Allocation, report: &AllocationReport, job: &Job) -> bool {
    let progress = job.latest_deployment().and_then(|deployment| deployment.group(&report.group));
    let Some((progress, group)) = progress.zip(job.groups.get(&report.group)) else { return false };
    progress.promoted
        && progress.canaries.iter().filter_map(|id| group.allocation(id)).any(|canary| {
            canary.slot == allocation.slot
                && canary.create_index > allocation.create_index
                && canary.state.is_live()
        })
}
