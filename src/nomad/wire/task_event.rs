//! A task's event. Nomad says who restarted a task only in words, which are matched here alone.

use super::json::{Optional, Text, wire_struct};
use crate::model::text::{redact, truncate};
use crate::model::{Exit, Name, Requester, TaskEvent, TaskEventKind, Time};

const LONGEST_NAME: usize = 100;

wire_struct! {
    pub struct Event<'a> {
        "Type" => r#type: Text<'a>,
        "Time" => time: i64,
        "DisplayMessage" => display_message: Text<'a>,
        "RestartReason" => restart_reason: Text<'a>,
        "ExitCode" => exit_code: i64,
        "Signal" => signal: i64,
        "FailsTask" => fails_task: bool,
        "Details" => details: Optional<Details<'a>>,
    }
}

wire_struct! {
    struct Details<'a> {
        "oom_killed" => oom_killed: Text<'a>,
    }
}

impl Event<'_> {
    pub fn reduce(&self) -> Option<TaskEvent> {
        let message = &*self.display_message;
        let kind = match &*self.r#type {
            "Started" => TaskEventKind::Started,
            "Terminated" => TaskEventKind::Exited(Exit {
                code: self.exit_code,
                signal: self.signal,
                out_of_memory: &*self.details.0.oom_killed == "true",
            }),
            "Restart Signaled" => TaskEventKind::RestartSignaled(self.requester()),
            "Signaling" => TaskEventKind::Signaled(self.requester()),
            "Restarting" => TaskEventKind::Restarting,
            "Failed Restoring Task" => TaskEventKind::RestoreFailed,
            "Sibling Task Failed" => TaskEventKind::SiblingFailed,
            "Alloc Unhealthy" => TaskEventKind::Held(redact(message).into()),
            // It names what is missing, such as `path@namespace.region`, which is no login.
            "Template" => TaskEventKind::Held(redact(&message.replace('@', " in ")).into()),
            kind @ ("Failed Artifact Download"
            | "Driver Failure"
            | "Setup Failure"
            | "Failed Validation"
            | "Task hook failed") => {
                TaskEventKind::StartFailed(format!("{kind}: {}", redact(message)).into())
            }
            // After its first words, such as "Template failed", the message quotes the template.
            "Killing" if self.fails_task => TaskEventKind::StartFailed(
                redact(message.split(':').next().unwrap_or_default()).into(),
            ),
            _ => return None,
        };
        Some(TaskEvent { at: Time::from_unix_nanos(self.time).unwrap_or_default(), kind })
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
