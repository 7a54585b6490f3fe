//! A service that runs fewer allocations than it asks for. Job summaries drift, so this counts.

use super::advice::{command, job_page};
use super::{Conditions, Draft, Judge, capacity_tags, wording};
use crate::engine::cluster::{
    Allocation, AllocationPhase, AllocationState, DeploymentState, Group, Job,
};
use crate::engine::findings::{Links, Tag};
use crate::engine::tuning::Thresholds;
use crate::model::{GroupSpec, Id, JobKey, Rule, Severity, Time};

const ALLOCATIONS_SHOWN: usize = 3;
/// Followed by a group's name, it names a condition in the ledger.
const SHORT: &str = "short ";
const GIVEN_UP: &str = "rescheduling has given up";

pub fn judge(judge: &mut Judge<'_>, key: &JobKey, job: &Job) {
    let never_placed = Group::default();
    for spec in job.spec().iter().flat_map(|spec| &spec.groups) {
        let group = job.groups.get(&spec.name).unwrap_or(&never_placed);
        // A disconnected allocation may well be serving, and its node has a finding of its own.
        let running =
            group.count(AllocationPhase::Running) + group.count(AllocationPhase::Disconnected);
        if running >= spec.count {
            continue;
        }
        let starting =
            group.unsettled().filter(|(_, allocation)| is_starting(judge, allocation)).count()
                as u32;
        let shortage = Shortage { key, job, spec, group, running };
        if running + starting >= spec.count || shortage.is_held_by_design() {
            continue;
        }
        let unplaced_since = group.unplaced.as_ref().map(|unplaced| unplaced.since);
        let estimate = || unplaced_since.or_else(|| shortage.last_change());
        let short_since = judge.held_since(format!("{SHORT}{}", spec.name), estimate);
        let down_since = (running + starting == 0
            && judge.allows(Rule::JobDegraded, "none_running"))
        .then(|| {
            judge.held_since(format!("down {}", spec.name), || {
                unplaced_since.max(shortage.last_change())
            })
        });

        let Thresholds { job_down, job_degraded, .. } = judge.thresholds;
        let mut has_lasted = |since: Time, name, threshold| {
            judge.is_due(Rule::JobDegraded, since + threshold, || {
let (group, count, threshold) = (&spec.name, spec.count, wording::threshold(name, threshold));
format!("group {group} runs {running} of {count} allocations, since {since}; {threshold}")
})
        };
        let draft = if let Some(since) =
            down_since.filter(|&since| has_lasted(since, "job_down", job_down))
        {
            Draft {
                reason: "none_running",
                severity: Some(Severity::Critical),
                ..shortage.explain(judge, since)
            }
        } else if has_lasted(short_since, "job_degraded", job_degraded) {
            Draft { reason: "below_count", ..shortage.explain(judge, short_since) }
        } else {
            continue;
        };
        judge.fire(Rule::JobDegraded, &[&spec.name], draft);
    }
}

/// The groups that were short `before` and are not `now`, each with when that began.
pub fn ended_shortages<'a>(
    before: &'a Conditions,
    now: &'a Conditions,
) -> impl Iterator<Item = (&'a str, Time)> {
    let ended = before.iter().filter(|(condition, _)| !now.contains_key(*condition));
    ended.filter_map(|(condition, since)| Some((condition.strip_prefix(SHORT)?, *since)))
}

/// On its way up as planned, as while an image is pulled. That is no shortage until it is stuck.
fn is_starting(judge: &mut Judge<'_>, allocation: &Allocation) -> bool {
    let AllocationState::Pending { since } = allocation.state else { return false };
    let is_planned =
        !allocation.rescheduled && !allocation.has_restarted() && allocation.trouble.is_none();
    is_planned && !judge.is_past(since + judge.thresholds.allocation_pending)
}

struct Shortage<'a> {
    key: &'a JobKey,
    job: &'a Job,
    spec: &'a GroupSpec,
    group: &'a Group,
    running: u32,
}

impl Shortage<'_> {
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
            )
        })
    }

    /// Whatever is so now has been so since then.
    fn last_change(&self) -> Option<Time> {
        let allocations =
            self.group.allocations().filter_map(|(_, allocation)| allocation.state.down_since());
        allocations.chain(self.job.spec()?.submitted_at).max()
    }

    fn explain(&self, judge: &Judge<'_>, since: Time) -> Draft {
        let (why, remedy) = self.why(judge);
        let running =
            if self.running == 0 { "none".into() } else { format!("only {}", self.running) };
        let casualties = self.casualties().take(ALLOCATIONS_SHOWN);
        let evidence = casualties.map(|(id, allocation)| {
            format!("allocation {}", wording::allocation(judge, id, allocation))
        });
        // Whether the job allows rescheduling is not known here, only that none has happened.
        let is_untried = |(_, it): (_, &Allocation)| !it.state.is_live() && !it.rescheduled;
        let caveat = (why == GIVEN_UP && self.casualties().any(is_untried)).then(|| {
            "if its reschedule block allows no attempts, forcing one does nothing: only a changed job replaces it".into()
        });
        let look = self.casualties().next().map(|(id, _)| command("alloc status", self.key, &[id]));
        let mut links = Links {
            seeks: capacity_tags(self.key, self.job, &self.spec.name, since),
            ..Links::default()
        };
        links.share(Tag::group(self.key, &self.spec.name));
        Draft {
            group: Some(self.spec.name.clone()),
            summary: format!(
                "{}: {running} of {} allocations running for {}; {why}",
                wording::group(self.key, &self.spec.name),
                self.spec.count,
                judge.since(since),
            ),
            started_at: since,
            evidence: [format!("short of its count since {since}")]
                .into_iter()
                .chain(evidence)
                .chain(caveat)
                .collect(),
            next_steps: [command("job status", self.key, &[&self.key.id])]
                .into_iter()
                .chain(look)
                .chain(remedy)
                .collect(),
            path: job_page(self.key, "allocations"),
            links,
            ..Draft::default()
        }
    }

    fn why(&self, judge: &Judge<'_>) -> (String, Option<String>) {
        let Self { key, job, spec, group, .. } = self;
        if let Some(unplaced) = &group.unplaced {
            let why = format!(
                "the scheduler finds no place: {}",
                wording::placement_failure(&unplaced.failure)
            );
            return (why, Some(command("eval status", key, &[&unplaced.evaluation])));
        }
        let Some((id, allocation)) =
            self.casualties().max_by_key(|(_, allocation)| allocation.state.ended_at())
        else {
            return ("Nomad gives no reason".into(), Some(command("job eval", key, &[&key.id])));
        };
        if allocation.state.is_live() {
            return (format!("allocation {}", wording::allocation(judge, id, allocation)), None);
        }
        let its_deployment =
            job.latest_deployment().filter(|it| Some(it.job_version) == allocation.job_version);
        let force = Some(command("job eval -force-reschedule", key, &[&key.id]));
        match its_deployment.map(|deployment| (deployment, deployment.state)) {
            Some((_, DeploymentState::Failed { .. })) => (
                "its deployment failed, and Nomad replaces none of that deployment's allocations"
                    .into(),
                Some(command("job scale", key, &[&key.id, &spec.name, &spec.count])),
            ),
            _ if allocation.has_follow_up => {
                ("Nomad is waiting out the reschedule delay".into(), force)
            }
            Some((deployment, state)) if state.is_active() => (
                "its unfinished deployment holds replacements back".into(),
                Some(command("deployment status", key, &[&deployment.id])),
            ),
            _ => (GIVEN_UP.into(), force),
        }
    }
}
