//! `ack`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde_json::json;

use super::author::Author;
use super::output;
use super::remote::Remote;
use crate::api::Acknowledged;
use crate::model::text::{counted, printable};

/// Take an incident on: no reminders until it ends or gets worse
#[derive(clap::Args)]
#[command(after_help = "It asks a running watchdog.

Examples:
  nomad-watchdog ack 3f2a9c1b7d04e615 --comment 'rolling back'
  nomad-watchdog ack 3f2a9c1b7d04e615 --undo")]
pub struct Ack {
    /// The ID of the incident, of one of its findings or of a digest, or the link in its message
    incident: String,
    /// Why, or what you are doing about it
    #[arg(long)]
    comment: Option<String>,
    /// Take the acknowledgement back, so that people are told again
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    author: Author,
    #[command(flatten)]
    remote: Remote,
}

impl Ack {
    pub fn execute(self) -> Result<ExitCode> {
        let link = self.incident.split_once("occurrence=").or(self.incident.split_once("?id="));
        let id = link.map_or(&*self.incident, |(_, rest)| rest.split('&').next().unwrap_or(rest));
        // What is copied from a line of output brings its punctuation along.
        let id = id.trim_matches(|it: char| !it.is_ascii_alphanumeric());
        ensure!(
            !id.is_empty() && id.bytes().all(|it| it.is_ascii_hexdigit() || it == b'-'),
            "expected an incident's or a finding's ID, as `watch`, `explain` and `history` show them"
        );
        let by = self.author.name().context("your user name is not known; give --by")?;
        let method = if self.undo { Method::DELETE } else { Method::POST };
        let body = json!({ "by": by, "comment": self.comment });
        let answer: Acknowledged =
            self.remote.call(method, &["incidents", id, "ack"], Some(body))?;
        if self.remote.common.json {
            output::print_json(&answer)?;
            return Ok(ExitCode::SUCCESS);
        }
        let mut out = io::stdout().lock();
        for incident in &answer.incidents {
            let state = incident.acknowledgement().map(|it| format!("acknowledged {it}"));
            let line = format!("{}  {}", incident.label(), incident.summary);
            writeln!(out, "{}", printable(&line))?;
            writeln!(out, "  {}", printable(state.as_deref().unwrap_or("not acknowledged")))?;
        }
        if let more @ 1.. = answer.incidents_total.saturating_sub(answer.incidents.len()) {
            writeln!(out, "and {}", counted(more, "more incident"))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
