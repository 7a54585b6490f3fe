//! Reads why a task stopped, each time, out of its last ten events.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Exit, Name, Requester, TaskEvent, TaskEventKind, Time};

/// A task that exits this soon after a signal died of it.
const FATAL_SIGNAL: Duration = Duration::from_secs(5);
/// One that is asked to end may first finish what it is doing.
const GRACEFUL_SHUTDOWN: Duration = Duration::from_mins(2);

/// Stored in the ledger.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Exited(Exit),
    Requested(Requester),
    /// The task died of a signal that was not sent to restart it.
    KilledBySignal(Requester),
    /// Nomad killed it over this error.
    Aborted(Name),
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
            Self::Exited(exit) if exit.out_of_memory => CauseKind::Oom,
            Self::Exited(_) | Self::Aborted(_) => CauseKind::Crash,
            Self::Requested(requester) | Self::KilledBySignal(requester) => match requester {
                Requester::Operator | Requester::Pause => CauseKind::Operator,
                Requester::Template => CauseKind::Template,
                Requester::Vault => CauseKind::Vault,
                Requester::Identity(_) => CauseKind::Identity,
                Requester::HealthCheck(_) | Requester::PluginHealth => CauseKind::HealthCheck,
                Requester::Other => CauseKind::Unknown,
            },
            Self::StartFailed(_) => CauseKind::StartFailure,
            Self::NotRestored => CauseKind::NotRestored,
            Self::Unknown => CauseKind::Unknown,
        }
    }

    /// Restarts that come too fast to be seen are taken for failures.
    pub fn is_failure(&self) -> bool {
        use CauseKind::{Crash, HealthCheck, Oom, StartFailure, Unknown};
        matches!(self.kind(), Crash | Oom | HealthCheck | StartFailure | Unknown)
    }
}

#[derive(Clone, Debug)]
pub struct TaskRestart {
    pub cause: Cause,
    /// When the cause struck, which can be a whole kill timeout before Nomad counts the restart.
    pub began_at: Time,
    pub(super) counted_at: Time,
    /// Above one only for restarts whose events are gone, and zero where Nomad counted a request.
    pub count: u32,
}

/// What a task's events amount to.
#[derive(Default)]
pub struct Stops {
    /// Oldest first.
    pub restarts: Vec<TaskRestart>,
    /// Why and when it stopped, if it has not been restarted since.
    pub last: Option<(Cause, Time)>,
}

/// Whether Nomad's restart counter rises with the event.
pub fn is_counted(event: &TaskEventKind) -> bool {
    use TaskEventKind::{RestartSignaled, Restarting};
    matches!(event, Restarting { .. } | RestartSignaled(Requester::PluginHealth))
}

pub fn read(events: &[TaskEvent]) -> Stops {
    let mut reader = Reader::default();
    // A request that came before an exit may have been pushed out of the ten events.
    let begins_with_exit =
        events.first().is_some_and(|it| matches!(it.kind, TaskEventKind::Exited(_)));
    events[usize::from(begins_with_exit)..].iter().for_each(|event| reader.take(event));
    let Reader { stops: Stops { restarts, last }, failed_hook, .. } = reader;
    Stops { restarts, last: last.or(failed_hook.map(start_failure)) }
}

#[derive(Default)]
struct Reader<'a> {
    stops: Stops,
    /// Set while the task is known to run.
    started_at: Option<Time>,
    /// Who sent the last signal, and until when an exit is its doing.
    signal: Option<(&'a Requester, Time)>,
    /// It is a cause only if nothing else is.
    failed_hook: Option<(&'a Name, Time)>,
}

fn start_failure((error, at): (&Name, Time)) -> (Cause, Time) {
    (Cause::StartFailed(error.clone()), at)
}

impl<'a> Reader<'a> {
    fn take(&mut self, TaskEvent { at, kind }: &'a TaskEvent) {
        let at = *at;
        match kind {
            TaskEventKind::RestartSignaled(requester) => {
                // A crash restarts at once, so an exit that is still open was a task finishing.
                self.stops.last.take_if(|(cause, _)| matches!(cause, Cause::Exited(_)));
                self.blame(Cause::Requested(requester.clone()), at);
                if is_counted(kind) {
                    self.count((Cause::Requested(requester.clone()), at), at, 0);
                }
            }
            TaskEventKind::Signaled(requester) => {
                self.signal.take_if(|(_, until)| *until < at + FATAL_SIGNAL);
                self.signal.get_or_insert((requester, at + FATAL_SIGNAL));
            }
            TaskEventKind::Interrupted => {
                self.signal = Some((&Requester::Operator, at + GRACEFUL_SHUTDOWN));
            }
            TaskEventKind::Exited(exit) => self.exited(exit, at),
            TaskEventKind::HookFailed(error) => self.failed_hook = Some((error, at)),
            TaskEventKind::StartFailed(error) => self.failed_to_start(error, at),
            TaskEventKind::Aborted(error) => self.aborted(error, at),
            TaskEventKind::RestoreFailed => {
                (self.started_at, self.failed_hook) = (None, None);
                self.stops.last = Some((Cause::NotRestored, at));
            }
            TaskEventKind::Restarting { .. } => {
                let cause = self.stops.last.take().filter(|(it, _)| *it != Cause::NotRestored);
                let cause = cause.or(self.failed_hook.take().map(start_failure));
                (self.started_at, self.signal) = (None, None);
                self.count(cause.unwrap_or((Cause::Unknown, at)), at, 1);
            }
            TaskEventKind::Started => {
                // A system job's task gets no event for a failed restore. It only starts again.
                let was_running = self.started_at.replace(at).is_some_and(|before| before != at);
                match self.stops.last.take() {
                    Some(restore @ (Cause::NotRestored, _)) => self.count(restore, at, 1),
                    _ if was_running => self.count((Cause::NotRestored, at), at, 1),
                    _ => {}
                }
                (self.signal, self.failed_hook) = (None, None);
            }
            TaskEventKind::Killed
            | TaskEventKind::SiblingFailed
            | TaskEventKind::Held(_)
            | TaskEventKind::FetchingArtifacts
            | TaskEventKind::PullingImage(_)
            | TaskEventKind::DriverMessage(_)
            | TaskEventKind::Unhealthy(_) => {}
        }
    }

    /// The first cause stands: the exit that follows a request is Nomad's own kill.
    fn blame(&mut self, cause: Cause, at: Time) {
        self.stops.last.get_or_insert((cause, at));
    }

    fn count(&mut self, (cause, began_at): (Cause, Time), counted_at: Time, count: u32) {
        self.stops.restarts.push(TaskRestart { cause, began_at, counted_at, count });
    }

    fn exited(&mut self, exit: &Exit, at: Time) {
        (self.started_at, self.failed_hook) = (None, None);
        // Its start is no longer among the events, but this shows that it ran.
        if let Some((cause, _)) = &mut self.stops.last
            && let Cause::StartFailed(error) = cause
        {
            *cause = Cause::Aborted(error.clone());
        }
        let cause = match self.signal.take().filter(|&(_, until)| at <= until) {
            Some((requester, _)) if !exit.out_of_memory && *requester != Requester::Other => {
                Cause::KilledBySignal(requester.clone())
            }
            _ => Cause::Exited(exit.clone()),
        };
        self.blame(cause, at);
    }

    fn failed_to_start(&mut self, error: &Name, at: Time) {
        self.started_at = None;
        self.stops.last.take_if(|(cause, _)| *cause == Cause::NotRestored);
        self.blame(Cause::StartFailed(error.clone()), at);
    }

    fn aborted(&mut self, error: &Name, at: Time) {
        // Nomad says which script failed, and how, only in the event before.
        let error = match self.failed_hook.take().filter(|&(_, then)| at <= then + FATAL_SIGNAL) {
            Some((hook, _)) => format!("{error}; {hook}").into(),
            None => error.clone(),
        };
        // It overrides a restart that was under way.
        self.stops.last.take_if(|(cause, _)| matches!(cause, Cause::Requested(_)));
        match self.started_at {
            Some(_) => self.blame(Cause::Aborted(error), at),
            None => self.failed_to_start(&error, at),
        }
    }
}
