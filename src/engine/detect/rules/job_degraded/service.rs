//! A service that runs fewer allocations than it asks for. Job summaries drift, so this counts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{
    DOWN, JOB_DEGRADED, JOB_DOWN, Reason, SHORT, is_between_crashes, is_coming_up, is_starting,
    is_still_due, reported, wait_for_recovery, waits_while_mending,
};
use crate::engine::detect::advice::{job_page, look, mend};
use crate::engine::detect::links::{Links, Tag};
use crate::engine::detect::tuning::Threshold;
use crate::engine::detect::{Draft, Judge, capacity_tags, interruption, ways_out, wording};
use crate::engine::state::{
    Allocation, AllocationPhase, AllocationState, Deployment, DeploymentState, Group, Job,
};
use crate::model::{Evidence, GroupSpec, Id, JobKey, Severity, Since, Step, Time, sentence};

const ALLOCATIONS_SHOWN: usize = 3;
/// Nomad writes a failure, and then whether it will try again.
const PLANNING: Duration = Duration::from_secs(10);

pub(super) fn judge(judge: &mut Judge<'_>, key: &JobKey, job: &Job) {
    let never_placed = Group::default();
    for spec in job.spec().iter().flat_map(|spec| &spec.groups) {
        let group = job.groups.get(&spec.name).unwrap_or(&never_placed);
        let is_between_crashes = is_between_crashes(judge, &spec.name, group);
        let shortage =
            Shortage { key, job, spec, group, running: group.present(), is_between_crashes };
        if shortage.running >= spec.count {
            wait_for_recovery(judge, job, &spec.name, group);
        } else if let Some(draft) = shortage.judge(judge) {
            // What is said of the last failure changes then.
            let failed_at = shortage.casualties().filter_map(|(_, it)| it.state.ended_at()).max();
            failed_at.inspect(|at| _ = judge.is_past(*at + PLANNING));
            judge.fire(&[&spec.name], draft);
        }
    }
}

struct Shortage<'a> {
    key: &'a JobKey,
    job: &'a Job,
    spec: &'a GroupSpec,
    group: &'a Group,
    running: u32,
    is_between_crashes: bool,
}

impl Shortage<'_> {
    fn judge(&self, judge: &mut Judge<'_>) -> Option<Draft> {
        let Self { spec, group, running, .. } = *self;
        let open = reported(judge, &spec.name);
        let starting = group.unsettled().filter(|(_, it)| is_starting(judge, it)).count() as u32;
        if (open.is_none() && running + starting >= spec.count) || self.is_held_by_design() {
            return None;
        }
        let unplaced_since = group.unplaced.as_ref().map(|unplaced| unplaced.since);
        let down_by = judge.down_by(&spec.name, group);
        let estimate = || unplaced_since.or_else(|| self.last_change().max(down_by));
        let short_since = judge.held_since(format!("{SHORT}{}", spec.name), estimate);
        let was_down = open == Some(Reason::NoneRunning);
        let is_down = running == 0 && (starting == 0 || was_down);
        let down_since = (is_down && judge.allows(Reason::NoneRunning)).then(|| {
            let estimate = || unplaced_since.max(self.last_change()).max(down_by);
            judge.held_since(format!("{DOWN}{}", spec.name), estimate)
        });

        let coming = group.unsettled().filter(|(_, it)| is_coming_up(it)).count() as u32;
        let is_all_coming = running + coming >= spec.count;
        let is_mending =
            if was_down { running > 0 || is_all_coming } else { running > 0 && is_all_coming };
        if is_mending
            && waits_while_mending(judge, &spec.name, running > 0, self.is_between_crashes)
        {
            return None;
        }

        let is_still_due = is_still_due(judge, &spec.name);
        let mut has_lasted = |since: Time, threshold: Threshold<_>| {
            let patience = judge.thresholds.get(threshold);
            judge.is_due(since + patience, || {
                let (group, count) = (&spec.name, spec.count);
                let threshold = threshold.describe(patience);
                format!("group {group} runs {running} of {count} allocations, since {since}; {threshold}")
            })
        };
        let down_since = down_since.filter(|&since| has_lasted(since, JOB_DOWN));
        if let Some(since) = down_since {
            let severity = Some(Severity::Critical);
            return Some(Draft {
                reason: Reason::NoneRunning.into(),
                severity,
                ..self.explain(judge, since, true)
            });
        }
        (is_still_due || has_lasted(short_since, JOB_DEGRADED)).then(|| Draft {
            reason: Reason::BelowCount.into(),
            ..self.explain(judge, short_since, false)
        })
    }

    /// Nomad places a raised count only once canaries are promoted or a pause ends.
    fn is_held_by_design(&self) -> bool {
        let is_held = self.job.latest_deployment().is_some_and(|deployment| {
            let awaits_promotion =
                deployment.group(&self.spec.name).is_some_and(|group| group.awaits_promotion());
            deployment.state == DeploymentState::Paused
                || (deployment.state.is_active() && awaits_promotion)
        });
        is_held
            && self.running > 0
            && self.group.unplaced.is_none()
            && self.casualties().next().is_none()
    }

    /// Allocations that should be running.
    fn casualties(&self) -> impl Iterator<Item = (&Id, &Allocation)> {
        self.group.allocations().filter(|(_, allocation)| {
            matches!(
                allocation.state,
                AllocationState::Failed { wanted: true, .. } | AllocationState::Pending { .. }
            ) || (allocation.state.phase() == AllocationPhase::Disconnected
                && !allocation.may_serve_unheard())
        })
    }

    /// The one that says most. Those that failed earlier may have been replaced with no link.
    fn worst_casualty(&self) -> Option<(&Id, &Allocation)> {
        let lacks_any = self.job.lacks_allocations(&self.spec.name);
        self.casualties().filter(|(_, it)| lacks_any || it.state.ended_at().is_none()).max_by_key(
            |(_, it)| {
                (it.state.ended_at(), it.trouble().is_some_and(|trouble| !trouble.is_routine()))
            },
        )
    }

    /// The failed allocation that this one has replaced, while it has nothing to tell itself.
    fn predecessor(&self, allocation: &Allocation) -> Option<(&Id, &Allocation)> {
        (allocation.rescheduled && is_coming_up(allocation)).then_some(())?;
        let failed = self.group.allocations().filter(|(_, it)| {
            it.slot == allocation.slot && it.state.phase() == AllocationPhase::Failed
        });
        failed.max_by_key(|(_, it)| it.create_index)
    }

    /// Whatever is so now has been so since then.
    fn last_change(&self) -> Option<Time> {
        let (mut went_down, mut retried) = (BTreeMap::new(), BTreeMap::new());
        let mut all = Vec::from_iter(self.group.allocations().map(|(_, it)| it));
        all.sort_unstable_by_key(|it| Reverse(it.create_index));
        let mut slots = BTreeSet::new();
        for it in all {
            // One that a new version replaced is kept for good, and has no part in a later outage.
            let is_latest = slots.insert(it.slot);
            if !is_latest && matches!(it.state, AllocationState::Failed { wanted: true, .. }) {
                continue;
            }
            if it.prolongs_outage() {
                let first = retried.entry(it.slot).or_insert(it.created_at);
                *first = it.created_at.min(*first);
            } else if let Some(at) = it.down_since() {
                let last = went_down.entry(it.slot).or_insert(at);
                *last = at.max(*last);
            }
        }
        // A slot's first retry stands in for a failure that Nomad has collected.
        retried.extend(went_down);
        retried.into_values().chain(self.job.spec()?.submitted_at).max()
    }

    fn explain(&self, judge: &Judge<'_>, since: Time, is_down: bool) -> Draft {
        let Self { key, job, spec, .. } = *self;
        let (why, way_out) = self.why(judge);
        // Neither a first start nor a node's word counts toward a threshold, but nothing served then.
        let is_late = self.group.count(AllocationPhase::Pending) > 0 || since == self.group.down_by;
        let since = is_late.then(|| self.last_change()).flatten().map_or(since, |at| at.min(since));
        let running =
            if self.running == 0 { "none".into() } else { format!("only {}", self.running) };
        // `since` is when it fell short, which can be long before the last one went.
        let span = if self.running == 0 && !is_down { ", and below its count for" } else { " for" };
        let state = if is_down { "nothing has run" } else { "short of its count" };
        let casualties = self.casualties().take(ALLOCATIONS_SHOWN);
        let evidence = casualties.map(|(id, allocation)| wording::evidence(judge, id, allocation));
        let worst = self.worst_casualty().map(|it| self.predecessor(it.1).unwrap_or(it));
        let mut steps = vec![look("job status", key, &[&key.id])];
        steps
            .extend(worst.into_iter().flat_map(|it| ways_out::inspect(judge, key, &spec.name, it)));
        steps.extend(way_out);
        let mut links =
            Links { seeks: capacity_tags(key, job, &spec.name, since), ..Links::default() };
        links.share(Tag::group(key, &spec.name));
        Draft {
            group: Some(spec.name.clone()),
            task: worst.and_then(|(_, it)| Some(it.trouble()?.task().clone())),
            summary: sentence![
                wording::group(key, &spec.name),
                format!(": {running} of {} allocations running{span} ", spec.count),
                Since(since),
                format!("; {why}")
            ],
            started_at: since,
            evidence: [Evidence::note(format!("{state} since {since}"))]
                .into_iter()
                .chain(evidence)
                .collect(),
            steps,
            path: job_page(key, "allocations"),
            links,
            ..Draft::default()
        }
    }

    fn why(&self, judge: &Judge<'_>) -> (String, Vec<Step>) {
        let Self { key, job, spec, .. } = *self;
        // Nomad goes on waiting for room by itself. Only a release that never had any is at fault.
        if let Some(unplaced) = job.placement_failure(&spec.name) {
            let why = wording::placement_failure(&unplaced.failure);
            let mut steps = vec![look("eval status", key, &[&unplaced.evaluation])];
            let progress = job.latest_deployment().and_then(|it| it.group(&spec.name));
            steps.extend(
                progress.filter(|it| it.placed == 0).and_then(|_| ways_out::revert(key, job)),
            );
            return (format!("the scheduler cannot place it: {why}"), steps);
        }
        let worst = self.worst_casualty();
        if let Some((id, allocation)) = worst.filter(|(_, it)| it.state.ended_at().is_none()) {
            let mut why = wording::allocation(judge, id, allocation);
            if let Some(trouble) = self.predecessor(allocation).and_then(|(_, it)| it.trouble()) {
                why += &format!("; in the one before it, {}", wording::trouble(&trouble));
            }
            return (why, ways_out::unblock_pending(judge, key, job, &spec.name));
        }
        if let Some(waiting) = ways_out::await_scheduler(judge, key) {
            return waiting;
        }
        let dead = worst.map(|(_, allocation)| allocation);
        let force = || {
            let effect = "makes Nomad replace the failed allocations now; fix the task first";
            vec![mend("job eval -force-reschedule", key, &[&key.id], effect)]
        };
        // A deployment holds back all but the rescheduling of an earlier version's allocations.
        let holds_back =
            |it: &&Deployment| dead.is_none_or(|dead| dead.job_version == Some(it.job_version));
        let active = job.latest_deployment().filter(|it| it.state.is_active());
        if job.failed_deployment().filter(holds_back).is_some() {
            let why = "its deployment failed, and Nomad places nothing more for that version";
            (why.into(), ways_out::redeploy(judge, key, job, &spec.name))
        } else if dead.is_some_and(|it| it.has_follow_up) {
            ("Nomad is waiting out the reschedule delay".into(), force())
        } else if let Some(deployment) = active.filter(holds_back) {
            self.held_back(judge, deployment)
        } else if dead.is_none() {
            let effect = "makes the scheduler try again, and say why if it cannot place it";
            ("Nomad gives no reason".into(), vec![mend("job eval", key, &[&key.id], effect)])
        } else if spec.never_reschedules {
            (
                "its reschedule block allows no attempts, so only a changed job replaces it".into(),
                Vec::new(),
            )
        } else if dead
            .and_then(|it| it.state.ended_at())
            .is_some_and(|at| judge.now < at + PLANNING)
        {
            ("Nomad has yet to say whether it will reschedule it".into(), force())
        } else {
            ("rescheduling has given up".into(), force())
        }
    }

    fn held_back(&self, judge: &Judge<'_>, deployment: &Deployment) -> (String, Vec<Step>) {
        let Self { key, job, spec, .. } = *self;
        let mut why = "its unfinished deployment is blocking new allocations".to_owned();
        let progress = deployment.group(&spec.name);
        if let Some(it) =
            progress.and_then(|it| interruption::unreplaced(judge, job, deployment, it))
        {
            why += &format!(": {}", it.describe(judge));
        }
        let mut steps = vec![look("deployment status", key, &[&deployment.id])];
        steps.extend(match deployment.state {
            DeploymentState::Paused => ways_out::resume(key, job, deployment),
            _ => ways_out::end_deployment(judge, key, job, deployment, &spec.name),
        });
        (why, steps)
    }
}
