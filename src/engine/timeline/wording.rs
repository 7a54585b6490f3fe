//! A timeline's sentences. Those about restarts and replacements name no allocation or node, so
//! that like ones read alike and make one entry.

use std::time::Duration;

use crate::engine::dispatch::{DeliveryOutcome, Fate, FateKind};
use crate::engine::rules::wording as phrases;
use crate::engine::state::{
    Deployment, DeploymentPhase, DeploymentState, Job, Replacement, ReplacementCause, Restart,
};
use crate::model::{
    Elapsed, EntryKind, FailureCause, Finding, Notification, NotificationKind, Rollback, Time,
    TimelineEntry, Trigger,
};

pub fn version(job: &Job, was_stopped: bool, at: Time) -> TimelineEntry {
    let version = job.version().unwrap_or_default();
    let change = job.definition.as_ref().and_then(|definition| definition.change.as_ref());
    let (kind, summary) = match change {
        _ if job.is_stopped() => (EntryKind::Stop, "the job was stopped".into()),
        _ if was_stopped => {
            (EntryKind::Version, format!("the job was started again as version {version}"))
        }
        Some(change) if change.is_scale_only() => {
            (EntryKind::Scale, format!("{} in version {version}", phrases::change(change)))
        }
        Some(change) if !change.scaled.is_empty() => (
            EntryKind::Version,
            format!("{}; {}", phrases::change(change), phrases::scaling(change)),
        ),
        Some(change) => (EntryKind::Version, phrases::change(change)),
        None => (EntryKind::Version, format!("version {version} was submitted")),
    };
    TimelineEntry::new(at, kind, summary)
}

fn deployment_step(deployment: &Deployment, at: Time, what: &str) -> TimelineEntry {
    let (id, version) = (deployment.id.short(), deployment.job_version);
    let summary = format!("deployment {id} of version {version} {what}");
    TimelineEntry::new(at, EntryKind::Deployment, summary)
}

pub fn deployment_start(deployment: &Deployment) -> TimelineEntry {
    deployment_step(deployment, deployment.started_at(), "began").because(DeploymentPhase::Running)
}

pub fn promotion(deployment: &Deployment) -> TimelineEntry {
    deployment_step(deployment, deployment.moved_at(), "was promoted").because("promoted")
}

pub fn deployment_status(deployment: &Deployment) -> Option<TimelineEntry> {
    let what = match deployment.state {
        DeploymentState::Running { .. } => "was resumed".into(),
        DeploymentState::Paused => "was paused".into(),
        DeploymentState::Blocked => "is waiting for other regions".into(),
        DeploymentState::Successful => "succeeded".into(),
        DeploymentState::Cancelled => "was cancelled".into(),
        DeploymentState::Failed { failure, .. } => {
            let how = match failure.cause {
                FailureCause::ProgressDeadline => "failed at its progress deadline",
                FailureCause::UnhealthyAllocations => "failed on unhealthy allocations",
                FailureCause::Requested => "was failed on request",
                FailureCause::Other => "failed",
            };
            match failure.rollback {
                Rollback::To(version) => format!("{how}, and was rolled back to version {version}"),
                _ => how.into(),
            }
        }
        DeploymentState::Unknown => return None,
    };
    let entry = deployment_step(deployment, deployment.moved_at(), &what);
    Some(entry.because(DeploymentPhase::from(deployment.state)))
}

pub fn restart(Restart { place, task, cause, count, at, trigger, .. }: &Restart) -> TimelineEntry {
    let trigger = match trigger.as_ref().map(|trigger| trigger.kind) {
        Some(Trigger::Scale) => ", set off by the scale",
        Some(Trigger::JobUpdate) => ", set off by the update",
        Some(Trigger::AgentRestart) => ", set off by a restart of the agent",
        None => "",
    };
    let summary = format!(
        "task {task} of group {} restarted {}{trigger}",
        place.group,
        phrases::cause(cause)
    );
    TimelineEntry {
        count: (*count).into(),
        group: Some(place.group.clone()),
        task: Some(task.clone()),
        ..TimelineEntry::new(*at, EntryKind::Restart, summary).because(cause.kind())
    }
}

pub fn replacement(Replacement { place, cause, at, .. }: &Replacement) -> TimelineEntry {
    let what = match cause {
        ReplacementCause::Failed { trouble: Some(trouble) } => {
            &format!("was replaced: {}", phrases::trouble(trouble))
        }
        ReplacementCause::Failed { trouble: None } => "failed and was replaced",
        ReplacementCause::NodeLost { .. } => "was lost with its node",
        ReplacementCause::Preempted { .. } => "was evicted for a job of higher priority",
        ReplacementCause::NoSpecChange { .. } => "was replaced though its spec did not change",
        ReplacementCause::JobUpdate => "was replaced by a new version",
        ReplacementCause::Drain => "was moved off a draining node",
        ReplacementCause::Operator => "was stopped on request",
    };
    let summary = format!("an allocation of group {} {what}", place.group);
    TimelineEntry {
        group: Some(place.group.clone()),
        ..TimelineEntry::new(*at, EntryKind::Replacement, summary).because(cause.kind())
    }
}

pub fn transition(finding: &Finding, now: Time) -> TimelineEntry {
    let summary = match finding.is_firing() {
        true => format!("{} {}: {}", finding.severity, finding.label(), finding.summary),
        false => format!("{} resolved", finding.label()),
    };
    TimelineEntry::new(now, EntryKind::Finding, summary).because(finding.state)
}

pub fn near_miss(group: &str, since: Time, threshold: Duration, now: Time) -> TimelineEntry {
    let summary = format!(
        "group {group} was short of its count for {} with no finding; {}",
        Elapsed(now.since(since)),
        phrases::threshold("job_degraded", threshold)
    );
    let entry = TimelineEntry::new(now, EntryKind::Finding, summary).because("below_threshold");
    TimelineEntry { group: Some(group.into()), ..entry }
}

pub fn withheld(finding: &Finding, fate: &Fate, now: Time) -> Option<TimelineEntry> {
    // What was sent, or could not be, has entries of its own.
    if matches!(
        fate.outcome,
        FateKind::Sent | FateKind::Waiting | FateKind::Failing | FateKind::Refused
    ) {
        return None;
    }
    let summary = format!("{}: {}", finding.label(), fate.summary);
    Some(TimelineEntry::new(now, EntryKind::Notification, summary).because(fate.outcome))
}

pub fn delivery(
    receiver: &str,
    sent: &Notification,
    outcome: &DeliveryOutcome,
    now: Time,
) -> TimelineEntry {
    let news = match sent.kind {
        NotificationKind::Resolved => format!("that {} resolved", sent.finding.label()),
        NotificationKind::Changed => format!("of a change in {}", sent.finding.label()),
        _ => format!("of {}", sent.finding.label()),
    };
    let (fate, summary) = match outcome {
        DeliveryOutcome::Delivered { .. } => {
            (FateKind::Sent, format!("{receiver} was told {news}"))
        }
        DeliveryOutcome::Refused { cause } => {
            (FateKind::Refused, format!("{receiver} refused to be told {news}: {cause}"))
        }
        DeliveryOutcome::Failed { cause, .. } => {
            (FateKind::Failing, format!("{receiver} could not be told {news}: {cause}"))
        }
    };
    TimelineEntry::new(now, EntryKind::Notification, summary).because(fate)
}
