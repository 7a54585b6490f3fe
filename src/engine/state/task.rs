//! The state machine of one task.

use std::time::Duration;

use super::cause::{self, Cause, TaskRestart};
use crate::model::{Lifecycle, Name, TaskEvent, TaskEventKind, TaskReport, TaskStatus, Time};

/// A task that has been failing has not recovered by running for less than this.
pub const BRIEF_RUN: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Task {
    pub name: Name,
    /// From the job's current spec, if that is known and still has this task.
    pub lifecycle: Option<Lifecycle>,
    pub state: TaskState,
    /// Boxed, since few of millions have any of it.
    downtime: Option<Box<Downtime>>,
    /// The highest value of Nomad's counter so far, so that no restart counts twice.
    restarts: u32,
    /// The last restart counted. Nomad's counter misses those that follow a failed restore.
    pub restarted_at: Time,
    pub has_failed: bool,
    /// It started after Nomad had ended another task, as only a poststop task does. Both times are
    /// by the node's clock, which the time of the order to stop is not.
    pub follows_a_kill: bool,
}

#[derive(Clone, Debug)]
struct Downtime {
    start: Option<Start>,
    outage: Option<Outage>,
    failing_since: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskState {
    /// Nothing has happened to it yet, as when its turn has not come.
    Queued,
    /// On its way up, for the first time or again.
    Starting,
    Running,
    Paused,
    /// It ended by itself.
    Finished,
    /// Nomad stopped it, or gave it up.
    Killed,
}

#[derive(Clone, Debug)]
pub struct Start {
    /// `None` if it has never run.
    pub down_since: Option<Time>,
    pub wait: Wait,
}

/// What keeps a task from running.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// With what Nomad says is missing.
    Template(Name),
    Image(Name),
    Artifacts,
    Driver(Name),
    RestartDelay {
        delay: Duration,
        until: Time,
        cause: Cause,
    },
    /// It is not started again until its agent has heard from the servers.
    Servers,
    /// With what that task waits for in turn, unless it runs.
    Prestart(Name, Option<Box<Wait>>),
    /// Nomad does not say, as while it asks Vault for a token or claims a volume.
    Unknown,
}

impl Wait {
    /// Known only for a restart delay.
    pub fn ends_at(&self) -> Option<Time> {
        match self {
            Self::RestartDelay { until, .. } => Some(*until),
            Self::Prestart(_, wait) => wait.as_ref()?.ends_at(),
            _ => None,
        }
    }

    /// Whether every first start may have to go through it.
    pub fn is_routine(&self) -> bool {
        match self {
            Self::Image(_) | Self::Artifacts | Self::Driver(_) | Self::Unknown => true,
            Self::Prestart(_, wait) => wait.as_deref().is_none_or(Self::is_routine),
            Self::Template(_) | Self::RestartDelay { .. } | Self::Servers => false,
        }
    }
}

/// From the last request to restart until the task ran again.
#[derive(Clone, Copy, Debug)]
pub struct Outage {
    pub from: Time,
    pub until: Option<Time>,
}

impl Task {
    /// A task all of whose restarts are news.
    pub fn new(name: Name) -> Self {
        Self {
            name,
            lifecycle: None,
            state: TaskState::Queued,
            downtime: None,
            restarts: 0,
            restarted_at: Time::default(),
            has_failed: false,
            follows_a_kill: false,
        }
    }

    /// A task whose restarts up to `horizon` are history.
    pub fn with_history(report: &TaskReport, horizon: Time) -> Self {
        let is_news = |event: &&TaskEvent| cause::is_counted(&event.kind) && event.at > horizon;
        let news = report.events.iter().filter(is_news).count() as u32;
        Self::counted_to(report.name.clone(), report.restarts.saturating_sub(news), horizon)
    }

    /// A task whose restarts an earlier process counted this far.
    pub fn counted_to(name: Name, restarts: u32, restarted_at: Time) -> Self {
        Self { restarts, restarted_at, ..Self::new(name) }
    }

    pub fn restarts(&self) -> u32 {
        self.restarts
    }

    /// Only for one that is starting.
    pub fn start(&self) -> Option<&Start> {
        self.downtime.as_ref()?.start.as_ref()
    }

    pub fn outage(&self) -> Option<&Outage> {
        self.downtime.as_ref()?.outage.as_ref()
    }

    /// For one that is down: the first of the failures that had only brief runs between them.
    pub fn failing_since(&self) -> Option<Time> {
        self.downtime.as_ref()?.failing_since
    }

    pub fn wait(&self) -> Wait {
        self.start().map_or(Wait::Unknown, |start| start.wait.clone())
    }

    /// `assumed` stands in for a status that the report lacks. `first_kill` is of any task.
    pub fn follow(&mut self, report: &TaskReport, assumed: TaskStatus, first_kill: Option<Time>) {
        let started = report.events.iter().rfind(|event| event.kind == TaskEventKind::Started);
        self.follows_a_kill = started.zip(first_kill).is_some_and(|(it, kill)| it.at >= kill);
        let was_killed = || report.events.iter().any(|event| event.kind == TaskEventKind::Killed);
        let status = report.status.unwrap_or(assumed);
        let start = (status == TaskStatus::Pending).then(|| start(report)).flatten();
        self.state = match status {
            TaskStatus::Pending if start.is_some() => TaskState::Starting,
            TaskStatus::Pending => TaskState::Queued,
            TaskStatus::Paused => TaskState::Paused,
            TaskStatus::Running => TaskState::Running,
            TaskStatus::Dead if report.failed || was_killed() => TaskState::Killed,
            TaskStatus::Dead => TaskState::Finished,
        };
        self.has_failed |= report.failed;
        let outage = last_outage(&report.events);
        let is_down = start.is_some() || report.failed;
        let failing_since = is_down.then(|| failing_since(&report.events)).flatten();
        self.downtime = (start.is_some() || outage.is_some() || failing_since.is_some())
            .then(|| Downtime { start, outage, failing_since }.into());
    }

    /// Returns the restarts since the last call, oldest first.
    pub fn count_restarts(&mut self, report: &TaskReport) -> Vec<TaskRestart> {
        let rise = report.restarts.saturating_sub(self.restarts);
        self.restarts += rise;

        let mut restarts = cause::read(&report.events).restarts;
        let mut unexplained = rise;
        restarts.reverse();
        restarts.retain(|restart| match (&restart.cause, unexplained) {
            (Cause::NotRestored, _) => restart.counted_at > self.restarted_at,
            (_, 0) => false,
            _ => {
                unexplained -= 1;
                restart.count > 0
            }
        });
        if unexplained > 0 {
            let at = report.events.first().map_or(self.restarted_at, |event| event.at);
            restarts.push(TaskRestart {
                cause: Cause::Unknown,
                began_at: at,
                counted_at: at,
                count: unexplained,
            });
        }
        restarts.reverse();
        if let Some(last) = restarts.last() {
            self.restarted_at = self.restarted_at.max(last.counted_at);
        }
        restarts
    }
}

/// When Nomad first ended one of these tasks for good.
pub(super) fn first_kill(tasks: &[TaskReport]) -> Option<Time> {
    let ended = tasks.iter().filter(|task| task.status == Some(TaskStatus::Dead));
    let kills = ended.filter_map(|task| {
        task.events.iter().rfind(|event| task.failed || event.kind == TaskEventKind::Killed)
    });
    kills.map(|event| event.at).min()
}

/// For a pending task. `None` if its events show no attempt to start it.
fn start(TaskReport { events, restarts, .. }: &TaskReport) -> Option<Start> {
    let last_start = events.iter().rposition(|event| event.kind == TaskEventKind::Started);
    let since = &events[last_start.map_or(0, |position| position + 1)..];
    let wait = since.iter().rev().find_map(|event| {
        Some(match &event.kind {
            TaskEventKind::Held(missing) => Wait::Template(missing.clone()),
            TaskEventKind::PullingImage(image) => Wait::Image(image.clone()),
            TaskEventKind::FetchingArtifacts => Wait::Artifacts,
            TaskEventKind::DriverMessage(message) => Wait::Driver(message.clone()),
            TaskEventKind::RestoreFailed => Wait::Servers,
            &TaskEventKind::Restarting { delay: Some(delay) } => {
                let cause = cause::read(events).restarts.pop().map(|restart| restart.cause);
                let cause = cause.unwrap_or(Cause::Unknown);
                Wait::RestartDelay { delay, until: event.at + delay, cause }
            }
            TaskEventKind::Restarting { delay: None } => Wait::Unknown,
            _ => return None,
        })
    });
    let wait = wait.or((*restarts > 0).then_some(Wait::Unknown))?;
    let has_stopped = |event: &&TaskEvent| {
        matches!(event.kind, TaskEventKind::Exited(_) | TaskEventKind::RestoreFailed)
    };
    // With its last run out of the ten events, it has been down for at least as long as they show.
    let earliest = since.first().filter(|_| *restarts > 0);
    Some(Start { down_since: since.iter().find(has_stopped).or(earliest).map(|it| it.at), wait })
}

/// `None` unless it has failed more than once.
fn failing_since(events: &[TaskEvent]) -> Option<Time> {
    let (mut started_at, mut first, mut count) = (None, None, 0);
    for event in events {
        match event.kind {
            // Nomad has no event for the end of a system task that a reboot took.
            TaskEventKind::Started if started_at.is_some() => {
                (started_at, first, count) = (Some(event.at), None, 0)
            }
            TaskEventKind::Started => started_at = Some(event.at),
            TaskEventKind::RestoreFailed => (first, count) = (None, 0),
            TaskEventKind::Exited(_) | TaskEventKind::StartFailed(_) => {
                if started_at.take().is_some_and(|at| !(at..at + BRIEF_RUN).contains(&event.at)) {
                    (first, count) = (None, 0);
                }
                (first, count) = (first.or(Some(event.at)), count + 1);
            }
            _ => {}
        }
    }
    first.filter(|_| count > 1 && started_at.is_none())
}

fn last_outage(events: &[TaskEvent]) -> Option<Outage> {
    let request =
        events.iter().rposition(|event| matches!(event.kind, TaskEventKind::RestartSignaled(_)))?;
    let started = events[request..].iter().find(|event| event.kind == TaskEventKind::Started);
    Some(Outage { from: events[request].at, until: started.map(|event| event.at) })
}

/// Whether its events show every run, and none that was long enough to count as a recovery.
pub(super) fn has_only_brief_runs(task: &TaskReport, placed_at: Time) -> bool {
    const SETTING_UP: Duration = Duration::from_mins(5);
    if task.events.first().is_some_and(|it| it.at > placed_at + SETTING_UP) {
        return false;
    }
    // The first start may have left the ten events that Nomad keeps.
    let (mut began_at, mut is_running, mut restarts) = (Some(placed_at), false, 0);
    for event in &task.events {
        match event.kind {
            TaskEventKind::RestoreFailed => return false,
            TaskEventKind::Started => (began_at, is_running) = (Some(event.at), true),
            TaskEventKind::StartFailed(_) if !is_running => began_at = None,
            TaskEventKind::Exited(_) | TaskEventKind::Restarting { .. } => {
                if began_at.take().is_some_and(|at| !(at..at + BRIEF_RUN).contains(&event.at)) {
                    return false;
                }
                is_running = false;
                restarts += u32::from(matches!(event.kind, TaskEventKind::Restarting { .. }));
            }
            _ => {}
        }
    }
    is_running |= began_at.is_some() && task.status == Some(TaskStatus::Running);
    !is_running && restarts >= task.restarts
}
