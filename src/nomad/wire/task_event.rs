//! A task's event. Nomad says much of what happened only in words, which are matched here alone.

use std::time::Duration;

use super::json::{Optional, Text, wire_struct};
use crate::model::text::{redact, truncate};
use crate::model::{Exit, Name, Requester, TaskEvent, TaskEventKind, Time};

const LONGEST_NAME: usize = 100;
/// How drivers word an exit that the code and the flags already tell of.
const PLAIN_EXITS: [&str; 2] = ["exited with non-zero exit code", "OOM"];
/// No signal at all means SIGKILL.
const ENDING_SIGNALS: [&str; 5] = ["", "SIGINT", "SIGQUIT", "SIGKILL", "SIGTERM"];

wire_struct! {
    pub struct Event<'a> {
        "Type" => r#type: Text<'a>,
        "Time" => time: i64,
        "Message" => message: Text<'a>,
        "DisplayMessage" => display_message: Text<'a>,
        "RestartReason" => restart_reason: Text<'a>,
        "StartDelay" => start_delay: Optional<u64>,
        "ExitCode" => exit_code: i64,
        "Signal" => signal: i64,
        "FailsTask" => fails_task: bool,
        "Details" => details: Optional<Details<'a>>,
    }
}

wire_struct! {
    struct Details<'a> {
        "oom_killed" => oom_killed: Text<'a>,
        "image" => image: Text<'a>,
        "signal" => signal: Text<'a>,
    }
}

impl Event<'_> {
    pub fn reduce(&self) -> Option<TaskEvent> {
        use TaskEventKind::*;
        let (kind, details) = (&*self.r#type, &self.details.0);
        let message = || Name::from(redact(&self.display_message));
        let error = || Name::from(format!("{kind}: {}", message()));
        let kind = match kind {
            "Started" => Started,
            "Terminated" => Exited(self.exit()),
            "Restart Signaled" => RestartSignaled(self.requester()),
            "Pausing" => RestartSignaled(Requester::Pause),
            "Signaling" => match self.requester() {
                Requester::Operator if is_ending(&details.signal) => Interrupted,
                requester => Signaled(requester),
            },
            "Restarting" if self.display_message.starts_with("CSI plugin") => {
                RestartSignaled(Requester::PluginHealth)
            }
            "Restarting" => Restarting {
                delay: Some(Duration::from_millis(self.start_delay.0 / 1_000_000))
                    .filter(|it| !it.is_zero()),
            },
            "Killing" | "Killed" if self.fails_task => Aborted(message()),
            "Killed" => Killed,
            // The allocation's own set-up is done again when its agent restarts.
            "Setup Failure" if self.fails_task => Aborted(error()),
            "Failed Artifact Download"
            | "Driver Failure"
            | "Setup Failure"
            | "Failed Validation" => StartFailed(error()),
            "Task hook failed" => HookFailed(error()),
            "Failed Restoring Task" => RestoreFailed,
            "Sibling Task Failed" => SiblingFailed,
            "Template" => Held(message()),
            "Downloading Artifacts" => FetchingArtifacts,
            "Driver" if details.image.is_empty() => DriverMessage(message()),
            "Driver" => PullingImage(redact(&details.image).into()),
            "Alloc Unhealthy" => Unhealthy(message()),
            _ => return None,
        };
        Some(TaskEvent { at: Time::from_unix_nanos(self.time).unwrap_or_default(), kind })
    }

    fn exit(&self) -> Exit {
        let is_plain =
            self.message.is_empty() || PLAIN_EXITS.iter().any(|it| self.message.contains(it));
        Exit {
            code: self.exit_code,
            signal: self.signal,
            out_of_memory: &*self.details.0.oom_killed == "true",
            error: (!is_plain).then(|| redact(&self.message).into()),
        }
    }

    fn requester(&self) -> Requester {
        let words = if self.restart_reason.is_empty() {
            &self.display_message
        } else {
            &self.restart_reason
        };
        let between = |open: char, close: char| -> Name {
            let name = words.split_once(open).and_then(|(_, rest)| rest.rsplit_once(close));
            truncate(name.map_or("(unnamed)", |(name, _)| name), LONGEST_NAME).into()
        };
        if words.starts_with("User requested") || words.starts_with("Task being sent") {
            Requester::Operator
        } else if words.starts_with("Template") {
            Requester::Template
        } else if words.starts_with("Vault") {
            Requester::Vault
        } else if words.starts_with("Identity") {
            Requester::Identity(between('[', ']'))
        } else if words.starts_with("healthcheck") {
            Requester::HealthCheck(between('"', '"'))
        } else {
            Requester::Other
        }
    }
}

fn is_ending(signal: &str) -> bool {
    ENDING_SIGNALS.iter().any(|it| it.eq_ignore_ascii_case(signal))
}
