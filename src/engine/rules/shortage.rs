//! What `job_degraded` has in common for services and system jobs: when a shortage begins and ends.

use std::time::Duration;

use super::{Conditions, Judge};
use crate::engine::state::{
    Allocation, AllocationPhase, AllocationState, Group, Replacement, ReplacementCause,
};
use crate::engine::{Engine, Subject};
use crate::model::{Finding, Rule, Time};

/// Followed by a group's name, these name conditions in the ledger.
pub const SHORT: &str = "short ";
pub const DOWN: &str = "down ";
/// A task that has been failing must run for this long before it is believed.
const RECOVERY: Duration = Duration::from_secs(10);
const MENDING: Duration = Duration::from_secs(30);

pub fn open_finding<'a>(judge: &Judge<'a>, group: &str) -> Option<&'a Finding> {
    judge.open(Rule::JobDegraded).find(|finding| finding.group.as_deref() == Some(group))
}

/// On its way up as planned, as while an image is pulled. That begins no shortage until it is
/// stuck, but neither does it end one.
pub fn is_starting(judge: &mut Judge<'_>, allocation: &Allocation) -> bool {
    let AllocationState::Pending { since } = allocation.state else { return false };
    let is_planned =
        !allocation.rescheduled && !allocation.has_restarted() && is_coming_up(allocation);
    is_planned && !judge.is_past(since + judge.thresholds.allocation_pending)
}

/// Whether nothing but the time that a start takes is known to keep it from serving.
pub fn is_coming_up(allocation: &Allocation) -> bool {
    matches!(allocation.state, AllocationState::Pending { .. })
        && allocation.trouble().is_none_or(|trouble| trouble.is_routine())
}

/// For a group that is still short, but getting better. Leaves its open finding as it is for a
/// while, so that the steps of a recovery neither notify nor take the place of the cause.
pub fn waits_while_mending(judge: &mut Judge<'_>, name: &str) -> bool {
    keep_for(judge, name, "mending", MENDING)
}

fn keep_for(judge: &mut Judge<'_>, name: &str, condition: &str, patience: Duration) -> bool {
    let Some(finding) = open_finding(judge, name) else { return false };
    let since = judge.held_since(format!("{condition} {name}"), || None);
    let keeps = !judge.is_past(since + patience);
    if keeps {
        judge.verdicts.kept.push(finding.id.clone());
        [SHORT, DOWN].iter().for_each(|condition| judge.keep_held(format!("{condition}{name}")));
    }
    keeps
}

/// For a group that is not short now. Keeps its finding open while the task may fail again at once.
pub fn wait_for_recovery(judge: &mut Judge<'_>, name: &str, group: &Group) {
    let has_been_failing = || {
        let has_failures = group.count(AllocationPhase::Failed) > 0;
        let mut running =
            group.allocations().filter(|(_, it)| it.state == AllocationState::Running);
        running.any(|(_, it)| it.has_restarted() || (it.rescheduled && has_failures))
    };
    if open_finding(judge, name).is_some() && has_been_failing() {
        keep_for(judge, name, "recovering", RECOVERY);
    }
}

/// The groups that were short `before` and are not `now`, each with when that began.
pub fn ended_shortages<'a>(
    before: &'a Conditions,
    now: &'a Conditions,
) -> impl Iterator<Item = (&'a str, Time)> {
    let ended = before.iter().filter(|(condition, _)| !now.contains_key(*condition));
    ended.filter_map(|(condition, since)| Some((condition.strip_prefix(SHORT)?, *since)))
}

/// Whether it replaces an allocation whose failure a shortage has already told of. That is the
/// remedy, and no new trouble.
pub fn ends_a_shortage(engine: &Engine, Replacement { place, cause, .. }: &Replacement) -> bool {
    let mut findings = engine.findings.of(&Subject::Allocations(place.job.clone()));
    let is_told = || {
        let group = engine.cluster.job(&place.job)?.groups.get(&place.group)?;
        let failed_at = group.allocation(&place.allocation)?.state.ended_at()?;
        let target = engine.cluster.target(Some(&place.job), None);
        let thresholds = engine.settings.tuning.thresholds(target);
        Some(failed_at + thresholds.job_down.min(thresholds.job_degraded) <= engine.now)
    };
    matches!(cause, ReplacementCause::Failed { .. })
        && findings
            .any(|it| it.rule == Rule::JobDegraded && it.group.as_ref() == Some(&place.group))
        && is_told().unwrap_or_default()
}
