//! The verdict on batch and sysbatch work.

use std::collections::BTreeSet;

use super::{Answer, NODES_SHOWN, Reading, Reason, Waiter};
use crate::engine::detect::advice::look;
use crate::engine::detect::{ways_out, wording};
use crate::engine::state::{AllocationState, End, Group, RunEnd};
use crate::model::text::counted;
use crate::model::{Elapsed, Evidence, Id};

impl Waiter {
    pub(super) fn judge_run(&mut self, reading: &Reading<'_>) -> Answer {
        let Reading { job, scheduling, .. } = *reading;
        if reading.is_being_scheduled() {
            return reading.await_scheduler();
        }
        // On a node, the parts of an earlier version that this one has stopped are no parts of it.
        self.ends.retain(|_, it| {
            let allocation = job
                .groups
                .get(&it.place.group)
                .and_then(|group| group.allocation(&it.place.allocation));
            if it.end != End::Stopped
                || allocation.is_none_or(|it| it.job_version == Some(reading.version))
                || !it.is_per_node
            {
                return true;
            }
            it.end = End::Succeeded;
            reading.allocations().any(|(.., own)| own.node == it.place.node)
        });
        let is_dead = job.definition.as_ref().is_some_and(|it| it.dead);
        let unwell = self.ends.values().filter(|it| it.end != End::Succeeded);
        let unwell = Vec::from_iter(unwell.filter(|it| is_dead || !is_retried(reading, it)));
        if let Some(worst) = unwell.iter().max_by_key(|it| it.end.outcome()) {
            return explain(reading, worst, &unwell);
        }
        if let Some(answer) = not_run_again(reading) {
            return answer;
        }
        if self.ends.is_empty() && is_dead && reading.allocations().next().is_none() {
            let is_forgotten = !reading.runs_per_node() || !scheduling.has_evaluations;
            if is_forgotten && !scheduling.has_pending && reading.unplaced().next().is_none() {
                let what = "it is over, and Nomad has no allocation that tells how it ended";
                return reading.say(Reason::Unreadable, what);
            }
        }
        // A node's failure is told a moment after the others' success.
        let has_ended =
            |node: &Id| !reading.runs_per_node() || self.ends.contains_key(&Some(node.clone()));
        let is_over = !self.ends.is_empty()
            && reading.allocations().all(|(.., it)| has_ended(&it.node))
            && self.ends.values().all(|it| it.end == End::Succeeded)
            && !scheduling.has_pending
            && !(scheduling.has_given_up && reading.runs_per_node())
            && job.groups.values().all(|it| it.not_ended() == 0)
            && is_dead
            && reading.has_room();
        let began_at = self.ends.values().map(|it| it.began_at).min();
        match began_at.zip(self.ends.values().map(|it| it.at).max()).filter(|_| is_over) {
            Some((began_at, at)) => {
                let nodes = reading.runs_per_node().then(|| counted(self.ends.len(), "node"));
                let nodes = nodes.map(|it| format!(" on {it}")).unwrap_or_default();
                let took = Elapsed(at.since(began_at));
                reading
                    .say(Reason::Completed, format!("its run succeeded{nodes} at {at}, in {took}"))
            }
            None => (reading.lack_of_place(&self.goal))
                .unwrap_or_else(|| reading.under_way("its run is under way".into())),
        }
    }
}

/// A sysbatch run is not repeated for a version that could be applied in place.
fn not_run_again(reading: &Reading<'_>) -> Option<Answer> {
    let Reading { judge, job, version, scheduling, .. } = *reading;
    let is_idle = !scheduling.has_pending && job.groups.values().all(|it| it.not_ended() == 0);
    (reading.runs_per_node() && is_idle && reading.has_room()).then_some(())?;
    let nodes = BTreeSet::from_iter(reading.allocations().map(|(.., it)| &it.node));
    let all = job.groups.values().flat_map(Group::allocations);
    let latest = all.clone().filter(|(_, it)| {
        !nodes.contains(&it.node)
            && (nodes.is_empty()
                || matches!(it.state, AllocationState::Failed { wanted: true, .. }))
    });
    let (id, left) = latest.max_by_key(|(_, it)| it.create_index)?;
    all.filter(|(_, it)| it.node == left.node)
        .all(|(_, it)| it.create_index <= left.create_index)
        .then_some(())?;
    // An old Nomad records a failure in either case.
    let unplaced = reading.unplaced().next().map(|(_, it)| wording::placement_failure(&it.failure));
    let unplaced = unplaced.map(|why| format!(" and a node fits, and {why}")).unwrap_or_default();
    let what = format!(
        "Nomad has not run version {version} on {}, where an earlier one ran; it runs again only if its tasks change{unplaced}",
        judge.node_name(&left.node)
    );
    let (reason, mut draft) = reading.say(Reason::NotRun, what);
    draft.evidence.push(wording::evidence(judge, id, left));
    Some((reason, draft))
}

/// A reading can fall between a failure and Nomad's plan to try again.
fn is_retried(reading: &Reading<'_>, RunEnd { place, is_per_node, .. }: &RunEnd) -> bool {
    let of_group = reading.allocations().filter(|(group, ..)| **group == place.group);
    of_group.clone().find(|(_, id, _)| **id == place.allocation).is_some_and(|(.., failed)| {
        let mut later = of_group.filter(|(.., it)| it.create_index > failed.create_index);
        failed.has_follow_up
            || later
                .any(|(.., it)| it.slot == failed.slot && (!is_per_node || it.node == failed.node))
    })
}

fn explain(reading: &Reading<'_>, worst: &RunEnd, all: &[&RunEnd]) -> Answer {
    let (Reading { judge, key, .. }, RunEnd { place, end, .. }) = (reading, worst);
    // Only the nodes can tell a drain from a person's stop.
    let how = |end: &End| match end {
        End::Stopped => "was stopped before it had finished".into(),
        end => wording::run_end(end),
    };
    let reason = match end {
        End::TimedOut => Reason::RunTimedOut,
        End::Stopped => Reason::Stopped,
        _ => Reason::RunFailed,
    };
    let nodes = worst.is_per_node.then(|| format!(", on {}", counted(all.len(), "node")));
    let (_, mut draft) =
        reading.say(reason, format!("its run {}{}", how(end), nodes.unwrap_or_default()));
    draft.evidence.extend(all.iter().take(NODES_SHOWN).map(|it| {
        let what = format!("on {} {}", judge.node_name(&it.place.node), how(&it.end));
        Evidence::event(it.at, &it.place.allocation, what)
    }));
    draft.steps.push(look("alloc status", key, &[&place.allocation]));
    if let End::Failed { task: Some(task), cause } = end {
        draft.steps.extend(ways_out::logs(judge, place, task, cause));
    }
    (reason, draft)
}
