//! `remediation`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use reqwest::Method;
use serde_json::json;

use super::author::Author;
use super::output;
use super::remote::Remote;
use crate::api::RemediationStatus;
use crate::model::TrailEntry;
use crate::model::text::printable;

/// Show what remediation has decided, or work its kill switch
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nomad-watchdog remediation status
  nomad-watchdog remediation halt --comment 'upgrading the servers'")]
pub struct Remediation {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the mode and the audit trail
    #[command(after_help = "Examples:
  nomad-watchdog remediation status
  nomad-watchdog remediation status --json | jq .trail")]
    Status,
    /// Take no further action, also after a restart, until resumed
    #[command(after_help = "Examples:
  nomad-watchdog remediation halt --comment 'upgrading the servers'")]
    Halt(Reason),
    /// Lift the halt
    #[command(after_help = "Examples:
  nomad-watchdog remediation resume --url http://10.0.0.5:9646")]
    Resume(Reason),
}

#[derive(clap::Args)]
struct Reason {
    /// Why
    #[arg(long)]
    comment: Option<String>,
    #[command(flatten)]
    author: Author,
}

impl Remediation {
    pub fn execute(self) -> Result<ExitCode> {
        let switch = |method, Reason { comment, author }: &Reason| {
            let body = json!({ "comment": comment, "by": author.name() });
            self.remote.call(method, &["remediation", "halt"], Some(body))
        };
        let status: RemediationStatus = match &self.action {
            Action::Status => self.remote.call(Method::GET, &["remediation"], None)?,
            Action::Halt(reason) => switch(Method::POST, reason)?,
            Action::Resume(reason) => switch(Method::DELETE, reason)?,
        };
        if self.remote.common.json {
            output::print_json(&status)?;
            return Ok(ExitCode::SUCCESS);
        }
        if matches!(self.action, Action::Status) {
            status.trail.iter().try_for_each(|entry| match entry {
                TrailEntry::Decision(decision) => output::print_decision(decision, false),
                TrailEntry::KillSwitch(entry) => output::print_kill_switch(entry),
            })?;
        }
        let halt = status.halt.map(|halt| {
            let reason: Vec<String> = halt.by.into_iter().chain(halt.comment).collect();
            format!(", and halted since {} ({})", halt.at, reason.join(": ")).replace(" ()", "")
        });
        writeln!(
            io::stdout(),
            "Remediation is in mode {}{}.",
            status.mode,
            printable(&halt.unwrap_or_default())
        )?;
        Ok(ExitCode::SUCCESS)
    }
}
