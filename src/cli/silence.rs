//! `silence`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use jiff::tz::TimeZone;
use reqwest::Method;
use serde::Serialize;
use serde_json::json;

use super::author::Author;
use super::future::parse_future;
use super::output;
use super::remote::Remote;
use crate::api::{AddedSilence, Matching, Silences};
use crate::engine::{SilenceState, SilenceStatus};
use crate::history::Edge;
use crate::model::parse_exact_duration;
use crate::model::text::{counted, printable};
use crate::runtime::now;

/// Keep findings from notifying for a while
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nomad-watchdog silence add --job shop --for 2h --comment 'migrating the database'
  nomad-watchdog silence add --rule node_stuck --node 'gpu-*' --for 3d --comment 'new drivers'
  nomad-watchdog silence list")]
pub struct SilenceCommand {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Silence the findings that match all the patterns given
    #[command(after_help = "Examples:
  nomad-watchdog silence add --job shop --for 2h --comment 'migrating the database'
  nomad-watchdog silence add --namespace 'staging-*' --severity warning --for 1d --comment noisy
  nomad-watchdog silence add --node db-1 --from 'sat 22:00' --until 06:00 --comment 'new disks'
  nomad-watchdog silence add --id 3f2a9c1b7d04e615 --until-resolved --comment 'known'")]
    Add {
        /// When it starts, such as 22:00, "sat 02:00", "2027-03-01 22:00" or "in 2h" [default: now]
        #[arg(long, visible_alias = "starts-at", value_name = "TIME")]
        from: Option<String>,
        #[command(flatten)]
        end: End,
        /// Why
        #[arg(long)]
        comment: String,
        #[command(flatten)]
        author: Author,
        #[command(flatten)]
        matchers: Box<Matchers>,
    },
    /// Show the silences in force and to come, and the next window of each maintenance
    #[command(after_help = "Examples:
  nomad-watchdog silence list
  nomad-watchdog silence list --json | jq -r .id")]
    List,
    /// End a silence, or one window of maintenance, now
    #[command(after_help = "Examples:
  nomad-watchdog silence expire 3f2a9c1b")]
    Expire {
        /// As `silence list` shows it
        id: String,
    },
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct End {
    /// How long, such as 30m or 2d
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_exact_duration)]
    duration: Option<Duration>,
    /// When it ends, written like --from; a day counts whole
    #[arg(long, visible_alias = "ends-at", value_name = "TIME", conflicts_with = "duration")]
    until: Option<String>,
    /// End it with the incident that --id names, if that comes first
    #[arg(long, requires = "id")]
    until_resolved: bool,
}

#[derive(clap::Args, Serialize)]
#[group(required = true, multiple = true)]
#[command(next_help_heading = "Patterns, in which * stands for any text")]
struct Matchers {
    /// A finding's or an incident's ID
    #[arg(long)]
    id: Option<String>,
    /// Such as job_degraded, or job_degraded/none_running
    #[arg(long)]
    rule: Option<String>,
    /// Such as below_count
    #[arg(long)]
    reason: Option<String>,
    /// info, warning or critical
    #[arg(long)]
    severity: Option<String>,
    /// The job's namespace
    #[arg(long)]
    namespace: Option<String>,
    /// The job's ID, or NAMESPACE/ID; a child stands for its parent
    #[arg(long)]
    job: Option<String>,
    /// The task group, or JOB.GROUP
    #[arg(long)]
    group: Option<String>,
    /// The task
    #[arg(long)]
    task: Option<String>,
    /// The node's name
    #[arg(long)]
    node: Option<String>,
}

impl SilenceCommand {
    pub fn execute(self) -> Result<ExitCode> {
        let (verb, silences) = match self.action {
            Action::Add { from, end, comment, author, matchers } => {
                let (now, zone) = (now(), TimeZone::system());
                let read = |flag, text: Option<String>, edge, after| {
                    let time = text.map(|it| parse_future(&it, edge, (now, after), &zone));
                    time.transpose().map_err(|why| anyhow!("--{flag}: {why}"))
                };
                let starts_at = read("from", from, Edge::Since, now)?;
                let body = json!({
                    "matchers": matchers,
                    "starts_at": starts_at,
                    "duration": end.duration.map(|it| format!("{}ms", it.as_millis())),
                    "ends_at": read("until", end.until, Edge::Until, starts_at.unwrap_or(now))?,
                    "until_resolved": end.until_resolved,
                    "comment": comment,
                    "created_by": author.name(),
                });
                let added = self.remote.call(Method::POST, &["silences"], Some(body))?;
                print_added(&added, self.remote.common.json)?;
                return Ok(ExitCode::SUCCESS);
            }
            Action::List => {
                ("", self.remote.call::<Silences>(Method::GET, &["silences"], None)?.silences)
            }
            Action::Expire { id } => {
                ("expired ", vec![self.remote.call(Method::DELETE, &["silences", &id], None)?])
            }
        };
        let mut out = io::stdout().lock();
        for silence in &silences {
            let line = if self.remote.common.json {
                serde_json::to_string(silence)?
            } else {
                format!("{verb}{}", describe(silence))
            };
            writeln!(out, "{line}")?;
        }
        if silences.is_empty() && !self.remote.common.json {
            writeln!(out, "No silences.")?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print_added(added: &AddedSilence, as_json: bool) -> io::Result<()> {
    let Matching { findings, findings_total, jobs_total } = &added.matches;
    if *jobs_total == Some(0) {
        output::remark("warning", "it matches no job that is known now; is the name right?");
    }
    if as_json {
        return output::print_json(added);
    }
    let mut out = io::stdout().lock();
    writeln!(out, "added {}", describe(&added.status))?;
    let jobs =
        jobs_total.map(|total| format!("{} and ", counted(total, "job"))).unwrap_or_default();
    writeln!(out, "It matches {jobs}{} now.", counted(*findings_total, "open finding"))?;
    for finding in findings {
        writeln!(out, "  {}", printable(&format!("{}  {}", finding.label, finding.summary)))?;
    }
    match findings_total.saturating_sub(findings.len()) {
        0 => Ok(()),
        more => writeln!(out, "  and {more} more"),
    }
}

fn describe(
    SilenceStatus { silence, state, maintenance, findings_total }: &SilenceStatus,
) -> String {
    let matchers = json!(silence.matchers);
    let matchers: Vec<String> = matchers
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, pattern)| format!("{name}={pattern}"))
        .collect();
    let by = silence.created_by.as_deref().or(maintenance.then_some("recurring"));
    let by = by.map(|name| format!(" ({name})")).unwrap_or_default();
    let from = (*state == SilenceState::Pending).then(|| format!("from {} ", silence.starts_at));
    let line = format!(
        "{}  {}until {}  {}  {}  {}{by}",
        silence.id,
        from.unwrap_or_default(),
        silence.end(),
        matchers.join(" "),
        counted(*findings_total, "finding"),
        silence.comment
    );
    let incident = silence.incident.as_ref();
    let incident = incident
        .map(|it| format!("\n  {}", printable(&format!("incident {}: {}", it.id, it.summary))));
    format!("{}{}", printable(&line), incident.unwrap_or_default())
}
