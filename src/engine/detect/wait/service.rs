//! The verdict on service and system jobs. While a deployment runs, Nomad judges its allocations.
//! After it, or without one, they must stay up.

use std::time::Duration;

use super::{Answer, Reading, Reason, Waiter};
use crate::engine::detect::advice::{job_page, look};
use crate::engine::detect::rules::deployment_stalled::Reason as Stall;
use crate::engine::detect::{Rule, ways_out, wording};
use crate::engine::state::{
    Allocation, AllocationPhase, AllocationState, Cause, Deployment, DeploymentState, Failure,
    Health, Trouble, Wait,
};
use crate::model::text::counted;
use crate::model::{Elapsed, Evidence, GroupProgress, GroupSpec, Id, Lifecycle, Name};

/// An answer about checks counts for the end of settling if it came no more than this before.
const FRESH: Duration = Duration::from_secs(3);
/// A canary that was found healthy has not gone bad by being down this briefly.
const BRIEF_RESTART: Duration = Duration::from_mins(1);

impl Waiter {
    pub(super) fn judge_service(&mut self, reading: &Reading<'_>) -> Answer {
        let was_deployed = std::mem::take(&mut self.is_deployed);
        let up_since = self.up_since.take();
        let crash = self.failures.iter().find(|it| was_deployed && reading.is_crash(it));
        if let Some(failure) = crash {
            self.is_deployed = true;
            return reading.explain_crash(failure);
        }
        let unfinished = reading.deployment().filter(|it| it.state != DeploymentState::Successful);
        if let Some(answer) = unfinished.and_then(|it| self.judge_deployment(reading, it)) {
            return answer;
        }
        // It may yet make a deployment, or replace what has failed.
        if reading.is_being_scheduled() {
            (self.is_deployed, self.up_since) = (was_deployed, up_since);
            return reading.await_scheduler();
        }
        self.is_deployed = true;
        let trouble = reading.casualty().or_else(|| reading.unhealthy(up_since));
        if let Some(answer) = trouble.or_else(|| reading.lack_of_place(&self.goal)) {
            return answer;
        }
        let (version, now) = (reading.version, reading.judge.now);
        if !reading.is_up() {
            return reading.under_way(format!("version {version} is starting"));
        }
        if let Some((task, _)) = reading.poststart_tasks().find(|(_, has_failed)| *has_failed) {
            return reading.under_way(format!(
                "poststart task {task} of version {version} has failed, and is tried again"
            ));
        }
        let passed_at = reading.checks_passed_at();
        let is_failing = reading.healths().any(|(.., it)| matches!(it, Health::Failing(_)));
        self.up_since = up_since.filter(|_| !is_failing).or(passed_at.map(|_| now));
        match self.up_since.map(|since| since.min(now) + self.goal.settle) {
            Some(until) if until <= now && passed_at.is_some_and(|at| at + FRESH >= until) => {
                reading.success(self.goal.settle, unfinished.is_some())
            }
            Some(until) if until > now || passed_at.is_some() => {
                let settle = Elapsed(self.goal.settle);
                reading.say(
                    Reason::Timeout,
                    format!("version {version} is up, and must stay so for {settle}"),
                )
            }
            _ => reading.await_checks(),
        }
    }

    /// `None` if its canaries are healthy, and that is enough.
    fn judge_deployment(&self, reading: &Reading<'_>, deployment: &Deployment) -> Option<Answer> {
        let Reading { key, job, version, .. } = *reading;
        let stall = reading.findings(Rule::DeploymentStalled).next();
        let stall = stall.and_then(|it| Some((it.reason.parse::<Stall>().ok()?, it)));
        let adopt = |reason, finding| Some(reading.adopt(reason, finding, "deployments"));
        let is_the_rest_done =
            deployment.groups.iter().all(|it| it.awaits_promotion() || it.is_done());
        let (reason, what, steps) = match stall {
            Some((Stall::CanaryWedged, it)) if !reading.has_canaries(deployment) => {
                return adopt(Reason::CanaryWedged, it);
            }
            Some((Stall::Overdue, it)) => return adopt(Reason::Overdue, it),
            Some((Stall::AwaitingPromotion | Stall::PromotionMissed, _)) if is_the_rest_done => {
                (!self.goal.accepts_canaries).then_some(())?;
                let what = "has healthy canaries, and waits for someone to promote them";
                (Reason::AwaitingPromotion, what, vec![ways_out::promote(key, deployment)])
            }
            Some((Stall::Paused, _)) => {
                (Reason::Paused, "is paused", ways_out::resume(key, job, deployment))
            }
            _ if let Some(answer) = reading.lack_of_place(&self.goal) => return Some(answer),
            Some((Stall::Blocked, _)) => (Reason::Timeout, "waits for another region", Vec::new()),
            _ => (Reason::Timeout, "is under way", Vec::new()),
        };
        let (_, mut draft) =
            reading.under_way(format!("the deployment of version {version} {what}"));
        draft.steps[0] = look("deployment status", key, &[&deployment.id]);
        let unfinished =
            deployment.groups.iter().filter(|it| !it.is_done() && reason == Reason::Timeout);
        let due = unfinished.filter_map(|it| it.require_progress_by).min();
        draft.evidence.splice(
            ..0,
            due.map(|at| Evidence::note(format!("Nomad gives it until {at} to make progress"))),
        );
        draft.steps.extend(steps);
        draft.path = job_page(key, "deployments");
        Some((reason, draft))
    }
}

impl<'a> Reading<'a> {
    fn has_canaries(&self, deployment: &Deployment) -> bool {
        let is_good = |it: &Allocation| {
            it.healthy == Some(true)
                && it.state.is_live()
                && it.state.down_since().is_none_or(|at| at + BRIEF_RESTART > self.judge.now)
        };
        let has_enough = |group: &GroupProgress| {
            self.job.canaries(group).filter(|(_, it)| is_good(it)).count()
                >= group.desired_canaries as usize
        };
        deployment.groups.iter().filter(|it| it.awaits_promotion()).all(has_enough)
    }

    /// A start that fails, as at a registry's hiccup, and a prestart task may be meant to be retried.
    fn is_crash(&self, Failure { place, task, cause, is_final, .. }: &Failure) -> bool {
        self.allocations().any(|(_, id, _)| *id == place.allocation)
            && (*is_final || self.is_fatal(&place.group, task, cause))
    }

    fn is_fatal(&self, group: &str, task: &str, cause: &Cause) -> bool {
        let lifecycle = self.job.spec().and_then(|it| it.group(group)?.task(task)?.lifecycle);
        cause.is_failure()
            && !matches!(cause, Cause::StartFailed(_))
            && lifecycle.is_none_or(|it| matches!(it, Lifecycle::Main | Lifecycle::Sidecar))
    }

    fn explain_crash(&self, Failure { place, task, cause, at, is_final, .. }: &Failure) -> Answer {
        let Self { judge, key, job, version, .. } = *self;
        let how = format!(
            "{} {}",
            if *is_final { "failed" } else { "was restarted" },
            wording::cause(cause)
        );
        let what = format!(
            "version {version} did not stay up: task {task} of group {} {how}",
            place.group
        );
        let (reason, mut draft) = self.say(Reason::Crashed, what);
        let what = format!("on {} {how}", judge.node_name(&place.node));
        draft.evidence.push(Evidence::event(*at, &place.allocation, what));
        draft.steps.push(look("alloc status", key, &[&place.allocation]));
        draft.steps.extend(ways_out::logs(judge, place, task, cause));
        draft.steps.extend(ways_out::revert(key, job));
        (reason, draft)
    }

    /// An allocation that is down now, of a crash that was not seen to happen.
    fn casualty(&self) -> Option<Answer> {
        let Self { judge, key, job, version, .. } = *self;
        let is_down = |(name, _, it): &(&Name, &Id, &Allocation)| match (it.state, it.trouble()) {
            // Nomad does not always link one that failed to its replacement.
            (AllocationState::Failed { wanted: true, .. }, _) if self.runs_per_node() => {
                let mut all = self.allocations().filter(|(group, ..)| group == name);
                !all.any(|(.., other)| {
                    other.node == it.node && other.create_index > it.create_index
                })
            }
            (AllocationState::Failed { wanted: true, .. }, _) => job.lacks_allocations(name),
            (_, Some(Trouble::Waiting { task, wait: Wait::RestartDelay { cause, .. } })) => {
                it.state.is_live() && self.is_fatal(name, &task, &cause)
            }
            _ => false,
        };
        let (group, id, allocation) =
            self.allocations().filter(is_down).max_by_key(|(.., it)| it.create_index)?;
        let why = allocation.trouble().map_or("it failed".into(), |it| wording::trouble(&it));
        let (reason, mut draft) = self.say(
            Reason::Crashed,
            format!("version {version} did not stay up: in group {group}, {why}"),
        );
        draft.evidence.push(wording::evidence(judge, id, allocation));
        draft.steps.extend(ways_out::inspect(judge, key, group, (id, allocation)));
        draft.steps.extend(ways_out::revert(key, job));
        Some((reason, draft))
    }

    /// How many of the group's allocations of the version run, and how many should.
    pub(super) fn running(&self, spec: &GroupSpec) -> (u32, u32) {
        let own = self.allocations().filter(|(name, ..)| **name == spec.name).map(|(.., it)| it);
        let live = own.filter(|it| it.state.is_live());
        let running = live.clone().filter(|it| it.state.phase() != AllocationPhase::Pending);
        let progress = self.deployment().and_then(|it| it.group(&spec.name));
        let wanted = match progress.filter(|it| it.awaits_promotion()) {
            Some(progress) => progress.desired_canaries,
            None if self.runs_per_node() => live.count() as u32,
            None => spec.count,
        };
        (running.count() as u32, wanted)
    }

    /// Those that have not finished, each with whether it has failed before.
    fn poststart_tasks(&self) -> impl Iterator<Item = (&'a Name, bool)> {
        let live = self.allocations().filter(|(.., it)| it.state.is_live());
        live.flat_map(|(.., it)| it.unfinished_poststart())
    }

    fn is_up(&self) -> bool {
        let mut groups = self.job.spec().into_iter().flat_map(|it| &it.groups);
        groups.all(|it| matches!(self.running(it), (running, wanted) if running >= wanted))
            && !(self.runs_per_node() && self.scheduling.has_pending)
    }

    fn success(&self, settle: Duration, are_canaries: bool) -> Answer {
        let unread = self.unread_in_consul();
        // Nomad reads them for a deployment. Without one, nobody has.
        if unread.clone().any(|it| it.healthy != Some(true)) {
            let what = format!(
                "version {} runs, but its checks are in Consul; set CONSUL_HTTP_ADDR to have them read",
                self.version
            );
            return self.say(Reason::Unreadable, what);
        }
        let running = self.allocations().filter(|(.., it)| it.state.is_live()).count();
        let older = self.job.groups.values().map(|it| it.live() as usize).sum::<usize>() - running;
        let (reason, what) = match are_canaries {
            true => (Reason::CanariesHealthy, "has healthy canaries, which await promotion"),
            // Only a deployment says that Nomad meant to leave them.
            false if older > 0 && self.runs_per_node() && self.deployment().is_none() => {
                (Reason::PartlyUpdated, "has not reached every node")
            }
            false => (Reason::Deployed, "is deployed"),
        };
        let checks = self.healths().next().map_or("", |_| " with checks passing");
        let running = counted(running, "allocation");
        let what = format!(
            "version {} {what}; {running} stayed up for {}{checks}",
            self.version,
            Elapsed(settle)
        );
        let (reason, mut draft) = self.say(reason, what);
        if unread.count() > 0 {
            let note = "its checks in Consul were not read after the deployment; \
                        set CONSUL_HTTP_ADDR to have them count";
            draft.evidence.push(Evidence::note(note));
        }
        // It may be meant to run for ever, so it is not waited for.
        let running = self
            .poststart_tasks()
            .take(1)
            .map(|(task, _)| format!("poststart task {task} has not finished"));
        draft.evidence.extend(running.map(Evidence::note));
        let groups = self.job.spec().into_iter().flat_map(|it| &it.groups);
        let nowhere = groups.filter(|it| it.count > 0 && self.running(it).0 == 0);
        draft
            .evidence
            .extend(nowhere.map(|it| Evidence::note(format!("group {} runs on no node", it.name))));
        if let Some(deployment) = self.deployment().filter(|_| are_canaries) {
            draft.steps.push(ways_out::promote(self.key, deployment));
        } else if older > 0 {
            let older = counted(older, "allocation");
            let note = format!(
                "Nomad has left {older} of an earlier version, as it does on ineligible nodes"
            );
            draft.evidence.push(Evidence::note(note));
        }
        (reason, draft)
    }
}
