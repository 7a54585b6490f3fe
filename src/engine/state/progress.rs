//! Finds a job's new versions and its deployments' steps by comparing with what was last seen, so
//! that events and listings tell the same story.

use std::sync::Arc;

use super::{Change, Deployment, DeploymentPhase, DeploymentState, Job, SpecChange};
use crate::model::{Id, JobKey, Name, Rollback, Time};

#[derive(Clone, Debug)]
pub struct NewVersion {
    pub job: JobKey,
    pub at: Time,
    pub version: u64,
    pub is_stopped: bool,
    pub was_stopped: bool,
    pub change: Option<Arc<SpecChange>>,
}

#[derive(Clone, Debug)]
pub struct DeploymentEvent {
    pub job: JobKey,
    pub id: Id,
    pub job_version: u64,
    pub started_at: Time,
    pub at: Time,
    pub kind: DeploymentEventKind,
    /// It was seen to happen, and not found to have happened at some time.
    pub is_witnessed: bool,
}

#[derive(Clone, Debug)]
pub enum DeploymentEventKind {
    Began,
    /// With all the groups that are promoted by now.
    Promoted(Vec<Name>),
    Became(DeploymentState),
}

#[derive(Debug, Default)]
pub(super) struct Seen {
    version: Option<SeenVersion>,
    deployments: Vec<SeenDeployment>,
}

#[derive(Debug)]
struct SeenVersion {
    spec_index: u64,
    is_stopped: bool,
    submitted_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct SeenDeployment {
    create_index: u64,
    phase: DeploymentPhase,
    is_active: bool,
    promoted_groups: usize,
}

impl SeenDeployment {
    fn of(deployment: &Deployment) -> Self {
        Self {
            create_index: deployment.create_index,
            phase: deployment.state.into(),
            is_active: deployment.state.is_active(),
            promoted_groups: deployment.groups.iter().filter(|group| group.promoted).count(),
        }
    }
}

impl Seen {
    pub fn catch_up(&mut self, key: &JobKey, job: &Job, now: Time, changes: &mut Vec<Change>) {
        changes.extend(self.new_version(key, job, now).map(Change::Version));
        // Before 1.9.2 Nomad dates no deployment, and only the latest can be dated otherwise.
        let dated = job.deployments.iter().filter(|deployment| deployment.is_dated());
        if !dated.clone().map(SeenDeployment::of).eq(self.deployments.iter().copied()) {
            dated.clone().for_each(|deployment| self.new_steps(key, deployment, changes));
            self.deployments = dated.map(SeenDeployment::of).collect();
        }
    }

    fn new_version(&mut self, key: &JobKey, job: &Job, now: Time) -> Option<NewVersion> {
        let definition = job.definition.as_ref()?;
        let (spec_index, is_stopped) = (definition.spec_index, definition.stopped);
        let is_same = |seen: &SeenVersion| {
            // Some versions of Nomad tell of a stop twice, the first time with no new job.
            seen.is_stopped == is_stopped && (is_stopped || seen.spec_index == spec_index)
        };
        if self.version.as_ref().is_some_and(is_same) || (job.spec().is_none() && !is_stopped) {
            return None;
        }
        let submitted_at = job.spec().and_then(|spec| spec.submitted_at);
        let before = self.version.take();
        let latest = before.as_ref().and_then(|before| before.submitted_at);
        self.version =
            Some(SeenVersion { spec_index, is_stopped, submitted_at: submitted_at.max(latest) });
        // A rollback keeps the time of the version that it copies, and so can a scale or a stop.
        let rolled_back_at = job.deployments.iter().rev().find_map(|it| match it.state {
            DeploymentState::Failed { failure, at }
                if matches!(failure.rollback, Rollback::To(_)) =>
            {
                at.filter(|at| {
                    Some(it.job_version + 1) == job.version() && Some(*at) > submitted_at
                })
            }
            _ => None,
        });
        let own_time = rolled_back_at.or(submitted_at.filter(|_| submitted_at > latest));
        Some(NewVersion {
            job: key.clone(),
            at: own_time.or(before.as_ref().map(|_| now))?,
            version: job.version().unwrap_or_default(),
            is_stopped,
            was_stopped: before.is_some_and(|before| before.is_stopped),
            change: definition.change.clone(),
        })
    }

    fn new_steps(&self, key: &JobKey, deployment: &Deployment, changes: &mut Vec<Change>) {
        let now = SeenDeployment::of(deployment);
        let before = self.deployments.iter().find(|seen| seen.create_index == now.create_index);
        let is_witnessed = before.map_or(deployment.was_seen_to_begin, |before| before.is_active);
        let mut tell = |at, kind| {
            let (job, id, job_version) =
                (key.clone(), deployment.id.clone(), deployment.job_version);
            changes.push(Change::Deployment(DeploymentEvent {
                job,
                id,
                job_version,
                started_at: deployment.started_at(),
                at,
                kind,
                is_witnessed,
            }));
        };
        if before.is_none() {
            tell(deployment.started_at(), DeploymentEventKind::Began);
        }
        if now.promoted_groups > before.map_or(0, |before| before.promoted_groups) {
            let promoted = deployment.groups.iter().filter(|group| group.promoted);
            let groups = promoted.map(|group| group.name.clone()).collect();
            tell(deployment.moved_at(), DeploymentEventKind::Promoted(groups));
        }
        if now.phase != before.map_or(DeploymentPhase::Running, |before| before.phase) {
            tell(deployment.moved_at(), DeploymentEventKind::Became(deployment.state));
        }
    }
}
