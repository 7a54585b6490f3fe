//! A deployment that Nomad failed. Whoever fails one by hand needs no telling.

use std::time::Duration;

use crate::engine::detect::advice::{job_page, look};
use crate::engine::detect::links::{Links, Tag, rollout_start};
use crate::engine::detect::tuning::{EVENT_QUIET, Threshold};
use crate::engine::detect::{
    Definition, Draft, Judge, Judgement, interruption, reasons, ways_out, wording,
};
use crate::engine::state::{Deployment, DeploymentState, Job};
use crate::model::text::counted;
use crate::model::{DeploymentFailure, Elapsed, Evidence, FailureCause, JobKey, Rollback, Time};

pub const DEFINITION: Definition = Definition {
    reasons: REASONS,
    durations: &[ROLLBACK_LOOP_WINDOW],
    counts: &[ROLLBACK_LOOP_COUNT],
    judgement: Judgement::Job(judge),
};
const ROLLBACK_LOOP_WINDOW: Threshold<Duration> = Threshold::minutes("rollback_loop_window", 30);
const ROLLBACK_LOOP_COUNT: Threshold<u32> = Threshold::count("rollback_loop_count", 3);

reasons!(RolledBack, NotRolledBack, RollbackLoop);

const ALLOCATIONS_SHOWN: usize = 3;

fn judge(judge: &mut Judge<'_>, key: &JobKey, job: &Job) {
    if outlives_deployment(judge, job) {
        return judge.keep(&[], None);
    }
    let newest_failure =
        job.deployments.iter().enumerate().rev().find_map(|(position, deployment)| {
            let DeploymentState::Failed { failure, at } = deployment.state else { return None };
            (failure.cause != FailureCause::Requested)
                .then_some((position, deployment, failure, at))
        });
    let Some((position, deployment, failure, at)) = newest_failure else { return };

    // A rollback is an event, and over. Without one the job stays on the failed version.
    let is_rollback = matches!(failure.rollback, Rollback::To(_));
    let ends_at = at.filter(|_| is_rollback).map(|at| at + judge.thresholds.get(EVENT_QUIET));
    let is_firing = if is_rollback {
        !job.is_stopped() && ends_at.is_some_and(|at| !judge.is_past(at))
    } else {
        let is_latest = position + 1 == job.deployments.len();
        let is_current = job.version().is_none_or(|version| version == deployment.job_version);
        is_latest && is_current && !job.is_stopped()
    };
    if !is_firing {
        return;
    }
    let mut draft = explain(judge, key, job, deployment, failure, at);
    let rollbacks =
        rollbacks_since(job, draft.started_at - judge.thresholds.get(ROLLBACK_LOOP_WINDOW));
    draft.reason = if !is_rollback {
        Reason::NotRolledBack.into()
    } else if rollbacks < judge.thresholds.get(ROLLBACK_LOOP_COUNT) as usize
        || !judge.allows(Reason::RollbackLoop)
    {
        Reason::RolledBack.into()
    } else {
        let window = Elapsed(judge.thresholds.get(ROLLBACK_LOOP_WINDOW));
        draft.summary += format!(
            "; that makes {} in {window}, so something keeps submitting a bad version",
            counted(rollbacks, "rollback")
        );
        Reason::RollbackLoop.into()
    };
    let groups = deployment.groups.iter().map(|group| Tag::group(key, &group.name));
    draft.links = Links {
        offers: groups.collect(),
        ends_at,
        explains_from: Some(rollout_start(job, deployment)),
        ..draft.links
    };
    judge.fire(&[], draft);
}

/// Nomad collects a failed deployment whose allocations have stopped, and the job is no better off.
fn outlives_deployment(judge: &Judge<'_>, job: &Job) -> bool {
    let open = judge.open().find(|it| it.reason.parse() == Ok(Reason::NotRolledBack));
    open.is_some_and(|open| {
        let is_collected = job.deployments.iter().all(|it| {
            open.deployment.as_ref() != Some(&it.id)
                && job.version().is_none_or(|version| it.job_version < version)
        });
        let is_same_version =
            job.spec().is_none_or(|it| it.submitted_at.is_some_and(|at| at <= open.started_at));
        is_collected && is_same_version && !job.is_stopped() && judge.allows(Reason::NotRolledBack)
    })
}

fn rollbacks_since(job: &Job, start: Time) -> usize {
    let is_rollback = |deployment: &&Deployment| {
        matches!(deployment.state, DeploymentState::Failed { failure, at: Some(at) }
            if at >= start && matches!(failure.rollback, Rollback::To(_)))
    };
    job.deployments.iter().filter(is_rollback).count()
}

pub fn explain(
    judge: &Judge<'_>,
    key: &JobKey,
    job: &Job,
    deployment: &Deployment,
    failure: DeploymentFailure,
    at: Option<Time>,
) -> Draft {
    let cause = match failure.cause {
        FailureCause::ProgressDeadline => " at its progress deadline",
        FailureCause::UnhealthyAllocations => " because allocations were unhealthy",
        FailureCause::Requested => " on request",
        FailureCause::Other => "",
    };
    let outcome = match failure.rollback {
        Rollback::To(version) => format!("Nomad rolled back to version {version}"),
        Rollback::NotAskedFor => "auto_revert is off, so the job stays on that version".into(),
        Rollback::NoStableVersion => "there is no stable version to roll back to".into(),
        Rollback::SameSpec => {
            "the last stable version is the same, so nothing was rolled back".into()
        }
    };
    let unfinished = deployment.groups.iter().filter(|group| !group.is_done());
    let group = unfinished.clone().next().map(|group| group.name.clone());
    let interruption = unfinished
        .clone()
        .filter(|_| failure.cause == FailureCause::ProgressDeadline)
        .find_map(|progress| interruption::unreplaced(judge, job, deployment, progress));
    let because = interruption.as_ref().map(|it| it.describe(judge));
    let because = because
        .or_else(|| wording::unhealthy_check(job, deployment.job_version))
        .map(|it| format!(": {it}"));

    // A list may date a failure by the deployment's last change before it, or not at all.
    let deadline = unfinished.clone().filter_map(|it| it.require_progress_by).min();
    let missed = |at: &Time| failure.cause == FailureCause::ProgressDeadline && *at <= judge.now;
    let at = at.max(deadline.filter(missed));
    let when = at.map_or("has failed".into(), |at| format!("failed at {at}"));
    let mut evidence = vec![Evidence::note(format!("deployment {} {when}", deployment.id.short()))];
    let mut steps = vec![look("deployment status", key, &[&deployment.id])];
    for progress in unfinished.take(ALLOCATIONS_SHOWN) {
        let (name, healthy, desired) = (&progress.name, progress.healthy, progress.desired);
        evidence.push(Evidence::note(format!(
            "group {name} had {healthy} of {desired} allocations healthy"
        )));
        let Some(group) = job.groups.get(name) else { continue };
        let unhealthy = group.allocations().filter(|(_, allocation)| {
            allocation.job_version == Some(deployment.job_version)
                && allocation.healthy != Some(true)
        });
        for (id, allocation) in unhealthy.take(ALLOCATIONS_SHOWN) {
            evidence.push(wording::evidence(judge, id, allocation));
            if steps.len() == 1 {
                steps.extend(ways_out::inspect(judge, key, name, (id, allocation)));
            }
        }
        evidence.extend(group.unplaced.as_deref().map(wording::unplaced));
    }
    steps.push(look("job history -p", key, &[&key.id]));
    if !matches!(failure.rollback, Rollback::To(_)) {
        steps.extend(group.iter().flat_map(|group| ways_out::redeploy(judge, key, job, group)));
    }

    let subject =
        group.as_ref().map_or_else(|| wording::job(key), |group| wording::group(key, group));
    Draft {
        group,
        summary: format!(
            "{subject}: the deployment of version {} failed{cause}{}; {outcome}",
            deployment.job_version,
            because.unwrap_or_default(),
        )
        .into(),
        deployment: Some(deployment.id.clone()),
        started_at: at.unwrap_or(deployment.moved_at()),
        evidence,
        steps,
        path: job_page(key, "deployments"),
        links: Links {
            seeks: interruption
                .and_then(|it| it.cause())
                .into_iter()
                .chain([Tag::Hindered(key.clone())])
                .collect(),
            ..Links::default()
        },
        ..Draft::default()
    }
}
