//! Which action mends a finding, and whether it would do harm as things stand.

use super::Remediation;
use crate::engine::detect::rules::{deployment_stalled, job_degraded, node_stuck};
use crate::engine::detect::{Open, Rule};
use crate::engine::state::{
    Allocation, AllocationPhase, AllocationState, Cluster, Deployment, DeploymentState, Job,
};
use crate::model::{
    Action, ActionKind, ActionObject, FindingData, GroupProgress, Id, JobKey, JobKind, NodeEvent,
    Write,
};

pub struct Plan {
    pub action: Action,
    pub harm: Option<&'static str>,
}

/// What remediation knows how to mend.
#[derive(Clone, Copy)]
pub enum Mendable {
    WedgedCanary,
    Overdue,
    Standstill,
    MissedPromotion,
    Shortage,
    IneligibleNode,
}

impl Mendable {
    /// Every reason is named, so that a new one does not compile until someone has decided on it.
    pub fn of(open: &Open) -> Option<Self> {
        use deployment_stalled::Reason as Stall;
        use job_degraded::Reason as Shortage;
        use node_stuck::Reason as Node;
        let reason = &open.finding.reason;
        match open.rule {
            Rule::DeploymentStalled => match reason.parse().ok()? {
                Stall::CanaryWedged => Some(Self::WedgedCanary),
                Stall::Overdue => Some(Self::Overdue),
                Stall::Unplaced | Stall::NoProgress => Some(Self::Standstill),
                Stall::PromotionMissed => Some(Self::MissedPromotion),
                Stall::AwaitingPromotion | Stall::Paused | Stall::Blocked => None,
            },
            Rule::JobDegraded => match reason.parse().ok()? {
                Shortage::BelowCount | Shortage::NoneRunning => Some(Self::Shortage),
                Shortage::SystemMissing => None,
            },
            Rule::NodeStuck => match reason.parse().ok()? {
                Node::LeftIneligible => Some(Self::IneligibleNode),
                Node::DrainStalled
                | Node::LostMidDrain
                | Node::Down
                | Node::Flapping
                | Node::DriverUnhealthy
                | Node::FailingStarts => None,
            },
            _ => None,
        }
    }
}

/// Judges what a plan could do harm to, given a job and its latest deployment.
struct Planner<'a> {
    key: &'a JobKey,
    job: &'a Job,
    deployment: &'a Deployment,
}

impl Remediation {
    pub(super) fn plan(
        &self,
        trouble: Mendable,
        object: &ActionObject,
        finding: &FindingData,
        cluster: &Cluster,
    ) -> Option<Plan> {
        let key = match (object, trouble) {
            (ActionObject::Node(id), Mendable::IneligibleNode) => {
                return make_eligible(id, finding, cluster);
            }
            (ActionObject::Node(_), _) => return None,
            (ActionObject::Job(key), _) => key,
        };
        let job = cluster.job(key)?;
        let planner = Planner { key, job, deployment: job.latest_deployment()? };
        let mut plan = match trouble {
            Mendable::WedgedCanary => {
                let replace =
                    planner.replace_canaries().filter(|plan| self.would_try(&plan.action));
                replace.unwrap_or_else(|| planner.fail(ActionKind::FailDeployment))
            }
            Mendable::Overdue => planner.fail(ActionKind::FailDeployment),
            Mendable::Standstill => planner.fail(ActionKind::FailUnplaced),
            Mendable::MissedPromotion => planner.promote(),
            Mendable::Shortage => planner.restore_count(finding.group.as_deref()?)?,
            Mendable::IneligibleNode => return None,
        };
        plan.harm = planner.harm_of_any(plan.action.kind).or(plan.harm);
        Some(plan)
    }
}

fn first_harm<const N: usize>(harms: [(bool, &'static str); N]) -> Option<&'static str> {
    harms.into_iter().find_map(|(applies, harm)| applies.then_some(harm))
}

impl Planner<'_> {
    fn plan(&self, kind: ActionKind, write: Write, harm: Option<&'static str>) -> Plan {
        let (object, case) = (ActionObject::Job(self.key.clone()), self.deployment.id.to_string());
        Plan { action: Action { kind, object, case, write }, harm }
    }

    fn harm_of_any(&self, kind: ActionKind) -> Option<&'static str> {
        let Self { job, deployment, .. } = self;
        let is_system = job.kind() != Some(JobKind::Service);
        first_harm([
            (
                job.is_stopped() || job.version() != Some(deployment.job_version),
                "the job has moved on from that deployment",
            ),
            // Every write here makes Nomad evaluate the job.
            (
                is_system && job.is_unplaced(),
                "it is a system job that cannot be placed, and each evaluation stops one more allocation",
            ),
            (is_system && kind == ActionKind::FailUnplaced, "that is only done to service jobs"),
        ])
    }

    fn unpromoted(&self) -> impl Iterator<Item = &GroupProgress> {
        self.deployment.groups.iter().filter(|group| group.awaits_promotion())
    }

    /// Whether one of the groups runs nothing but canaries that `stops` would stop.
    fn would_empty_a_group(&self, stops: impl Fn(&Allocation) -> bool) -> bool {
        self.unpromoted().any(|progress| {
            let running = self
                .job
                .groups
                .get(&progress.name)
                .map_or(0, |group| group.count(AllocationPhase::Running));
            let stopped = self
                .job
                .canaries(progress)
                .filter(|(_, it)| it.state == AllocationState::Running && stops(it));
            running > 0 && stopped.count() >= running as usize
        })
    }

    fn replace_canaries(&self) -> Option<Plan> {
        let is_bad = |canary: &Allocation| match canary.state {
            // It can have turned healthy before one of its tasks stopped.
            AllocationState::Pending { .. } => canary.healthy.is_some(),
            state => state.is_live() && canary.healthy == Some(false),
        };
        let canaries = self.unpromoted().flat_map(|progress| self.job.canaries(progress));
        let bad: Vec<Id> =
            canaries.filter(|(_, canary)| is_bad(canary)).map(|(id, _)| id.clone()).collect();
        let harm = first_harm([(
            self.would_empty_a_group(is_bad),
            "it is the group's last running allocation",
        )]);
        (!bad.is_empty())
            .then(|| self.plan(ActionKind::ReplaceCanary, Write::StopAllocations(bad), harm))
    }

    fn fail(&self, kind: ActionKind) -> Plan {
        let mut canaries = self.unpromoted().flat_map(|progress| self.job.canaries(progress));
        let is_on_trial = kind == ActionKind::FailDeployment
            && canaries.any(|(_, it)| it.state.is_live() && it.healthy.is_none());
        let Self { job, deployment, .. } = self;
        let rolls_back =
            deployment.groups.iter().any(|it| it.auto_revert) && job.last_good_version().is_some();
        let is_waiting = |it: &GroupProgress| {
            job.lacks_allocations(&it.name)
                && (kind == ActionKind::FailUnplaced || job.placement_failure(&it.name).is_some())
        };
        let harm = first_harm([
            (
                !rolls_back && deployment.groups.iter().any(is_waiting),
                "nothing would be rolled back, and Nomad would never place what the job lacks",
            ),
            (
                self.would_empty_a_group(|_| true),
                "that stops the canaries, which are the group's last running allocations",
            ),
            (
                self.deployment.groups.iter().all(GroupProgress::is_done),
                "every group has finished, so there is nothing to undo",
            ),
            // Someone has replaced it, perhaps by hand.
            (is_on_trial, "a new canary may still turn healthy"),
        ]);
        self.plan(kind, Write::Fail(self.deployment.id.clone()), harm)
    }

    fn promote(&self) -> Plan {
        let harm = first_harm([
            (
                self.unpromoted().any(|group| !group.auto_promote),
                "a group is waiting for a person to promote it",
            ),
            (
                self.unpromoted().any(|it| self.job.good_canaries(it) < it.desired_canaries),
                "not every canary is running and healthy",
            ),
        ]);
        self.plan(ActionKind::Promote, Write::Promote(self.deployment.id.clone()), harm)
    }

    /// Scaling to the same count makes a new version, which frees Nomad to place what is missing.
    fn restore_count(&self, name: &str) -> Option<Plan> {
        let Self { job, deployment, .. } = self;
        let version = Some(deployment.job_version);
        let group = job.spec()?.group(name)?;
        let allocations = job.groups.get(name).into_iter().flat_map(|group| group.allocations());
        let mut dead = allocations
            .filter(|(_, it)| matches!(it.state, AllocationState::Failed { wanted: true, .. }))
            .peekable();
        // Nomad reschedules an earlier version's by itself.
        let is_held_back = match dead.peek() {
            Some(_) => !group.never_reschedules && dead.any(|(_, it)| it.job_version == version),
            None => job.placement_failure(name).is_none(),
        };
        let has_failed = matches!(deployment.state, DeploymentState::Failed { .. });
        if !has_failed || !is_held_back || !job.lacks_allocations(name) {
            return None;
        }
        let harm = first_harm([(
            job.exposes_older(),
            "that would roll the failed version out over allocations that still run",
        )]);
        let write = Write::Scale {
            group: group.name.clone(),
            count: group.count,
            spec_index: job.definition.as_ref()?.spec_index,
        };
        Some(self.plan(ActionKind::RestoreCount, write, harm))
    }
}

fn make_eligible(id: &Id, finding: &FindingData, cluster: &Cluster) -> Option<Plan> {
    let mut since_eligible = cluster
        .node(id)?
        .events()
        .iter()
        .rev()
        .take_while(|(_, event)| *event != NodeEvent::MadeEligible);
    let was_rejected = since_eligible.any(|(_, event)| *event == NodeEvent::PlansRejected);
    let (object, case) = (ActionObject::Node(id.clone()), finding.started_at.to_string());
    Some(Plan {
        action: Action { kind: ActionKind::MakeEligible, object, case, write: Write::MakeEligible },
        harm: first_harm([
            (was_rejected, "Nomad itself marked it ineligible, because of rejected plans"),
            (
                cluster.jobs().any(|(_, job)| job.is_hurt_by_evaluation()),
                "that evaluates every system job, and one that cannot be placed would lose an allocation",
            ),
        ]),
    })
}
