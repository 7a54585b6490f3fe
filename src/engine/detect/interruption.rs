//! Allocations that a drain or a lost node took from a deployment.

use super::Judge;
use crate::engine::detect::links::Tag;
use crate::engine::state::{Allocation, CLOCK_SKEW, Deployment, Job};
use crate::model::{GroupProgress, Id, Time};

pub struct Interruption<'a> {
    id: &'a Id,
    allocation: &'a Allocation,
    is_canary: bool,
    pub at: Time,
}

/// The latest, if the group has fewer allocations of the deployment since then than it needs.
pub fn unreplaced<'a>(
    judge: &Judge<'_>,
    job: &'a Job,
    deployment: &Deployment,
    progress: &'a GroupProgress,
) -> Option<Interruption<'a>> {
    let its: Vec<_> = match progress.awaits_promotion() {
        true => job.canaries(progress).collect(),
        false => {
            let all = job.groups.get(&progress.name)?.allocations();
            all.filter(|(_, it)| it.job_version == Some(deployment.job_version)).collect()
        }
    };
    let interrupted = its.iter().copied().filter(|(_, it)| it.was_lost || was_drained(judge, it));
    let (id, allocation) = interrupted.clone().max_by_key(|(_, it)| it.state.down_since())?;
    // A canary has no link to its successor, so they are counted. Failed ones were successors too.
    let is_short = match progress.awaits_promotion() {
        true => its.len() - interrupted.count() < progress.desired_canaries as usize,
        false => job.lacks_allocations(&progress.name),
    };
    let (is_canary, at) = (progress.canaries.contains(id), allocation.state.down_since()?);
    is_short.then_some(Interruption { id, allocation, is_canary, at })
}

/// `nomad alloc stop` leaves the same marks on the allocation.
pub fn was_drained(judge: &Judge<'_>, allocation: &Allocation) -> bool {
    let drain = judge.cluster.node(&allocation.node).and_then(|node| node.last_drain.as_ref());
    allocation.was_migrated
        && drain.zip(allocation.state.down_since()).is_some_and(|(drain, stopped_at)| {
            allocation.created_at <= drain.started_at + CLOCK_SKEW
                && drain.started_at <= stopped_at + CLOCK_SKEW
        })
}

impl Interruption<'_> {
    pub fn describe(&self, judge: &Judge<'_>) -> String {
        let noun = if self.is_canary { "canary" } else { "allocation" };
        let (id, node) = (self.id.short(), judge.node_name(&self.allocation.node));
        match self.allocation.was_lost {
            true => format!("{noun} {id} was lost with node {node}, and Nomad did not replace it"),
            false => format!(
                "the drain of node {node} stopped {noun} {id}, and Nomad did not replace it"
            ),
        }
    }

    /// The node's finding, if it has one, speaks for the deployment's.
    pub fn cause(&self) -> Option<Tag> {
        self.allocation.was_lost.then(|| Tag::Node(self.allocation.node.clone()))
    }
}
