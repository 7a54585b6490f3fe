//! A service that runs, and fails its health checks.

use std::collections::BTreeMap;
use std::time::Duration;

use super::job_degraded::{self, JOB_DEGRADED};
use crate::engine::detect::advice::{job_page, look};
use crate::engine::detect::links::{Links, Tag};
use crate::engine::detect::resolution::is_whole;
use crate::engine::detect::tuning::Threshold;
use crate::engine::detect::{
    Definition, Draft, Judge, Judgement, Rule, only_node, reasons, ways_out, wording,
};
use crate::engine::state::{
    Allocation, DeploymentState, Failing, Group, Health, Job, RECOVERY, REGISTRATION,
};
use crate::model::text::printable;
use crate::model::{
    Attachment, AttachmentKind, ChecksSpec, Elapsed, Evidence, Id, JobKey, Name, Resolution,
    Severity, Since, Source, Time, sentence,
};

pub const DEFINITION: Definition = Definition {
    reasons: REASONS,
    durations: &[CHECK_FAILING],
    counts: &[],
    judgement: Judgement::Allocations(judge),
};
pub const CHECK_FAILING: Threshold<Duration> = Threshold::minutes("check_failing", 1);

reasons!(SomeFailing, AllFailing);

/// Conditions, of an allocation and of a group.
const FAILS: &str = "fails ";
const NONE_PASSES: &str = "none passes ";

const ALLOCATIONS_SHOWN: usize = 3;
/// So many of a wide group, found failing one after another, speak for those not yet asked again.
const SAMPLE: usize = 20;
const ASKING_SIBLINGS: Duration = Duration::from_secs(30);

struct Checked<'a> {
    key: &'a JobKey,
    job: &'a Job,
    name: &'a Name,
    spec: &'a ChecksSpec,
    group: &'a Group,
    /// The oldest failure first.
    failing: Vec<(&'a Id, &'a Allocation, Failing)>,
    passing: Vec<&'a Allocation>,
    unknown: usize,
    unanswered: usize,
    /// They passed when they were last asked, but see [`SAMPLE`].
    unasked: usize,
}

fn judge<'a>(judge: &mut Judge<'a>, key: &JobKey, job: &'a Job) {
    if job.definition.is_some() && job.spec().is_none() && !job.is_stopped() {
        return judge.cannot_tell();
    }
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
    let was_well = judge.open().next().is_none()
        && ![FAILS, NONE_PASSES].iter().any(|it| judge.has_held_any(it));
    let shortages =
        judge.verdicts.firing.iter().filter(|it| !was_well && it.rule == Rule::JobDegraded);
    let shortages = BTreeMap::from_iter(
        shortages.map(|it| (it.finding.group.clone(), job_degraded::is_down(&it.finding))),
    );
    for (name, spec, group) in job.checked_groups() {
        // As nearly always. Only Consul's verdicts can change with the time alone.
        if was_well && !spec.in_consul && !group.has_failing_check() {
            continue;
        }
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
            passing: Vec::new(),
            unknown: 0,
            unanswered: 0,
            unasked: 0,
        };
        for (id, allocation) in group.running() {
            let health = judge.cluster.health(spec, (id, allocation), judge.now);
            // As a condition, a failure's beginning outlasts this process.
            let fails = || format!("{FAILS}{id}");
            if matches!(health, Health::Unknown | Health::Unanswered) {
                judge.keep_held(fails());
            }
            match health {
                Health::Failing(failing) => {
                    let since = judge.held_since(fails(), || None).min(failing.since);
                    checked.failing.push((id, allocation, Failing { since, ..failing.clone() }));
                }
                Health::Passing => checked.passing.push(allocation),
                Health::Unanswered => checked.unanswered += 1,
                Health::Unknown => checked.unknown += 1,
            }
            if spec.in_consul {
                judge.is_past(allocation.started_at() + REGISTRATION);
            }
        }
        checked.failing.sort_by_key(|(.., it)| it.since);
        let sampled_from = checked.failing.iter().nth_back(SAMPLE - 1).map(|(.., it)| it.since);
        if sampled_from.is_some()
            && !spec.in_consul
            && checked.passing.iter().all(|it| it.last_passed_at() < sampled_from)
        {
            checked.unasked =
                std::mem::take(&mut checked.passing).len() + std::mem::take(&mut checked.unknown);
        }
        checked.judge(judge, shortages.get(&Some(name.clone())).copied());
    }
}

impl Checked<'_> {
    /// If the group is reported as short, `runs_nothing` says how short.
    fn judge(&self, judge: &mut Judge<'_>, runs_nothing: Option<bool>) {
        let name = &**self.name;
        let open = judge.open_within(&[name]);
        let was = open.and_then(|it| it.reason.parse::<Reason>().ok());
        // It lasts across restarts and reschedules, and while nothing is known.
        let condition = format!("{NONE_PASSES}{name}");
        // A few of which nothing can be learnt must not hold up the page.
        let is_all_failing = self.failing.len() >= self.unanswered.max(1) && self.unknown == 0;
        // A moment of passing neither ends a finding nor starts its clock again.
        let passing_since = (!self.passing.is_empty()
            && (open.is_some() || judge.has_held(&condition))
            && (was != Some(Reason::SomeFailing)
                || self.failing.is_empty()
                || judge.has_held(&condition)))
        .then(|| judge.held_since(format!("passes again {name}"), || None));
        let passes_again = passing_since.is_some_and(|since| judge.is_past(since + RECOVERY))
            && self.passing.iter().any(|it| self.is_steady(judge, it));
        let down_since = (is_all_failing && self.passing.is_empty()).then(|| {
            let since = judge.held_since(condition.clone(), || None);
            let since = self.failed_together_at(judge.now).map_or(since, |at| at.min(since));
            judge.verdicts.conditions.insert(condition.clone(), since);
            since
        });
        if down_since.is_none() && !passes_again {
            judge.keep_held(condition);
        }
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
            let has_left = was != Some(Reason::AllFailing)
                && self.failing.is_empty()
                && !is_whole(self.job, name)
                && open.allocations.iter().any(|id| self.group.running().all(|it| it.0 != id));
            if runs_nothing.is_some_and(|it| it || has_left) {
                return judge.ends_as(&[name], Resolution::Gone);
            }
            let is_proven = passes_again
                && (was == Some(Reason::AllFailing)
                    || (self.failing.is_empty() && !has_left && !self.has_doubt(judge)));
            if !is_proven && (was == Some(Reason::AllFailing) || self.failing.is_empty()) {
                // That its siblings pass says nothing of one that has left or is not heard from.
                let is_over = was == Some(Reason::AllFailing)
                    || (!has_left && self.unknown + self.unanswered == 0);
                let well_since = (is_over && passing_since.is_some())
                    .then(|| judge.held_since(format!("healthy {name}"), || None));
                return judge.keep(&[name], well_since);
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

    /// One lucky answer is no recovery. Consul tells of each change, so there time alone is proof.
    fn is_steady(&self, judge: &Judge<'_>, allocation: &Allocation) -> bool {
        !self.spec.in_nomad
            || judge.cluster.is_off(Source::NomadChecks)
            || allocation.passes_steadily()
    }

    /// Whether one that failed is not yet known to pass.
    fn has_doubt(&self, judge: &Judge<'_>) -> bool {
        let named = judge.open_within(&[self.name]).map_or(&[][..], |it| &it.allocations);
        self.group.running().any(|(id, it)| {
            let health = judge.cluster.health(self.spec, (id, it), judge.now);
            (it.failing_check().is_some() || named.contains(id))
                && !(matches!(health, Health::Passing) && self.is_steady(judge, it))
        })
    }

    fn is_rollout(&self) -> bool {
        let version = self.job.version();
        let is_new = |it: &Allocation| it.job_version == version && it.healthy != Some(true);
        let deployment = self.job.latest_deployment().filter(|it| Some(it.job_version) == version);
        deployment.is_some_and(|it| it.state != DeploymentState::Successful)
            && self.failing.iter().all(|(_, it, _)| is_new(it))
    }

    /// How long a start may take before its failing checks mean anything.
    fn allowance(&self, judge: &Judge<'_>) -> Duration {
        let has_served = || {
            let mut all = self.group.allocations();
            self.job.last_good_version().is_some()
                || all.any(|(_, it)| it.healthy == Some(true) || it.has_passed_since_start())
        };
        let failed_first =
            || self.failing.iter().any(|(_, it, check)| check.since < it.started_at());
        match judge.cluster.starts.usual(self.key, self.name) {
            Some(usual) => usual.saturating_mul(3) / 2,
            None if has_served() && (self.is_rollout() || failed_first()) => Duration::ZERO,
            // Only Nomad's own deadline says what is too long.
            None => self.spec.healthy_deadline,
        }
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
        let allowance = self.allowance(judge);
        let starting = self.failing.iter().filter_map(|(_, it, _)| starting_since(it)).max();
        let deadline = failed_at.max(starting.map_or(failed_at, |at| at.min(since) + allowance));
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
        let (id, _, first) = self.failing.first()?;
        let (threshold, allowance) = (judge.thresholds.get(JOB_DEGRADED), self.allowance(judge));
        let deadlines = self.failing.iter().map(|(_, allocation, failing)| {
            let failed_at = match judge.is_single_look() {
                true => allocation.started_at() + judge.thresholds.get(CHECK_FAILING),
                false => failing.since + threshold,
            };
            failed_at.max(starting_since(allocation).map_or(failed_at, |at| at + allowance))
        });
        let deadline = deadlines.min()?;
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
        let (id, allocation, first) = &failing[0];
        let running = self.group.running().count();
        let who = match (failing.len(), running) {
            (1, 1) if !is_whole(self.job, name) => {
                "the one allocation that runs is unhealthy".into()
            }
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
        if reason == Reason::AllFailing && self.unanswered + self.unasked > 0 {
            evidence.push(Evidence::note(match self.unasked {
                0 => "the checks of the other allocations cannot be read",
                _ => {
                    "every allocation checked so far is failing; the rest have not been checked yet"
                }
            }));
        }
        if let Some(usual) = (judge.cluster.starts.usual(key, name))
            .filter(|_| !allocation.has_passed_since_start() && self.spec.in_nomad)
        {
            evidence.push(Evidence::note(format!(
                "it usually turns healthy within {} of its start",
                Elapsed(usual.max(Duration::from_secs(1)))
            )));
        }
        let mut steps =
            Vec::from_iter(self.spec.in_nomad.then(|| look("alloc checks", key, &[id])));
        steps.extend(ways_out::inspect_running(judge, key, name, (id, allocation)));
        let is_rollout = self.is_rollout();
        steps.extend(ways_out::revert(key, self.job).filter(|_| is_rollout));
        let rollout = (self.job.latest_deployment())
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
            attachments: Vec::from_iter((!first.check.output.is_empty()).then(|| {
                Attachment {
                    kind: AttachmentKind::Check,
                    allocation: (*id).clone(),
                    task: None,
                    title: format!(
                        "the output of a check of service {} in allocation {}",
                        first.check.service,
                        id.short()
                    )
                    .into(),
                    text: printable(&first.check.output).into(),
                }
            })),
            steps,
            path: job_page(key, "services"),
            links,
            ..Draft::default()
        }
    }
}

/// When it started, if it has not passed since.
fn starting_since(allocation: &Allocation) -> Option<Time> {
    (!allocation.has_passed_since_start()).then(|| allocation.started_at())
}
