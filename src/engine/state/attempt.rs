//! One allocation of a batch job, as a try at its part of a run.

use serde::{Deserialize, Serialize};

use super::allocation::{Trouble, find_verdict};
use super::{CLOCK_SKEW, Cause, CauseKind};
use crate::model::{
    AllocationReport, ClientStatus, Desire, GroupSpec, Id, Lifecycle, Name, NodeReport,
    PlacementFailure, TaskEventKind, TaskReport, Time,
};

#[derive(Debug)]
pub struct Attempt {
    pub allocation: Id,
    pub node: Id,
    pub create_index: u64,
    /// When the first try at this part was placed.
    pub began_at: Time,
    pub end: Option<(Time, End)>,
    /// Nomad has planned or made another.
    pub is_followed: bool,
}

/// Stored in the ledger.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Succeeded,
    Failed {
        task: Option<Name>,
        cause: Cause,
    },
    TimedOut,
    Drained,
    Preempted,
    Lost,
    /// With the scheduler's reason, if it gave one.
    Unplaced(Option<PlacementFailure>),
    /// By a person, or by a new version.
    Stopped,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::IntoStaticStr,
    strum::VariantArray,
    strum::EnumCount,
)]
#[strum(serialize_all = "snake_case")]
/// Of the parts of a run, the last in this order speaks for all.
pub enum RunOutcome {
    Succeeded,
    Stopped,
    Interrupted,
    TimedOut,
    Failed,
}

impl RunOutcome {
    pub fn is_failure(self) -> bool {
        self > Self::Stopped
    }
}

impl End {
    pub fn outcome(&self) -> RunOutcome {
        match self {
            Self::Succeeded => RunOutcome::Succeeded,
            Self::Failed { .. } | Self::Unplaced(_) => RunOutcome::Failed,
            Self::TimedOut => RunOutcome::TimedOut,
            Self::Drained | Self::Preempted | Self::Lost => RunOutcome::Interrupted,
            Self::Stopped => RunOutcome::Stopped,
        }
    }

    pub(super) fn of(
        report: &AllocationReport,
        spec: Option<&GroupSpec>,
        node: Option<&NodeReport>,
    ) -> Option<Self> {
        Some(match (report.status, &report.desire) {
            (ClientStatus::Pending | ClientStatus::Running | ClientStatus::Unknown, _) => {
                return None;
            }
            (ClientStatus::Lost, _) => Self::Lost,
            _ if report.timed_out => Self::TimedOut,
            (ClientStatus::Failed, _) => match find_verdict(report) {
                Some(Trouble::Failed { cause, .. }) if cause.kind() == CauseKind::Operator => {
                    Self::Stopped
                }
                Some(Trouble::Failed { task, cause }) => Self::Failed { task: Some(task), cause },
                _ => Self::Failed { task: None, cause: Cause::Unknown },
            },
            (_, Desire::Run) => Self::Succeeded,
            _ if report.tasks.iter().any(|task| is_main(task, spec) && ended_by_itself(task))
                && !was_cut_short(report, spec) =>
            {
                Self::Succeeded
            }
            (_, Desire::Evict { .. }) => Self::Preempted,
            (_, Desire::Update) => Self::Stopped,
            _ if node.is_some_and(|node| was_draining(node, report)) => Self::Drained,
            _ => Self::Stopped,
        })
    }
}

/// For an end that was not seen to happen. Nomad rewrites ended allocations, which moves their time.
pub(super) fn ended_at(report: &AllocationReport) -> Time {
    let events = report.tasks.iter().filter_map(|task| Some(task.events.last()?.at));
    let last =
        events.max().filter(|at| report.status != ClientStatus::Lost && *at >= report.created_at);
    last.map_or(report.modified_at, |at| at.min(report.modified_at))
}

fn is_main(task: &TaskReport, spec: Option<&GroupSpec>) -> bool {
    spec.and_then(|it| it.task(&task.name)?.lifecycle).is_none_or(|it| it == Lifecycle::Main)
}

fn ended_by_itself(task: &TaskReport) -> bool {
    matches!(task.events.last().map(|it| &it.kind), Some(TaskEventKind::Exited(exit)) if exit.code == 0)
}

/// Nomad calls a run that it killed complete, like one that had finished.
fn was_cut_short(report: &AllocationReport, spec: Option<&GroupSpec>) -> bool {
    report.tasks.iter().any(|task| is_main(task, spec) && !ended_by_itself(task))
}

/// A drain and `nomad alloc stop` describe the allocation alike.
fn was_draining(node: &NodeReport, report: &AllocationReport) -> bool {
    node.last_drain.as_ref().is_some_and(|drain| {
        drain.started_at <= report.modified_at
            && (node.draining || drain.updated_at + CLOCK_SKEW >= report.created_at)
    })
}
