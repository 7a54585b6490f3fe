//! A timeline's sentences. Those about restarts and replacements name no allocation or node, so
//! that like ones read alike and make one entry.

use std::collections::BTreeSet;

use crate::engine::detect::rules::job_degraded::JOB_DEGRADED;
use crate::engine::detect::{AcknowledgementChange, NearMiss, wording as phrases};
use crate::engine::dispatch::{DeliveryOutcome, NotificationOutcome, NotificationStatus};
use crate::engine::event::Event;
use crate::engine::state::{
    Change, DeploymentEvent, DeploymentEventKind, DeploymentPhase, DeploymentState, End, Failure,
    NewVersion, NodeChange, NodeChangeKind, Replacement, ReplacementCause, Restart,
};
use crate::model::{
    Decision, Driver, Elapsed, EntryKind, FailureCause, Finding, FindingData, JobKey, MEMBERS_KEPT,
    Message, Notification, NotificationKind, Resolution, Rollback, Time, TimelineEntry, Trigger,
};

/// What the event adds to which jobs' timelines. Without a job, it is about a node or the cluster.
pub fn entries(event: &Event, now: Time) -> Vec<(Option<JobKey>, TimelineEntry)> {
    let of = |job: &JobKey, entry| Some((Some(job.clone()), entry));
    Vec::from_iter(match event {
        Event::Cluster(Change::Version(it)) => of(&it.job, version(it)),
        Event::Cluster(Change::Deployment(it)) => {
            deployment(it).and_then(|entry| of(&it.job, entry))
        }
        Event::Cluster(Change::Restart(it)) => of(&it.place.job, restart(it)),
        Event::Cluster(Change::Failure(it)) => of(&it.place.job, failure(it)),
        Event::Cluster(Change::Replacement(it)) => of(&it.place.job, replacement(it)),
        Event::Cluster(Change::Run(it)) => of(&it.place.job, run(&it.end, it.at)),
        Event::Cluster(Change::Unplaced(it)) => of(&it.job, run(&it.end, it.at)),
        Event::Cluster(Change::Node(it)) => Some((None, node(it))),
        Event::Finding { finding, .. } => Some(about(finding, transition(finding, now))),
        Event::NearMiss(it) => of(&it.job, near_miss(it, now)),
        Event::Closing { finding, status } => {
            withheld(finding, status, now).map(|it| about(finding, it))
        }
        Event::Acknowledgement(it) => return acknowledgement(it, now),
        Event::Decision(it) => Some(decision(it)),
        Event::Notification {
            receiver,
            message: Message::Incidents { notifications, .. },
            outcome,
        } => {
            let news = notifications.iter().filter(|it| it.kind != NotificationKind::Reminder);
            return news
                .map(|it| about(&it.finding, delivery(receiver, it, outcome, now)))
                .collect();
        }
        Event::Cluster(Change::Gone(job)) => of(
            job,
            TimelineEntry::new(
                now,
                EntryKind::Stop,
                "the job was purged or garbage-collected".into(),
            ),
        ),
        Event::Notification { .. }
        | Event::Incident(_)
        | Event::KillSwitch(_)
        | Event::Warning(_) => None,
    })
}

fn about<Summary: Default, Item, Attached: Default>(
    finding: &Finding<Summary, Item, Attached>,
    entry: TimelineEntry,
) -> (Option<JobKey>, TimelineEntry) {
    let (group, task) = (finding.group.clone(), finding.task.clone());
    (finding.job_key(), TimelineEntry { group, task, ..entry })
}

/// For the lead's job or node first, and then for the other jobs in the incident.
fn acknowledgement(
    change: &AcknowledgementChange,
    now: Time,
) -> Vec<(Option<JobKey>, TimelineEntry)> {
    let entry =
        TimelineEntry::new(now, EntryKind::Acknowledgement, change.summary()).because(change.kind);
    let lead = change.incident.lead();
    let jobs = BTreeSet::from_iter(change.incident.findings.iter().map(|it| it.job_key()));
    let others = jobs.into_iter().filter(|job| job.is_some() && *job != lead.job_key());
    let others = others.take(MEMBERS_KEPT).map(|job| (job, entry.clone()));
    [about(lead, entry.clone())].into_iter().chain(others).collect()
}

fn failure(Failure { place, task, cause, at, .. }: &Failure) -> TimelineEntry {
    let summary = format!(
        "task {task} of group {} failed {}, and was not restarted",
        place.group,
        phrases::cause(cause)
    );
    TimelineEntry {
        group: Some(place.group.clone()),
        task: Some(task.clone()),
        ..TimelineEntry::new(*at, EntryKind::Failure, summary).because(cause.kind())
    }
}

fn node(NodeChange { at, kind, .. }: &NodeChange) -> TimelineEntry {
    let (cause, summary) = match kind {
        NodeChangeKind::Became(status) => {
            (status.into(), format!("the node's status changed to {}", <&str>::from(status)))
        }
        NodeChangeKind::Draining(true) => ("drain", "its drain began".into()),
        NodeChangeKind::Draining(false) => ("drain", "its drain ended".into()),
        NodeChangeKind::Eligible(true) => ("eligible", "it was made eligible".into()),
        NodeChangeKind::Eligible(false) => ("ineligible", "it was made ineligible".into()),
        NodeChangeKind::Driver(Driver { name, fault: Some(why), .. }) => {
            ("driver", format!("its {name} driver stopped working: {why}"))
        }
        NodeChangeKind::Driver(Driver { name, .. }) => {
            ("driver", format!("its {name} driver started working"))
        }
    };
    TimelineEntry::new(*at, EntryKind::Node, summary).because(cause)
}

fn decision(decision: &Decision) -> (Option<JobKey>, TimelineEntry) {
    let entry = TimelineEntry::new(decision.at, EntryKind::Remediation, decision.summary.clone());
    (decision.job_key(), entry.because(decision.outcome))
}

fn version(
    &NewVersion { at, version, is_stopped, was_stopped, ref change, .. }: &NewVersion,
) -> TimelineEntry {
    let (kind, summary) = match change {
        _ if is_stopped => (EntryKind::Stop, "the job was stopped".into()),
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

fn deployment(event: &DeploymentEvent) -> Option<TimelineEntry> {
    let (what, cause) = match event.kind {
        DeploymentEventKind::Began => ("began".into(), DeploymentPhase::Running.into()),
        DeploymentEventKind::Promoted(_) if event.is_witnessed => {
            ("was promoted".into(), "promoted")
        }
        // When that happened is not known.
        DeploymentEventKind::Promoted(_) => return None,
        DeploymentEventKind::Became(state) => {
            (deployment_status(state)?, DeploymentPhase::from(state).into())
        }
    };
    let summary =
        format!("deployment {} of version {} {what}", event.id.short(), event.job_version);
    Some(TimelineEntry::new(event.at, EntryKind::Deployment, summary).because(cause))
}

fn deployment_status(state: DeploymentState) -> Option<String> {
    Some(match state {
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
    })
}

fn restart(Restart { place, task, cause, count, at, trigger, .. }: &Restart) -> TimelineEntry {
    let trigger = match trigger.as_ref().map(|trigger| trigger.kind) {
        Some(Trigger::Scale) => ", set off by scaling",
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

fn replacement(Replacement { place, cause, at, .. }: &Replacement) -> TimelineEntry {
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

fn run(end: &End, at: Time) -> TimelineEntry {
    let summary = format!("a run {}", phrases::run_end(end));
    TimelineEntry::new(at, EntryKind::Run, summary).because(end.outcome())
}

fn transition(finding: &FindingData, now: Time) -> TimelineEntry {
    let entry = |summary| TimelineEntry::new(now, EntryKind::Finding, summary);
    match finding.resolution {
        None => {
            entry(format!("{} {}: {}", finding.severity, finding.label(), finding.summary.at(now)))
                .because(finding.state)
        }
        Some(Resolution::Recovered) => entry(ending(finding)).because(finding.state),
        Some(other) => entry(ending(finding)).because(other),
    }
}

fn ending<Summary: Default, Item, Attached: Default>(
    finding: &Finding<Summary, Item, Attached>,
) -> String {
    match finding.resolution {
        Some(Resolution::Recovered) | None => format!("{} resolved", finding.label()),
        Some(other) => format!("{} ended ({})", finding.label(), other.title().to_lowercase()),
    }
}

fn near_miss(NearMiss { group, since, threshold, .. }: &NearMiss, now: Time) -> TimelineEntry {
    let summary = format!(
        "group {group} was short of its count for {} with no finding; {}",
        Elapsed(now.since(*since)),
        JOB_DEGRADED.describe(*threshold)
    );
    let entry = TimelineEntry::new(now, EntryKind::Finding, summary).because("below_threshold");
    TimelineEntry { group: Some(group.clone()), ..entry }
}

fn withheld(
    finding: &FindingData,
    status: &NotificationStatus,
    now: Time,
) -> Option<TimelineEntry> {
    // What was sent, or could not be, has entries of its own.
    if matches!(
        status.outcome,
        NotificationOutcome::Sent
            | NotificationOutcome::Waiting
            | NotificationOutcome::Failing
            | NotificationOutcome::Refused
    ) {
        return None;
    }
    let summary = format!("{}: {}", finding.label(), status.summary);
    Some(TimelineEntry::new(now, EntryKind::Notification, summary).because(status.outcome))
}

fn delivery(
    receiver: &str,
    sent: &Notification,
    outcome: &DeliveryOutcome,
    now: Time,
) -> TimelineEntry {
    let news = match sent.kind {
        NotificationKind::Resolved => format!("that {}", ending(&sent.finding)),
        NotificationKind::Changed => format!("about a change in {}", sent.finding.label()),
        NotificationKind::Acknowledged => format!("that {} is acknowledged", sent.finding.label()),
        _ => format!("about {}", sent.finding.label()),
    };
    let (status, summary) = match outcome {
        DeliveryOutcome::Delivered { .. } => {
            (NotificationOutcome::Sent, format!("{receiver} was told {news}"))
        }
        DeliveryOutcome::Refused { cause } => (
            NotificationOutcome::Refused,
            format!("{receiver} refused the message {news}: {cause}"),
        ),
        DeliveryOutcome::Failed { cause, .. } => {
            (NotificationOutcome::Failing, format!("{receiver} could not be told {news}: {cause}"))
        }
    };
    TimelineEntry::new(now, EntryKind::Notification, summary).because(status)
}
