//! A task going wrong, whether it was then restarted or given up on.

use super::Place;
use super::cause::{self, Cause};
use super::task::Task;
use crate::model::{AllocationReport, Name, Time};

#[derive(Clone, Debug)]
pub struct Failure {
    pub place: Place,
    /// With the job, the group and for a system job the node, it is what a reschedule preserves.
    pub slot: u32,
    pub task: Name,
    pub cause: Cause,
    /// The earliest and the latest that it can have been. They differ only if its events are gone.
    pub at: Time,
    pub latest_at: Time,
    /// Above one only for restarts whose events are gone.
    pub count: u32,
    /// Nomad did not restart the task.
    pub is_final: bool,
}

/// The failures in `report` beyond those of the allocation as it stood. At first sight that is
/// all of them: a crash loop that began before the watch did is standing trouble, not history.
pub(super) fn new_failures(
    report: &AllocationReport,
    before: Option<&super::Allocation>,
) -> Vec<Failure> {
    let mut failures = Vec::new();
    for reported in report.tasks.iter().filter(|task| task.restarts > 0 || task.failed) {
        let known = before
            .and_then(|allocation| allocation.tasks.iter().find(|task| task.name == reported.name));
        let mut task = known.cloned().unwrap_or_else(|| Task::new(reported.name.clone()));
        // The earliest that a restart without events can have been.
        let not_before = task.restarted_at.max(report.created_at);
        let gave_up = (reported.failed && !task.has_failed)
            .then(|| cause::read(&reported.events).last)
            .flatten();
        let restarts = task.count_restarts(reported).into_iter();
        let restarts = restarts.map(|it| (it.cause, it.began_at, it.count, false));
        let all = restarts.chain(gave_up.map(|(cause, at)| (cause, at, 1, true)));
        failures.extend(all.filter(|(cause, ..)| cause.is_failure()).map(
            |(cause, at, count, is_final)| Failure {
                place: Place::of(report),
                slot: report.slot,
                task: reported.name.clone(),
                at: if cause == Cause::Unknown && !is_final { not_before } else { at },
                latest_at: at,
                cause,
                count,
                is_final,
            },
        ));
    }
    failures
}
