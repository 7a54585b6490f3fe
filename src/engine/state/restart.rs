//! A restart in its context: what set it off, and whether it left anything running.

use std::sync::Arc;
use std::time::Duration;

use super::allocation::Allocation;
use super::cause::{Cause, CauseKind, TaskRestart};
use super::group::Group;
use super::job::Job;
use super::spec_change::SpecChange;
use super::{CLOCK_SKEW, Place};
use crate::model::{Name, NodeReport, Time, Trigger};

/// How long a trigger can take to restart a task, with a template's default wait and splay.
const TRIGGER_WINDOW: Duration = Duration::from_mins(1);
/// An agent that comes back learns this soon that a container ended while it was away.
const RECOVERY: Duration = Duration::from_secs(10);
/// A task that has only just started serves nobody yet.
const WARM_UP: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Restart {
    pub place: Place,
    pub task: Name,
    pub cause: Cause,
    pub count: u32,
    pub at: Time,
    pub trigger: Option<RestartTrigger>,
    /// How many allocations the group has, if it has several and this left none of them up.
    pub took_down: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct RestartTrigger {
    pub kind: Trigger,
    pub delay: Duration,
    pub change: Option<Arc<SpecChange>>,
}

/// A trigger explains only the first restart after it, so `previous` is the task's last one.
pub(super) fn find_trigger(
    restart: &TaskRestart,
    previous: Time,
    allocation: &Allocation,
    job: &Job,
    node: Option<&NodeReport>,
) -> Option<RestartTrigger> {
    let explains = |at: Time| {
        at > previous
            && at <= restart.began_at + CLOCK_SKEW
            && restart.began_at <= at + TRIGGER_WINDOW
    };
    let update = allocation.updated_in_place.as_ref().and_then(|update| {
        let at = update.at.or(job.spec()?.submitted_at).filter(|&at| explains(at))?;
        let is_scale = update.by_scaling
            || update.change.as_ref().is_some_and(|change| change.is_scale_only());
        let kind = if is_scale { Trigger::Scale } else { Trigger::JobUpdate };
        Some(RestartTrigger {
            kind,
            delay: restart.began_at.since(at),
            change: update.change.clone(),
        })
    });
    let agent_started_at =
        node.and_then(|node| node.agent_started_at).filter(|&at| at > allocation.created_at);
    let agent = |at| RestartTrigger {
        kind: Trigger::AgentRestart,
        delay: restart.began_at.since(at),
        change: None,
    };

    // Only what can cause such a restart is a candidate: with an autoscaler at work, every
    // crash comes shortly after some scale.
    match restart.cause.kind() {
        CauseKind::Template | CauseKind::Vault | CauseKind::Identity | CauseKind::Unknown => {
            let agent = agent_started_at.filter(|&at| explains(at)).map(agent);
            update.into_iter().chain(agent).min_by_key(|trigger| trigger.delay)
        }
        CauseKind::HealthCheck => update.filter(|trigger| trigger.kind == Trigger::JobUpdate),
        CauseKind::NotRestored => Some(agent(agent_started_at.unwrap_or(restart.began_at))),
        CauseKind::Crash => {
            agent_started_at.filter(|&at| explains(at)).map(agent).filter(|it| it.delay <= RECOVERY)
        }
        CauseKind::Oom | CauseKind::StartFailure | CauseKind::Operator => None,
    }
}

/// The size of the group, if at one moment `task` was down on request in all of its allocations.
pub(super) fn took_down(group: &Group, task: &str) -> Option<u32> {
    let (mut size, mut last_down, mut first_up) = (0, Time::default(), None::<Time>);
    for (_, allocation) in group.allocations().filter(|(_, allocation)| allocation.state.is_live())
    {
        let outage = allocation.tasks.iter().find(|other| &*other.name == task)?.outage()?;
        size += 1;
        last_down = last_down.max(outage.from);
        first_up = first_up.into_iter().chain(outage.until).min();
        if first_up.is_some_and(|first_up| first_up + WARM_UP < last_down) {
            return None;
        }
    }
    (size > 1).then_some(size)
}
