//! An allocation that does not start, does not stop, or exists twice.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::engine::detect::advice::{allocation_page, look, look_at_node};
use crate::engine::detect::links::{Links, Tag};
use crate::engine::detect::tuning::Threshold;
use crate::engine::detect::{
    Definition, Draft, Judge, Judgement, only_node, reasons, ways_out, wording,
};
use crate::engine::state::{Allocation, AllocationState, Group, Job, Trouble, Wait};
use crate::model::text::counted;
use crate::model::{Elapsed, Evidence, Id, JobKey, JobKind, Name, Since, Time, sentence};

pub const DEFINITION: Definition = Definition {
    reasons: REASONS,
    durations: &[ALLOCATION_PENDING, ALLOCATION_STOPPING, ALLOCATION_DUPLICATE],
    counts: &[],
    judgement: Judgement::Allocations(judge),
};
pub const ALLOCATION_PENDING: Threshold<Duration> = Threshold::minutes("allocation_pending", 10);
const ALLOCATION_STOPPING: Threshold<Duration> = Threshold::minutes("allocation_stopping", 5);
const ALLOCATION_DUPLICATE: Threshold<Duration> = Threshold::minutes("allocation_duplicate", 5);

const ALLOCATIONS_SHOWN: usize = 3;

// Worst first: a group's finding is about the first that any of its allocations has.
reasons!(Pending, NotStopping, Duplicate);

struct Stuck<'a> {
    reason: Reason,
    since: Time,
    id: &'a Id,
    allocation: &'a Allocation,
}

fn judge(judge: &mut Judge<'_>, key: &JobKey, job: &Job) {
    for (name, group) in &job.groups {
        let spec = judge.cluster.spec_for(key).and_then(|spec| spec.group(name));
        let stop_timeout = spec.map(|spec| spec.stop_timeout).unwrap_or_default();
        let mut stuck = duplicates(judge, job, name, group);
        let down_by = judge.down_by(name, group);
        for (id, allocation) in group.unsettled() {
            let (reason, since, patience) = match allocation.state {
                AllocationState::Pending { since } => (
                    Reason::Pending,
                    since,
                    judge.thresholds_on(&allocation.node).get(ALLOCATION_PENDING),
                ),
                AllocationState::Stopping { since } if !allocation.is_in_poststop() => {
                    let margin = judge.thresholds_on(&allocation.node).get(ALLOCATION_STOPPING);
                    (Reason::NotStopping, since, stop_timeout.saturating_add(margin))
                }
                _ => continue,
            };
            let so_far = || {
                let state: &str = allocation.state.phase().into();
                format!(
                    "allocation {} has been {state} since {since}, and is allowed {}",
                    id.short(),
                    Elapsed(patience)
                )
            };
            let from = down_by.filter(|_| reason == Reason::Pending && allocation.has_served);
            if judge.is_due(from.map_or(since, |at| at.max(since)) + patience, so_far) {
                stuck.push(Stuck { reason, since, id, allocation });
            }
        }
        stuck.retain(|Stuck { reason, allocation, .. }| {
            // Nothing is heard from a node that is down, which has a finding of its own.
            judge.cluster.node(&allocation.node).is_none_or(|node| !node.is_out_of_touch())
                && judge.is_on(*reason, &allocation.node)
        });
        stuck.sort_by_key(|stuck| (stuck.reason, stuck.since));
        if let Some(worst) = stuck.chunk_by(|a, b| a.reason == b.reason).next() {
            let draft = explain(judge, key, job, name, worst);
            judge.fire(&[name], draft);
        }
    }
}

/// The surplus ones among live allocations with one name and version.
fn duplicates<'a>(
    judge: &mut Judge<'_>,
    job: &Job,
    name: &str,
    group: &'a Group,
) -> Vec<Stuck<'a>> {
    // A canary shares a name, and after an update in place a version too, until it is promoted.
    let is_deploying =
        job.latest_deployment().is_some_and(|deployment| deployment.state.is_active());
    let Some(kind) = job.kind().filter(|_| !is_deploying && group.has_shared_slot()) else {
        return Vec::new();
    };
    let mut holders: BTreeMap<_, &Allocation> = BTreeMap::new();
    let mut surplus = Vec::new();
    for (id, allocation) in
        group.allocations().filter(|(_, it)| it.state.is_live() && it.job_version.is_some())
    {
        let place = (
            allocation.slot,
            allocation.job_version,
            JobKind::runs_per_node(kind).then_some(&allocation.node),
        );
        let Some(other) = holders.insert(place, allocation) else { continue };
        let since = judge.held_since(format!("duplicate {name} {id}"), || {
            Some(allocation.created_at.max(other.created_at))
        });
        let patience = judge.thresholds.get(ALLOCATION_DUPLICATE);
        let so_far = || {
            let threshold = ALLOCATION_DUPLICATE.describe(patience);
            format!("allocation {} has had a duplicate since {since}; {threshold}", id.short())
        };
        if judge.is_due(since + patience, so_far) {
            surplus.push(Stuck { reason: Reason::Duplicate, since, id, allocation });
        }
    }
    surplus
}

/// `stuck` is not empty, and oldest first.
fn explain(judge: &Judge<'_>, key: &JobKey, job: &Job, group: &Name, stuck: &[Stuck<'_>]) -> Draft {
    let Stuck { reason, since, id, allocation } = stuck[0];
    let (elapsed, node) = (Since(since), judge.node_name(&allocation.node));
    let mut steps = ways_out::inspect(judge, key, group, (id, allocation));
    let waiting = allocation.trouble().filter(|it| matches!(it, Trouble::Waiting { .. }));
    let what = match reason {
        Reason::Pending => {
            steps.push(look_at_node(&allocation.node));
            steps.extend(ways_out::unblock_pending(judge, key, job, group));
            let why = allocation.trouble().map(|it| format!(": {}", wording::trouble(&it)));
            sentence!["has been pending for ", elapsed, why.unwrap_or_default()]
        }
        Reason::NotStopping if let Some(poststop) = &waiting => {
            sentence!["has been stopping for ", elapsed, ": poststop ", wording::trouble(poststop)]
        }
        Reason::NotStopping => {
            steps.push(look_at_node(&allocation.node));
            sentence![
                "was told to stop ",
                elapsed,
                " ago and is still running, well past its kill timeout"
            ]
        }
        Reason::Duplicate => {
            steps.push(look("job allocs", key, &[&key.id]));
            let slot = allocation.slot;
            sentence![
                "has had a duplicate for ",
                elapsed,
                format!(": both are {group}[{slot}] of one version")
            ]
        }
    };
    let others =
        (stuck.len() > 1).then(|| format!(" ({} in all)", counted(stuck.len(), "allocation")));
    let evidence = stuck.iter().take(ALLOCATIONS_SHOWN).map(|stuck| {
        Evidence::event(stuck.since, stuck.id, wording::condition(judge, stuck.allocation))
    });
    let mut links = Links::default();
    links.share(Tag::group(&key.family(), group));
    let node_id = only_node(stuck.iter().map(|stuck| &stuck.allocation.node));
    // A sick node holds up the allocations of many jobs, but explains no job's own wait.
    let is_own = matches!(waiting, Some(Trouble::Waiting { wait, .. })
        if matches!(wait, Wait::Template(_) | Wait::RestartDelay { .. } | Wait::Prestart(..)));
    node_id.iter().filter(|_| !is_own).for_each(|id| links.share(Tag::StuckOn(id.clone())));
    Draft {
        reason: reason.into(),
        group: Some(group.clone()),
        task: allocation.trouble().map(|trouble| trouble.task().clone()),
        node: node_id,
        summary: sentence![
            format!("{}: allocation {} on {node} ", wording::group(key, group), id.short()),
            what,
            others.unwrap_or_default()
        ],
        started_at: since,
        evidence: evidence.collect(),
        steps,
        path: allocation_page(id),
        links,
        ..Draft::default()
    }
}
