//! The cluster at a glance. The JSON forms are a public interface.

use serde::Serialize;

use super::{ServersSummary, View};
use crate::engine::DeploymentPhase;
use crate::engine::detect::job_page;
use crate::engine::state::{Deployment, Job};
use crate::model::{GroupProgress, Id, JobKey, Name, Time, Unjudged};

const DEPLOYMENTS_SHOWN: usize = 200;

#[derive(Clone, PartialEq, Serialize)]
pub struct Overview {
    cluster: Name,
    counts: Counts,
    /// Active deployments, oldest first.
    rollouts: Vec<ActiveDeployment>,
    rollouts_total: usize,
    servers: Option<ServersSummary>,
    unjudged: Vec<Unjudged>,
}

#[derive(Clone, PartialEq, Serialize)]
struct Counts {
    jobs: usize,
    allocations: usize,
    nodes: usize,
}

#[derive(Clone, PartialEq, Serialize)]
struct ActiveDeployment {
    namespace: Name,
    job: Name,
    id: Id,
    job_version: u64,
    status: &'static str,
    started_at: Time,
    moved_at: Time,
    url: String,
    groups: Vec<GroupOverview>,
}

#[derive(Clone, PartialEq, Serialize)]
struct GroupOverview {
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

impl View<'_> {
    pub fn overview(self) -> Overview {
        let (mut active, mut allocations) = (Vec::new(), 0);
        for (key, job) in self.engine.cluster.jobs() {
            allocations += job.groups.values().map(|group| group.live() as usize).sum::<usize>();
            let latest = job.latest_deployment().filter(|it| it.state.is_active() && it.is_dated());
            active.extend(latest.map(|deployment| (key, job, deployment)));
        }
        active.sort_by_key(|(.., deployment)| deployment.started_at());
        let shown = active.iter().take(DEPLOYMENTS_SHOWN);
        Overview {
            cluster: self.engine.settings.cluster.clone(),
            counts: Counts {
                jobs: self.engine.cluster.families().len(),
                allocations,
                nodes: self.engine.cluster.nodes().len(),
            },
            rollouts: shown.map(|(key, job, it)| self.active_deployment(key, job, it)).collect(),
            rollouts_total: active.len(),
            servers: self.servers(),
            unjudged: self.unjudged(),
        }
    }

    fn active_deployment(
        self,
        key: &JobKey,
        job: &Job,
        deployment: &Deployment,
    ) -> ActiveDeployment {
        let group = |group: &GroupProgress| GroupOverview {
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
        ActiveDeployment {
            namespace: key.namespace.clone(),
            job: key.id.clone(),
            id: deployment.id.clone(),
            job_version: deployment.job_version,
            status: DeploymentPhase::from(deployment.state).into(),
            started_at: deployment.started_at(),
            moved_at: deployment.moved_at(),
            url: format!("{}/ui/{}", self.engine.settings.ui_url, job_page(key, "deployments")),
            groups: deployment.groups.iter().map(group).collect(),
        }
    }
}
