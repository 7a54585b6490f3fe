//! Turns a snapshot of the engine into metrics.

use strum::VariantArray;

use super::ServiceStats;
use super::catalog::*;
use super::exposition::Exposition;
use crate::engine::{
    AllocationPhase, CauseKind, Counters, DeploymentPhase, DeploymentSnapshot, Mode,
    ReplacementKind, Snapshot,
};
use crate::model::{ActionKind, Blindness, Name, NodeStatus, Outcome, Sight, Time, Topic};
use crate::nomad::FeedCounts;

/// Returns the text in pieces.
///
/// Counters that began after `last_scrape` are shown as zero. Prometheus takes a series' first
/// sample as its baseline, so it would otherwise miss a crash that comes before its next scrape.
pub fn render(
    snapshot: &Snapshot,
    live: Option<(&FeedCounts, &ServiceStats)>,
    last_scrape: Option<Time>,
) -> Vec<String> {
    let mut out = about_process(true);
    let dropped =
        out.add_at_most(snapshot.max_series, |out| add_cluster(out, snapshot, last_scrape));
    let total = live.map_or(dropped, |(_, stats)| stats.count_dropped_series(dropped));
    out.add(&SERIES_DROPPED, [], total as f64);
    add_sight(&mut out, &snapshot.sight);
    add_coverage(&mut out, snapshot);
    if let Some((feed, stats)) = live {
        add_feed(&mut out, feed);
        for (metric, outcomes) in [
            (LEDGER_SAVES, &stats.ledger_saves),
            (RELOADS, &stats.reloads),
            (HEARTBEATS, &stats.heartbeats),
        ] {
            outcomes
                .counts()
                .into_iter()
                .for_each(|(outcome, count)| out.add(&metric, [outcome], count));
        }
    }
    add_receivers(&mut out, snapshot);
    add_remediation(&mut out, snapshot);
    out.into_pieces()
}

/// A thousand standbys must not mean a thousand copies of each series.
pub fn render_standby() -> String {
    about_process(false).into_text()
}

/// Every copy exports it, so that queries can tell clusters and shards apart whatever labels the
/// scraper adds, and count the leaders of each.
pub fn render_cluster_info(cluster: &str, shard: &str) -> String {
    let mut out = Exposition::default();
    out.add(&CLUSTER_INFO, [cluster, shard], 1);
    out.into_text()
}

fn about_process(is_leader: bool) -> Exposition {
    let mut out = Exposition::default();
    out.add(&BUILD_INFO, [env!("CARGO_PKG_VERSION")], 1);
    out.add(&LEADER, [], is_leader);
    out
}

/// Most important first, and each kind by name, so that a limit cuts the same ones every time.
fn add_cluster(out: &mut Exposition, snapshot: &Snapshot, last_scrape: Option<Time>) {
    add_findings(out, snapshot);
    add_last_decisions(out, snapshot);
    add_nodes(out, snapshot);
    for (job, count) in &snapshot.meta_mistakes {
        out.add(&META_MISTAKES, [&job.namespace, &job.id], *count);
    }
    add_counters(out, snapshot, last_scrape, |count| count > 0);
    add_allocations(out, snapshot);
    for deployment in &snapshot.deployments {
        add_deployment(out, deployment);
    }
    add_runs(out, snapshot, last_scrape);
    for (job, checks) in &snapshot.checks {
        for (state, count) in
            [("passing", checks.passing), ("failing", checks.failing), ("unknown", checks.unknown)]
        {
            out.add(&ALLOCATION_CHECKS, [&job.namespace, &job.id, &checks.group, state], count);
        }
    }
    add_counters(out, snapshot, last_scrape, |count| count == 0);
}

fn add_runs(out: &mut Exposition, snapshot: &Snapshot, last_scrape: Option<Time>) {
    for (job, runs) in &snapshot.runs {
        let (namespace, id) = (&*job.namespace, &*job.id);
        let is_new = last_scrape.is_some_and(|at| runs.counted_since > at);
        for (outcome, &count) in &runs.outcomes {
            out.add(&BATCH_RUNS, [namespace, id, outcome], if is_new { 0.0 } else { count as f64 });
        }
        for (metric, value) in [
            (BATCH_LAST_SUCCESS, runs.last_success_at.map(Time::unix_seconds)),
            (BATCH_LAST_DURATION, runs.last_duration_seconds),
            (BATCH_NEXT_LAUNCH, runs.next_launch_at.map(Time::unix_seconds)),
        ] {
            value.into_iter().for_each(|value| out.add(&metric, [namespace, id], value));
        }
    }
}

fn add_coverage(out: &mut Exposition, snapshot: &Snapshot) {
    if let Some(servers) = &snapshot.servers {
        out.add(&SERVERS, ["healthy"], servers.healthy);
        out.add(&SERVERS, ["unhealthy"], servers.unhealthy);
        out.add(&FAILURE_TOLERANCE, [], servers.failure_tolerance);
    }
    out.add(&AWAITING_EVALUATION, [], snapshot.jobs_awaiting_evaluation);
    out.add(&CHECK_REQUESTS, [], snapshot.check_requests as f64);
    snapshot.unjudged.iter().for_each(|rule| out.add(&UNJUDGED, [rule], 1));
}

fn add_findings(out: &mut Exposition, snapshot: &Snapshot) {
    for (class, &count) in &snapshot.incidents {
        let lead = &class.lead;
        let [namespace, job, group, node] =
            [&lead.namespace, &lead.job, &class.group, &class.node].map(label);
        out.add(
            &INCIDENTS,
            [&lead.rule, &lead.reason, lead.severity.into(), namespace, job, group, node],
            count,
        );
    }
    for (class, &count) in &snapshot.findings {
        let [namespace, job] = [&class.namespace, &class.job].map(label);
        out.add(
            &FINDINGS,
            [&class.rule, &class.reason, class.severity.into(), namespace, job],
            count,
        );
    }
}

fn label(name: &Option<Name>) -> &str {
    name.as_deref().unwrap_or_default()
}

fn add_deployment(out: &mut Exposition, deployment: &DeploymentSnapshot) {
    let (namespace, job) = (&*deployment.job.namespace, &*deployment.job.id);
    for &phase in
        DeploymentPhase::VARIANTS.iter().filter(|&&phase| phase != DeploymentPhase::Unknown)
    {
        out.add(&DEPLOYMENT_STATUS, [namespace, job, phase.into()], phase == deployment.phase);
    }
    out.add(&DEPLOYMENT_START, [namespace, job], deployment.started_at.unix_seconds());
    out.add(&DEPLOYMENT_PROGRESS, [namespace, job], deployment.moved_at.unix_seconds());
    if let Some(at) = deployment.failed_at {
        out.add(&DEPLOYMENT_FAILURE, [namespace, job], at.unix_seconds());
    }
    for (progress, good_canaries) in &deployment.groups {
        let group = &*progress.name;
        for (state, count) in [
            ("desired", progress.desired),
            ("placed", progress.placed),
            ("healthy", progress.healthy),
            ("unhealthy", progress.unhealthy),
        ] {
            out.add(&DEPLOYMENT_ALLOCATIONS, [namespace, job, group, state], count);
        }
        if let Some(deadline) = progress.require_progress_by.filter(|_| !progress.is_done()) {
            out.add(&DEPLOYMENT_DEADLINE, [namespace, job, group], deadline.unix_seconds());
        }
        if progress.desired_canaries > 0 {
            let placed = progress.canaries.len() as u32;
            for (state, count) in [
                ("desired", progress.desired_canaries),
                ("placed", placed),
                ("healthy", *good_canaries),
            ] {
                out.add(&DEPLOYMENT_CANARIES, [namespace, job, group, state], count);
            }
            out.add(&DEPLOYMENT_PROMOTED, [namespace, job, group], progress.promoted);
        }
    }
}

fn add_allocations(out: &mut Exposition, snapshot: &Snapshot) {
    for ((job, name), group) in &snapshot.groups {
        // Only Nomad Enterprise pauses tasks, so others are spared a series for each group.
        let is_shown = |&&phase: &&AllocationPhase| {
            phase != AllocationPhase::Paused || group.by_phase[phase as usize] > 0
        };
        for &phase in AllocationPhase::VARIANTS.iter().filter(is_shown) {
            out.add(
                &ALLOCATIONS,
                [&job.namespace, &job.id, name, phase.into()],
                group.by_phase[phase as usize],
            );
        }
        if let Some(desired) = group.desired {
            out.add(&ALLOCATIONS_DESIRED, [&job.namespace, &job.id, name], desired);
        }
    }
}

fn add_counters(
    out: &mut Exposition,
    snapshot: &Snapshot,
    last_scrape: Option<Time>,
    is_wanted: fn(u64) -> bool,
) {
    let shown = |count: u64, since: Time| {
        let is_new = last_scrape.is_some_and(|at| since > at);
        is_wanted(count).then_some(if is_new { 0.0 } else { count as f64 })
    };
    for (job, family) in &snapshot.families {
        for (group, tally) in family.groups.iter() {
            let Counters { since, by_cause } = tally.replacements;
            for (cause, count) in ReplacementKind::VARIANTS.iter().zip(by_cause) {
                let Some(count) = shown(count, since) else { continue };
                out.add(&REPLACEMENTS, [&job.namespace, &job.id, group, cause.into()], count);
            }
            for (task, counters) in &tally.restarts {
                let Counters { since, by_cause } = **counters;
                for (cause, count) in CauseKind::VARIANTS.iter().zip(by_cause) {
                    let Some(count) = shown(count, since) else { continue };
                    out.add(
                        &TASK_RESTARTS,
                        [&job.namespace, &job.id, group, task, cause.into()],
                        count,
                    );
                }
            }
        }
    }
}

fn add_nodes(out: &mut Exposition, snapshot: &Snapshot) {
    for (name, pool) in &snapshot.pools {
        for status in NodeStatus::VARIANTS {
            out.add(
                &NODES,
                [name, status.into()],
                pool.by_status.get(status).copied().unwrap_or_default(),
            );
        }
        out.add(&NODES_INELIGIBLE, [name], pool.ineligible);
        out.add(&NODES_DRAINING, [name], pool.draining);
    }
}

fn add_sight(out: &mut Exposition, sight: &Sight) {
    out.add(&FEED_UP, [], *sight == Sight::Clear);
    for blindness in Blindness::VARIANTS {
        out.add(
            &FEED_BLIND,
            [blindness.into()],
            matches!(sight, Sight::Blind { reason, .. } if reason == blindness),
        );
    }
}

fn add_feed(out: &mut Exposition, feed: &FeedCounts) {
    for &topic in Topic::VARIANTS {
        out.add(&FEED_EVENTS, [topic.into()], feed.events[topic as usize] as f64);
    }
    out.add(&FEED_MALFORMED, [], feed.malformed as f64);
    out.add(&FEED_RECONNECTS, [], feed.reconnects as f64);
    out.add(&FEED_GAPS, [], feed.gaps as f64);
    out.add(&FEED_RELISTS, [], feed.relists as f64);
    out.add(&FEED_INDEX, [], feed.index as f64);
    if let Some(at) = feed.last_frame_at {
        out.add(&FEED_LAST_FRAME, [], at.unix_seconds());
    }
    if let Some((at, took)) = feed.last_relist {
        out.add(&FEED_LAST_RELIST, [], at.unix_seconds());
        out.add(&FEED_RELIST_DURATION, [], took.as_secs_f64());
    }
}

fn add_receivers(out: &mut Exposition, snapshot: &Snapshot) {
    for receiver in &snapshot.receivers {
        for (outcome, count) in [
            ("delivered", receiver.delivered),
            ("refused", receiver.refused),
            ("retried", receiver.retried),
        ] {
            out.add(&NOTIFICATIONS, [&receiver.name, outcome], count as f64);
        }
        out.add(&NOTIFICATIONS_OWED, [&receiver.name], receiver.owed as f64);
        out.add(&RECEIVER_FAILING, [&receiver.name], receiver.is_failing);
        out.add(&CHANGES_DROPPED, [&receiver.name], receiver.changes_dropped as f64);
    }
    out.add(&SILENCES, [], snapshot.silences);
}

fn add_remediation(out: &mut Exposition, snapshot: &Snapshot) {
    for mode in Mode::VARIANTS {
        out.add(&REMEDIATION_MODE, [mode.into()], *mode == snapshot.remediation_mode);
    }
    out.add(&REMEDIATION_HALTED, [], snapshot.is_halted);
    for &action in ActionKind::VARIANTS.iter().filter(|_| snapshot.remediation_mode != Mode::Off) {
        for &outcome in Outcome::VARIANTS.iter().filter(|&&outcome| outcome != Outcome::Planned) {
            let count = snapshot.decisions.get(&(action, outcome)).copied().unwrap_or_default();
            out.add(&REMEDIATION_DECISIONS, [action.into(), outcome.into()], count as f64);
        }
    }
}

fn add_last_decisions(out: &mut Exposition, snapshot: &Snapshot) {
    for (class, at) in &snapshot.last_decisions {
        let [namespace, job, node] = [&class.namespace, &class.job, &class.node].map(label);
        out.add(
            &REMEDIATION_LAST,
            [namespace, job, node, class.action.into(), class.outcome.into()],
            at.unix_seconds(),
        );
    }
}
