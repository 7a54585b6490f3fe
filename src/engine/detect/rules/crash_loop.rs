//! One copy of a task that fails again and again, followed across reschedules.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::batch_failed;
use super::unexpected_restart::CAUSES;
use crate::engine::detect::advice::{allocation_page, look};
use crate::engine::detect::episodes::{JobEpisodes, failure_memory};
use crate::engine::detect::links::{Links, Tag};
use crate::engine::detect::tuning::{EVENT_QUIET, Threshold};
use crate::engine::detect::{Definition, Draft, Judge, Judgement, only_node, ways_out, wording};
use crate::engine::state::{Cause, CauseKind, Failure};
use crate::model::text::counted;
use crate::model::{Elapsed, Evidence, JobKey, Time, sentence};

pub const DEFINITION: Definition = Definition {
    reasons: CAUSES.split_at(5).0,
    durations: &[CRASH_LOOP_WINDOW],
    counts: &[CRASH_LOOP_COUNT],
    judgement: Judgement::Episodes(judge),
};
pub const CRASH_LOOP_WINDOW: Threshold<Duration> = Threshold::minutes("crash_loop_window", 10);
const CRASH_LOOP_COUNT: Threshold<u32> = Threshold::count("crash_loop_count", 5);

const FAILURES_SHOWN: usize = 5;
/// A run's retries may yet end well, so they make a loop only at this multiple of the threshold.
const BATCH_FACTOR: u64 = 4;

fn judge(judge: &mut Judge<'_>, key: &JobKey, episodes: &JobEpisodes) {
    for ((group, task), instances) in &episodes.failures {
        let since = judge.open_within(&[group, task]).map(|finding| finding.started_at);
        let was_looping = since.is_some();
        let may_end_well =
            batch_failed::holds_back(judge, key) && !retries_for_ever(judge, key, group);
        let factor = if may_end_well { BATCH_FACTOR } else { 1 };
        let (mut looping, mut nearest) = (Vec::new(), None);
        for failures in instances.values() {
            let Some(last) = failures.last() else { continue };
            judge.recheck_at(last.at + failure_memory(&judge.thresholds));
            let thresholds = judge.thresholds_on(&last.place.node);
            let (threshold, window) =
                (thresholds.get(CRASH_LOOP_COUNT), thresholds.get(CRASH_LOOP_WINDOW));
            let needed = u64::from(threshold) * factor;
            // Reschedule delays grow, so a loop that has been found need not keep up its pace.
            let counts_all = was_looping
                || visible_pace(failures)
                    .is_some_and(|it| it.as_secs().saturating_mul(needed) <= window.as_secs());
            let count = total(failures.iter().filter(|it| counts_all || it.at + window >= last.at));
            if count < needed {
                nearest = nearest.max(Some((count, threshold, window)));
            } else if !judge.is_past(last.at + judge.thresholds.get(EVENT_QUIET))
                && judge.is_on(last.cause.kind(), &last.place.node)
            {
                looping.push(&failures[..]);
            }
        }
        if let Some(draft) = explain(judge, key, &looping, since) {
            judge.fire(&[group, task], draft);
        } else if let Some((count, threshold, window)) = nearest {
            judge.hold_back(None, || {
                let (times, window) = (counted(count, "time"), Elapsed(window));
                let more = may_end_well.then(|| format!(", and {factor} times that for a run"));
                let more = more.unwrap_or_default();
                format!(
                    "task {task} of group {group} has failed {times} within {window}; \
                     the threshold crash_loop_count is {threshold}{more}"
                )
            });
        }
    }
}

/// The time from one failure to the next, if they fill all the events that Nomad has kept. The
/// restarts before those are then taken to have come as fast.
fn visible_pace(failures: &[Failure]) -> Option<Duration> {
    let (gone, visible) = split_gone(failures);
    let (events_begin, first, last) = (gone.last()?.latest_at, visible.first()?, visible.last()?);
    let pace = last.at.since(first.at).checked_div(visible.len() as u32 - 1)?;
    // Restart delays vary.
    (first.at.since(events_begin) <= pace * 2).then_some(pace)
}

/// The first failures, whose events are gone, and the rest.
fn split_gone(failures: &[Failure]) -> (&[Failure], &[Failure]) {
    failures.split_at(failures.iter().take_while(|it| it.cause == Cause::Unknown).count())
}

fn retries_for_ever(judge: &Judge<'_>, key: &JobKey, group: &str) -> bool {
    judge
        .cluster
        .spec_for(key)
        .and_then(|spec| spec.group(group))
        .is_some_and(|it| it.retries_for_ever)
}

fn total<'a>(failures: impl IntoIterator<Item = &'a Failure>) -> u64 {
    failures.into_iter().map(|failure| u64::from(failure.count)).sum()
}

fn dominant_cause(failures: &[Failure]) -> Option<CauseKind> {
    let mut counts = BTreeMap::<CauseKind, u32>::new();
    for failure in failures {
        *counts.entry(failure.cause.kind()).or_default() += 1;
    }
    counts
        .into_iter()
        .max_by_key(|&(kind, count)| (kind != CauseKind::Unknown, count))
        .map(|(kind, _)| kind)
}

fn explain(
    judge: &Judge<'_>,
    key: &JobKey,
    looping: &[&[Failure]],
    since: Option<Time>,
) -> Option<Draft> {
    // Not the newest, which would change the reason each time that two copies take turns.
    let failures = *looping.first()?;
    let reason = dominant_cause(failures)?;
    let (first, lead) =
        (failures.first()?, failures.iter().rfind(|failure| failure.cause.kind() == reason)?);
    // Failures whose events are gone are dated to their allocation's start, unless that is long ago.
    let (_, visible) = split_gone(failures);
    let is_old = first.at + judge.thresholds.get(CRASH_LOOP_WINDOW) < first.latest_at;
    let started_at = since.unwrap_or(if is_old { first.latest_at } else { first.at });
    let is_undated = is_old && first.latest_at <= started_at;
    let last_at =
        looping.iter().filter_map(|failures| failures.last()).map(|failure| failure.at).max()?;
    let allocations: BTreeSet<_> =
        failures.iter().map(|failure| &failure.place.allocation).collect();

    let all = total(failures);
    let (what, from) = match visible.first().filter(|_| is_undated) {
        Some(oldest) => {
            (format!("restarted {all} times, and failed the last {}", total(visible)), oldest.at)
        }
        None => (format!("failed {all} times"), started_at.max(first.at)),
    };
    let mut summary = sentence![
        format!("{}: task {} has {what} in ", wording::group(key, &lead.place.group), lead.task),
        Elapsed(failures.last()?.at.since(from)).to_string()
    ];
    if allocations.len() > 1 {
        summary += format!(" across {}", counted(allocations.len(), "allocation"));
    }
    summary += format!(", most often {}", wording::cause(&lead.cause));
    if looping.len() > 1 {
        summary += format!("; {} copies of it are looping", looping.len());
    }
    let evidence = failures
        .iter()
        .rev()
        .filter(|it| it.cause != Cause::Unknown || reason == CauseKind::Unknown)
        .take(FAILURES_SHOWN)
        .map(|Failure { place, at, cause, .. }| {
            let node = judge.node_name(&place.node);
            let what = format!("on {node} failed {}", wording::cause(cause));
            Evidence::event(*at, &place.allocation, what)
        });
    let mut links = Links::of_event(last_at + judge.thresholds.get(EVENT_QUIET));
    links.share(Tag::group(key, &lead.place.group));
    Some(Draft {
        reason: reason.into(),
        group: Some(lead.place.group.clone()),
        task: Some(lead.task.clone()),
        node: only_node(looping.iter().copied().flatten().map(|failure| &failure.place.node)),
        summary,
        started_at,
        evidence: evidence.collect(),
        steps: ways_out::logs(judge, &lead.place, &lead.task, &lead.cause)
            .into_iter()
            .chain([
                look("alloc status", key, &[&lead.place.allocation]),
                look("job history -p", key, &[&lead.place.job.id]),
            ])
            .collect(),
        path: allocation_page(&lead.place.allocation),
        links,
        ..Draft::default()
    })
}
