//! `job_degraded` for system jobs: a node that should run one does not, or it runs nowhere.
//!
//! Constraints are not evaluated here. A node counts only on the scheduler's own word: it placed
//! the job there, or on a node of the same computed class, or said that resources ran out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{
    ALLOCATION_PENDING, DOWN, JOB_DEGRADED, JOB_DOWN, Reason, is_between_crashes, is_coming_up,
    is_starting, is_still_due, reported, wait_for_recovery, waits_while_mending,
};
use crate::engine::detect::advice::{job_page, look, look_at_node, mend};
use crate::engine::detect::links::{Links, Tag};
use crate::engine::detect::{Draft, Judge, capacity_tags, only_node, ways_out, wording};
use crate::engine::state::{Allocation, AllocationState, CLOCK_SKEW, Group, Job};
use crate::model::text::{counted, listed};
use crate::model::{
    Drainer, Evidence, GroupSpec, Id, JobKey, JobSpec, NodeReport, Severity, Since, Step, Time,
    sentence,
};

const NODES_SHOWN: usize = 5;
const VERDICT: Duration = Duration::from_secs(30);

struct Gap<'a> {
    /// Unknown where only the scheduler's count tells of the gap.
    node: Option<&'a NodeReport>,
    /// One that has failed there, or does not run.
    casualty: Option<(&'a Id, &'a Allocation)>,
    was_stopped: bool,
    since: Time,
}

impl Gap<'_> {
    /// The time of a first start does not count toward a threshold, but nothing served in it.
    fn began_at(&self) -> Time {
        let down_since = self.casualty.and_then(|(_, it)| it.down_since());
        down_since.map_or(self.since, |at| at.min(self.since))
    }
}

struct Coverage<'a> {
    key: &'a JobKey,
    job: &'a Job,
    spec: &'a GroupSpec,
    group: &'a Group,
    /// The reason of the group's open finding.
    reported: Option<Reason>,
}

pub(super) fn judge<'a>(judge: &mut Judge<'a>, key: &JobKey, job: &'a Job) {
    let never_placed = Group::default();
    // A group may be meant for nodes that this cluster does not have, but hardly a whole job.
    let has_no_node = job.groups.values().all(|group| group.not_ended() == 0);
    for spec in job.spec().iter().flat_map(|spec| &spec.groups).filter(|spec| spec.count > 0) {
        let group = job.groups.get(&spec.name).unwrap_or(&never_placed);
        let reported = reported(judge, &spec.name);
        match (Coverage { key, job, spec, group, reported }).judge(judge, has_no_node) {
            Some(draft) => judge.fire(&[&spec.name], draft),
            None if judge.keeps(&[&spec.name]) => {}
            None => wait_for_recovery(judge, job, &spec.name, group),
        }
    }
}

impl<'a> Coverage<'a> {
    fn judge<'j: 'a>(&self, judge: &mut Judge<'j>, has_no_node: bool) -> Option<Draft> {
        let name = &self.spec.name;
        let (gaps, is_served) = self.find_gaps(judge);
        let is_between_crashes = is_between_crashes(judge, name, self.group);
        let was_down = self.reported == Some(Reason::NoneRunning);
        let has_no_node = has_no_node && !self.was_scaled_in(judge);
        let is_down = !is_served && (has_no_node || was_down || !gaps.is_empty());
        let down_since = (is_down && judge.allows(Reason::NoneRunning)).then(|| {
            let down_by = judge.down_by(name, self.group);
            let estimate =
                || gaps.iter().map(|it| it.since).max().or(self.last_change().max(down_by));
            judge.held_since(format!("{DOWN}{name}"), estimate)
        });
        let is_all_coming = gaps.iter().all(|it| it.casualty.is_some_and(|it| is_coming_up(it.1)));
        let is_mending =
            if was_down { is_served || is_all_coming } else { is_served && is_all_coming };
        if is_mending
            && !gaps.is_empty()
            && waits_while_mending(judge, name, is_served, is_between_crashes)
        {
            return None;
        }
        let job_down = judge.thresholds.get(JOB_DOWN);
        let down_since = down_since.filter(|&since| {
            judge.is_due(since + job_down, || {
                let threshold = JOB_DOWN.describe(job_down);
                format!("group {name} has run nowhere since {since}; {threshold}")
            })
        });
        if let Some(since) = down_since {
            let since = gaps.iter().map(Gap::began_at).fold(since, Time::min);
            let severity = Some(Severity::Critical);
            return Some(Draft {
                reason: Reason::NoneRunning.into(),
                severity,
                ..self.explain(judge, &gaps, since)
            });
        }
        let (due, early): (Vec<_>, Vec<_>) = gaps.into_iter().partition(|gap| {
            let on_node = gap.node.map(|node| judge.thresholds_on(&node.id));
            let patience = on_node.as_ref().unwrap_or(&judge.thresholds).get(JOB_DEGRADED);
            judge.is_due(gap.since + patience, || {
                let node = gap.node.map_or("a node", |node| &node.name);
                let threshold = JOB_DEGRADED.describe(patience);
                format!(
                    "group {name} has been missing from {node} since {}; {threshold}",
                    gap.since
                )
            })
        });
        let gaps = if is_still_due(judge, name) && due.is_empty() { early } else { due };
        Some(self.explain(judge, &gaps, gaps.iter().map(Gap::began_at).min()?))
    }

    /// Whether the Nomad Autoscaler removed the last node that this version ran on. Nomad soon
    /// collects the evidence, so the answer is kept for as long as no node fits.
    fn was_scaled_in(&self, judge: &mut Judge<'_>) -> bool {
        let failure = self.job.placement_failure(&self.spec.name);
        let still_has_none = failure.is_some_and(|it| it.failure.exhausted.is_empty())
            || self.job.spec().is_some_and(|spec| lack_of_nodes(judge, spec).is_some());
        let version = self.job.version();
        let condition = format!("scaled in {} {}", self.spec.name, version.unwrap_or_default());
        let allocations = self.group.allocations().map(|(_, it)| it);
        let last = allocations.max_by_key(|it| it.state.ended_at());
        let is_scaled_in = |last: &Allocation| {
            let node = judge.cluster.node(&last.node).filter(|node| !node.eligible);
            node.and_then(|node| node.last_drain.as_ref()).is_some_and(|drain| {
                drain.by == Drainer::Autoscaler && last.created_at <= drain.started_at + CLOCK_SKEW
            })
        };
        let begins = last.filter(|it| it.job_version == version).is_some_and(is_scaled_in);
        let was = judge.has_held(&condition);
        // The scheduler takes a moment to say whether a node that has joined fits.
        let mut awaits_verdict = || {
            let since = judge.held_since(format!("awaiting verdict {}", self.spec.name), || None);
            failure.is_none() && !judge.is_past(since + VERDICT)
        };
        (begins || still_has_none || (was && awaits_verdict()))
            && judge.has_begun(condition, begins)
    }

    fn last_change(&self) -> Option<Time> {
        let ends = self.group.allocations().filter_map(|(_, it)| it.down_since());
        ends.chain(self.job.spec()?.submitted_at).max()
    }

    /// Also returns whether the group runs anywhere.
    fn find_gaps<'j: 'a>(&self, judge: &mut Judge<'j>) -> (Vec<Gap<'a>>, bool) {
        let (&Self { job, spec, group, .. }, cluster) = (self, judge.cluster);
        let class_of = |node: &'a NodeReport| {
            node.detail.as_ref().map(|it| &*it.computed_class).filter(|it| !it.is_empty())
        };
        let (mut served, mut classes, mut casualties) =
            (BTreeSet::new(), BTreeSet::new(), BTreeMap::new());
        let mut stopped = BTreeSet::new();
        let mut ends = BTreeMap::<_, Option<Time>>::new();
        for (id, allocation) in group.allocations() {
            let is_current =
                allocation.job_version.is_some() && allocation.job_version == job.version();
            match allocation.state {
                AllocationState::Failed { wanted: true, .. } if is_current => {
                    casualties.entry(&allocation.node).or_insert((id, allocation));
                }
                AllocationState::Pending { .. }
                    if self.reported.is_some() || !is_starting(judge, allocation) =>
                {
                    casualties.insert(&allocation.node, (id, allocation));
                }
                AllocationState::Stopping { .. } | AllocationState::Complete { .. }
                    if self.reported.is_some() =>
                {
                    stopped.extend(
                        (is_current && allocation.was_migrated).then_some(&allocation.node),
                    );
                }
                // One that is on its way out stands in for no longer than its successor may take.
                AllocationState::Stopping { since, .. }
                    if judge.is_past(since + judge.thresholds.get(ALLOCATION_PENDING)) => {}
                AllocationState::Disconnected { .. } if !allocation.may_serve_unheard() => {}
                state if state.ended_at().is_none() => {
                    served.insert(&allocation.node);
                    // Placed under an older version, it says nothing of where this one may run.
                    let node = cluster.node(&allocation.node).filter(|_| is_current);
                    classes.extend(node.and_then(class_of));
                }
                state => {
                    let end = ends.entry(&allocation.node).or_default();
                    *end = state.ended_at().max(*end);
                }
            }
        }
        // A rollout places the job a few nodes at a time.
        let can_compare =
            !spec.is_particular && !job.latest_deployment().is_some_and(|it| it.state.is_active());

        let nodes = cluster.nodes().values().map(|node| &node.report);
        let bare: Vec<&NodeReport> =
            nodes.filter(|node| node.takes_work() && !served.contains(&node.id)).collect();
        let (mut gaps, down_by) = (Vec::new(), judge.down_by(&spec.name, group));
        for &node in &bare {
            let casualty = casualties.get(&node.id).copied();
            let is_peer = can_compare
                && !node.has_sick_driver
                && class_of(node).is_some_and(|class| classes.contains(class));
            // Stopping what was parked there mends nothing, and Nomad places no other by itself.
            let was_stopped = self.reported.is_some() && {
                let (version, class) = (job.version().unwrap_or_default(), class_of(node));
                let condition = format!(
                    "stopped {} {} {version} {}",
                    spec.name,
                    node.id,
                    class.unwrap_or_default()
                );
                judge.has_begun(condition, stopped.contains(&node.id))
            };
            if (casualty.is_some() || is_peer || was_stopped)
                && judge.is_on(Reason::SystemMissing, &node.id)
            {
                let registered_at = node.detail.as_ref().and_then(|it| it.status_updated_at);
                let ended_at = ends.get(&node.id).copied().flatten();
                let estimate = || match casualty {
                    Some((_, allocation)) => allocation.down_since().max(down_by),
                    None => registered_at.max(ended_at).max(job.spec()?.submitted_at),
                };
                let since =
                    judge.held_since(format!("missing {} {}", spec.name, node.id), estimate);
                gaps.push(Gap { node: Some(node), casualty, was_stopped, since });
            }
        }
        if gaps.is_empty() {
            gaps = self.full_nodes(judge, &bare);
        }
        (gaps, !served.is_empty())
    }

    /// Those of `bare` on which the scheduler found no room.
    fn full_nodes(&self, judge: &Judge<'_>, bare: &[&'a NodeReport]) -> Vec<Gap<'a>> {
        let Some(unplaced) = self.job.placement_failure(&self.spec.name) else { return Vec::new() };
        let nodes = |causes: &[(String, u32)]| {
            causes.iter().map(|(_, nodes)| *nodes as usize).sum::<usize>()
        };
        let (exhausted, ruled_out) =
            (nodes(&unplaced.failure.exhausted), nodes(&unplaced.failure.constraints));
        // With fewer bare nodes left than it spoke of, the full ones may be those that have gone.
        let still_bare: Vec<_> =
            bare.iter().filter(|node| node.create_index < unplaced.index).collect();
        if still_bare.len() < exhausted + ruled_out {
            return Vec::new();
        }
        // The scheduler names no nodes, but with no others to choose from it need not.
        let full =
            (0..exhausted).map(|nth| (still_bare.len() == exhausted).then(|| *still_bare[nth]));
        let is_on = |node: &Option<&NodeReport>| {
            node.is_none_or(|node| judge.is_on(Reason::SystemMissing, &node.id))
        };
        full.filter(is_on)
            .map(|node| Gap { node, casualty: None, was_stopped: false, since: unplaced.since })
            .collect()
    }

    fn explain(&self, judge: &Judge<'_>, gaps: &[Gap<'_>], since: Time) -> Draft {
        let Self { key, job, spec, .. } = *self;
        let nodes = || gaps.iter().filter_map(|gap| gap.node);
        let casualty = gaps.iter().find_map(|gap| gap.casualty);
        let (why, way_out) = self.why(judge, gaps, casualty);
        let names = nodes().next().map(|_| listed(nodes().map(|node| &node.name), NODES_SHOWN));
        let what = match (gaps.len(), names) {
            (0, _) => "has run on no node".into(),
            (count, None) => format!("missing from {}", counted(count, "node")),
            (count, Some(names)) => format!("missing from {} ({names})", counted(count, "node")),
        };
        let evidence = gaps.iter().take(NODES_SHOWN).filter_map(|gap| match gap.casualty {
            Some((id, allocation)) => Some(wording::evidence(judge, id, allocation)),
            None => Some(Evidence::note(format!(
                "node {} is ready and eligible, and has had none since {}",
                gap.node?.name, gap.since
            ))),
        });
        let mut steps = vec![look("job status", key, &[&key.id])];
        match casualty {
            Some(it) => steps.extend(ways_out::inspect(judge, key, &spec.name, it)),
            None => steps.extend(nodes().next().map(|node| look_at_node(&node.id))),
        }
        steps.extend(way_out);
        let mut links = Links::default();
        if gaps.is_empty() {
            links.seeks = capacity_tags(key, job, &spec.name, since);
        }
        links.share(Tag::group(key, &spec.name));
        Draft {
            reason: Reason::SystemMissing.into(),
            group: Some(spec.name.clone()),
            task: casualty.and_then(|(_, it)| Some(it.trouble()?.task().clone())),
            node: only_node(nodes().map(|node| &node.id)),
            summary: sentence![
                wording::group(key, &spec.name),
                format!(": {what} for "),
                Since(since),
                format!("; {why}")
            ],
            started_at: since,
            evidence: [Evidence::note(format!("missing since {since}"))]
                .into_iter()
                .chain(evidence)
                .collect(),
            steps,
            path: job_page(key, "clients"),
            links,
            ..Draft::default()
        }
    }

    fn why(
        &self,
        judge: &Judge<'_>,
        gaps: &[Gap<'_>],
        casualty: Option<(&Id, &Allocation)>,
    ) -> (String, Vec<Step>) {
        let Self { key, job, spec, .. } = *self;
        let revert = || ways_out::revert(key, job);
        let evaluate = |step: Step| if job.is_hurt_by_evaluation() { revert() } else { Some(step) };
        let ask = || {
            let effect = "makes the scheduler try again, and say why if it cannot place it";
            Vec::from_iter(evaluate(mend("job eval", key, &[&key.id], effect)))
        };
        let unplaced = job.placement_failure(&spec.name);
        let unplaced = unplaced.filter(|it| gaps.is_empty() || !it.failure.exhausted.is_empty());
        match (casualty, unplaced) {
            (Some((id, allocation)), _) if allocation.state.is_live() => (
                wording::allocation(judge, id, allocation),
                ways_out::unblock_pending(judge, key, job, &spec.name),
            ),
            (Some(_), _) => {
                let back = job.failed_deployment().and_then(|_| revert());
                let steps = Vec::from_iter(back.or_else(|| evaluate(ways_out::place_again(key))));
                ("it failed there, and Nomad does not reschedule system jobs".into(), steps)
            }
            (None, Some(unplaced)) => {
                let why = wording::placement_failure(&unplaced.failure);
                let mut steps = vec![look("eval status", key, &[&unplaced.evaluation])];
                steps.extend(revert().filter(|_| gaps.is_empty()));
                (format!("the scheduler cannot place it: {why}"), steps)
            }
            (None, None) if let Some(it) = ways_out::await_scheduler(judge, key) => it,
            (None, None) if gaps.iter().any(|gap| gap.was_stopped) => {
                ("its allocation was stopped, and Nomad has placed no other".into(), ask())
            }
            (None, None) if !gaps.is_empty() => {
                ("Nomad gives no reason, and it runs on identical nodes".into(), ask())
            }
            (None, None) => match job.spec().and_then(|spec| lack_of_nodes(judge, spec)) {
                Some(why) => (why, vec![Step::look("nomad node status")]),
                None => ("the scheduler's reason is not on record".into(), ask()),
            },
        }
    }
}

/// With no node to try, the scheduler records no failure for a system job.
fn lack_of_nodes(judge: &Judge<'_>, spec: &JobSpec) -> Option<String> {
    let (JobSpec { pool, datacenters, .. }, has_one) =
        (spec, judge.cluster.nodes_for(spec).next().is_some());
    let datacenters = listed(datacenters, NODES_SHOWN);
    (!has_one).then(|| {
        format!("no node in pool {pool} and datacenters {datacenters} is ready and eligible")
    })
}
