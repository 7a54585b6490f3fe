//! The state machine of one deployment.

use super::sighting::{Sighting, Stamp};
use crate::model::{
    DeploymentFailure, DeploymentReport, DeploymentStatus, GroupProgress, Id, Time,
};

#[derive(Debug)]
pub struct Deployment {
    pub id: Id,
    pub job_version: u64,
    pub state: DeploymentState,
    pub groups: Vec<GroupProgress>,
    pub create_index: u64,
    /// Unknown only until [`Self::date`], for one that an old Nomad made before the watch began.
    pub(super) started_at: Option<Time>,
    /// The last change of status, placements, health or promotion.
    moved_at: Option<Time>,
    pub(super) was_seen_to_begin: bool,
    pub(super) stamp: Stamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumDiscriminants)]
#[strum_discriminants(
    name(DeploymentPhase),
    derive(strum::IntoStaticStr, strum::VariantArray),
    strum(serialize_all = "snake_case")
)]
pub enum DeploymentState {
    Running {
        resumed_at: Option<Time>,
    },
    Paused,
    /// Waiting for other regions.
    Blocked,
    Successful,
    /// `at` is unknown if an old Nomad failed it before the watch began.
    Failed {
        failure: DeploymentFailure,
        at: Option<Time>,
    },
    Cancelled,
    /// A status from a later Nomad, about which no rule has an opinion.
    Unknown,
}

impl DeploymentState {
    fn next(self, status: DeploymentStatus, at: Option<Time>) -> Self {
        match (self, status) {
            (Self::Running { .. }, DeploymentStatus::Running)
            | (Self::Failed { .. }, DeploymentStatus::Failed(_)) => self,
            (Self::Paused | Self::Blocked, DeploymentStatus::Running) => {
                Self::Running { resumed_at: at }
            }
            (_, DeploymentStatus::Running) => Self::Running { resumed_at: None },
            (_, DeploymentStatus::Paused) => Self::Paused,
            (_, DeploymentStatus::Blocked) => Self::Blocked,
            (_, DeploymentStatus::Successful) => Self::Successful,
            (_, DeploymentStatus::Failed(failure)) => Self::Failed { failure, at },
            (_, DeploymentStatus::Cancelled) => Self::Cancelled,
            (_, DeploymentStatus::Unknown) => Self::Unknown,
        }
    }

    /// Nomad refuses to scale a job for as long as this holds.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running { .. } | Self::Paused | Self::Blocked)
    }
}

impl Deployment {
    pub(super) fn new(report: DeploymentReport, sighting: &Sighting) -> Self {
        let witnessed = sighting.witnessed(report.create_index).then_some(sighting.now);
        let moved_at = witnessed.or(report.modified_at);
        Self {
            id: report.id,
            job_version: report.job_version,
            state: DeploymentState::Unknown.next(report.status, moved_at),
            groups: report.groups,
            create_index: report.create_index,
            started_at: report.created_at.or(witnessed),
            moved_at,
            was_seen_to_begin: witnessed.is_some() && sighting.is_news(report.created_at),
            stamp: sighting.stamp,
        }
    }

    pub(super) fn update(&mut self, report: DeploymentReport, sighting: &Sighting) {
        let at = report.modified_at.filter(|_| !sighting.is_live()).unwrap_or(sighting.now);
        let state = self.state.next(report.status, Some(at));
        let progress = |group: &GroupProgress| (group.placed, group.healthy, group.promoted);
        if state != self.state
            || !self.groups.iter().map(progress).eq(report.groups.iter().map(progress))
        {
            self.moved_at = Some(at);
        }
        self.state = state;
        self.groups = report.groups;
        self.stamp = sighting.stamp;
    }

    pub fn is_dated(&self) -> bool {
        self.started_at.is_some() && self.moved_at.is_some()
    }

    /// Fills in the times that Nomad left out, from the times of what the deployment caused.
    pub(super) fn date(&mut self, effects: impl Iterator<Item = Time> + Clone, now: Time) {
        let started_at = *self.started_at.get_or_insert(effects.clone().min().unwrap_or(now));
        self.moved_at.get_or_insert(effects.fold(started_at, Time::max));
    }

    /// Nomad leaves a failure undated if an allocation's health caused it. A rollback begins at once.
    pub(super) fn date_failure(&mut self, next_started_at: Option<Time>) {
        if let DeploymentState::Failed { at: at @ None, .. } = &mut self.state {
            *at = next_started_at;
        }
    }

    pub(super) fn turn_back(&mut self, now: Time) {
        let changed_at = match &mut self.state {
            DeploymentState::Running { resumed_at: at } | DeploymentState::Failed { at, .. } => at,
            _ => &mut None,
        };
        for at in [&mut self.started_at, &mut self.moved_at, changed_at].into_iter().flatten() {
            *at = now.min(*at);
        }
    }

    pub fn started_at(&self) -> Time {
        self.started_at.unwrap_or_default()
    }

    pub fn moved_at(&self) -> Time {
        self.moved_at.unwrap_or_default()
    }

    pub fn failed_at(&self) -> Option<Time> {
        let DeploymentState::Failed { at, .. } = self.state else { return None };
        at.or(self.moved_at)
    }

    pub fn group(&self, name: &str) -> Option<&GroupProgress> {
        self.groups.iter().find(|group| &*group.name == name)
    }
}
