//! A task of an allocation as Nomad last described it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::capture_form::{bare_variant, exact_time, milliseconds};
use super::{Name, Time};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskReport {
    pub name: Name,
    /// Captures of version 1 lack it.
    pub status: Option<TaskStatus>,
    pub restarts: u32,
    #[serde(default)]
    pub failed: bool,
    /// Oldest first. Nomad keeps ten, and only the kinds below are passed on.
    #[serde(default)]
    pub events: Vec<TaskEvent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    /// Not yet started, or between restarts.
    Pending,
    /// By its schedule or by a person, in Nomad Enterprise.
    Paused,
    Running,
    Dead,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskEvent {
    /// By the clock of the task's node.
    #[serde(default, with = "exact_time")]
    pub at: Time,
    #[serde(with = "bare_variant")]
    pub kind: TaskEventKind,
}

/// Any text in here has been through [`redact`](super::text::redact).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskEventKind {
    Started,
    Exited(Exit),
    RestartSignaled(Requester),
    /// A signal such as SIGHUP, which restarts the task only if it kills it.
    Signaled(Requester),
    /// An operator sent a signal that asks the task to end, such as SIGTERM.
    Interrupted,
    StartFailed(Name),
    /// It keeps a task from starting, and does nothing to one that runs.
    HookFailed(Name),
    /// Nomad gives the task up, running or not, as when a template fails.
    Aborted(Name),
    /// The event that Nomad's restart counter counts.
    Restarting {
        #[serde(default, rename = "delay_ms", with = "milliseconds")]
        delay: Option<Duration>,
    },
    /// Nomad has stopped it, and will not start it again.
    Killed,
    /// The task was gone when its agent came back.
    RestoreFailed,
    SiblingFailed,
    /// What its templates lack.
    Held(Name),
    FetchingArtifacts,
    PullingImage(Name),
    /// Whatever else a driver says that it is doing.
    DriverMessage(Name),
    /// Why the deployment judged it unhealthy.
    Unhealthy(Name),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    pub code: i64,
    pub signal: i64,
    #[serde(default)]
    pub out_of_memory: bool,
    /// The driver lost track of the task, and the code means nothing.
    pub error: Option<Name>,
}

/// Who asked for a restart or sent a signal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Requester {
    Operator,
    /// The task's `schedule` block, or a person who overrode it.
    Pause,
    Template,
    Vault,
    Identity(Name),
    HealthCheck(Name),
    /// The supervisor of a CSI plugin. Nomad counts its request as a restart too.
    PluginHealth,
    Other,
}
