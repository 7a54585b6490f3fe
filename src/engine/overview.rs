//! The cluster at a glance. The JSON forms are a public interface.

use serde::Serialize;

use super::state::{Deployment, Job};
use super::{DeploymentPhase, Engine, rules};
use crate::model::{GroupProgress, Id, JobKey, Name, Time};

const ROLLOUTS_SHOWN: usize = 200;

#[derive(Clone, PartialEq, Serialize)]
pub struct Overview {
    cluster: Name,
    counts: Counts,
    /// Active deployments, oldest first.
    rollouts: Vec<Rollout>,
    rollouts_total: usize,
}

#[derive(Clone, PartialEq, Serialize)]
struct Counts {
    jobs: usize,
    allocations: usize,
    nodes: usize,
}

#[derive(Clone, PartialEq, Serialize)]
struct Rollout {
    namespace: Name,
    job: Name,
    id: Id,
    job_version: u64,
    status: &'static str,
    started_at: Time,
    moved_at: Time,
    url: String,
    groups: Vec<RolloutGroup>,
}

#[derive(Clone, PartialEq, Serialize)]
struct RolloutGroup {
    name: Name,
    desired: u32,
    placed: u32,
    healthy: u32,
    unhealthy: u32,
    desired_canaries: u32,
    healthy_canaries: u32,
    promoted: bool,
    progress_deadline_at: Option<Time>,
}

impl Engine {
    pub fn overview(&self) -> Overview {
        let (mut active, mut allocations) = (Vec::new(), 0);
        for (key, job) in self.cluster.jobs() {
            allocations += job.groups.values().map(|group| group.live() as usize).sum::<usize>();
            let latest = job.latest_deployment().filter(|it| it.state.is_active() && it.is_dated());
            active.extend(latest.map(|deployment| (key, job, deployment)));
        }
        active.sort_by_key(|(.., deployment)| deployment.started_at());
        let shown = active.iter().take(ROLLOUTS_SHOWN);
        Overview {
            cluster: self.settings.cluster.clone(),
            counts: Counts {
                jobs: self.cluster.families().len(),
                allocations,
                nodes: self.cluster.nodes().len(),
            },
            rollouts: shown.map(|(key, job, it)| self.rollout(key, job, it)).collect(),
            rollouts_total: active.len(),
        }
    }

    fn rollout(&self, key: &JobKey, job: &Job, deployment: &Deployment) -> Rollout {
        let group = |group: &GroupProgress| RolloutGroup {
            name: group.name.clone(),
            desired: group.desired,
            placed: group.placed,
            healthy: group.healthy,
            unhealthy: group.unhealthy,
            desired_canaries: group.desired_canaries,
            healthy_canaries: job.good_canaries(group),
            promoted: group.promoted,
            progress_deadline_at: group.require_progress_by.filter(|_| !group.is_done()),
        };
        Rollout {
            namespace: key.namespace.clone(),
            job: key.id.clone(),
            id: deployment.id.clone(),
            job_version: deployment.job_version,
            status: DeploymentPhase::from(deployment.state).into(),
            started_at: deployment.started_at(),
            moved_at: deployment.moved_at(),
            url: format!("{}/ui/{}", self.settings.ui_url, rules::job_page(key, "deployments")),
            groups: deployment.groups.iter().map(group).collect(),
        }
    }
}
