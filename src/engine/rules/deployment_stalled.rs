//! A deployment that Nomad will not finish, or not without a person.

use super::advice::{command, job_page};
use super::{Draft, Judge, capacity_tags, wording};
use crate::engine::cluster::{
    Allocation, AllocationPhase, AllocationState, Deployment, DeploymentState, Job,
};
use crate::engine::findings::{Links, Tag};
use crate::model::{GroupProgress, Id, JobKey, JobKind, Rule, Severity, Time};

const ALLOCATIONS_SHOWN: usize = 3;

/// Worst first: where groups differ, the first is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Reason {
    CanaryWedged,
    Overdue,
    PromotionMissed,
    Unplaced,
    NoProgress,
    AwaitingPromotion,
    Paused,
    Blocked,
}

struct Stall<'a> {
    reason: Reason,
    group: Option<&'a GroupProgress>,
    since: Time,
}

pub fn judge(judge: &mut Judge<'_>, key: &JobKey, job: &Job) {
    let Some(deployment) = job.latest_deployment() else { return };
    if let Some(stall) = find_stall(judge, job, deployment) {
        let draft = Explanation { judge, key, job, deployment, stall }.draft();
        judge.fire(Rule::DeploymentStalled, &[], draft);
    }
}

fn find_stall<'a>(
    judge: &mut Judge<'_>,
    job: &Job,
    deployment: &'a Deployment,
) -> Option<Stall<'a>> {
    let mut unfinished = deployment.groups.iter().filter(|group| !group.is_done()).peekable();
    let (reason, group) = match deployment.state {
        DeploymentState::Running { resumed_at } if unfinished.peek().is_some() => {
            let stalls = unfinished
                .filter_map(|group| group_stall(judge, job, deployment, group, resumed_at));
            return stalls.min_by_key(|stall| (stall.reason, stall.since));
        }
        DeploymentState::Running { .. } => (Reason::NoProgress, None),
        DeploymentState::Paused => (Reason::Paused, unfinished.next()),
        DeploymentState::Blocked => (Reason::Blocked, None),
        _ => return None,
    };
    if_quiet(judge, deployment, reason, group)
}

fn group_stall<'a>(
    judge: &mut Judge<'_>,
    job: &Job,
    deployment: &Deployment,
    group: &'a GroupProgress,
    resumed_at: Option<Time>,
) -> Option<Stall<'a>> {
    // One that was found healthy and is between restarts has not gone bad.
    let has_canaries = |group: &GroupProgress| {
        let good = job
            .canaries(group)
            .filter(|(_, canary)| canary.state.is_live() && canary.healthy == Some(true));
        good.count() >= group.desired_canaries as usize
    };
    if group.awaits_promotion() && has_canaries(group) {
        // Groups are promoted together, so this one may rightly be waiting for another.
        let mut waiting = deployment.groups.iter().filter(|other| other.awaits_promotion());
        waiting.clone().all(has_canaries).then_some(())?;
        let is_automatic = waiting.all(|other| other.auto_promote);
        let reason = if is_automatic { Reason::PromotionMissed } else { Reason::AwaitingPromotion };
        return if_quiet(judge, deployment, reason, Some(group));
    }
    let Some(deadline) = group.require_progress_by else {
        let reason = if group.placed == 0 { Reason::Unplaced } else { Reason::NoProgress };
        return if_quiet(judge, deployment, reason, Some(group));
    };

    // Any other allocation that turns healthy moves the deadline, and mends nothing.
    let was_wedged = judge.open(Rule::DeploymentStalled).find(|finding| {
        *finding.reason == *<&str>::from(Reason::CanaryWedged)
            && finding.group.as_ref() == Some(&group.name)
            && finding.started_at > deployment.started_at()
    });
    if let Some(finding) = was_wedged.filter(|_| group.awaits_promotion()) {
        return Some(Stall {
            reason: Reason::CanaryWedged,
            group: Some(group),
            since: finding.started_at,
        });
    }
    // From 2.0.1 a deadline can pass during a pause, and resuming does not move it.
    let deadline =
        resumed_at.filter(|&at| at > deadline).map_or(deadline, |at| at + group.progress_deadline);
    let grace = judge.thresholds.deployment_grace;
    let so_far = || {
        format!(
            "group {} has to make progress by {deadline}; {}",
            group.name,
            wording::threshold("deployment_grace", grace)
        )
    };
    judge.is_due(Rule::DeploymentStalled, deadline + grace, so_far).then_some(())?;
    // Nor does placing a canary move it. One that is still on trial may yet end the stall.
    let on_trial = job
        .canaries(group)
        .filter(|(_, canary)| canary.state.is_live() && canary.healthy.is_none());
    let newest = on_trial.map(|(_, canary)| canary.created_at).filter(|&at| at > deadline).max();
    let so_far = || format!("a canary of group {} came late, and may yet turn healthy", group.name);
    let trial_ends_at = newest.map(|placed_at| placed_at + group.progress_deadline + grace);
    if trial_ends_at.is_some_and(|at| !judge.is_due(Rule::DeploymentStalled, at, so_far)) {
        judge.verdicts.unknown.push(Rule::DeploymentStalled);
        return None;
    }
    let reason = if group.awaits_promotion() { Reason::CanaryWedged } else { Reason::Overdue };
    Some(Stall { reason, group: Some(group), since: deadline })
}

fn if_quiet<'a>(
    judge: &mut Judge<'_>,
    deployment: &Deployment,
    reason: Reason,
    group: Option<&'a GroupProgress>,
) -> Option<Stall<'a>> {
    let (name, threshold) = match reason {
        Reason::AwaitingPromotion | Reason::Paused | Reason::Blocked => {
            ("deployment_waiting", judge.thresholds.deployment_waiting)
        }
        _ => ("deployment_quiet", judge.thresholds.deployment_quiet),
    };
    let since = deployment.moved_at();
    let so_far = || {
        format!(
            "the deployment last moved at {since}, and would be {}; {}",
            <&str>::from(reason),
            wording::threshold(name, threshold)
        )
    };
    let is_due = judge.is_due(Rule::DeploymentStalled, since + threshold, so_far);
    is_due.then_some(Stall { reason, group, since })
}

struct Explanation<'a> {
    judge: &'a Judge<'a>,
    key: &'a JobKey,
    job: &'a Job,
    deployment: &'a Deployment,
    stall: Stall<'a>,
}

impl Explanation<'_> {
    fn draft(&self) -> Draft {
        let Stall { reason, group, since } = self.stall;
        let subject = group
            .map_or_else(|| wording::job(self.key), |group| wording::group(self.key, &group.name));
        let will_never_end =
            matches!(reason, Reason::CanaryWedged | Reason::Overdue | Reason::PromotionMissed);
        let (remedy, next_steps) = self.remedy();
        Draft {
            reason: reason.into(),
            severity: will_never_end.then_some(Severity::Critical),
            group: group.map(|group| group.name.clone()),
            summary: format!(
                "{subject}: the deployment of version {} {}; scaling has been blocked for {}",
                self.deployment.job_version,
                self.diagnosis(),
                self.judge.since(self.deployment.started_at()),
            ),
            started_at: since,
            evidence: self.evidence().into_iter().chain([remedy]).collect(),
            next_steps,
            path: job_page(self.key, "deployments"),
            links: self.links(),
            ..Draft::default()
        }
    }

    /// Nomad replaces no allocation of a stalled deployment, so it explains trouble in any of its
    /// groups. One that is only waiting for room is itself explained by whatever took the room.
    fn links(&self) -> Links {
        let groups = self.deployment.groups.iter().map(|group| Tag::group(self.key, &group.name));
        let unplaced = self.stall.group.filter(|_| self.stall.reason == Reason::Unplaced);
        let seeks =
            unplaced.map(|group| capacity_tags(self.key, self.job, &group.name, self.stall.since));
        Links { offers: groups.collect(), seeks: seeks.unwrap_or_default(), ..Links::default() }
    }

    fn diagnosis(&self) -> String {
        let elapsed = self.judge.since(self.stall.since);
        match (self.stall.reason, self.stall.group) {
            (Reason::CanaryWedged, Some(group)) => format!(
                "is wedged {elapsed} past its deadline with {} of {} canaries healthy, \
                 and Nomad will neither promote nor fail it",
                self.job.good_canaries(group),
                group.desired_canaries,
            ),
            (Reason::Overdue, Some(group)) => format!(
                "is {elapsed} past its deadline with {} of {} allocations healthy, and Nomad has not failed it",
                group.healthy, group.desired,
            ),
            (Reason::PromotionMissed, _) => {
                format!(
                    "has had healthy canaries for {elapsed}, but Nomad missed the automatic promotion"
                )
            }
            (Reason::AwaitingPromotion, _) => {
                format!("has waited {elapsed} for someone to promote its canaries")
            }
            (Reason::Unplaced, _) => match self.placement_failure() {
                Some(failure) => format!("has placed nothing for {elapsed}: {failure}"),
                None => format!("has placed nothing for {elapsed}"),
            },
            (Reason::Paused, _) => format!("has been paused for {elapsed}"),
            (Reason::Blocked, _) => format!("has waited {elapsed} for another region"),
            (_, Some(_)) => {
                format!(
                    "has not moved for {elapsed}, and no progress deadline is running to end it"
                )
            }
            (_, None) => format!("is still running {elapsed} after all its groups finished"),
        }
    }

    fn placement_failure(&self) -> Option<String> {
        let unplaced = self.job.groups.get(&self.stall.group?.name)?.unplaced.as_ref()?;
        Some(wording::placement_failure(&unplaced.failure))
    }

    fn evidence(&self) -> Vec<String> {
        let deployment = self.deployment;
        let mut evidence = vec![format!(
            "deployment {} began at {} and last moved at {}",
            deployment.id.short(),
            deployment.started_at(),
            deployment.moved_at(),
        )];
        let Some(progress) = self.stall.group else { return evidence };
        let group = self.job.groups.get(&progress.name);
        evidence.push(format!(
            "Nomad counts {} desired, {} placed, {} healthy and {} unhealthy; {} running now, of any version",
            progress.desired,
            progress.placed,
            progress.healthy,
            progress.unhealthy,
            group.map_or(0, |group| group.count(AllocationPhase::Running)),
        ));
        evidence.extend(
            progress.require_progress_by.map(|deadline| format!("progress was due by {deadline}")),
        );
        evidence.extend(self.laggards().map(|(id, allocation)| {
            let noun = if progress.canaries.contains(id) { "canary" } else { "allocation" };
            format!("{noun} {}", wording::allocation(self.judge, id, allocation))
        }));
        evidence.extend(
            self.placement_failure().map(|failure| format!("the scheduler says: {failure}")),
        );
        evidence
    }

    /// The allocations that hold the deployment up.
    fn laggards(&self) -> impl Iterator<Item = (&Id, &Allocation)> {
        let group = self.stall.group.and_then(|group| self.job.groups.get(&group.name));
        let is_laggard = |allocation: &Allocation| match allocation.state {
            AllocationState::Failed { wanted, .. } => wanted,
            state => {
                state.is_live()
                    && !allocation.is_healthy_and_running()
                    && allocation.job_version == Some(self.deployment.job_version)
            }
        };
        let allocations = group.into_iter().flat_map(|group| group.allocations());
        allocations.filter(move |(_, allocation)| is_laggard(allocation)).take(ALLOCATIONS_SHOWN)
    }

    /// A sentence on the way out, and its commands: those that only look come first.
    fn remedy(&self) -> (String, Vec<String>) {
        let on_deployment = |action: &str| {
            command(&format!("deployment {action}"), self.key, &[&self.deployment.id])
        };
        let reverts = self.deployment.groups.iter().any(|group| group.auto_revert);
        let failing = match reverts {
            true => "failing the deployment ends it and rolls back to the last stable version",
            false => "failing the deployment ends it, without a rollback",
        };
        let bad_canary = self.stall.group.and_then(|group| {
            self.job
                .canaries(group)
                .find(|(_, canary)| canary.state.is_live() && !canary.is_healthy_and_running())
        });
        let (remedy, mut steps) = match (self.stall.reason, bad_canary) {
            (Reason::CanaryWedged, Some((id, _))) => (
                format!("stopping the bad canary makes Nomad try a new one; {failing}"),
                vec![
                    command("alloc status", self.key, &[id]),
                    command("alloc stop", self.key, &[id]),
                    on_deployment("fail"),
                ],
            ),
            (Reason::PromotionMissed | Reason::AwaitingPromotion, _) => (
                format!("promoting lets the rollout go on; {failing}"),
                vec![on_deployment("promote")],
            ),
            (Reason::Paused, _) => (
                format!("resuming lets the rollout go on; {failing}"),
                vec![on_deployment("resume")],
            ),
            (Reason::Blocked, _) => (
                "unblocking completes it without the other regions".into(),
                vec![on_deployment("unblock")],
            ),
            (Reason::Unplaced, _) if self.job.kind() == Some(JobKind::System) => (
                "do not fail or evaluate it: each evaluation stops one more old allocation; \
                 submit a version that can be placed"
                    .into(),
                vec![command("job history -p", self.key, &[&self.key.id])],
            ),
            _ => {
                let look =
                    self.laggards().next().map(|(id, _)| command("alloc status", self.key, &[id]));
                (failing.into(), look.into_iter().chain([on_deployment("fail")]).collect())
            }
        };
        let unplaced =
            self.stall.group.and_then(|group| self.job.groups.get(&group.name)?.unplaced.as_ref());
        let why_unplaced =
            unplaced.map(|unplaced| command("eval status", self.key, &[&unplaced.evaluation]));
        steps.splice(..0, [on_deployment("status")].into_iter().chain(why_unplaced));
        (remedy, steps)
    }
}
