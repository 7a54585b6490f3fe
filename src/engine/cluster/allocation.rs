//! The state machine of one allocation.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::sighting::{Sighting, Stamp};
use super::spec_change::SpecChange;
use super::task::{self, Cause, Task, TaskRestart};
use crate::model::{
    AllocationReport, ClientStatus, Desire, GroupSpec, Id, Name, TaskEventKind, TaskReport, Time,
};

/// A client reports a task event to the servers within about this long.
const REPORTING_DELAY: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub struct Allocation {
    pub slot: u32,
    pub node: Id,
    /// `None` where it cannot be told for certain.
    pub job_version: Option<u64>,
    pub state: AllocationState,
    /// The deployment's verdict. It stays `true` after the allocation dies.
    pub healthy: Option<bool>,
    /// It took the place of one that failed or was lost.
    pub rescheduled: bool,
    /// Nomad means to replace it once a delay has passed.
    pub has_follow_up: bool,
    /// When any of its tasks last started, as far as their events show.
    pub task_started_at: Option<Time>,
    pub create_index: u64,
    pub created_at: Time,
    /// When it was placed or, later, judged healthy or not.
    pub progressed_at: Time,
    pub trouble: Option<Box<Trouble>>,
    pub(super) evaluation: Id,
    pub(super) updated_in_place: Option<Box<InPlaceUpdate>>,
    /// Most have one task, which then needs no memory of its own.
    pub(super) tasks: SmallVec<[Task; 1]>,
    /// Its departure has been accounted for. Terminal states are not final, so they cannot tell.
    pub(super) departed: bool,
    pub(super) stamp: Stamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumDiscriminants)]
#[strum_discriminants(
    name(AllocationPhase),
    derive(strum::IntoStaticStr, strum::VariantArray, strum::EnumCount),
    strum(serialize_all = "snake_case")
)]
pub enum AllocationState {
    /// Not yet started, or between restarts.
    Pending {
        since: Time,
    },
    Running,
    /// Its node is cut off, and it may well still run.
    Disconnected {
        since: Time,
    },
    /// Told to stop, and not yet stopped.
    Stopping {
        since: Time,
    },
    Complete {
        at: Time,
    },
    /// `wanted`: nothing has taken its place, and nobody has stopped it.
    Failed {
        at: Time,
        wanted: bool,
    },
    Lost {
        at: Time,
    },
}

impl AllocationState {
    fn next(self, report: &AllocationReport) -> Self {
        let at = report.modified_at;
        let wanted = report.desire == Desire::Run;
        let next = match report.status {
            ClientStatus::Complete => Self::Complete { at },
            ClientStatus::Lost => Self::Lost { at },
            ClientStatus::Failed => {
                let at = self.ended_at().unwrap_or(at);
                return Self::Failed { at, wanted: wanted && report.next.is_none() };
            }
            ClientStatus::Unknown => Self::Disconnected { since: at },
            ClientStatus::Pending | ClientStatus::Running if !wanted => {
                Self::Stopping { since: at }
            }
            ClientStatus::Pending => Self::Pending { since: at },
            ClientStatus::Running => Self::Running,
        };
        // Nomad rewrites stopped allocations, which must not restart their clocks.
        if next.phase() == self.phase() { self } else { next }
    }

    pub fn phase(self) -> AllocationPhase {
        self.into()
    }

    /// Wanted, and on a node that can be heard.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Pending { .. } | Self::Running)
    }

    /// When it stopped counting as running, if it has.
    pub fn down_since(self) -> Option<Time> {
        match self {
            Self::Pending { since } | Self::Disconnected { since } | Self::Stopping { since } => {
                Some(since)
            }
            _ => self.ended_at(),
        }
    }

    pub fn ended_at(self) -> Option<Time> {
        match self {
            Self::Complete { at } | Self::Failed { at, .. } | Self::Lost { at } => Some(at),
            _ => None,
        }
    }
}

/// Why an allocation is not running, or not healthy.
#[derive(Clone, Debug)]
pub enum Trouble {
    Failed { task: Name, cause: Cause },
    Held { task: Name, why: Name },
}

#[derive(Debug)]
pub struct InPlaceUpdate {
    /// `None` if a listing revealed it.
    pub at: Option<Time>,
    pub change: Option<Arc<SpecChange>>,
    /// Known from the evaluation, for when the earlier version of the job was never seen.
    pub by_scaling: bool,
}

impl Allocation {
    /// The allocation as it was before the news in `report`, which [`Self::update`] then applies.
    pub(super) fn before(report: &AllocationReport, sighting: &Sighting) -> Self {
        // A capture starts nowhere in particular: only what caused this very event is news.
        let horizon = sighting.horizon.unwrap_or(report.modified_at - REPORTING_DELAY);
        let is_new = report.created_at > horizon;
        let pending_since = starts(report).next().map_or(report.created_at, |_| report.modified_at);
        let history = if is_new { &[][..] } else { &report.tasks };
        Self {
            slot: report.slot,
            node: report.node.clone(),
            job_version: None,
            state: AllocationState::Pending { since: pending_since },
            healthy: None,
            rescheduled: report.rescheduled,
            has_follow_up: false,
            task_started_at: None,
            create_index: report.create_index,
            created_at: report.created_at,
            progressed_at: report.created_at,
            trouble: None,
            evaluation: report.evaluation.clone(),
            updated_in_place: None,
            tasks: history.iter().map(|task| Task::with_history(task, horizon)).collect(),
            departed: !is_new
                && has_departed(report)
                && !sighting.horizon.is_some_and(|horizon| left_after(report, horizon)),
            stamp: sighting.stamp,
        }
    }

    /// Returns each new restart, with its task's name and the time of that task's last one.
    pub(super) fn update(
        &mut self,
        report: &AllocationReport,
        sighting: &Sighting,
    ) -> Vec<(Name, Time, TaskRestart)> {
        self.state = self.state.next(report);
        self.healthy = report.healthy;
        self.has_follow_up = report.has_follow_up;
        self.task_started_at = self.task_started_at.max(starts(report).max());
        self.progressed_at = report.health_decided_at.unwrap_or(report.created_at);
        self.evaluation = report.evaluation.clone();
        self.job_version = report.job_version.or(self.job_version);
        self.trouble = self.find_trouble(&report.tasks).map(Box::new);
        self.stamp = sighting.stamp;

        let mut restarts = Vec::new();
        self.tasks.reserve_exact(report.tasks.len().saturating_sub(self.tasks.len()));
        for reported in &report.tasks {
            let position = self.tasks.iter().position(|task| task.name == reported.name);
            let position = position.unwrap_or_else(|| {
                self.tasks.push(Task::new(reported.name.clone()));
                self.tasks.len() - 1
            });
            let task = &mut self.tasks[position];
            let mut previous = task.restarted_at;
            for restart in task.update(reported) {
                let before = std::mem::replace(&mut previous, restart.began_at);
                restarts.push((task.name.clone(), before, restart));
            }
        }
        restarts
    }

    /// For a report with the same index. Lists tell the version, which events do not, and one write
    /// can span frames, of which the last may have been missed.
    pub(super) fn lives_on_as(&self, report: &AllocationReport) -> bool {
        self.state.ended_at().is_none()
            && self.state.next(report) == self.state
            && (self.job_version, self.healthy) == (report.job_version, report.healthy)
            && self.evaluation == report.evaluation
    }

    /// A copy of each name for each of millions would pin the pages that the decoder worked in.
    pub(super) fn share_names_with(&mut self, spec: &GroupSpec) {
        for task in &mut self.tasks {
            if let Some(same) = spec.tasks.iter().find(|it| it.name == task.name) {
                task.name = same.name.clone();
            }
        }
    }

    fn find_trouble(&self, tasks: &[TaskReport]) -> Option<Trouble> {
        let is_bystander = |task: &TaskReport| {
            task.events.iter().any(|event| event.kind == TaskEventKind::SiblingFailed)
        };
        if let Some(task) = tasks.iter().find(|task| task.failed && !is_bystander(task)) {
            let cause = task::final_cause(task).map_or(Cause::Unknown, |(cause, _)| cause);
            return Some(Trouble::Failed { task: task.name.clone(), cause });
        }
        if self.state.phase() != AllocationPhase::Pending && self.healthy != Some(false) {
            return None;
        }
        let events =
            tasks.iter().flat_map(|task| task.events.iter().map(move |event| (task, event)));
        let holds = events.filter_map(|(task, event)| match &event.kind {
            TaskEventKind::Held(why) | TaskEventKind::StartFailed(why) => {
                Some((event.at, task, why))
            }
            _ => None,
        });
        let (_, task, why) = holds.max_by_key(|(at, ..)| *at)?;
        Some(Trouble::Held { task: task.name.clone(), why: why.clone() })
    }

    pub fn has_restarted(&self) -> bool {
        self.tasks.iter().any(|task| task.restarts() > 0)
    }

    pub fn is_healthy_and_running(&self) -> bool {
        self.state == AllocationState::Running && self.healthy == Some(true)
    }
}

fn starts(report: &AllocationReport) -> impl Iterator<Item = Time> {
    let events = report.tasks.iter().flat_map(|task| &task.events);
    events.filter(|event| event.kind == TaskEventKind::Started).map(|event| event.at)
}

/// Nomad rewrites stopped allocations, so only their tasks' events or a loss can date a departure.
fn left_after(report: &AllocationReport, horizon: Time) -> bool {
    let mut events = report.tasks.iter().flat_map(|task| &task.events);
    match report.status {
        ClientStatus::Lost | ClientStatus::Unknown => report.modified_at > horizon,
        _ => events.any(|event| event.at > horizon),
    }
}

/// Whether the allocation has been stopped, lost or replaced.
pub(super) fn has_departed(report: &AllocationReport) -> bool {
    match (&report.desire, report.status) {
        (_, ClientStatus::Lost) => true,
        // Nomad can stop a failed allocation well before it finds room for the next.
        (Desire::Run | Desire::Stop, ClientStatus::Failed | ClientStatus::Unknown) => {
            report.next.is_some()
        }
        (desire, _) => *desire != Desire::Run,
    }
}
