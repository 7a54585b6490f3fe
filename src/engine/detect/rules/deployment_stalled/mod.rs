//! A deployment that Nomad will not finish, or not without a person.

mod explanation;

use std::time::Duration;

use self::explanation::Explanation;
use crate::engine::detect::links::rollout_start;
use crate::engine::detect::tuning::Threshold;
use crate::engine::detect::{Definition, Judge, Judgement, interruption, reasons};
use crate::engine::state::{AllocationState, Deployment, DeploymentState, Job};
use crate::model::{GroupProgress, JobKey, JobKind, Time};

pub const DEFINITION: Definition = Definition {
    reasons: REASONS,
    durations: &[DEPLOYMENT_GRACE, DEPLOYMENT_QUIET, DEPLOYMENT_WAITING],
    counts: &[],
    judgement: Judgement::Job(judge),
};
pub const DEPLOYMENT_GRACE: Threshold<Duration> = Threshold::minutes("deployment_grace", 1);
pub const DEPLOYMENT_QUIET: Threshold<Duration> = Threshold::minutes("deployment_quiet", 10);
pub const DEPLOYMENT_WAITING: Threshold<Duration> = Threshold::minutes("deployment_waiting", 60);

// Worst first: where groups differ, the first is reported.
reasons!(
    CanaryWedged,
    Overdue,
    PromotionMissed,
    Unplaced,
    NoProgress,
    AwaitingPromotion,
    Paused,
    Blocked
);

struct Stall<'a> {
    reason: Reason,
    group: Option<&'a GroupProgress>,
    since: Time,
}

fn judge(judge: &mut Judge<'_>, key: &JobKey, job: &Job) {
    let Some(deployment) = job.latest_deployment() else { return };
    if let Some(stall) = find_stall(judge, job, deployment) {
        let mut draft = Explanation { judge, key, job, deployment, stall }.draft();
        draft.links.explains_from = Some(rollout_start(job, deployment));
        judge.fire(&[], draft);
    }
}

fn find_stall<'a>(
    judge: &mut Judge<'_>,
    job: &Job,
    deployment: &'a Deployment,
) -> Option<Stall<'a>> {
    let mut unfinished = deployment.groups.iter().filter(|group| !group.is_done()).peekable();
    let (reason, group) = match deployment.state {
        DeploymentState::Running { resumed_at } if unfinished.peek().is_some() => {
            let stalls = unfinished
                .filter_map(|group| group_stall(judge, job, deployment, group, resumed_at));
            return stalls.min_by_key(|stall| (stall.reason, stall.since));
        }
        DeploymentState::Running { .. } => (Reason::NoProgress, None),
        DeploymentState::Paused => (Reason::Paused, unfinished.next()),
        DeploymentState::Blocked => (Reason::Blocked, None),
        _ => return None,
    };
    if_quiet(judge, deployment, reason, group)
}

fn group_stall<'a>(
    judge: &mut Judge<'_>,
    job: &Job,
    deployment: &Deployment,
    group: &'a GroupProgress,
    resumed_at: Option<Time>,
) -> Option<Stall<'a>> {
    let grace = judge.thresholds.get(DEPLOYMENT_GRACE);
    // One that was found healthy and is briefly between restarts has not gone bad.
    let mut has_canaries = |group: &GroupProgress| {
        let healthy = job.canaries(group).filter(|(_, canary)| canary.healthy == Some(true));
        let good = healthy.filter(|(_, canary)| match canary.state {
            AllocationState::Pending { since } => !judge.is_past(since + grace),
            state => state.is_live(),
        });
        good.count() >= group.desired_canaries as usize
    };
    if group.awaits_promotion() && has_canaries(group) {
        // Groups are promoted together, so this one may rightly be waiting for another.
        let mut waiting = deployment.groups.iter().filter(|other| other.awaits_promotion());
        waiting.clone().all(has_canaries).then_some(())?;
        let is_automatic = waiting.all(|other| other.auto_promote);
        let reason = if is_automatic { Reason::PromotionMissed } else { Reason::AwaitingPromotion };
        return if_quiet(judge, deployment, reason, Some(group));
    }
    let stall = match group.require_progress_by {
        Some(deadline) => if_late(judge, job, deployment, group, deadline, resumed_at),
        None if group.placed == 0 => if_quiet(judge, deployment, Reason::Unplaced, Some(group)),
        None => if_quiet(judge, deployment, Reason::NoProgress, Some(group)),
    };
    stall.or_else(|| if_interrupted(judge, job, deployment, group))
}

/// Nomad replaces a canary at once or never, unless it is waiting for room.
fn if_interrupted<'a>(
    judge: &mut Judge<'_>,
    job: &Job,
    deployment: &Deployment,
    group: &'a GroupProgress,
) -> Option<Stall<'a>> {
    (group.awaits_promotion() && job.placement_failure(&group.name).is_none()).then_some(())?;
    // A system job's deployment makes do with the nodes that are left.
    (job.kind() != Some(JobKind::System)).then_some(())?;
    let since = interruption::unreplaced(judge, job, deployment, group)?.at;
    let grace = judge.thresholds.get(DEPLOYMENT_GRACE);
    let so_far = || {
        let threshold = DEPLOYMENT_GRACE.describe(grace);
        format!("group {} has lacked a canary since {since}; {threshold}", group.name)
    };
    let is_due = judge.is_due(since + grace, so_far);
    is_due.then_some(Stall { reason: Reason::NoProgress, group: Some(group), since })
}

fn if_late<'a>(
    judge: &mut Judge<'_>,
    job: &Job,
    deployment: &Deployment,
    group: &'a GroupProgress,
    deadline: Time,
    resumed_at: Option<Time>,
) -> Option<Stall<'a>> {
    let grace = judge.thresholds.get(DEPLOYMENT_GRACE);
    // Any other allocation that turns healthy moves the deadline, and mends nothing.
    let was_wedged = judge.open().find(|finding| {
        finding.reason.parse() == Ok(Reason::CanaryWedged)
            && finding.group.as_ref() == Some(&group.name)
            && finding.started_at > deployment.started_at()
    });
    if let Some(finding) = was_wedged.filter(|_| group.awaits_promotion()) {
        return Some(Stall {
            reason: Reason::CanaryWedged,
            group: Some(group),
            since: finding.started_at,
        });
    }
    // From 2.0.1 a deadline can pass during a pause, and resuming does not move it.
    let deadline =
        resumed_at.filter(|&at| at > deadline).map_or(deadline, |at| at + group.progress_deadline);
    let so_far = || {
        format!(
            "group {} has to make progress by {deadline}; {}",
            group.name,
            DEPLOYMENT_GRACE.describe(grace)
        )
    };
    judge.is_due(deadline + grace, so_far).then_some(())?;
    // Nor does placing a canary move it. One that is still on trial may yet end the stall.
    let on_trial = job
        .canaries(group)
        .filter(|(_, canary)| canary.state.is_live() && canary.healthy.is_none());
    let newest = on_trial.map(|(_, canary)| canary.created_at).filter(|&at| at > deadline).max();
    let so_far = || format!("a canary of group {} came late, and may yet turn healthy", group.name);
    let trial_ends_at = newest.map(|placed_at| placed_at + group.progress_deadline + grace);
    if trial_ends_at.is_some_and(|at| !judge.is_due(at, so_far)) {
        judge.cannot_tell();
        return None;
    }
    let reason = if group.awaits_promotion() { Reason::CanaryWedged } else { Reason::Overdue };
    Some(Stall { reason, group: Some(group), since: deadline })
}

fn if_quiet<'a>(
    judge: &mut Judge<'_>,
    deployment: &Deployment,
    reason: Reason,
    group: Option<&'a GroupProgress>,
) -> Option<Stall<'a>> {
    let threshold = match reason {
        Reason::AwaitingPromotion | Reason::Paused | Reason::Blocked => DEPLOYMENT_WAITING,
        _ => DEPLOYMENT_QUIET,
    };
    let patience = judge.thresholds.get(threshold);
    let since = deployment.moved_at();
    let so_far = || {
        format!(
            "the deployment last moved at {since}, and would be {}; {}",
            <&str>::from(reason),
            threshold.describe(patience)
        )
    };
    let is_due = judge.is_due(since + patience, so_far);
    is_due.then_some(Stall { reason, group, since })
}
