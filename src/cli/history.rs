//! `history`.

use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::AnsiColor;
use anyhow::Result;
use reqwest::Method;

use super::output::{self, BOLD, DIM};
use super::period::Period;
use super::remote::Remote;
use crate::api::Incidents;
use crate::model::text::printable;
use crate::model::{Elapsed, PastIncident, Resolution, Severity};

const PAGE: usize = 200;

/// List incidents, ended ones included, the newest first
#[derive(clap::Args)]
#[command(after_help = "It asks a running watchdog.

Examples:
  nomad-watchdog history --since yesterday
  nomad-watchdog history --job payments/ledger --since 30d --json")]
pub struct History {
    /// Only those about this job: its ID, or NAMESPACE/ID
    #[arg(long)]
    job: Option<String>,
    /// Only those about jobs in this namespace
    #[arg(long)]
    namespace: Option<String>,
    /// Only those about this node
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    #[command(flatten)]
    period: Period,
    /// Stop after this many [default: 50, or all with --since or --json]
    #[arg(long, value_name = "COUNT")]
    limit: Option<std::num::NonZeroUsize>,
    #[command(flatten)]
    remote: Remote,
}

impl History {
    pub fn execute(self) -> Result<ExitCode> {
        let (api, period, as_json) =
            (self.remote.api()?, self.period.query()?, self.remote.common.json);
        let usual = if as_json || period[0].1.is_some() { usize::MAX } else { 50 };
        let (limit, mut shown, mut cursor) = (self.limit.map_or(usual, Into::into), 0, None);
        while shown < limit {
            let size = Some(PAGE.min(limit - shown).to_string());
            let query = [
                ("job", &self.job),
                ("namespace", &self.namespace),
                ("node", &self.node),
                ("limit", &size),
                ("cursor", &cursor),
            ];
            let page: Incidents =
                api.call(Method::GET, &["incidents"], |it| it.query(&query).query(&period))?;
            for incident in &page.incidents {
                if as_json { output::print_json(incident) } else { print(incident) }?;
            }
            (shown, cursor) = (shown + page.incidents.len(), page.next);
            if cursor.is_none() {
                break;
            }
        }
        if cursor.is_some() {
            output::remark("note", "there are older ones; use --since or --limit");
        } else if shown == 0 && !as_json {
            writeln!(io::stdout(), "No incident is on record.")?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print(incident: &PastIncident) -> io::Result<()> {
    let PastIncident { id, cluster, started_at, ended_at, severity, finding, .. } = incident;
    let colour = match severity {
        Severity::Critical => AnsiColor::Red,
        Severity::Warning => AnsiColor::Yellow,
        Severity::Info => AnsiColor::Cyan,
    };
    let (style, mut out) = (colour.on_default().bold(), anstream::stdout().lock());
    let (severity, label) = (severity.to_string().to_uppercase(), finding.label());
    writeln!(
        out,
        "{style}{severity}{style:#} {BOLD}{}{BOLD:#} {DIM}from {started_at}, in cluster {}, incident {}{DIM:#}",
        printable(&label),
        printable(cluster),
        printable(id)
    )?;
    writeln!(out, "  {}", printable(&finding.summary))?;
    output::write_attachments(&mut out, &finding.attachments)?;
    for acknowledgement in &incident.acknowledgements {
        writeln!(out, "  Acknowledged {}", printable(&acknowledgement.to_string()))?;
    }
    if !incident.acknowledgements.is_empty() && finding.acknowledged_by.is_none() {
        writeln!(out, "  Then no longer acknowledged")?;
    }
    match ended_at {
        Some(at) => {
            let how = incident.resolution.map_or("Ended", Resolution::title);
            writeln!(out, "  {how} at {at}, after {}", Elapsed(at.since(*started_at)))?;
        }
        None => writeln!(out, "  Still open")?,
    }
    writeln!(out)
}
