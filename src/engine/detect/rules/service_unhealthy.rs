//! A service that runs, and fails its health checks.

use std::time::Duration;

use super::job_degraded::{self, JOB_DEGRADED};
use crate::engine::detect::advice::{job_page, look};
use crate::engine::detect::links::{Links, Tag};
use crate::engine::detect::tuning::Threshold;
use crate::engine::detect::{
    Definition, Draft, Judge, Judgement, only_node, reasons, ways_out, wording,
};
use crate::engine::state::{Allocation, Failing, Group, Health, Job, REGISTRATION};
use crate::model::{
    ChecksSpec, Elapsed, Evidence, Id, JobKey, Name, Resolution, Severity, Since, Source, Time,
    sentence,
};

pub const DEFINITION: Definition = Definition {
    reasons: REASONS,
    durations: &[CHECK_FAILING],
    counts: &[],
    judgement: Judgement::Allocations(judge),
};
const CHECK_FAILING: Threshold<Duration> = Threshold::minutes("check_failing", 1);

reasons!(SomeFailing, AllFailing);

const ALLOCATIONS_SHOWN: usize = 3;
/// Checks must pass for this long before they are believed.
const RECOVERY: Duration = Duration::from_secs(10);
const ASKING_SIBLINGS: Duration = Duration::from_secs(30);

struct Checked<'a> {
    key: &'a JobKey,
    job: &'a Job,
    name: &'a Name,
    spec: &'a ChecksSpec,
    group: &'a Group,
    /// The oldest failure first.
    failing: Vec<(&'a Id, &'a Allocation, &'a Failing)>,
    /// How long a start may take.
    allowance: Duration,
    passing: usize,
    unknown: usize,
}

fn judge<'a>(judge: &mut Judge<'a>, key: &JobKey, job: &'a Job) {
    for open in judge.open() {
        let group = open.group.as_deref().unwrap_or_default();
        match job
            .spec()
            .map(|spec| spec.group(group).filter(|it| it.count > 0 && !job.is_stopped()))
        {
            Some(None) => judge.ends_as(&[group], Resolution::Gone),
            _ => judge.ends_as(&[group], Resolution::Unwatched),
        }
    }
    for (name, spec, group) in job.checked_groups() {
        let is_read = |is_used: bool, source| is_used && !judge.cluster.is_off(source);
        if !is_read(spec.in_nomad, Source::NomadChecks) && !is_read(spec.in_consul, Source::Consul)
        {
            continue;
        }
        let mut checked = Checked {
            key,
            job,
            name,
            spec,
            group,
            failing: Vec::new(),
            allowance: Duration::ZERO,
            passing: 0,
            unknown: 0,
        };
        for (id, allocation) in group.running() {
            match judge.cluster.health(spec, allocation, judge.now) {
                Health::Failing(failing) => checked.failing.push((id, allocation, failing)),
                Health::Passing => checked.passing += 1,
                Health::Unknown => checked.unknown += 1,
            }
            if spec.in_consul {
                judge.is_past(allocation.started_at() + REGISTRATION);
            }
        }
        checked.failing.sort_by_key(|(.., it)| it.since);
        if !checked.failing.is_empty() {
            checked.allowance = usual_start(job, group, spec);
        }
        checked.judge(judge);
    }
}

impl Checked<'_> {
    fn judge(&self, judge: &mut Judge<'_>) {
        let name = &**self.name;
        let open = judge.open_within(&[name]);
        let was = open.and_then(|it| it.reason.parse::<Reason>().ok());
        // It lasts across restarts and reschedules, and while nothing is known.
        let condition = format!("none passes {name}");
        let is_all_failing = !self.failing.is_empty() && self.passing + self.unknown == 0;
        let down_since = match self.passing {
            0 if is_all_failing => {
                let since = judge.held_since(condition.clone(), || None);
                let since = self.failed_together_at(judge.now).map_or(since, |at| at.min(since));
                judge.verdicts.conditions.insert(condition, since);
                Some(since)
            }
            0 => {
                judge.keep_held(condition);
                None
            }
            _ => None,
        };
        let is_down = |judge: &mut Judge<'_>, since: &Time| {
            judge.allows(Reason::AllFailing)
                && (was == Some(Reason::AllFailing) || self.is_down_for_long(judge, *since))
        };
        if let Some(since) = down_since.filter(|since| is_down(judge, since)) {
            let draft = self.explain(judge, Reason::AllFailing, since);
            return judge.fire(&[name], draft);
        }
        if let Some(open) = open {
            // Its absence is now the news.
            let has_none = judge.verdicts.firing.iter().any(|it| {
                job_degraded::is_down(&it.finding) && it.finding.group.as_ref() == Some(self.name)
            });
            if has_none {
                return judge.ends_as(&[name], Resolution::Gone);
            }
            let is_better = match was {
                Some(Reason::AllFailing) => self.passing > 0,
                _ => self.failing.is_empty() && self.passing > 0 && !self.has_doubt(judge),
            };
            let is_proven = is_better && {
                let since = judge.held_since(format!("passes again {name}"), || None);
                judge.is_past(since + RECOVERY)
            };
            if !is_proven && (was == Some(Reason::AllFailing) || self.failing.is_empty()) {
                return judge.verdicts.kept.push(open.id.clone());
            }
            judge.ends_as(&[name], Resolution::Recovered);
        }
        if let Some(since) = self.some_failing_since(judge, open.is_some()) {
            let draft = self.explain(judge, Reason::SomeFailing, since);
            judge.fire(&[name], draft);
        }
    }

    /// Siblings are asked one after another. If the last has only just answered, those that were not
    /// seen to pass since the first failed are taken to have failed with it.
    fn failed_together_at(&self, now: Time) -> Option<Time> {
        self.failing.last().filter(|(.., last)| self.spec.in_nomad && last.since == now)?;
        let passed_at = self.group.allocations().filter_map(|(_, it)| it.last_passed_at()).max();
        let mut times = self.failing.iter().map(|(.., it)| it.since);
        times.find(|at| Some(*at) >= passed_at && *at + ASKING_SIBLINGS >= now)
    }

    /// Whether one of those that are unknown may be what failed.
    fn has_doubt(&self, judge: &Judge<'_>) -> bool {
        let named = judge.open_within(&[self.name]).map_or(&[][..], |it| &it.allocations);
        self.group.running().any(|(id, it)| {
            matches!(judge.cluster.health(self.spec, it, judge.now), Health::Unknown)
                && (it.failing_check().is_some() || named.contains(id))
        })
    }

    /// Until when it may take to turn healthy, if it has not passed since it started.
    fn starting_until(&self, allocation: &Allocation) -> Option<Time> {
        (!allocation.has_passed_since_start()).then(|| allocation.started_at() + self.allowance)
    }

    fn is_down_for_long(&self, judge: &mut Judge<'_>, since: Time) -> bool {
        let threshold = judge.thresholds.get(CHECK_FAILING);
        // On a large cluster a failure is older than its first sight.
        let lead = if self.spec.in_nomad {
            judge.polling_lag().min(threshold / 6)
        } else {
            Duration::ZERO
        };
        // To a single look, a check has failed since its task started.
        let started_at = self.failing.iter().map(|(_, it, _)| it.started_at()).max();
        let failed_at = match started_at.filter(|_| judge.is_single_look()) {
            Some(at) => at + threshold,
            None => since + threshold - lead,
        };
        // A task that keeps restarting gets its time only once.
        let starting = self.failing.iter().filter_map(|(_, it, _)| self.starting_until(it)).max();
        let deadline = failed_at.max(starting.unwrap_or_default().min(since + self.allowance));
        judge.is_due(deadline, || {
            let check = wording::check(&self.failing[0].2.check);
            format!(
                "every allocation of group {} has failed since {since}: {check}; {}",
                self.name,
                CHECK_FAILING.describe(threshold)
            )
        })
    }

    fn some_failing_since(&self, judge: &mut Judge<'_>, is_open: bool) -> Option<Time> {
        let threshold = judge.thresholds.get(JOB_DEGRADED);
        let deadlines = self.failing.iter().map(|(_, allocation, failing)| {
            let failed_at = match judge.is_single_look() {
                true => allocation.started_at() + judge.thresholds.get(CHECK_FAILING),
                false => failing.since + threshold,
            };
            failed_at.max(self.starting_until(allocation).unwrap_or_default())
        });
        let (deadline, (id, _, first)) = (deadlines.min()?, self.failing[0]);
        let so_far = || {
            let check = wording::check(&first.check);
            format!(
                "allocation {} has failed since {}: {check}; {}",
                id.short(),
                first.since,
                JOB_DEGRADED.describe(threshold)
            )
        };
        (is_open || judge.is_due(deadline, so_far)).then_some(first.since)
    }

    fn explain(&self, judge: &Judge<'_>, reason: Reason, since: Time) -> Draft {
        let Self { key, name, failing, .. } = self;
        let (id, allocation, first) = failing[0];
        let running = failing.len() + self.passing + self.unknown;
        let who = match (failing.len(), running) {
            (1, 1) => "its only allocation is running but unhealthy".into(),
            (count, _) if count == running => {
                format!("all {count} allocations are running but unhealthy")
            }
            (1, _) => format!("1 of {running} running allocations is unhealthy"),
            (count, _) => format!("{count} of {running} running allocations are unhealthy"),
        };
        let span = (!judge.is_single_look()).then(|| sentence![" for ", Since(since)]);
        let mut evidence = Vec::from_iter(
            failing
                .iter()
                .take(ALLOCATIONS_SHOWN)
                .map(|(id, it, _)| wording::evidence(judge, id, it)),
        );
        if let Some(usual) = self
            .group
            .usual_start
            .filter(|_| !allocation.has_passed_since_start() && self.spec.in_nomad)
        {
            evidence.push(Evidence::note(format!(
                "it usually turns healthy within {} of its start",
                Elapsed(usual.max(Duration::from_secs(1)))
            )));
        }
        let mut steps =
            Vec::from_iter(self.spec.in_nomad.then(|| look("alloc checks", key, &[id])));
        steps.extend(ways_out::inspect_running(judge, key, name, id));
        let is_new =
            |it: &Allocation| it.job_version == self.job.version() && it.healthy != Some(true);
        let deployment =
            self.job.latest_deployment().filter(|it| Some(it.job_version) == self.job.version());
        let is_rollout = deployment.is_some() && failing.iter().all(|(_, it, _)| is_new(it));
        steps.extend(ways_out::revert(key, self.job).filter(|_| is_rollout));
        let rollout = deployment
            .filter(|_| is_rollout)
            .map(|it| format!(" in the rollout of version {}", it.job_version));
        let mut links = Links::default();
        links.share(Tag::group(key, name));
        Draft {
            reason: reason.into(),
            severity: (reason == Reason::AllFailing).then_some(Severity::Critical),
            group: Some((*name).clone()),
            node: only_node(failing.iter().map(|(_, it, _)| &it.node)),
            summary: sentence![
                format!("{}: {who}", wording::group(key, name)),
                span.unwrap_or_default(),
                format!("{}: {}", rollout.unwrap_or_default(), wording::check(&first.check))
            ],
            started_at: since,
            evidence,
            steps,
            path: job_page(key, "services"),
            links,
            ..Draft::default()
        }
    }
}

/// How long a start may take before its failing checks mean anything.
fn usual_start(job: &Job, group: &Group, spec: &ChecksSpec) -> Duration {
    let has_served = || {
        job.last_good_version().is_some()
            || group
                .allocations()
                .any(|(_, it)| it.healthy == Some(true) || it.has_passed_since_start())
    };
    match group.usual_start {
        Some(usual) => usual.saturating_mul(3) / 2,
        None if has_served() => Duration::ZERO,
        // Nothing has gone down, and only Nomad's own deadline says what is too long.
        None => spec.healthy_deadline,
    }
}
