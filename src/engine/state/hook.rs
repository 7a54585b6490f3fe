//! A change script, or a task beside the main ones, that failed.

use super::Place;
use super::cause::{self, Cause};
use crate::model::{AllocationReport, GroupSpec, Lifecycle, Name, TaskEventKind, Time};

#[derive(Clone, Debug)]
pub struct HookFailure {
    pub place: Place,
    pub task: Name,
    pub hook: Hook,
    pub at: Time,
    /// It took the allocation with it.
    pub is_fatal: bool,
    /// When the task last failed before, and was restarted.
    pub retried_at: Option<Time>,
}

#[derive(Clone, Debug)]
pub enum Hook {
    /// With Nomad's message.
    ChangeScript(Name),
    Poststart(Cause),
    Poststop(Cause),
}

/// The last of each task, new or not.
pub(super) fn failures<'a>(
    report: &'a AllocationReport,
    spec: Option<&'a GroupSpec>,
) -> impl Iterator<Item = HookFailure> {
    report.tasks.iter().filter_map(move |task| {
        let script = task.events.iter().rev().find_map(|event| match &event.kind {
            TaskEventKind::HookFailed(error) if error.contains(" script ") => Some((
                Hook::ChangeScript(error.split_once(": ").map_or(&**error, |it| it.1).into()),
                event.at,
            )),
            _ => None,
        });
        let as_a_task = || {
            let is_bystander = task.events.iter().any(|it| it.kind == TaskEventKind::SiblingFailed);
            let hook = match spec?.task(&task.name)?.lifecycle? {
                Lifecycle::Poststart if !is_bystander => Hook::Poststart,
                Lifecycle::Poststop => Hook::Poststop,
                _ => return None,
            };
            let (cause, at) = cause::read(&task.events).last.filter(|(it, _)| it.is_failure())?;
            Some((hook(cause), at))
        };
        let (hook, at) = task.failed.then(as_a_task).flatten().or(script)?;
        let is_fatal = task.failed && !matches!(hook, Hook::Poststop(_));
        let restarts = cause::read(&task.events).restarts;
        let retried_at = restarts.iter().rfind(|it| it.cause.is_failure()).map(|it| it.began_at);
        let (place, task) = (Place::of(report), task.name.clone());
        Some(HookFailure { place, task, hook, at, is_fatal, retried_at })
    })
}
