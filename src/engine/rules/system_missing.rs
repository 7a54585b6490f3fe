//! `job_degraded` for system jobs: a node that should run one does not.
//!
//! Constraints are not evaluated here. A node counts only on the scheduler's own word: it placed
//! the job there, or on a node of the same computed class, or said that resources ran out.

use std::collections::{BTreeMap, BTreeSet};

use super::advice::{command, job_page, node_command};
use super::{Draft, Judge, only_node, wording};
use crate::engine::cluster::{Allocation, AllocationState, Group, Job};
use crate::engine::findings::{Links, Tag};
use crate::model::text::{counted, listed};
use crate::model::{GroupSpec, Id, JobKey, NodeReport, Rule, Severity, Time};

const NODES_SHOWN: usize = 5;

struct Gap<'a> {
    /// Unknown where only the scheduler's count tells of the gap.
    node: Option<&'a NodeReport>,
    dead: Option<(&'a Id, &'a Allocation)>,
    since: Time,
}

pub fn judge<'a>(judge: &mut Judge<'a>, key: &JobKey, job: &'a Job) {
    for spec in job.spec().iter().flat_map(|spec| &spec.groups).filter(|spec| spec.count > 0) {
        let Some(group) = job.groups.get(&spec.name) else { continue };
        let is_down = group.allocations().all(|(_, allocation)| !is_present(allocation));
        let mut gaps = find_gaps(judge, job, spec, group);
        let down_since = (is_down
            && !gaps.is_empty()
            && judge.allows(Rule::JobDegraded, "none_running"))
        .then(|| {
            judge.held_since(format!("down {}", spec.name), || {
                gaps.iter().map(|gap| gap.since).max()
            })
        });
        let job_down = judge.thresholds.job_down;
        let is_down = down_since.is_some_and(|since| {
            judge.is_due(Rule::JobDegraded, since + job_down, || {
                let threshold = wording::threshold("job_down", job_down);
                format!("group {} has run nowhere since {since}; {threshold}", spec.name)
            })
        });
        gaps.retain(|gap| {
            let thresholds =
                gap.node.map_or(judge.thresholds, |node| judge.thresholds_on(&node.id));
            is_down
                || judge.is_due(Rule::JobDegraded, gap.since + thresholds.job_degraded, || {
                    let node = gap.node.map_or("a node", |node| &node.name);
                    let threshold = wording::threshold("job_degraded", thresholds.job_degraded);
                    format!(
                        "group {} has been missing from {node} since {}; {threshold}",
                        spec.name, gap.since
                    )
                })
        });
        if let Some(since) = gaps.iter().map(|gap| gap.since).min() {
            let draft = explain(judge, key, spec, group, &gaps, since);
            let draft = if is_down {
                Draft { reason: "none_running", severity: Some(Severity::Critical), ..draft }
            } else {
                draft
            };
            judge.fire(Rule::JobDegraded, &[&spec.name], draft);
        }
    }
}

/// One that is pending for too long is `allocation_stuck`'s to report.
fn is_present(allocation: &Allocation) -> bool {
    allocation.state.ended_at().is_none()
}

fn find_gaps<'a>(
    judge: &mut Judge<'a>,
    job: &Job,
    spec: &GroupSpec,
    group: &'a Group,
) -> Vec<Gap<'a>> {
    let cluster = judge.cluster;
    let class_of = |node: &'a NodeReport| {
        node.detail.as_ref().map(|it| &*it.computed_class).filter(|it| !it.is_empty())
    };
    let (mut served, mut classes, mut dead) = (BTreeSet::new(), BTreeSet::new(), BTreeMap::new());
    for (id, allocation) in group.allocations() {
        let is_current =
            allocation.job_version.is_some() && allocation.job_version == job.version();
        if is_present(allocation) {
            served.insert(&allocation.node);
            // Placed under an older version, it says nothing of where this one may run.
            classes
                .extend(cluster.node(&allocation.node).filter(|_| is_current).and_then(class_of));
        } else if is_current
            && matches!(allocation.state, AllocationState::Failed { wanted: true, .. })
        {
            dead.insert(&allocation.node, (id, allocation));
        }
    }
    // A rollout places the job a few nodes at a time.
    let can_compare =
        !spec.is_particular && !job.latest_deployment().is_some_and(|it| it.state.is_active());

    let nodes = cluster.nodes().values().map(|node| &node.report);
    let bare: Vec<&NodeReport> =
        nodes.filter(|node| node.takes_work() && !served.contains(&node.id)).collect();
    let mut gaps = Vec::new();
    for &node in &bare {
        let dead = dead.get(&node.id).copied();
        let is_peer = can_compare
            && !node.has_sick_driver
            && class_of(node).is_some_and(|class| classes.contains(class));
        if (dead.is_some() || is_peer) && judge.is_on(Rule::JobDegraded, "system_missing", &node.id)
        {
            let since =
                judge.held_since(format!("missing {} {}", spec.name, node.id), || match dead {
                    Some((_, allocation)) => allocation.state.ended_at(),
                    None => node.detail.as_ref()?.status_updated_at.max(job.spec()?.submitted_at),
                });
            gaps.push(Gap { node: Some(node), dead, since });
        }
    }
    if let Some(unplaced) = group.unplaced.as_ref().filter(|_| gaps.is_empty()) {
        let nodes = |causes: &[(String, u32)]| {
            causes.iter().map(|(_, nodes)| *nodes as usize).sum::<usize>()
        };
        let (exhausted, ruled_out) =
            (nodes(&unplaced.failure.exhausted), nodes(&unplaced.failure.constraints));
        // With fewer bare nodes left than it spoke of, the full ones may be those that have gone.
        let still_bare: Vec<_> =
            bare.iter().filter(|node| node.create_index < unplaced.index).collect();
        if still_bare.len() >= exhausted + ruled_out {
            // The scheduler names no nodes, but with no others to choose from it need not.
            let full =
                (0..exhausted).map(|nth| (still_bare.len() == exhausted).then(|| *still_bare[nth]));
            let is_on = |node: &Option<&NodeReport>| {
                node.is_none_or(|node| judge.is_on(Rule::JobDegraded, "system_missing", &node.id))
            };
            gaps.extend(full.filter(is_on).map(|node| Gap {
                node,
                dead: None,
                since: unplaced.since,
            }));
        }
    }
    gaps
}

fn explain(
    judge: &Judge<'_>,
    key: &JobKey,
    spec: &GroupSpec,
    group: &Group,
    gaps: &[Gap<'_>],
    since: Time,
) -> Draft {
    let nodes = || gaps.iter().filter_map(|gap| gap.node);
    let dead = gaps.iter().find_map(|gap| gap.dead);
    let exhausted =
        group.unplaced.as_ref().filter(|unplaced| !unplaced.failure.exhausted.is_empty());
    let why = match (dead, exhausted) {
        (Some(_), _) => "it failed there, and Nomad does not reschedule system jobs".into(),
        (None, Some(unplaced)) => wording::placement_failure(&unplaced.failure),
        (None, None) => "it runs on identical nodes".into(),
    };
    let names = nodes()
        .next()
        .map(|_| format!(" ({})", listed(nodes().map(|node| &node.name), NODES_SHOWN)));
    let evidence = gaps.iter().take(NODES_SHOWN).filter_map(|gap| match gap.dead {
        Some((id, allocation)) => {
            Some(format!("allocation {}", wording::allocation(judge, id, allocation)))
        }
        None => Some(format!(
            "node {} is ready and eligible, and has had none since {}",
            gap.node?.name, gap.since
        )),
    });
    let look = dead.map(|(id, _)| command("alloc status", key, &[id]));
    let look = look.or(nodes().next().map(|node| node_command("status", &node.id)));
    let remedy = match dead {
        Some(_) => Some(command("job eval", key, &[&key.id])),
        None => exhausted.map(|unplaced| command("eval status", key, &[&unplaced.evaluation])),
    };
    let mut links = Links::default();
    links.share(Tag::group(key, &spec.name));
    Draft {
        reason: "system_missing",
        group: Some(spec.name.clone()),
        node: only_node(nodes().map(|node| &node.id)),
        summary: format!(
            "{}: missing from {}{} for {}; {why}",
            wording::group(key, &spec.name),
            counted(gaps.len(), "node"),
            names.unwrap_or_default(),
            judge.since(since),
        ),
        started_at: since,
        evidence: [format!("missing since {since}")].into_iter().chain(evidence).collect(),
        next_steps: [command("job status", key, &[&key.id])]
            .into_iter()
            .chain(look)
            .chain(remedy)
            .collect(),
        path: job_page(key, "clients"),
        links,
        ..Draft::default()
    }
}
