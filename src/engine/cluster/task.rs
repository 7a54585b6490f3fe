//! Reads a task's restarts, and their causes, out of its last ten events.

use std::time::Duration;

use crate::model::{Exit, Name, Requester, TaskEvent, TaskEventKind, TaskReport, Time};

/// A task that exits this soon after a signal died of it.
const FATAL_SIGNAL: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Task {
    pub name: Name,
    /// The highest value of Nomad's counter so far, so that no restart counts twice.
    restarts: u32,
    /// The last restart counted. Nomad's counter misses those that follow a failed restore.
    pub restarted_at: Time,
    pub has_failed: bool,
    /// Boxed, since few of the millions of tasks have one.
    pub outage: Option<Box<Outage>>,
}

/// From the last request to restart until the task ran again.
#[derive(Clone, Copy, Debug)]
pub struct Outage {
    pub from: Time,
    pub until: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    Exited {
        exit: Exit,
        after_operator_signal: bool,
    },
    Requested(Requester),
    /// The task died of a signal that was meant to make it reload.
    KilledBySignal(Requester),
    StartFailed(Name),
    NotRestored,
    /// The events that would tell are gone.
    Unknown,
}

/// A [`Cause`] without its details: a metric label, and a finding's reason.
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
pub enum CauseKind {
    Crash,
    Oom,
    Template,
    Vault,
    Identity,
    HealthCheck,
    StartFailure,
    NotRestored,
    Unknown,
    Operator,
}

impl Cause {
    pub fn kind(&self) -> CauseKind {
        match self {
            Self::Exited { exit, .. } if exit.out_of_memory => CauseKind::Oom,
            Self::Exited { .. } => CauseKind::Crash,
            Self::Requested(requester) | Self::KilledBySignal(requester) => match requester {
                Requester::Operator => CauseKind::Operator,
                Requester::Template => CauseKind::Template,
                Requester::Vault => CauseKind::Vault,
                Requester::Identity(_) => CauseKind::Identity,
                Requester::HealthCheck(_) => CauseKind::HealthCheck,
                Requester::Other => CauseKind::Unknown,
            },
            Self::StartFailed(_) => CauseKind::StartFailure,
            Self::NotRestored => CauseKind::NotRestored,
            Self::Unknown => CauseKind::Unknown,
        }
    }
}

#[derive(Clone, Debug)]
pub struct TaskRestart {
    pub cause: Cause,
    /// When the cause struck, which can be a whole kill timeout before Nomad counts the restart.
    pub began_at: Time,
    counted_at: Time,
    /// Above one only for restarts whose events are gone.
    pub count: u32,
}

impl Task {
    /// A task all of whose restarts are news.
    pub fn new(name: Name) -> Self {
        Self { name, restarts: 0, restarted_at: Time::default(), has_failed: false, outage: None }
    }

    /// A task whose restarts up to `horizon` are history.
    pub fn with_history(report: &TaskReport, horizon: Time) -> Self {
        let is_news =
            |event: &&TaskEvent| event.kind == TaskEventKind::Restarting && event.at > horizon;
        let news = report.events.iter().filter(is_news).count() as u32;
        Self {
            restarts: report.restarts.saturating_sub(news),
            restarted_at: horizon,
            ..Self::new(report.name.clone())
        }
    }

    /// A task whose restarts an earlier process counted this far.
    pub fn counted_to(name: Name, restarts: u32, restarted_at: Time) -> Self {
        Self { restarts, restarted_at, ..Self::new(name) }
    }

    pub fn restarts(&self) -> u32 {
        self.restarts
    }

    /// Returns the restarts since the last report, oldest first.
    pub fn update(&mut self, report: &TaskReport) -> Vec<TaskRestart> {
        self.has_failed |= report.failed;
        self.outage = last_outage(&report.events).map(Box::new);
        let rise = report.restarts.saturating_sub(self.restarts);
        self.restarts += rise;

        let (mut restarts, _) = read(&report.events);
        let mut unexplained = rise;
        restarts.reverse();
        restarts.retain(|restart| match (&restart.cause, unexplained) {
            (Cause::NotRestored, _) => restart.counted_at > self.restarted_at,
            (_, 0) => false,
            _ => {
                unexplained -= 1;
                true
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

/// Why and when the task stopped, if it has not been restarted since.
pub fn final_cause(report: &TaskReport) -> Option<(Cause, Time)> {
    read(&report.events).1
}

/// Splits the events into finished restarts and the cause, if any, that is still open.
fn read(events: &[TaskEvent]) -> (Vec<TaskRestart>, Option<(Cause, Time)>) {
    let mut restarts = Vec::new();
    let mut open: Option<(Cause, Time)> = None;
    let mut signal: Option<(&Requester, Time)> = None;
    for (position, event) in events.iter().enumerate() {
        let mut finish = |(cause, began_at)| {
            restarts.push(TaskRestart { cause, began_at, counted_at: event.at, count: 1 });
        };
        // The first cause stands: the exit that follows a request is Nomad's own kill.
        match &event.kind {
            TaskEventKind::RestartSignaled(requester) => {
                // A crash restarts at once, so an exit that is still open was a task finishing.
                open.take_if(|(cause, _)| matches!(cause, Cause::Exited { .. }));
                open.get_or_insert((Cause::Requested(requester.clone()), event.at));
            }
            TaskEventKind::Signaled(requester) => signal = Some((requester, event.at)),
            // A request that came before it may have been pushed out of the ten events.
            TaskEventKind::Exited(_) if position == 0 => {}
            TaskEventKind::Exited(exit) => {
                let signal = signal.take().filter(|(_, at)| event.at.since(*at) <= FATAL_SIGNAL);
                open.get_or_insert((cause_of_exit(*exit, signal.map(|(by, _)| by)), event.at));
            }
            TaskEventKind::StartFailed(error) => {
                open.take_if(|(cause, _)| *cause == Cause::NotRestored);
                open.get_or_insert((Cause::StartFailed(error.clone()), event.at));
            }
            TaskEventKind::RestoreFailed => open = Some((Cause::NotRestored, event.at)),
            TaskEventKind::Restarting => {
                let cause = open.take().filter(|(cause, _)| *cause != Cause::NotRestored);
                finish(cause.unwrap_or((Cause::Unknown, event.at)));
            }
            TaskEventKind::Started => {
                if let Some(restore @ (Cause::NotRestored, _)) = open.take() {
                    finish(restore);
                }
            }
            TaskEventKind::SiblingFailed | TaskEventKind::Held(_) => {}
        }
    }
    (restarts, open)
}

fn cause_of_exit(exit: Exit, signaled_by: Option<&Requester>) -> Cause {
    match signaled_by.filter(|_| !exit.out_of_memory) {
        None | Some(Requester::Other) => Cause::Exited { exit, after_operator_signal: false },
        // Sending a signal is not asking for a restart.
        Some(Requester::Operator) => Cause::Exited { exit, after_operator_signal: true },
        Some(requester) => Cause::KilledBySignal(requester.clone()),
    }
}

fn last_outage(events: &[TaskEvent]) -> Option<Outage> {
    let request =
        events.iter().rposition(|event| matches!(event.kind, TaskEventKind::RestartSignaled(_)))?;
    let started = events[request..].iter().find(|event| event.kind == TaskEventKind::Started);
    Some(Outage { from: events[request].at, until: started.map(|event| event.at) })
}
