//! `explain`.

use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use reqwest::Method;

use super::output::{self, BOLD, DIM};
use super::remote::Remote;
use crate::api::JobAccount;
use crate::engine::{ExplainedFinding, Explanation, NotificationOutcome};
use crate::model::text::{counted, listed, printable};
use crate::model::{EntryKind, TimelineEntry};

/// Show a job's timeline and findings, and why each did or did not alert
#[derive(clap::Args)]
#[command(after_help = "It asks a running watchdog, since Nomad does not keep this history.

Examples:
  nomad-watchdog explain shop
  nomad-watchdog explain payments/ledger --url http://watchdog.example.com:9646 --json")]
pub struct Explain {
    /// The job's ID, or NAMESPACE/ID
    job: String,
    /// The job's namespace [default: whichever has such a job]
    #[arg(long, env = "NOMAD_NAMESPACE")]
    namespace: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

impl Explain {
    pub fn execute(self) -> Result<ExitCode> {
        let namespace = self.namespace.as_deref().filter(|name| !["", "*"].contains(name));
        let query = [("job", Some(&*self.job)), ("namespace", namespace)];
        let account: JobAccount =
            self.remote.api()?.call(Method::GET, &["job"], |request| request.query(&query))?;
        if let Some(blind) = &account.blind {
            output::remark("warning", format_args!("this may be out of date: {}", blind.detail));
        }
        if self.remote.common.json {
            writeln!(io::stdout(), "{}", serde_json::to_string(&account)?)?;
        } else {
            print(&account.explanation)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print(explanation: &Explanation) -> io::Result<()> {
    let Explanation { namespace, job, kind, version, stopped, url, .. } = explanation;
    let mut out = anstream::stdout();
    let facts = [
        kind.as_ref().map(|kind| format!("{kind} job")),
        version.map(|version| format!("version {version}")),
        stopped.then(|| "stopped".into()),
    ];
    let name = format!("{namespace}/{job}");
    let facts = listed(facts.into_iter().flatten(), usize::MAX);
    writeln!(out, "{BOLD}{}{BOLD:#}  {}", printable(&name), printable(&facts))?;
    writeln!(out, "{DIM}{}{DIM:#}\n", printable(url))?;

    let since = explanation.watched_since;
    writeln!(out, "{BOLD}Timeline{BOLD:#} {DIM}(watched since {since}){DIM:#}")?;
    if let dropped @ 1.. = explanation.timeline_dropped {
        writeln!(out, "  {DIM}{} no longer kept{DIM:#}", counted(dropped, "earlier entry"))?;
    }
    explanation.timeline.iter().try_for_each(|entry| print_entry(&mut out, entry))?;
    if !explanation.restarts.is_empty() {
        let counts = explanation.restarts.iter().map(|(cause, count)| format!("{count} {cause}"));
        writeln!(out, "  Restarts by cause: {}", printable(&listed(counts, usize::MAX)))?;
    }
    if let Some(runs) = &explanation.runs {
        let ended = runs.outcomes.iter().filter(|(_, count)| **count > 0);
        let facts = ended.map(|(outcome, count)| format!("{count} {}", outcome.replace('_', " ")));
        let success = runs.last_success_at.map(|at| format!("the last success was at {at}"));
        let facts = facts
            .chain([success.unwrap_or("no success is known".into())])
            .chain(runs.next_launch_at.map(|at| format!("the next launch is at {at}")));
        writeln!(out, "  Runs: {}", printable(&Vec::from_iter(facts).join("; ")))?;
    }
    for it in &explanation.checks {
        let counts =
            format!("{} passing, {} failing, {} unknown", it.passing, it.failing, it.unknown);
        writeln!(out, "  Checks of group {}: {counts}", printable(&it.group))?;
    }

    if explanation.findings.is_empty() {
        writeln!(out, "\nNo finding is open.\n")?;
    } else {
        writeln!(out, "\n{BOLD}Open findings{BOLD:#}")?;
    }
    explanation.findings.iter().try_for_each(|finding| print_finding(&mut out, finding))?;

    if !explanation.pending.is_empty() {
        writeln!(out, "{BOLD}Not reported{BOLD:#}")?;
    }
    for pending in &explanation.pending {
        let when = pending.fires_at.map(|at| format!("; it fires at {at} if nothing changes"));
        let (rule, why) = (&pending.rule, printable(&pending.summary));
        writeln!(out, "  {rule}: {why}{}", when.unwrap_or_default())?;
    }
    Ok(())
}

fn print_entry(out: &mut impl Write, entry: &TimelineEntry) -> io::Result<()> {
    let style = match entry.kind {
        EntryKind::Version | EntryKind::Scale | EntryKind::Stop => AnsiColor::Cyan.on_default(),
        EntryKind::Restart | EntryKind::Replacement => AnsiColor::Yellow.on_default(),
        EntryKind::Finding | EntryKind::Remediation => BOLD,
        EntryKind::Deployment | EntryKind::Run | EntryKind::Notification => Style::new(),
    };
    let TimelineEntry { at, kind, summary, count, last_at, .. } = entry;
    write!(out, "  {DIM}{at}{DIM:#}  {style}{kind:<12}{style:#}  {}", printable(summary))?;
    if *count > 1 {
        write!(out, " {DIM}({count} times, the last at {last_at}){DIM:#}")?;
    }
    writeln!(out)
}

fn print_finding(out: &mut impl Write, explained: &ExplainedFinding) -> io::Result<()> {
    output::write_finding(out, &explained.finding)?;
    for status in &explained.notifications {
        let style = match status.outcome {
            NotificationOutcome::Sent => AnsiColor::Green.on_default(),
            NotificationOutcome::Failing
            | NotificationOutcome::Refused
            | NotificationOutcome::RoutedNowhere => AnsiColor::Red.on_default(),
            _ => BOLD,
        };
        writeln!(out, "    {style}alert:{style:#} {}", printable(&status.summary))?;
    }
    writeln!(out)
}
