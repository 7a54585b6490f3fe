//! The steps that several rules advise, so that two findings about one job never disagree.

use super::Judge;
use super::advice::{look, mend};
use crate::engine::cluster::{Allocation, Cause, Deployment, Job, Place, Trouble, Wait};
use crate::model::{Id, JobKey, JobKind, Name, Step};

/// For a task that stopped for `cause`. One that never started has written none.
pub fn logs(judge: &Judge<'_>, place: &Place, task: &str, cause: &Cause) -> Option<Step> {
    let Place { job, group, allocation, .. } = place;
    let has_run = match cause {
        Cause::StartFailed(_) => false,
        Cause::Unknown => {
            judge.cluster.job(job)?.groups.get(group)?.allocation(allocation)?.has_served
        }
        _ => true,
    };
    has_run.then(|| logs_of(judge, place, task))?
}

fn logs_of(judge: &Judge<'_>, place: &Place, task: &str) -> Option<Step> {
    let spec = judge.cluster.spec_for(&place.job).and_then(|it| it.group(&place.group)?.task(task));
    spec.is_none_or(|spec| !spec.discards_logs)
        .then(|| look("alloc logs -stderr -tail", &place.job, &[&place.allocation, &task]))
}

/// Its status, and the logs of the task that can tell why it is down.
pub fn inspect(
    judge: &Judge<'_>,
    key: &JobKey,
    group: &Name,
    (id, allocation): (&Id, &Allocation),
) -> Vec<Step> {
    let (job, group, node) = (key.clone(), group.clone(), allocation.node.clone());
    let place = Place { job, group, allocation: id.clone(), node };
    let of_wait = |task: &str, wait: &Wait| match wait {
        Wait::RestartDelay { cause, .. } => logs(judge, &place, task, cause),
        _ => None,
    };
    let logs = allocation.trouble().and_then(|trouble| match trouble {
        Trouble::Failed { task, cause } => logs(judge, &place, &task, &cause),
        Trouble::Waiting { wait: Wait::Prestart(task, None), .. } => logs_of(judge, &place, &task),
        Trouble::Waiting { wait: Wait::Prestart(task, Some(wait)), .. } => of_wait(&task, &wait),
        Trouble::Waiting { task, wait } => of_wait(&task, &wait),
        Trouble::Unhealthy { task, .. } => {
            allocation.has_served.then(|| logs_of(judge, &place, &task))?
        }
    });
    [look("alloc status", key, &[id])].into_iter().chain(logs).collect()
}

/// For an allocation that waits out a long restart delay. Nomad restarts only tasks that run.
pub fn skip_restart_delay(
    judge: &Judge<'_>,
    key: &JobKey,
    job: &Job,
    (id, allocation): (&Id, &Allocation),
) -> Vec<Step> {
    let Some(Trouble::Waiting { wait, .. }) = allocation.trouble() else { return Vec::new() };
    let is_long = wait.ends_at().is_some_and(|at| at > judge.now + judge.thresholds.job_down);
    // An unfinished or failed deployment may keep Nomad from placing another.
    let is_held = job.failed_deployment().is_some()
        || job.latest_deployment().is_some_and(|it| it.state.is_active());
    let stop = |effect: &str| mend("alloc stop", key, &[id], effect);
    match job.kind().filter(|_| is_long && !is_held && !job.is_hurt_by_evaluation()) {
        Some(JobKind::Service) => {
            vec![stop("has Nomad replace the allocation now; mend the task first")]
        }
        Some(JobKind::System) => vec![stop("stops the allocation"), place_again(key)],
        _ => Vec::new(),
    }
}

/// For a system job.
pub fn place_again(key: &JobKey) -> Step {
    let effect = "has Nomad place the job on the nodes that lack it; mend the task first";
    mend("job eval", key, &[&key.id], effect)
}

pub fn revert(key: &JobKey, job: &Job) -> Option<Step> {
    let version = job.last_good_version()?;
    let effect = format!("gives up this release, and deploys version {version} again");
    Some(mend("job revert", key, &[&key.id, &version], &effect))
}

/// For a job whose deployment has failed. Only a new version makes Nomad place anything again.
pub fn redeploy(key: &JobKey, job: &Job, group: &str) -> Option<Step> {
    revert(key, job).or_else(|| {
        let spec = job.spec()?.group(group).filter(|_| job.kind() == Some(JobKind::Service))?;
        let effect = "deploys the same spec again, as a new version; mend what failed it first";
        let step = mend("job scale", key, &[&key.id, &group, &spec.count], effect);
        (!spec.never_reschedules || !job.groups.get(group).is_some_and(|it| it.has_failed()))
            .then_some(step)
    })
}

/// For a deployment that will not end by itself. Failing it alone would leave the job as it is,
/// with whatever it lacks never placed.
pub fn end_deployment(key: &JobKey, job: &Job, deployment: &Deployment, group: &str) -> Vec<Step> {
    if let Some(revert) = revert(key, job) {
        return vec![revert];
    }
    let effect = "ends the deployment, and stops its canaries";
    let fail = mend("deployment fail", key, &[&deployment.id], effect);
    redeploy(key, job, group).map(|again| vec![fail, again]).unwrap_or_default()
}

/// Nomad promotes by itself only at the moment that a canary turns healthy, and not while paused.
pub fn resume(key: &JobKey, job: &Job, deployment: &Deployment) -> Vec<Step> {
    let resume = mend("deployment resume", key, &[&deployment.id], "lets the rollout go on");
    let mut waiting = deployment.groups.iter().filter(|it| it.awaits_promotion()).peekable();
    let was_missed = waiting.peek().is_some()
        && waiting.all(|it| it.auto_promote && job.good_canaries(it) >= it.desired_canaries);
    let promote = was_missed.then(|| promote(key, deployment));
    [resume].into_iter().chain(promote).collect()
}

pub fn promote(key: &JobKey, deployment: &Deployment) -> Step {
    let effect = "rolls the canaries' version out to the rest of the job";
    mend("deployment promote", key, &[&deployment.id], effect)
}
