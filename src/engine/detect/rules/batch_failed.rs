//! Batch work that ended without being done, until a later run succeeds.

use std::time::Duration;

use crate::engine::detect::advice::{job_page, look, mend};
use crate::engine::detect::links::{Links, Tag};
use crate::engine::detect::runs::{EndedRun, Failing, JobRuns, Part, Runs};
use crate::engine::detect::tuning::{EVENT_QUIET, Threshold, Thresholds};
use crate::engine::detect::{
    Definition, Draft, Judge, Judgement, Rule, only_node, reasons, ways_out, wording,
};
use crate::engine::state::{self, CLOCK_SKEW, Cluster, End, Job, Place};
use crate::model::text::{counted, listed};
use crate::model::{Evidence, JobKey, JobKind, Resolution, Since, Time, sentence};

pub const DEFINITION: Definition = Definition {
    reasons: REASONS,
    durations: &[BATCH_FORGET],
    counts: &[],
    judgement: Judgement::Runs(judge),
};
const BATCH_FORGET: Threshold<Duration> = Threshold::minutes("batch_forget", 24 * 60);

reasons!(Failed, TimedOut, Interrupted, Unplaced);

const NODES_SHOWN: usize = 5;
/// A job that has failed now and then must succeed for this many of its longest gaps,
const GAPS: u64 = 3;
/// or this many times.
const MOST_SUCCESSES: u64 = 500;

/// When and how the failure ends, if nothing else happens.
fn ending(
    failing: &Failing,
    key: &JobKey,
    cluster: &Cluster,
    thresholds: &Thresholds,
) -> Option<(Time, Resolution)> {
    let EndedRun { job: run, at, .. } = &failing.last;
    let job = cluster.job(key).filter(|job| job.definition.is_some());
    let is_another = |it: &state::Definition| {
        !it.kind.is_batch() || failing.last.is_of_other_parent(Some(it.create_index))
    };
    // Nomad collects a parent only once it is stopped.
    if job.map_or(run.is_child(), Job::is_stopped)
        || job.and_then(|it| it.definition.as_ref()).is_some_and(is_another)
    {
        return Some((Time::default(), Resolution::Gone));
    }
    let (spec, forgotten_at) = (job.and_then(Job::spec), *at + thresholds.get(BATCH_FORGET));
    if failing.successes > 0 {
        // One success proves little where most dispatches succeed, unless the job was mended.
        let submitted_at = spec.and_then(|it| it.submitted_at);
        let is_mended = submitted_at > Some(*at) && failing.succeeded_from >= submitted_at;
        let recovers_at =
            match failing.successes >= (failing.longest_gap * GAPS).min(MOST_SUCCESSES) {
                _ if !run.is_dispatched() || is_mended => Time::default(),
                true => *at + thresholds.get(EVENT_QUIET),
                false => forgotten_at,
            };
        return Some((recovers_at, Resolution::Recovered));
    }
    let is_scheduled = || {
        spec.is_none_or(|it| {
            it.has_unreadable_schedule
                || it.schedule.as_ref().and_then(|it| it.next_after(forgotten_at)).is_some()
        })
    };
    let has_node =
        failing.on.as_ref().is_none_or(|id| cluster.node(id).is_some_and(|it| it.takes_work()));
    let will_run_again = has_node && (run.is_dispatched() || (run.is_child() && is_scheduled()));
    (!will_run_again).then_some((forgotten_at, Resolution::Expired))
}

/// Marks the failures that are over, and forgets what no longer matters. Returns how those ended,
/// and when to do so again.
pub fn settle(
    runs: &mut Runs,
    key: &JobKey,
    cluster: &Cluster,
    thresholds: &Thresholds,
    now: Time,
) -> (Option<Resolution>, Option<Time>) {
    let (mut ended, mut next) = (None, None::<Time>);
    let mut is_past = |at: Time| {
        next = next.into_iter().chain((at > now).then_some(at)).min();
        at <= now
    };
    runs.change(key, |runs| {
        let (before, mut has_changed) = (runs.failing.len(), false);
        runs.failing.retain_mut(|failing| {
            // The clock was wrong, and has been set back.
            if failing.expired_at.take_if(|at| now + CLOCK_SKEW < *at).is_some() {
                (failing.is_over, has_changed) = (false, true);
            }
            let ending = ending(failing, key, cluster, thresholds);
            if let Some((at, resolution)) =
                ending.filter(|(at, _)| !failing.is_over && is_past(*at))
            {
                (ended, failing.is_over, has_changed) = (ended.max(Some(resolution)), true, true);
                failing.expired_at = (resolution == Resolution::Expired).then_some(at);
            }
            let may_return = failing.expired_at.is_some()
                && ending.is_some_and(|(_, it)| it == Resolution::Expired)
                && failing.on.as_ref().is_none_or(|node| cluster.node(node).is_some());
            !failing.is_over
                || may_return
                || (failing.last.job.is_dispatched()
                    && failing.successes > 0
                    && !is_past(failing.last.at + thresholds.get(BATCH_FORGET)))
        });
        has_changed || runs.failing.len() < before
    });
    let is_there = cluster.families().contains_key(key);
    if !is_there && runs.of(key).is_some_and(|it| it.failing.iter().all(|it| it.is_over)) {
        runs.remove(key);
    }
    (ended, next)
}

/// Whether a job's failures are tries of a run that may yet end well, or are told by this rule.
pub fn is_batch(cluster: &Cluster, key: &JobKey) -> bool {
    cluster.job(key).and_then(Job::kind).is_some_and(JobKind::is_batch)
}

/// For the rules about restarts and replacements, which report a batch job's only as part of this.
pub fn holds_back(judge: &Judge<'_>, key: &JobKey) -> bool {
    is_batch(judge.cluster, key)
        && !judge.verdicts.firing.iter().any(|it| it.rule == Rule::BatchFailed)
}

fn reason(end: &End) -> Reason {
    match end {
        End::TimedOut => Reason::TimedOut,
        End::Drained | End::Preempted | End::Lost => Reason::Interrupted,
        End::Unplaced(_) => Reason::Unplaced,
        End::Failed { .. } | End::Succeeded | End::Stopped => Reason::Failed,
    }
}

fn judge(judge: &mut Judge<'_>, key: &JobKey, runs: Option<&JobRuns>) {
    let Some(runs) = runs else { return };
    let is_on = |last: &EndedRun| match last.node() {
        Some(node) => judge.is_on(reason(&last.end), node),
        None => judge.allows(reason(&last.end)),
    };
    let mut failing =
        Vec::from_iter(runs.failing.iter().filter(|it| !it.is_over && is_on(&it.last)));
    failing.sort_by_key(|it| std::cmp::Reverse(it.last.at));
    if !failing.is_empty() {
        let draft = explain(judge, key, runs, &failing);
        judge.fire(&[], draft);
    }
}

/// `failing` is not empty, and has the newest first.
fn explain(judge: &Judge<'_>, key: &JobKey, runs: &JobRuns, failing: &[&Failing]) -> Draft {
    let Failing { last, failures, runs: total, successes, on, .. } = failing[0];
    let EndedRun { job, part, end, .. } = last;
    let noun = if job.is_dispatched() { "dispatches" } else { "runs" };
    let which = match (*failures, *total) {
        (1, _) if job.is_child() => format!("run {}", job.id),
        (1, _) => "its run".into(),
        (failures, total) if failures == total => {
            format!("{failures} {noun} in a row have failed; the last")
        }
        (failures, total) => format!("{failures} of the last {total} {noun} have failed; the last"),
    };
    let mut summary =
        sentence![format!("{}: {which} {}", wording::job(key), wording::run_end(end))];
    if on.is_some() {
        let nodes = failing.iter().filter_map(|it| it.last.node());
        let nodes = Vec::from_iter(nodes.map(|it| judge.node_name(it)));
        summary +=
            format!(", on {} ({})", counted(nodes.len(), "node"), listed(nodes, NODES_SHOWN));
    }
    summary += match runs.last_success {
        Some(_) if on.is_some() => "".into(),
        Some(_) if *successes > 0 => format!("; {successes} since then succeeded").into(),
        Some(at) => sentence!["; the last success was ", Since(at), " ago"],
        None => "; no successful run is on record".into(),
    };

    let evidence = failing.iter().take(NODES_SHOWN).map(|Failing { last, .. }| {
        let child = if last.job == *key { String::new() } else { format!("of {} ", last.job.id) };
        let end = wording::run_end(&last.end);
        match &last.part {
            Some(Part { allocation, node, .. }) => {
                let what = format!("{child}on {} {end}", judge.node_name(node));
                Evidence::event(last.at, allocation, what)
            }
            None => Evidence::note(format!("the run {child}at {} {end}", last.at)),
        }
    });
    let anywhere = if on.is_some() { " on any node" } else { "" };
    let success = runs
        .last_success
        .map(|at| Evidence::note(format!("the last success{anywhere} was at {at}")));

    let place = part.clone().map(|Part { group, allocation, node }| Place {
        job: job.clone(),
        group,
        allocation,
        node,
    });
    let (task, logs) = match (end, &place) {
        (End::Failed { task: Some(task), cause }, Some(place)) => {
            (Some(task.clone()), ways_out::logs(judge, place, task, cause))
        }
        _ => (None, None),
    };
    let is_kept = judge.cluster.job(job).is_some_and(|it| it.definition.is_some());
    let mut steps =
        Vec::from_iter(judge.cluster.job(key).map(|_| look("job status", key, &[&key.id])));
    let status = part.iter().map(|it| look("alloc status", key, &[&it.allocation]));
    steps.extend(status.chain(logs).filter(|_| is_kept));
    if job.is_child() && !job.is_dispatched() {
        steps.push(mend(
            "job periodic force",
            key,
            &[&key.id],
            "launches one run now; fix the cause first",
        ));
    }
    let collected = (!is_kept).then(|| match judge.cluster.job(key) {
        Some(_) => Evidence::note("Nomad no longer has that run, nor its logs"),
        None => Evidence::note(format!(
            "Nomad no longer has the job, nor its logs; run it again, or this ends by itself at {}",
            last.at + judge.thresholds.get(BATCH_FORGET)
        )),
    });

    let mut links = Links { offers: vec![Tag::Runs(key.clone())], ..Links::default() };
    let groups = judge.cluster.spec_for(key).into_iter().flat_map(|spec| &spec.groups);
    links.offers.extend(groups.map(|it| Tag::group(key, &it.name)));
    if let Some(Part { group, node, .. }) = part {
        links.share(Tag::group(key, group));
        links.seeks.extend((*end == End::Lost).then(|| Tag::Node(node.clone())));
    }
    Draft {
        reason: reason(end).into(),
        group: part.as_ref().map(|it| it.group.clone()),
        task,
        node: only_node(failing.iter().filter_map(|it| it.last.node()))
            .filter(|_| part.is_some() && (on.is_some() || *failures == 1)),
        summary,
        started_at: failing.iter().map(|it| it.since).fold(judge.now, Time::min),
        evidence: evidence.chain(success).chain(collected).collect(),
        steps,
        path: job_page(key, ""),
        links,
        ..Draft::default()
    }
}
