//! `explain`.

use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use reqwest::Method;
use serde::Serialize;

use super::output::{self, BOLD, DIM};
use super::remote::Remote;
use crate::api::{Blind, JobAccount, NodeAccount};
use crate::engine::{ExplainedFinding, Explanation, NodeExplanation, NotificationOutcome};
use crate::model::text::{counted, listed, printable};
use crate::model::{EntryKind, TimelineEntry};

/// Show a job's or a node's timeline and findings, and why each did or did not alert
#[derive(clap::Args)]
#[command(after_help = "It asks a running watchdog, since Nomad does not keep this history.

Examples:
  nomad-watchdog explain shop
  nomad-watchdog explain --node worker-3
  nomad-watchdog explain payments/ledger --url http://watchdog.example.com:9646 --json")]
pub struct Explain {
    /// The job's ID, or NAMESPACE/ID
    #[arg(required_unless_present = "node")]
    job: Option<String>,
    /// A node's name, or the start of its ID, instead of a job
    #[arg(long, value_name = "NAME", conflicts_with = "job")]
    node: Option<String>,
    /// The job's namespace [default: whichever has such a job]
    #[arg(long, env = "NOMAD_NAMESPACE")]
    namespace: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

impl Explain {
    pub fn execute(self) -> Result<ExitCode> {
        if let Some(node) = &self.node {
            let account: NodeAccount = self
                .remote
                .api()?
                .call(Method::GET, &["node"], |it| it.query(&[("node", node)]))?;
            return self.show(&account, &account.blind, || print_node(&account.explanation));
        }
        let namespace = self.namespace.as_deref().filter(|name| !["", "*"].contains(name));
        let query = [("job", self.job.as_deref()), ("namespace", namespace)];
        let account: JobAccount =
            self.remote.api()?.call(Method::GET, &["job"], |request| request.query(&query))?;
        self.show(&account, &account.blind, || print(&account.explanation))
    }

    fn show(
        &self,
        account: &impl Serialize,
        blind: &Option<Blind>,
        print: impl FnOnce() -> io::Result<()>,
    ) -> Result<ExitCode> {
        if let Some(blind) = blind {
            output::remark("warning", format_args!("this may be out of date: {}", blind.detail));
        }
        if self.remote.common.json {
            writeln!(io::stdout(), "{}", serde_json::to_string(account)?)?;
        } else {
            print()?;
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
        (!explanation.exists).then(|| "no longer in Nomad".into()),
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
            .chain([success.unwrap_or("no successful run is on record".into())])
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

    if let Some(why) = &explanation.logs {
        writeln!(out, "{DIM}Logs: {}{DIM:#}\n", printable(why))?;
    }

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

fn print_node(node: &NodeExplanation) -> io::Result<()> {
    let mut out = anstream::stdout();
    let facts = [
        Some(node.status.map_or("no longer in Nomad", Into::into).to_owned()),
        (node.eligible == Some(false)).then(|| "ineligible".into()),
        (node.draining == Some(true)).then(|| "draining".into()),
        node.pool
            .as_ref()
            .map(|pool| format!("{} in pool {pool}", counted(node.allocations, "allocation"))),
    ];
    let facts = Vec::from_iter(facts.into_iter().flatten()).join(", ");
    writeln!(out, "{BOLD}node {}{BOLD:#}  {}", printable(&node.node), printable(&facts))?;
    node.url.iter().try_for_each(|url| writeln!(out, "{DIM}{}{DIM:#}", printable(url)))?;
    writeln!(out, "\n{BOLD}Timeline{BOLD:#}")?;
    node.timeline.iter().try_for_each(|entry| print_entry(&mut out, entry))?;
    match node.findings.is_empty() {
        true => writeln!(out, "\nNo finding is open."),
        false => writeln!(out, "\n{BOLD}Open findings{BOLD:#}"),
    }?;
    node.findings.iter().try_for_each(|finding| print_finding(&mut out, finding))
}

fn print_entry(out: &mut impl Write, entry: &TimelineEntry) -> io::Result<()> {
    let style = match entry.kind {
        EntryKind::Version | EntryKind::Scale | EntryKind::Stop => AnsiColor::Cyan.on_default(),
        EntryKind::Restart | EntryKind::Failure | EntryKind::Replacement => {
            AnsiColor::Yellow.on_default()
        }
        EntryKind::Finding | EntryKind::Acknowledgement | EntryKind::Remediation => BOLD,
        EntryKind::Deployment | EntryKind::Node | EntryKind::Run | EntryKind::Notification => {
            Style::new()
        }
    };
    let TimelineEntry { at, kind, summary, count, last_at, .. } = entry;
    write!(out, "  {DIM}{at}{DIM:#}  {style}{kind:<15}{style:#}  {}", printable(summary))?;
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
