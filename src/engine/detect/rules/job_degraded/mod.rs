//! A group that runs less than it asks for. This file has when a shortage begins and ends.

mod service;
mod system;

use std::time::Duration;

use super::allocation_stuck::ALLOCATION_PENDING;
use crate::engine::detect::tuning::Threshold;
use crate::engine::detect::tuning::Thresholds;
use crate::engine::detect::{Conditions, Definition, Judge, Judgement, Rule, reasons};
use crate::engine::state::{
    Allocation, AllocationPhase, AllocationState, BRIEF_RUN, Cluster, Group, Health, Job,
    Replacement, ReplacementCause, Trouble,
};
use crate::model::{FindingData, JobKey, JobKind, Severity, Source, Time};

pub const DEFINITION: Definition = Definition {
    reasons: REASONS,
    durations: &[JOB_DEGRADED, JOB_DOWN],
    counts: &[],
    judgement: Judgement::Allocations(judge),
};
pub const JOB_DEGRADED: Threshold<Duration> = Threshold::minutes("job_degraded", 5);
pub const JOB_DOWN: Threshold<Duration> = Threshold::minutes("job_down", 1);

reasons!(BelowCount, NoneRunning, SystemMissing);

/// Followed by a group's name, these name conditions in the ledger.
const SHORT: &str = "short ";
const DOWN: &str = "down ";
const WAS_DOWN: &str = "was down ";
const LONGEST_RECOVERY: Duration = Duration::from_mins(2);
const CLIENTS_CATCH_UP: Duration = Duration::from_secs(15);
const LONGEST_UNREADY: Duration = Duration::from_mins(10);
const MENDING: Duration = Duration::from_secs(30);
/// So many of the allocations that have run longest stand for the rest.
const RUNS_TIMED: usize = 20;

fn judge<'a>(judge: &mut Judge<'a>, key: &JobKey, job: &'a Job) {
    let others = judge.verdicts.firing.len();
    match job.kind().filter(|_| !job.is_stopped() && judge.cluster.knows_all_of(job)) {
        Some(JobKind::Service) => service::judge(judge, key, job),
        Some(JobKind::System) => system::judge(judge, key, job),
        _ => {}
    }
    if judge.open().next().is_none() && job.groups.values().any(|it| may_be_outdated(judge, it)) {
        judge.verdicts.firing.truncate(others);
    }
}

/// Whether it says that nothing of a group serves.
pub fn is_down(finding: &FindingData) -> bool {
    (finding.rule == Rule::JobDegraded && finding.reason.parse() == Ok(Reason::NoneRunning))
        || (finding.rule == Rule::ServiceUnhealthy
            && finding.reason.parse() == Ok(super::service_unhealthy::Reason::AllFailing))
}

fn reported(judge: &Judge<'_>, group: &str) -> Option<Reason> {
    judge.open_within(&[group])?.reason.parse().ok()
}

/// For a group that is still short. However brief this shortage has been, an open finding has not
/// recovered, and ends only if its threshold is raised.
fn is_still_due(judge: &mut Judge<'_>, name: &str) -> bool {
    let Some(finding) = judge.open_within(&[name]) else { return false };
    let was_down = judge.has_begun(format!("{WAS_DOWN}{name}"), is_down(finding));
    finding.started_at + judge.thresholds.get(if was_down { JOB_DOWN } else { JOB_DEGRADED })
        <= judge.now
}

/// On its way up as planned, as while an image is pulled. That begins no shortage until it is
/// stuck, but neither does it end one.
fn is_starting(judge: &mut Judge<'_>, allocation: &Allocation) -> bool {
    let AllocationState::Pending { since } = allocation.state else { return false };
    let is_planned =
        !allocation.rescheduled && !allocation.has_restarted() && is_coming_up(allocation);
    is_planned && !judge.is_past(since + judge.thresholds.get(ALLOCATION_PENDING))
}

/// Whether a task was due to start again while the cluster was out of sight. If the servers were
/// what was away, its client has yet to tell them.
fn may_be_outdated(judge: &mut Judge<'_>, group: &Group) -> bool {
    let clear_since = judge.cluster.visibility.clear_since;
    let was_due = |(_, allocation): (_, &Allocation)| {
        matches!(allocation.trouble(), Some(Trouble::Waiting { wait, .. })
            if wait.ends_at().is_some_and(|at| at < clear_since))
    };
    judge.now < clear_since + CLIENTS_CATCH_UP
        && group.unsettled().any(was_due)
        && !judge.is_past(clear_since + CLIENTS_CATCH_UP)
}

/// Whether nothing but the time that a start takes is known to keep it from serving.
fn is_coming_up(allocation: &Allocation) -> bool {
    matches!(allocation.state, AllocationState::Pending { .. })
        && allocation.trouble().is_none_or(|trouble| trouble.is_routine())
}

fn has_been_failing(group: &Group, allocation: &Allocation) -> bool {
    allocation.has_restarted()
        || (allocation.rescheduled && group.count(AllocationPhase::Failed) > 0)
}

/// Whether the group was down, and all that runs of it has only just started again. The count
/// toward `job_down` then goes on. Each run is timed here, since its node's clock may be wrong.
fn is_between_crashes(judge: &mut Judge<'_>, name: &str, group: &Group) -> bool {
    let running = group.count(AllocationPhase::Running);
    // One that is paused or cut off counts as serving.
    if running == 0 || running < group.present() || !judge.has_held(&format!("{DOWN}{name}")) {
        return false;
    }
    let mut oldest = Vec::from_iter(group.running());
    oldest.sort_unstable_by_key(|(id, it)| (it.started_at(), *id));
    let are_brief = oldest.into_iter().take(RUNS_TIMED).all(|(id, it)| {
        let since = judge.held_since(format!("runs {id} {}", it.started_at()), || None);
        has_been_failing(group, it) && !judge.is_past(since + BRIEF_RUN)
    });
    if are_brief {
        judge.keep_held(format!("{DOWN}{name}"));
    }
    are_brief
}

/// For a group that is still short, but getting better. Leaves its open finding as it is for a
/// while, so that the steps of a recovery neither notify nor take the place of the cause.
fn waits_while_mending(
    judge: &mut Judge<'_>,
    name: &str,
    runs_any: bool,
    is_between_crashes: bool,
) -> bool {
    let Some(open) = judge.open_within(&[name]) else { return false };
    let seems_well = runs_any && is_down(open);
    if is_between_crashes {
        keep(judge, name, seems_well);
        return true;
    }
    // Replicas that crash a moment apart have not partly recovered in that moment.
    let patience = proof(judge, name).clamp(MENDING, LONGEST_RECOVERY);
    keep_for(judge, name, "mending", patience, seems_well)
}

fn keep_for(
    judge: &mut Judge<'_>,
    name: &str,
    condition: &str,
    patience: Duration,
    seems_well: bool,
) -> bool {
    let since = judge.held_since(format!("{condition} {name}"), || None);
    let keeps = !judge.is_past(since + patience);
    if keeps {
        keep(judge, name, seems_well);
    }
    keeps
}

/// `seems_well`: what the finding says is no longer so.
fn keep(judge: &mut Judge<'_>, name: &str, seems_well: bool) {
    let well_since = seems_well.then(|| judge.held_since(format!("well {name}"), || None));
    judge.keep(&[name], well_since);
    [SHORT, DOWN, WAS_DOWN].iter().for_each(|it| judge.keep_held(format!("{it}{name}")));
}

/// For a group that is not short now. Keeps its finding open while the task may fail again at once.
fn wait_for_recovery(judge: &mut Judge<'_>, job: &Job, name: &str, group: &Group) {
    if judge.open_within(&[name]).is_some_and(is_down)
        && awaits_checks(judge, job, name)
        && keep_for(judge, name, "unready", LONGEST_UNREADY, false)
    {
        return;
    }
    // Nor do the moments between its crashes restart the count toward `job_down`.
    let was_short =
        judge.open_within(&[name]).is_some() || judge.has_held(&format!("{DOWN}{name}"));
    if was_short && group.running().any(|(_, it)| has_been_failing(group, it)) {
        // Or one that keeps crashing would keep its steady siblings reported as down.
        judge.keep_held(format!("mending {name}"));
        let patience = proof(judge, name).clamp(BRIEF_RUN, LONGEST_RECOVERY);
        keep_for(judge, name, "recovering", patience, true);
    }
}

/// Whether none of the group's allocations has passed its checks, where those can be read. Once
/// they are reported as failing, that finding carries the incident on.
fn awaits_checks(judge: &Judge<'_>, job: &Job, name: &str) -> bool {
    let Some((_, spec, group)) = job.checked_group(name) else {
        return false;
    };
    let is_read = |is_used: bool, source| is_used && judge.cluster.unread(source).is_none();
    let has_passed = |it| matches!(judge.cluster.health(spec, it, judge.now), Health::Passing);
    (is_read(spec.in_nomad, Source::NomadChecks) || is_read(spec.in_consul, Source::Consul))
        && !group.running().any(has_passed)
        && judge.open_of_within(Rule::ServiceUnhealthy, &[name]).is_none()
}

/// What is reported down must run for as long as it went from one failure to the next, unless a new
/// version may have mended it.
fn proof(judge: &Judge<'_>, name: &str) -> Duration {
    let key = judge
        .open_within(&[name])
        .filter(|it| it.severity == Severity::Critical)
        .and_then(FindingData::job_key);
    let submitted_at = key.as_ref().and_then(|key| judge.cluster.job(key)?.spec()?.submitted_at);
    let tasks = key.and_then(|key| judge.episodes.of(&key)).into_iter().flat_map(|it| &it.failures);
    let copies = tasks.filter(|((group, _), _)| **group == *name).flat_map(|(_, it)| it.values());
    let pairs =
        copies.flat_map(|failures| failures.windows(2)).filter(|it| Some(it[0].at) > submitted_at);
    pairs.map(|it| it[1].at.since(it[0].at)).min().unwrap_or_default()
}

/// The groups that were short `before` and are not `now`, each with when that began.
pub fn ended_shortages<'a>(
    before: &'a Conditions,
    now: &'a Conditions,
) -> impl Iterator<Item = (&'a str, Time)> {
    let ended = before.iter().filter(|(condition, _)| !now.contains_key(*condition));
    ended.filter_map(|(condition, since)| Some((condition.strip_prefix(SHORT)?, *since)))
}

/// Whether it replaces an allocation whose failure the group's open finding has already told of.
/// That is the remedy, and no new trouble.
pub fn ends_a_shortage(
    Replacement { place, cause, .. }: &Replacement,
    cluster: &Cluster,
    thresholds: &Thresholds,
    now: Time,
) -> bool {
    let group = cluster.job(&place.job).and_then(|job| job.groups.get(&place.group));
    let failed_at = group.and_then(|it| it.allocation(&place.allocation)?.state.ended_at());
    let told_after = thresholds.get(JOB_DOWN).min(thresholds.get(JOB_DEGRADED));
    matches!(cause, ReplacementCause::Failed { .. })
        && failed_at.is_some_and(|at| at + told_after <= now)
}
