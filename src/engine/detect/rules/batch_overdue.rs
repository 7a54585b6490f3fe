//! Batch work that should have been done by now.

use std::time::Duration;

use crate::engine::detect::advice::{job_page, look, mend};
use crate::engine::detect::links::{Links, Tag};
use crate::engine::detect::runs::{JobRuns, PRECISION};
use crate::engine::detect::tuning::Threshold;
use crate::engine::detect::{
    Definition, Draft, Judge, Judgement, Rule, reasons, ways_out, wording,
};
use crate::engine::state::Job;
use crate::model::{Elapsed, Evidence, JobKey, Resolution, Since, sentence};

pub const DEFINITION: Definition = Definition {
    reasons: REASONS,
    durations: &[BATCH_UNPLACED, BATCH_RUNTIME, BATCH_SUCCESS],
    counts: &[],
    judgement: Judgement::Runs(judge),
};
const BATCH_UNPLACED: Threshold<Duration> = Threshold::minutes("batch_unplaced", 15);
/// For these two, zero means that it is not set.
const BATCH_RUNTIME: Threshold<Duration> = Threshold::minutes("batch_runtime", 0);
const BATCH_SUCCESS: Threshold<Duration> = Threshold::minutes("batch_success", 0);

reasons!(Unplaced, Overrunning, NoSuccess);

/// The oldest of a job's unfinished runs.
const RUNS_JUDGED: usize = 1_000;
/// With fewer successes, nothing is usual yet.
const FEWEST_SUCCESSES: usize = 3;
/// A run is far too long at this multiple of the longest success, and this much over it.
const FACTOR: u32 = 3;
const MARGIN: Duration = Duration::from_mins(10);

fn judge(judge: &mut Judge<'_>, key: &JobKey, runs: Option<&JobRuns>) {
    let none = JobRuns::default();
    let runs = runs.unwrap_or(&none);
    let never_succeeded = no_success(judge, key, runs);
    let draft =
        unplaced(judge, key, runs).or_else(|| overrunning(judge, key, runs)).or(never_succeeded);
    if let Some(mut draft) = draft {
        draft.links.seeks.push(Tag::Runs(key.clone()));
        return judge.fire(&[], Draft { path: job_page(key, ""), ..draft });
    }
    let Some(open) = judge.open_within(&[]) else { return };
    // A late run that fails is one incident, for which both findings must be open at once.
    if judge.verdicts.firing.iter().any(|it| it.rule == Rule::BatchFailed)
        && judge.open_of(Rule::BatchFailed).next().is_none()
    {
        judge.recheck_at(judge.now + PRECISION);
        return judge.cannot_tell();
    }
    let is_placed = || {
        unfinished(judge, key)
            .any(|(_, it)| it.run.as_ref().is_some_and(|it| it.under_way_since().is_some()))
    };
    // Another run's success says nothing of the one that was late.
    let succeeded_from = runs.just_succeeded(judge.now);
    let is_well = match open.reason.parse() {
        Ok(Reason::Unplaced) => is_placed() || succeeded_from >= Some(open.started_at),
        Ok(Reason::Overrunning) => {
            succeeded_from.is_some_and(|at| at <= open.started_at + PRECISION)
        }
        _ => runs.last_success >= Some(open.started_at),
    };
    judge.ends_as(&[], if is_well { Resolution::Recovered } else { Resolution::Gone });
}

fn unfinished<'a>(
    judge: &Judge<'a>,
    key: &JobKey,
) -> impl Iterator<Item = (&'a JobKey, &'a Job)> + use<'a> {
    judge.cluster.unfinished_runs(key).take(RUNS_JUDGED)
}

fn name(run: &JobKey) -> String {
    if run.is_child() { format!("run {}", run.id) } else { "its run".into() }
}

fn others(count: usize) -> String {
    match count {
        ..=1 => String::new(),
        RUNS_JUDGED.. => format!(" ({RUNS_JUDGED} runs or more in all)"),
        _ => format!(" ({count} runs in all)"),
    }
}

fn unplaced(judge: &mut Judge<'_>, key: &JobKey, runs: &JobRuns) -> Option<Draft> {
    let patience = judge.thresholds.get(BATCH_UNPLACED);
    let waiting = unfinished(judge, key).filter_map(|(run, job)| {
        let groups =
            job.groups.keys().filter_map(|name| Some((run, name, job.placement_failure(name)?)));
        groups.min_by_key(|(.., it)| it.since)
    });
    let waiting = Vec::from_iter(waiting);
    let &(run, group, unplaced) = waiting.iter().min_by_key(|(.., it)| it.since)?;
    let why = wording::placement_failure(&unplaced.failure);
    let so_far = || {
        format!(
            "{} has been waiting to be placed since {}: {why}; {}",
            name(run),
            unplaced.since,
            BATCH_UNPLACED.describe(patience)
        )
    };
    // To stop the oldest is no recovery while the rest wait on.
    let is_open = judge
        .open()
        .any(|it| it.reason.parse() == Ok(Reason::Unplaced) && it.started_at < unplaced.since);
    let has_moved = || unfinished(judge, key).any(|(_, it)| it.run.is_some());
    let goes_on = is_open && !has_moved() && runs.last_success < Some(unplaced.since);
    (judge.allows(Reason::Unplaced)
        && (goes_on || judge.is_due(unplaced.since + patience, so_far)))
    .then_some(())?;
    Some(Draft {
        reason: Reason::Unplaced.into(),
        group: Some(group.clone()),
        summary: sentence![
            format!("{}: {} has waited ", wording::job(key), name(run)),
            Since(unplaced.since),
            format!(" to be placed: {why}{}", others(waiting.len()))
        ],
        started_at: unplaced.since,
        evidence: vec![wording::unplaced(unplaced)],
        steps: vec![
            look("job status", key, &[&run.id]),
            look("eval status", key, &[&unplaced.evaluation]),
        ],
        links: Links { seeks: vec![Tag::group(key, group)], ..Links::default() },
        ..Draft::default()
    })
}

fn overrunning(judge: &mut Judge<'_>, key: &JobKey, runs: &JobRuns) -> Option<Draft> {
    let (limit, basis) = match judge.thresholds.get(BATCH_RUNTIME) {
        Duration::ZERO => {
            let (longest, count) =
                runs.longest_success().filter(|(_, count)| *count >= FEWEST_SUCCESSES)?;
            let basis = format!(
                "its last {count} successes took at most {}",
                Elapsed(longest.max(Duration::from_secs(1)))
            );
            (longest.saturating_mul(FACTOR).max(longest.saturating_add(MARGIN)), basis)
        }
        limit => (limit, BATCH_RUNTIME.describe(limit)),
    };
    let going = unfinished(judge, key)
        .filter_map(|(run, job)| Some((run, job, job.run.as_ref()?.under_way_since()?)));
    let going = Vec::from_iter(going);
    let &(run, job, (since, group, attempt)) =
        going.iter().min_by_key(|(.., (since, ..))| *since)?;
    let so_far = || format!("{} has been under way since {since}; {basis}", name(run));
    (judge.allows(Reason::Overrunning) && judge.is_due(since + limit, so_far)).then_some(())?;
    let late = going.iter().filter(|(.., (since, ..))| *since + limit <= judge.now).count();
    let id = &attempt.allocation;
    let allocation = job.groups.get(group).and_then(|it| it.allocation(id));
    let trouble =
        allocation.and_then(|it| it.trouble()).map(|it| format!("; {}", wording::trouble(&it)));
    let mut steps = vec![look("job status", key, &[&run.id])];
    steps.extend(allocation.into_iter().flat_map(|it| match it.trouble() {
        Some(_) => ways_out::inspect(judge, run, group, (id, it)),
        None => ways_out::inspect_running(judge, run, group, (id, it)),
    }));
    let mut links = Links::default();
    links.share(Tag::group(key, group));
    Some(Draft {
        reason: Reason::Overrunning.into(),
        group: Some(group.clone()),
        summary: sentence![
            format!("{}: {} has gone on for ", wording::job(key), name(run)),
            Since(since),
            format!(", and {basis}{}{}", trouble.unwrap_or_default(), others(late))
        ],
        started_at: since,
        evidence: Vec::from_iter(allocation.map(|it| match it.trouble() {
            Some(_) => wording::evidence(judge, id, it),
            None => Evidence::event(
                it.started_at(),
                id,
                format!("started on {}", judge.node_name(&it.node)),
            ),
        })),
        steps,
        links,
        ..Draft::default()
    })
}

fn no_success(judge: &mut Judge<'_>, key: &JobKey, runs: &JobRuns) -> Option<Draft> {
    let patience = Some(judge.thresholds.get(BATCH_SUCCESS)).filter(|it| !it.is_zero())?;
    judge.cluster.job(key).filter(|job| job.definition.is_some() && !job.is_stopped())?;
    // Nomad collects finished runs, so their absence counts only while it is being watched.
    let watched_since = judge.held_since("awaits a success".into(), || None);
    let known = runs.last_success.or(runs.first_began_at);
    let is_open = judge.open().any(|it| it.reason.parse() == Ok(Reason::NoSuccess));
    let since = known
        .filter(|_| runs.is_current || is_open)
        .unwrap_or(known.map_or(watched_since, |at| at.max(watched_since)));
    let so_far =
        || format!("no run has succeeded since {since}; {}", BATCH_SUCCESS.describe(patience));
    judge.is_due(since + patience, so_far).then_some(())?;
    let since = runs.last_success.unwrap_or(since);
    let last = runs.last_success.map_or("no successful run is on record".into(), |at| {
        format!("the last success was at {at}")
    });
    let is_periodic = judge.cluster.spec_for(key).is_some_and(|it| it.schedule.is_some());
    let force =
        is_periodic.then(|| mend("job periodic force", key, &[&key.id], "launches one run now"));
    Some(Draft {
        reason: Reason::NoSuccess.into(),
        summary: sentence![
            format!("{}: no run has succeeded for ", wording::job(key)),
            Since(since),
            format!(", and {}", BATCH_SUCCESS.describe(patience))
        ],
        started_at: since + patience,
        evidence: vec![Evidence::note(last)],
        steps: [look("job status", key, &[&key.id])].into_iter().chain(force).collect(),
        ..Draft::default()
    })
}
