//! Phrases that several rules share.

use super::Judge;
use super::interruption::was_drained;
use crate::engine::state::{
    Allocation, AllocationState, Cause, End, Job, SpecChange, Trouble, Unplaced, Wait,
};
use crate::model::text::{counted, listed};
use crate::model::{Elapsed, Evidence, Exit, FailedCheck, Id, JobKey, PlacementFailure, Requester};

const SIGKILL: i64 = 9;
/// SIGABRT, SIGKILL, SIGSEGV and SIGTERM.
const FATAL_SIGNALS: [i64; 4] = [6, SIGKILL, 11, 15];

/// `shop`, or `team/shop` outside the default namespace.
pub fn job(key: &JobKey) -> String {
    match &*key.namespace {
        "default" => key.id.to_string(),
        namespace => format!("{namespace}/{}", key.id),
    }
}

pub fn group(key: &JobKey, group: &str) -> String {
    format!("{}.{group}", job(key))
}

/// Completes "restarted …" or "failed …".
pub fn cause(cause: &Cause) -> String {
    match cause {
        Cause::Exited(exit) => format!("after it {}", exited(exit)),
        Cause::Requested(requester) => request(requester),
        Cause::KilledBySignal(requester) => {
            format!("after it died of the signal sent {}", request(requester))
        }
        Cause::Aborted(error) => format!("because Nomad killed it while it ran ({error})"),
        Cause::StartFailed(error) => format!("because it could not start ({error})"),
        Cause::NotRestored => "because it was gone when the Nomad agent came back".into(),
        Cause::Unknown => "for an unknown reason (Nomad keeps only its last ten events)".into(),
    }
}

fn exited(exit: &Exit) -> String {
    let killed = |signal| match signal {
        // raw_exec reports a real out-of-memory kill as nothing but this, and Docker can too.
        SIGKILL => "killed by signal 9, possibly for running out of memory".into(),
        _ => format!("killed by signal {signal}"),
    };
    match *exit {
        Exit { out_of_memory: true, .. } => "ran out of memory".into(),
        Exit { signal: signal @ 1.., .. } => format!("was {}", killed(signal)),
        Exit { error: Some(ref error), .. } => format!("lost contact with its driver ({error})"),
        // Docker reports no signals, only the code that a shell would give.
        Exit { code, .. } if FATAL_SIGNALS.contains(&code.saturating_sub(128)) => {
            format!("exited with code {code}, which means {}", killed(code - 128))
        }
        Exit { code, .. } => format!("exited with code {code}"),
    }
}

fn request(requester: &Requester) -> String {
    match requester {
        Requester::Operator => "at an operator's request".into(),
        Requester::Pause => "because it was paused".into(),
        Requester::PluginHealth => "because its CSI plugin did not become healthy in time".into(),
        Requester::Template => "on a template re-render".into(),
        Requester::Vault => "on a new Vault token".into(),
        Requester::Identity(name) => format!("on a new token for identity {name}"),
        Requester::HealthCheck(name) => format!("because health check {name} was unhealthy"),
        Requester::Other => "at the request of its Nomad client".into(),
    }
}

/// `check ready of service shop fails with status 503: no database`.
pub fn check(FailedCheck { service, name, status_code, output }: &FailedCheck) -> String {
    // Nomad names a check after its service, unless the job names it.
    let check = match name.starts_with("service: ") {
        true => format!("the check of service {service}"),
        false => format!("check {name} of service {service}"),
    };
    let status = status_code.map(|code| format!(" with status {code}")).unwrap_or_default();
    let output = if output.is_empty() { String::new() } else { format!(": {output}") };
    format!("{check} fails{status}{output}")
}

/// The check that keeps an allocation of that version from being healthy.
pub fn unhealthy_check(job: &Job, version: u64) -> Option<String> {
    let all = job.groups.values().flat_map(|group| group.allocations()).map(|(_, it)| it);
    let unhealthy = all.filter(|it| it.job_version == Some(version) && it.healthy != Some(true));
    // A task that is down fails its checks too, and is the better cause.
    let is_up =
        |it: &&Allocation| it.trouble().is_none_or(|it| matches!(it, Trouble::Unhealthy { .. }));
    unhealthy.filter(is_up).find_map(Allocation::failing_check).map(|it| check(&it.check))
}

/// Completes "its run …".
pub fn run_end(end: &End) -> String {
    match end {
        End::Succeeded => "succeeded".into(),
        End::Failed { task: Some(task), cause: why } => {
            format!("ended when task {task} failed {}", cause(why))
        }
        End::Failed { task: None, .. } => "failed".into(),
        End::TimedOut => "was killed at its max_run_duration".into(),
        End::Drained => "was stopped by a drain, and not run again".into(),
        End::Preempted => "was evicted for a job of higher priority, and not run again".into(),
        End::Lost => "was lost with its node, and not run again".into(),
        End::Unplaced(Some(why)) => format!("found no node: {}", placement_failure(why)),
        End::Unplaced(None) => "found no node that is ready and fits it".into(),
        End::Stopped => "was stopped on request".into(),
    }
}

pub fn trouble(trouble: &Trouble) -> String {
    match trouble {
        Trouble::Failed { task, cause: why } => format!("task {task} failed {}", cause(why)),
        Trouble::Waiting { task, wait } => format!("task {task} {}", waits(wait)),
        Trouble::Unhealthy { task, why } => format!("task {task}: {why}"),
    }
}

fn waits(wait: &Wait) -> String {
    match wait {
        Wait::Template(missing) => format!("is waiting for its template: {missing}"),
        Wait::Image(image) => format!("is waiting for image {image}"),
        Wait::Artifacts => "is waiting for an artifact to download".into(),
        Wait::Driver(message) => format!("is waiting for its driver: {message}"),
        Wait::RestartDelay { delay, until, cause: why } => format!(
            "stopped {}, and its restart delay of {} ends at {until}",
            cause(why),
            Elapsed(*delay)
        ),
        Wait::Servers => "was gone when its agent came back, and is waiting for the servers".into(),
        Wait::Prestart(task, None) => format!("is waiting for prestart task {task} to finish"),
        Wait::Prestart(task, Some(its)) => {
            format!("is waiting for prestart task {task}, which {}", waits(its))
        }
        Wait::Unknown => "has not started, and Nomad does not say why".into(),
    }
}

/// `group worker was scaled from 1 to 2`, or `version 3 changed web.Update`.
pub fn change(change: &SpecChange) -> String {
    let version = change.version;
    match (change.is_scale_only(), change.fields.is_empty()) {
        (true, _) => scaling(change),
        (false, true) => format!("the job was submitted again as version {version}"),
        (false, false) => format!("version {version} changed {}", listed(&change.fields, 5)),
    }
}

pub fn scaling(change: &SpecChange) -> String {
    let scaled = change.scaled.iter().map(|scaled| {
        format!("group {} was scaled from {} to {}", scaled.group, scaled.from, scaled.to)
    });
    listed(scaled, 3)
}

/// `allocation 3f2a9c1b on node-a is running but unhealthy (task app: …)`.
pub fn allocation(judge: &Judge<'_>, id: &Id, allocation: &Allocation) -> String {
    format!("allocation {} {}", id.short(), condition(judge, allocation))
}

pub fn evidence(judge: &Judge<'_>, id: &Id, allocation: &Allocation) -> Evidence {
    let what = condition(judge, allocation);
    Evidence::Allocation { id: id.clone(), is_canary: false, at: None, what }
}

pub fn unplaced(Unplaced { evaluation, failure, .. }: &Unplaced) -> Evidence {
    Evidence::Placement { evaluation: evaluation.clone(), why: placement_failure(failure) }
}

pub fn condition(judge: &Judge<'_>, allocation: &Allocation) -> String {
    let state = match (allocation.state, allocation.healthy) {
        (AllocationState::Complete { .. }, _) if allocation.was_lost => "was lost",
        (AllocationState::Complete { .. } | AllocationState::Stopping { .. }, _)
            if was_drained(judge, allocation) =>
        {
            "was stopped by a drain"
        }
        (AllocationState::Pending { .. }, _) => "is pending",
        (AllocationState::Paused, _) => "is paused",
        (AllocationState::Running, Some(true)) => "is running and healthy",
        (AllocationState::Running, Some(false)) => "is running but unhealthy",
        (AllocationState::Running, None) => "is running but not yet healthy",
        (AllocationState::Disconnected { .. }, _) => "is disconnected",
        (AllocationState::Stopping { .. }, _) => "is stopping",
        (AllocationState::Complete { .. }, _) => "has stopped",
        (AllocationState::Failed { wanted: true, .. }, _) => "failed and has not been replaced",
        (AllocationState::Failed { wanted: false, .. }, _) => "failed",
        (AllocationState::Lost { .. }, _) => "was lost",
    };
    let failing = allocation.failing_check().map(|it| check(&it.check));
    let state = if failing.is_some() && allocation.state == AllocationState::Running {
        "is running but unhealthy"
    } else {
        state
    };
    let why = match allocation.trouble() {
        Some(Trouble::Unhealthy { .. }) | None if failing.is_some() => failing,
        why => why.map(|it| trouble(&it)),
    };
    let why = why.map(|it| format!(" ({it})")).unwrap_or_default();
    format!("on {} {state}{why}", judge.node_name(&allocation.node))
}

pub fn placement_failure(failure: &PlacementFailure) -> String {
    let nodes = |count: &u32| counted(*count, "node");
    let constraints = failure
        .constraints
        .iter()
        .map(|(constraint, count)| format!("constraint {constraint} rules out {}", nodes(count)));
    let exhausted = failure
        .exhausted
        .iter()
        .map(|(resource, count)| format!("{resource} is exhausted on {}", nodes(count)));
    let quotas = failure.quotas.iter().map(|limit| format!("the quota is used up ({limit})"));
    let causes: Vec<String> = constraints.chain(exhausted).chain(quotas).collect();
    match (causes.is_empty(), failure.nodes_evaluated) {
        (false, _) => listed(causes, 4),
        (true, 0) => "no node in its datacenters and pool is ready and eligible".into(),
        (true, evaluated) => format!("the scheduler found no room on {}", nodes(&evaluated)),
    }
}
