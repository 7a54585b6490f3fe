//! What is said of a stalled deployment, and how to end it.

use super::{Reason, Stall};
use crate::engine::detect::advice::{job_page, look, mend};
use crate::engine::detect::interruption::{self, Interruption};
use crate::engine::detect::links::{Links, Tag};
use crate::engine::detect::{Draft, Judge, capacity_tags, ways_out, wording};
use crate::engine::state::{
    Allocation, AllocationPhase, AllocationState, Deployment, Job, Unplaced,
};
use crate::model::{Evidence, Id, JobKey, JobKind, Sentence, Severity, Since, Step, sentence};

const ALLOCATIONS_SHOWN: usize = 3;

pub(super) struct Explanation<'a> {
    pub judge: &'a Judge<'a>,
    pub key: &'a JobKey,
    pub job: &'a Job,
    pub deployment: &'a Deployment,
    pub stall: Stall<'a>,
}

impl Explanation<'_> {
    pub fn draft(&self) -> Draft {
        let Stall { reason, group, since } = self.stall;
        let subject = group
            .map_or_else(|| wording::job(self.key), |group| wording::group(self.key, &group.name));
        let will_never_end =
            matches!(reason, Reason::CanaryWedged | Reason::Overdue | Reason::PromotionMissed);
        let (caution, way_out) = self.way_out();
        let because = self.interruption().map(|it| it.describe(self.judge));
        let because = because
            .or_else(|| wording::unhealthy_check(self.job, self.deployment.job_version))
            .map(|it| format!(": {it}"));
        Draft {
            reason: reason.into(),
            severity: will_never_end.then_some(Severity::Critical),
            group: group.map(|group| group.name.clone()),
            deployment: Some(self.deployment.id.clone()),
            summary: sentence![
                format!("{subject}: the deployment of version {} ", self.deployment.job_version),
                self.diagnosis(),
                format!("{}; scaling has been blocked for ", because.unwrap_or_default()),
                Since(self.deployment.started_at()),
            ],
            started_at: since,
            evidence: self.evidence().into_iter().chain(caution.map(Evidence::note)).collect(),
            steps: self.looks().into_iter().chain(way_out).collect(),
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
        let seeks =
            seeks.into_iter().flatten().chain(self.interruption().and_then(|it| it.cause()));
        let seeks = seeks.chain([Tag::Hindered(self.key.clone())]);
        Links { offers: groups.collect(), seeks: seeks.collect(), ..Links::default() }
    }

    fn interruption(&self) -> Option<Interruption<'_>> {
        let group = self.stall.group.filter(|_| self.stall.reason != Reason::Paused)?;
        interruption::unreplaced(self.judge, self.job, self.deployment, group)
    }

    fn diagnosis(&self) -> Sentence {
        let (before, after) = match (self.stall.reason, self.stall.group) {
            (Reason::CanaryWedged, Some(group)) => (
                "is wedged ",
                format!(
                    " past its deadline with {} of {} canaries healthy, \
                     and Nomad will neither promote nor fail it",
                    self.job.good_canaries(group),
                    group.desired_canaries,
                ),
            ),
            (Reason::Overdue, Some(group)) => (
                "is ",
                format!(
                    " past its deadline with {} of {} allocations healthy, and Nomad has not failed it",
                    group.healthy, group.desired,
                ),
            ),
            (Reason::PromotionMissed, _) => (
                "has had healthy canaries for ",
                ", but Nomad missed the automatic promotion".into(),
            ),
            (Reason::AwaitingPromotion, _) => {
                ("has waited ", " for someone to promote its canaries".into())
            }
            (Reason::Unplaced, _) => {
                let why = |it: &Unplaced| format!(": {}", wording::placement_failure(&it.failure));
                ("has placed nothing for ", self.unplaced().map(why).unwrap_or_default())
            }
            (Reason::Paused, _) => ("has been paused for ", String::new()),
            (Reason::Blocked, _) => ("has waited ", " for another region".into()),
            (_, Some(group)) if group.require_progress_by.is_some() => {
                ("has not been able to finish for ", String::new())
            }
            (_, Some(_)) => {
                ("has not moved for ", ", and no progress deadline is running to end it".into())
            }
            (_, None) => ("is still running ", " after all its groups finished".into()),
        };
        sentence![before, Since(self.stall.since), after]
    }

    fn unplaced(&self) -> Option<&Unplaced> {
        self.job.placement_failure(&self.stall.group?.name)
    }

    fn evidence(&self) -> Vec<Evidence> {
        let deployment = self.deployment;
        let mut evidence = vec![Evidence::note(format!(
            "deployment {} began at {} and last moved at {}",
            deployment.id.short(),
            deployment.started_at(),
            deployment.moved_at(),
        ))];
        let Some(progress) = self.stall.group else { return evidence };
        let group = self.job.groups.get(&progress.name);
        evidence.push(Evidence::note(format!(
            "Nomad counts {} desired, {} placed, {} healthy and {} unhealthy; {} running now, of any version",
            progress.desired,
            progress.placed,
            progress.healthy,
            progress.unhealthy,
            group.map_or(0, |group| group.count(AllocationPhase::Running)),
        )));
        let due = progress.require_progress_by;
        evidence
            .extend(due.map(|deadline| Evidence::note(format!("progress was due by {deadline}"))));
        evidence.extend(self.laggards().map(|(id, allocation)| Evidence::Allocation {
            id: id.clone(),
            is_canary: progress.canaries.contains(id),
            at: None,
            what: wording::condition(self.judge, allocation),
        }));
        evidence.extend(self.unplaced().map(wording::unplaced));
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

    fn bad_canaries(&self) -> impl Iterator<Item = (&Id, &Allocation)> {
        let canaries = self.stall.group.into_iter().flat_map(|group| self.job.canaries(group));
        canaries.filter(|(_, canary)| canary.state.is_live() && !canary.is_healthy_and_running())
    }

    fn looks(&self) -> Vec<Step> {
        let Self { judge, key, deployment, .. } = *self;
        let mut steps = vec![look("deployment status", key, &[&deployment.id])];
        steps.extend(self.unplaced().map(|it| look("eval status", key, &[&it.evaluation])));
        let worst = self.bad_canaries().chain(self.laggards()).next();
        if let Some((group, worst)) = self.stall.group.zip(worst) {
            steps.extend(ways_out::inspect(judge, key, &group.name, worst));
        }
        steps
    }

    /// The steps that mend it, and what else to know before acting.
    fn way_out(&self) -> (Option<&'static str>, Vec<Step>) {
        let Self { key, job, deployment, .. } = *self;
        let revert = || Vec::from_iter(ways_out::revert(key, job));
        let replace = |(id, _): (&Id, _)| {
            let effect = "stops this canary, so that Nomad starts a new one";
            mend("alloc stop", key, &[id], effect)
        };
        match (self.stall.reason, self.stall.group) {
            (Reason::PromotionMissed | Reason::AwaitingPromotion, _) => {
                (None, vec![ways_out::promote(key, deployment)])
            }
            (Reason::Paused, _) => (None, ways_out::resume(key, job, deployment)),
            (Reason::Blocked, _) => {
                let effect = "completes it without the other regions";
                (None, vec![mend("deployment unblock", key, &[&deployment.id], effect)])
            }
            (_, None) => {
                let effect = "makes the scheduler look again, which completes it";
                (None, vec![mend("job eval", key, &[&key.id], effect)])
            }
            _ if job.kind() == Some(JobKind::System) && job.is_unplaced() => (
                Some("do not fail or evaluate it: each evaluation stops one more old allocation"),
                revert(),
            ),
            _ if self.unplaced().is_some() => (
                Some(
                    "Nomad will place it once a node fits; do not fail the deployment, or Nomad stops trying",
                ),
                revert().into_iter().filter(|_| self.interruption().is_none()).collect(),
            ),
            (Reason::CanaryWedged, _) if self.bad_canaries().next().is_some() => (
                Some("if a new canary is bad too, revert the job"),
                self.bad_canaries().take(ALLOCATIONS_SHOWN).map(replace).collect(),
            ),
            // The same spec would only be held up again.
            _ if self.laggards().any(|(_, it)| it.state.is_live()) => (None, revert()),
            (_, Some(group)) => {
                (None, ways_out::end_deployment(self.judge, key, job, deployment, &group.name))
            }
        }
    }
}
