//! Whether one version of one job has succeeded, never will, or is still on its way.
//!
//! The rules and the state machines say what is wrong. This says which of that ends a wait.

mod checks;
mod placement;
mod progress;
mod run;
mod service;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::advice::{job_page, look};
use super::rules::deployment_stalled::{DEPLOYMENT_GRACE, DEPLOYMENT_QUIET, DEPLOYMENT_WAITING};
use super::rules::job_degraded::JOB_DEGRADED;
use super::rules::{deployment_failed, service_unhealthy::CHECK_FAILING};
use super::tuning::{Thresholds, Tuning};
use super::{Detector, Draft, Judge, Rule, Subject, ways_out, wording};
use crate::engine::state::{
    Allocation, Cause, Change, Cluster, Deployment, DeploymentState, Failure, Job, Restart, RunEnd,
};
use crate::model::text::listed;
use crate::model::{
    Evidence, FindingData, Goal, GroupStanding, Id, JobKey, JobKind, Name, Rollback, Scheduling,
    Steps, Time, Verdict, VerdictKind, VerdictReason as Reason,
};

/// The lists are read one after another, and Nomad takes a moment to act on a deadline or a failure.
const SECOND_LOOK: Duration = Duration::from_secs(2);
/// Longer than a client is given to answer about its checks.
const ASKING_CHECKS: Duration = Duration::from_secs(8);
const NODES_SHOWN: usize = 5;
/// Nomad promotes at once or never.
const PROMOTION: Duration = Duration::from_secs(10);

pub struct Waiter {
    goal: Goal,
    /// Chosen at the first reading.
    target: Option<Target>,
    /// As of the last reading, Nomad had nothing more to do for the version.
    is_deployed: bool,
    up_since: Option<Time>,
    /// Since the last reading.
    failures: Vec<Failure>,
    /// The latest, by node for a sysbatch job.
    ends: BTreeMap<Option<Id>, RunEnd>,
    suspected: Option<(Reason, Time)>,
    told: BTreeSet<String>,
}

#[derive(Clone, Copy)]
struct Target {
    create_index: u64,
    version: u64,
    chosen_at: Time,
}

/// How things stand at one reading.
pub struct Standing {
    pub version: u64,
    pub groups: Vec<GroupStanding>,
    /// What has gone wrong or is held up, each said once.
    pub news: Vec<String>,
    /// Until it is final, what a timeout would say.
    pub verdict: Verdict,
    pub is_final: bool,
    /// The next readings will confirm a verdict or drop it.
    pub is_confirming: bool,
}

/// One reading of the job.
struct Reading<'a> {
    judge: &'a Judge<'a>,
    detector: &'a Detector,
    key: &'a JobKey,
    job: &'a Job,
    version: u64,
    scheduling: Scheduling,
}

type Answer = (Reason, Draft);

impl Waiter {
    pub fn new(goal: Goal) -> Self {
        let (target, is_deployed, up_since, failures, ends, suspected, told) = Default::default();
        Self { goal, target, is_deployed, up_since, failures, ends, suspected, told }
    }

    /// A pager's patience is of no use to a pipeline, and no job can turn its own verdict off.
    pub fn tuning() -> Tuning {
        let at_once = [DEPLOYMENT_GRACE, DEPLOYMENT_WAITING, JOB_DEGRADED, CHECK_FAILING];
        let at_once = at_once.into_iter().map(|it| (it, Duration::ZERO));
        let thresholds = Thresholds::from_iter(at_once.chain([(DEPLOYMENT_QUIET, PROMOTION)]));
        Tuning { thresholds, ignores_job_meta: true, ..Tuning::default() }
    }

    pub fn note(&mut self, change: &Change) {
        match change.clone() {
            Change::Run(end) => _ = self.ends.insert(end.node(), end),
            Change::Failure(failure) => self.failures.push(failure),
            Change::Restart(Restart { place, task, cause, count, at, .. })
                if cause.is_failure() =>
            {
                let (slot, is_final) = Default::default();
                self.failures.push(Failure {
                    place,
                    slot,
                    task,
                    cause,
                    at,
                    latest_at: at,
                    count,
                    is_final,
                });
            }
            _ => {}
        }
    }

    /// What happens while Nomad is away, clients report late.
    pub fn lose_sight(&mut self) {
        (self.up_since, self.suspected) = (None, None);
    }

    /// Call right after each reading. `None` unless the job is known.
    pub fn judge(
        &mut self,
        detector: &Detector,
        cluster: &Cluster,
        scheduling: Scheduling,
        now: Time,
    ) -> Option<Standing> {
        let key = self.goal.job.clone();
        let (job, subject) = (cluster.job(&key)?, Subject::Job(key.clone()));
        let (definition, current) = job.definition.as_ref().zip(job.version())?;
        let target = self.target.get_or_insert_with(|| Target {
            create_index: definition.create_index,
            version: self.goal.version.unwrap_or_else(|| last_submitted(job, current, scheduling)),
            chosen_at: now,
        });
        // An autoscaler may act as soon as a deployment ends, which takes nothing over.
        let is_scaled = definition.change.as_ref().is_some_and(|it| it.is_scale_only());
        let has_succeeded = |it: &Deployment| {
            it.job_version == target.version && it.state == DeploymentState::Successful
        };
        let is_deployed = self.is_deployed || job.deployments.iter().any(has_succeeded);
        if is_deployed && is_scaled && current == target.version + 1 {
            target.version = current;
        }
        let target = *target;
        let judge = &Judge::new(detector, cluster, &subject, Some(&key), now);
        let reading =
            Reading { judge, detector, key: &key, job, version: target.version, scheduling };
        let news = self.news(&reading);
        let (reason, draft) = match reading.end_of_version(target, current) {
            Some(answer) => answer,
            None if definition.kind.is_batch() => self.judge_run(&reading),
            None => self.judge_service(&reading),
        };
        self.failures.clear();

        let suspected_at = self.suspected.filter(|(it, _)| *it == reason).map_or(now, |(_, at)| at);
        self.suspected = Some((reason, suspected_at));
        let certain_at = match reason {
            Reason::CanaryWedged
            | Reason::Overdue
            | Reason::Unplaced
            | Reason::RunFailed
            | Reason::RunTimedOut
            | Reason::NotRun
            | Reason::AwaitingPromotion => suspected_at + SECOND_LOOK,
            // The checks can say why, once they have been asked about.
            Reason::DeploymentFailed if job.checked_groups().next().is_some() => {
                let patience = if reading.awaits_answer() { ASKING_CHECKS } else { SECOND_LOOK };
                target.chosen_at.min(now) + patience
            }
            _ => now,
        };
        Some(Standing {
            version: target.version,
            groups: self.groups(&reading),
            news,
            verdict: reading.verdict(reason, draft),
            is_final: reason != Reason::Timeout && certain_at <= now,
            is_confirming: certain_at > now,
        })
    }
}

/// The current version, unless Nomad made that by rolling back what was last submitted.
fn last_submitted(job: &Job, current: u64, scheduling: Scheduling) -> u64 {
    let rolled_back = job.deployments.iter().rfind(|it| is_rolled_back(it));
    let is_last = |it: &&Deployment| match job.definition.as_ref() {
        // To submit the old spec again makes no version, only an evaluation.
        Some(job) if it.job_version + 1 == current => {
            scheduling.submitted_in < Some(job.spec_index)
        }
        // It has been scaled since.
        _ => scheduling.submitted_in.is_some_and(|index| index < it.create_index),
    };
    rolled_back.filter(is_last).map_or(current, |it| it.job_version)
}

fn is_rolled_back(deployment: &Deployment) -> bool {
    matches!(deployment.state, DeploymentState::Failed { failure, .. }
        if matches!(failure.rollback, Rollback::To(_)))
}

impl<'a> Reading<'a> {
    fn deployment(&self) -> Option<&'a Deployment> {
        self.job.deployments.iter().rfind(|it| it.job_version == self.version)
    }

    /// Those of the version, with their groups.
    fn allocations(&self) -> impl Iterator<Item = (&'a Name, &'a Id, &'a Allocation)> + Clone {
        let groups = self.job.groups.iter();
        let all =
            groups.flat_map(|(name, it)| it.allocations().map(move |(id, it)| (name, id, it)));
        all.filter(|(.., it)| it.job_version == Some(self.version))
    }

    fn runs_per_node(&self) -> bool {
        self.job.kind().is_some_and(JobKind::runs_per_node)
    }

    fn is_being_scheduled(&self) -> bool {
        self.judge.cluster.queue.waiting.contains_key(self.key)
    }

    fn findings(&self, rule: Rule) -> impl Iterator<Item = &'a FindingData> {
        let subjects = Subject::of_job(self.key).into_iter();
        subjects.flat_map(move |subject| self.judge.findings_of(&subject, rule))
    }

    /// `what` follows the job's name.
    fn say(&self, reason: Reason, what: impl std::fmt::Display) -> Answer {
        let summary = format!("{}: {what}", wording::job(self.key)).into();
        let steps = match reason.kind() {
            VerdictKind::Succeeded => Vec::new(),
            _ => vec![look("job status", self.key, &[&self.key.id])],
        };
        (reason, Draft { summary, steps, path: job_page(self.key, ""), ..Draft::default() })
    }

    fn await_scheduler(&self) -> Answer {
        let (reason, mut draft) = self.say(Reason::Timeout, "waiting for the scheduler");
        if let Some((why, steps)) = ways_out::await_scheduler(self.judge, self.key) {
            draft.evidence.push(Evidence::note(why));
            draft.steps.extend(steps);
        }
        (reason, draft)
    }

    /// What ends the wait whatever the version's allocations do.
    fn end_of_version(&self, target: Target, current: u64) -> Option<Answer> {
        let Self { judge, key, job, version, .. } = *self;
        let definition = job.definition.as_ref()?;
        if definition.create_index != target.create_index {
            return Some(self.say(Reason::Superseded, "it was purged and submitted anew"));
        }
        if version > current {
            let what = format!("it has no version {version}; the latest is {current}");
            return Some(self.say(Reason::NotFound, what));
        }
        if let Some(deployment) = self.deployment()
            && let DeploymentState::Failed { failure, at } = deployment.state
        {
            let mut draft = deployment_failed::explain(judge, key, job, deployment, failure, at);
            self.blame_last_failure(&mut draft);
            // The rule's way out is for the current version.
            draft.steps.retain(|step| version == current || !step.mends());
            if version < current {
                let note = format!("to judge what runs now, give --version {current}");
                draft.evidence.push(Evidence::note(note));
            }
            let is_back = is_rolled_back(deployment);
            return Some((
                if is_back { Reason::RolledBack } else { Reason::DeploymentFailed },
                draft,
            ));
        }
        if definition.stopped {
            return Some(self.say(Reason::Stopped, "the job has been stopped"));
        }
        if version < current {
            let what = format!("version {current} has taken over from version {version}");
            return Some(self.say(Reason::Superseded, what));
        }
        let has = |field| job.spec().is_some_and(|it| it.fields.iter().any(|it| it.0 == field));
        let launches = match (has("Periodic"), has("ParameterizedJob") && !key.is_dispatched()) {
            (_, true) => "dispatch",
            (true, _) => "periodic",
            _ => return None,
        };
        let what = format!(
            "it runs nothing itself; wait for one of its runs, whose IDs begin with {}/{launches}-",
            key.id
        );
        Some(self.say(Reason::NotFound, what))
    }

    /// Nomad's last word on an allocation that kept crashing is only that it was not healthy in time.
    fn blame_last_failure(&self, draft: &mut Draft) {
        let Self { judge, key, job, version, .. } = *self;
        let tasks =
            judge.episodes.of(&key.family()).into_iter().flat_map(|it| it.failures.values());
        let own = BTreeSet::from_iter(self.allocations().map(|(_, id, _)| id));
        let failures = tasks.flat_map(|copies| copies.values().flatten());
        let failures =
            failures.filter(|it| it.cause != Cause::Unknown && own.contains(&it.place.allocation));
        let last = failures
            .max_by_key(|it| it.at)
            .filter(|_| wording::unhealthy_check(job, version).is_none());
        let Some(Failure { place, task, cause, .. }) = last else { return };
        draft.summary += format!("; task {task} last stopped {}", wording::cause(cause));
        let status = look("alloc status", key, &[&place.allocation]);
        draft
            .steps
            .retain(|step| step.log.is_none() && !step.command.starts_with("nomad alloc status"));
        draft
            .steps
            .splice(1..1, [status].into_iter().chain(ways_out::logs(judge, place, task, cause)));
    }

    fn verdict(&self, reason: Reason, mut draft: Draft) -> Verdict {
        // Only the nodes could tell which of the two it was.
        let moved = self.allocations().filter(|(.., it)| it.was_migrated);
        let moved = BTreeSet::from_iter(moved.map(|(.., it)| self.judge.node_name(&it.node)));
        if !moved.is_empty() && reason.kind() != VerdictKind::Succeeded {
            let nodes = listed(moved, NODES_SHOWN);
            draft.evidence.push(Evidence::note(format!(
                "a drain or `nomad alloc stop` ended its allocations on {nodes}"
            )));
        }
        // The allocation that is named first may run, and yet have something to say.
        let named = draft.evidence.iter().find_map(Evidence::allocation);
        let named = self.allocations().find(|(_, id, it)| Some(*id) == named && it.has_served);
        if let Some((group, id, allocation)) = named
            && draft.steps.iter().all(|step| step.log.is_none())
        {
            let steps = ways_out::inspect_running(self.judge, self.key, group, (id, allocation));
            let position = draft.steps.iter().take_while(|step| !step.mends()).count();
            draft.steps.splice(position..position, steps.into_iter().filter(|it| it.log.is_some()));
        }
        Verdict {
            reason,
            summary: draft.summary.at(self.judge.now),
            evidence: draft.evidence.iter().map(|it| it.at(self.judge.now)).collect(),
            attachments: draft.attachments,
            steps: Steps(draft.steps),
            url: Some(format!("{}/ui/{}", self.detector.settings.ui_url, draft.path)),
        }
    }

    fn adopt(&self, reason: Reason, finding: &FindingData, tab: &str) -> Answer {
        let FindingData { summary, evidence, attachments, steps, .. } = finding.clone();
        let (attachments, steps, path) = (attachments.0, steps.0, job_page(self.key, tab));
        (reason, Draft { summary, evidence, attachments, steps, path, ..Draft::default() })
    }
}
