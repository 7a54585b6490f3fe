//! The steps that several rules advise, so that two findings about one job never disagree.

use super::Judge;
use super::advice::{look, mend};
use super::rules::job_degraded::JOB_DOWN;
use crate::engine::state::{
    Allocation, CLOCK_SKEW, Cause, Deployment, Group, Job, Place, Trouble, Wait,
};
use crate::model::{GroupProgress, Id, JobKey, JobKind, Lifecycle, Name, Step, TaskLog};

/// Once these are taken, the finding names the next.
const MOST_STOPS: usize = 5;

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
    has_run.then(|| log_step(judge, place, task, true))?
}

fn logs_of(judge: &Judge<'_>, place: &Place, task: &str) -> Option<Step> {
    log_step(judge, place, task, false)
}

fn log_step(judge: &Judge<'_>, place: &Place, task: &str, is_of_failure: bool) -> Option<Step> {
    let Place { job, group, allocation, .. } = place.clone();
    let spec = judge.cluster.spec_for(&job).and_then(|it| it.group(&group)?.task(task));
    spec.is_none_or(|spec| !spec.discards_logs).then_some(())?;
    let step = look("alloc logs -stderr -tail", &job, &[&allocation, &task]);
    let log = TaskLog { job, group, allocation, task: task.into(), is_of_failure };
    Some(Step { log: Some(log.into()), ..step })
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

/// For one that runs, and so has logs of each main task.
pub fn inspect_running(
    judge: &Judge<'_>,
    key: &JobKey,
    group: &Name,
    (id, allocation): (&Id, &Allocation),
) -> Vec<Step> {
    let spec = judge.cluster.spec_for(key).and_then(|spec| spec.group(group));
    let mut tasks = spec.into_iter().flat_map(|it| &it.tasks);
    let main = tasks.find(|it| it.lifecycle == Some(Lifecycle::Main));
    let place = Place {
        job: key.clone(),
        group: group.clone(),
        allocation: id.clone(),
        node: allocation.node.clone(),
    };
    let logs = main.and_then(|task| logs_of(judge, &place, &task.name));
    [look("alloc status", key, &[id])].into_iter().chain(logs).collect()
}

/// The cause and the steps, if the job's evaluation is stuck in the queue. Another would only join it.
pub fn await_scheduler(judge: &Judge<'_>, key: &JobKey) -> Option<(String, Vec<Step>)> {
    let waiting =
        judge.cluster.queue.waiting.get(key).filter(|it| it.since + CLOCK_SKEW <= judge.now)?;
    let why = format!("its evaluation has waited for a scheduler since {}", waiting.since);
    Some((why, vec![look("eval status", key, &[&waiting.evaluation])]))
}

/// For a group with pending allocations. Most waits end by themselves once their cause is mended.
pub fn unblock_pending(judge: &Judge<'_>, key: &JobKey, job: &Job, group: &str) -> Vec<Step> {
    let mut steps = skip_restart_delays(judge, key, job, group);
    if job.failed_deployment().is_some() && (!steps.is_empty() || job.last_good_version().is_some())
    {
        return redeploy(judge, key, job, group);
    }
    if !steps.is_empty() && job.kind() == Some(JobKind::System) {
        steps.push(place_again(key));
    }
    steps
}

/// Stops the allocations that wait out a long restart delay. Nomad restarts only tasks that run.
fn skip_restart_delays(judge: &Judge<'_>, key: &JobKey, job: &Job, group: &str) -> Vec<Step> {
    let unfinished = job.latest_deployment().filter(|it| it.state.is_active());
    let unfinished = unfinished.or(job.failed_deployment());
    // Under such a deployment Nomad replaces no canary, and may take an older allocation too.
    let is_held = |it: &Deployment| {
        job.exposes_older() || it.groups.iter().any(GroupProgress::awaits_promotion)
    };
    let effect = match job.kind() {
        Some(JobKind::Service) if !unfinished.is_some_and(is_held) => {
            "makes Nomad replace the allocation now; fix the task first"
        }
        Some(JobKind::System) if unfinished.is_none() && !job.is_hurt_by_evaluation() => {
            "stops the allocation"
        }
        _ => return Vec::new(),
    };
    let is_parked = |allocation: &Allocation| {
        matches!(allocation.trouble(), Some(Trouble::Waiting { wait, .. })
            if allocation.state.is_live() && wait.ends_at() > Some(judge.now + judge.thresholds.get(JOB_DOWN)))
    };
    let pending = job.groups.get(group).into_iter().flat_map(Group::unsettled);
    let parked = pending.filter(|(_, it)| is_parked(it)).take(MOST_STOPS);
    parked.map(|(id, _)| mend("alloc stop", key, &[id], effect)).collect()
}

/// For a system job.
pub fn place_again(key: &JobKey) -> Step {
    let effect = "makes Nomad place the job on the nodes that lack it; fix the task first";
    mend("job eval", key, &[&key.id], effect)
}

pub fn revert(key: &JobKey, job: &Job) -> Option<Step> {
    let version = job.last_good_version()?;
    let effect = format!("gives up this release, and deploys version {version} again");
    Some(mend("job revert", key, &[&key.id, &version], &effect))
}

/// For a job whose deployment has failed. Only a new version makes Nomad place anything again.
pub fn redeploy(judge: &Judge<'_>, key: &JobKey, job: &Job, group: &str) -> Vec<Step> {
    if let Some(revert) = revert(key, job) {
        return vec![revert];
    }
    let has_failed = || job.groups.get(group).is_some_and(Group::has_failed);
    let spec = job.spec().and_then(|spec| spec.group(group)).filter(|spec| {
        job.kind() == Some(JobKind::Service)
            && !job.exposes_older()
            && !(spec.never_reschedules && has_failed())
    });
    let Some(spec) = spec else { return Vec::new() };
    let effect = "deploys the same spec again, as a new version; first fix what made it fail";
    let mut steps = vec![mend("job scale", key, &[&key.id, &group, &spec.count], effect)];
    // The new version updates what is live in place, which ends no restart delay.
    steps.extend(skip_restart_delays(judge, key, job, group));
    steps
}

/// For a deployment that will not end by itself. Failing it alone would leave the job as it is,
/// with whatever it lacks never placed.
pub fn end_deployment(
    judge: &Judge<'_>,
    key: &JobKey,
    job: &Job,
    deployment: &Deployment,
    group: &str,
) -> Vec<Step> {
    let mut steps = redeploy(judge, key, job, group);
    if !steps.is_empty() && job.last_good_version().is_none() {
        let effect = "ends the deployment, and stops its canaries";
        steps.insert(0, mend("deployment fail", key, &[&deployment.id], effect));
    }
    steps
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
