//! Servers that are unwell, and evaluations that nothing processes.

use std::time::Duration;

use super::job_degraded::JOB_DOWN;
use crate::engine::detect::advice::look;
use crate::engine::detect::links::{Links, Tag};
use crate::engine::detect::tuning::Threshold;
use crate::engine::detect::{Definition, Draft, Judge, Judgement, Rule, Subject, reasons, wording};
use crate::model::text::{counted, listed};
use crate::model::{
    Evidence, JobKey, Resolution, ServersReport, Severity, Since, Source, Step, Unread, sentence,
};

pub const DEFINITION: Definition = Definition {
    reasons: REASONS,
    durations: &[SERVER_UNHEALTHY, SCHEDULER_QUIET],
    counts: &[],
    judgement: Judgement::Servers(judge),
};
const SERVER_UNHEALTHY: Threshold<Duration> = Threshold::minutes("server_unhealthy", 2).global();
const SCHEDULER_QUIET: Threshold<Duration> = Threshold::minutes("scheduler_quiet", 2).global();

reasons!(ServerUnhealthy, NoFailureTolerance, SchedulerStalled);

const SERVERS: &str = "servers";
const SCHEDULER: &str = "scheduler";
const HAD_SEVERAL: &str = "had several servers";
const NAMES_SHOWN: usize = 5;
/// The queue is not judged for each evaluation that joins or leaves it.
const WHILE_QUEUED: Duration = Duration::from_secs(5);
/// A token that has lost all access is refused here before the feed has gone blind.
const REFUSAL: Duration = Duration::from_secs(20);
/// In which a scheduler that is only behind shows that it works.
const FIRST_LOOK: Duration = Duration::from_secs(10);

fn judge(judge: &mut Judge<'_>) {
    match (&judge.cluster.servers, judge.cluster.unread(Source::Servers)) {
        _ if !judge.owns_nodes() => judge.ends_as(&[SERVERS], Resolution::Unwatched),
        (Some(servers), _) => judge_servers(judge, servers),
        (None, Some((Unread::Forbidden(_), since))) if judge.is_past(*since + REFUSAL) => {
            judge.ends_as(&[SERVERS], Resolution::Unwatched)
        }
        (None, _) => {
            judge.keep_held(HAD_SEVERAL.into());
            judge.keep(&[SERVERS], None);
        }
    }
    judge_scheduler(judge);
}

fn judge_servers(judge: &mut Judge<'_>, report: &ServersReport) {
    let ServersReport { healthy, unhealthy, failure_tolerance, .. } = report;
    let total = *healthy as usize + unhealthy.len();
    let has_several = total > 1 || judge.open_within(&[SERVERS]).is_some();
    let has_no_margin = judge.has_begun(HAD_SEVERAL.into(), has_several)
        && *failure_tolerance == 0
        && judge.allows(Reason::NoFailureTolerance);
    // By server, so that a rolling restart does not add up.
    let spells = unhealthy
        .iter()
        .map(|it| judge.held_since(format!("unhealthy {}", it.name), || it.unhealthy_at));
    let since = Vec::from_iter(spells).into_iter().min();
    let Some(since) =
        since.or_else(|| has_no_margin.then(|| judge.held_since("no margin".into(), || None)))
    else {
        return judge.ends_as(&[SERVERS], Resolution::Recovered);
    };
    let is_dated = unhealthy.iter().any(|it| it.unhealthy_at.is_some());
    if judge.open_within(&[SERVERS]).is_none()
        && (is_dated || !judge.is_single_look())
        && !judge.is_past(since + judge.thresholds.get(SERVER_UNHEALTHY))
    {
        return;
    }
    let states = unhealthy.iter().map(|it| {
        format!("server {} is {}", it.name, if it.is_alive { "unhealthy" } else { "gone" })
    });
    let margin = match failure_tolerance {
        0 => "one more failure would stop all scheduling".into(),
        count => format!("the cluster can survive {}", counted(*count, "more failure")),
    };
    let what = match unhealthy.len() {
        0 if *healthy > 2 => format!("not all of the cluster's {healthy} servers have a vote yet"),
        0 => format!("the cluster has only {}", counted(*healthy, "server")),
        _ => format!("{}, and {healthy} of {total} are healthy", listed(states, NAMES_SHOWN)),
    };
    let draft = Draft {
        reason: if has_no_margin { Reason::NoFailureTolerance } else { Reason::ServerUnhealthy }
            .into(),
        summary: format!("{what}; {margin}").into(),
        started_at: since,
        evidence: vec![Evidence::note(sentence!["this has lasted ", Since(since), " or more"])],
        steps: ["nomad server members", "nomad operator raft list-peers"].map(Step::look).into(),
        path: "servers".into(),
        ..Draft::default()
    };
    judge.fire(&[SERVERS], draft);
}

fn judge_scheduler(judge: &mut Judge<'_>) {
    let (cluster, quiet) = (judge.cluster, judge.thresholds.get(SCHEDULER_QUIET));
    let open = judge.open_within(&[SCHEDULER]);
    if let Some(open) = open {
        let has_worked = cluster.queue.last_served_at() >= Some(open.started_at)
            || open.started_at < judge.began_at();
        judge.ends_as(
            &[SCHEDULER],
            if has_worked { Resolution::Recovered } else { Resolution::Gone },
        );
    }
    if cluster.queue.waiting.is_empty() || !judge.allows(Reason::SchedulerStalled) {
        return;
    }
    judge.recheck_at(judge.now + WHILE_QUEUED);
    // A scheduler that finishes others of the same kind is behind, and not stalled.
    let waiting = cluster.queue.waiting.iter().map(|(key, it)| {
        (cluster.queue.served_at(it.kind).map_or(it.since, |at| at.max(it.since)), key, it)
    });
    let mut waiting = Vec::from_iter(waiting);
    waiting.sort_by_key(|(since, ..)| *since);
    // A job that it keeps down is reported sooner, and must not be so by itself.
    let is_down = |key: &JobKey| {
        judge.findings_of(&Subject::Allocations(key.clone()), Rule::JobDegraded).next().is_some()
    };
    let is_paused = cluster.servers.as_ref().is_some_and(|it| it.is_broker_paused);
    let least = if is_paused { Duration::ZERO } else { FIRST_LOOK };
    let sooner = quiet.min(least.max(judge.thresholds.get(JOB_DOWN) * 9 / 10));
    let deadlines =
        waiting.iter().map(|(since, key, _)| *since + if is_down(key) { sooner } else { quiet });
    let Some(mut deadline) = deadlines.min() else { return };
    if open.is_none() && !judge.is_single_look() && !waiting.iter().any(|(_, key, _)| is_down(key))
    {
        deadline = deadline.max(cluster.visibility.clear_since + FIRST_LOOK);
    }
    let (since, key, first) = waiting[0];
    let goes_on = open.is_some_and(|it| cluster.queue.served_at(first.kind) < Some(it.started_at));
    if !goes_on && !judge.is_past(deadline) {
        return;
    }

    let mut steps = vec![look("eval status", key, &[&first.evaluation])];
    steps.push(match is_paused {
        true => Step::mend(
            "nomad operator scheduler set-config -pause-eval-broker=false".into(),
            "resumes scheduling",
        ),
        false => Step::look("nomad operator scheduler get-config"),
    });
    let mut links = Links { explains_from: Some(since), ..Links::default() };
    let mut jobs = Vec::new();
    for family in waiting.iter().map(|(_, key, _)| key.family()) {
        let groups = cluster.spec_for(&family).into_iter().flat_map(|spec| &spec.groups);
        links.offers.extend(groups.map(|group| Tag::group(&family, &group.name)));
        jobs.push(wording::job(&family));
        links.offers.push(Tag::Hindered(family));
    }
    links.offers.sort();
    links.offers.dedup();
    jobs.sort();
    jobs.dedup();
    let draft = Draft {
        reason: Reason::SchedulerStalled.into(),
        severity: Some(Severity::Critical),
        summary: sentence![
            "evaluations have not been processed for ",
            Since(since),
            if is_paused { ", because the evaluation broker is paused" } else { "" },
            format!(
                "; nothing is placed, updated or replaced for {} ({})",
                counted(jobs.len(), "job"),
                listed(&jobs, NAMES_SHOWN)
            )
        ],
        started_at: since,
        evidence: vec![Evidence::note(format!(
            "evaluation {} of {} has waited since {}",
            first.evaluation.short(),
            wording::job(key),
            first.since
        ))],
        steps,
        path: "evaluations".into(),
        links,
        ..Draft::default()
    };
    judge.fire(&[SCHEDULER], draft);
}
