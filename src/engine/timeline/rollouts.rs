//! Finds a job's new versions and its deployments' steps by comparing with what was last seen, so
//! that events and listings give the same timeline.

use super::wording;
use crate::engine::state::{Deployment, DeploymentPhase, Job};
use crate::model::{Time, TimelineEntry};

#[derive(Debug, Default)]
pub struct Seen {
    version: Option<Version>,
    deployments: Vec<Step>,
}

#[derive(Debug)]
struct Version {
    spec_index: u64,
    is_stopped: bool,
    submitted_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Step {
    create_index: u64,
    phase: DeploymentPhase,
    is_promoted: bool,
}

impl Step {
    fn of(deployment: &Deployment) -> Self {
        Self {
            create_index: deployment.create_index,
            phase: deployment.state.into(),
            is_promoted: deployment.groups.iter().any(|group| group.promoted),
        }
    }
}

impl Seen {
    pub fn catch_up(&mut self, job: &Job, now: Time) -> Vec<TimelineEntry> {
        let mut entries: Vec<_> = self.new_version(job, now).into_iter().collect();
        // Before 1.9.2 Nomad dates no deployment, and only the latest can be dated otherwise.
        let dated = job.deployments.iter().filter(|deployment| deployment.is_dated());
        if !dated.clone().map(Step::of).eq(self.deployments.iter().copied()) {
            dated.clone().for_each(|deployment| self.new_steps(deployment, &mut entries));
            self.deployments = dated.map(Step::of).collect();
        }
        entries
    }

    fn new_version(&mut self, job: &Job, now: Time) -> Option<TimelineEntry> {
        let definition = job.definition.as_ref()?;
        let (spec_index, is_stopped) = (definition.spec_index, definition.stopped);
        let is_same = |seen: &Version| {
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
            Some(Version { spec_index, is_stopped, submitted_at: submitted_at.max(latest) });
        // A rollback keeps the time of the version that it copies, and so can a scale or a stop.
        let own_time = submitted_at.filter(|_| submitted_at > latest);
        let at = own_time.or(before.as_ref().map(|_| now))?;
        Some(wording::version(job, before.is_some_and(|before| before.is_stopped), at))
    }

    fn new_steps(&self, deployment: &Deployment, entries: &mut Vec<TimelineEntry>) {
        let step = Step::of(deployment);
        let known = self.deployments.iter().find(|seen| seen.create_index == step.create_index);
        let before = known.copied().unwrap_or_else(|| {
            entries.push(wording::deployment_start(deployment));
            // When one that is first seen promoted was promoted is not known.
            Step { phase: DeploymentPhase::Running, ..step }
        });
        if step.is_promoted && !before.is_promoted {
            entries.push(wording::promotion(deployment));
        }
        if step.phase != before.phase {
            entries.extend(wording::deployment_status(deployment));
        }
    }
}
