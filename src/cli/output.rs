//! What people read. Colour appears only on a terminal, and job text cannot steer one.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use serde_json::json;

use crate::model::text::printable;
use crate::model::{
    Attachment, ChangeEvent, Decision, Finding, KillSwitchEntry, Notification, Resolution,
    Severity, Step, Steps, Time,
};
use crate::telemetry::progress;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    let line = serde_json::to_string(value)?;
    progress::above(|| writeln!(io::stdout(), "{line}"))
}

pub fn print_finding(finding: &Finding, as_json: bool) -> io::Result<()> {
    if as_json {
        return print_json(finding);
    }
    progress::above(|| describe_finding(finding))
}

fn describe_finding(finding: &Finding) -> io::Result<()> {
    let mut out = anstream::stdout().lock();
    write_finding(&mut out, finding)?;
    writeln!(out)
}

pub fn write_finding(out: &mut impl Write, finding: &Finding) -> io::Result<()> {
    let (word, colour) = match (finding.resolution, finding.severity) {
        (Some(Resolution::Recovered), _) => ("RESOLVED", AnsiColor::Green),
        _ if !finding.is_firing() => ("ENDED", AnsiColor::BrightBlack),
        (_, Severity::Critical) => ("CRITICAL", AnsiColor::Red),
        (_, Severity::Warning) => ("WARNING", AnsiColor::Yellow),
        (_, Severity::Info) => ("INFO", AnsiColor::Cyan),
    };
    let style = colour.on_default().bold();
    let when = finding
        .resolved_at
        .map_or(format!("since {}", finding.started_at), |at| format!("at {at}"));
    writeln!(
        out,
        "{style}{word}{style:#} {BOLD}{}{BOLD:#} {DIM}{when}, ID {}{DIM:#}",
        finding.label(),
        finding.id
    )?;
    writeln!(out, "  {}", printable(&finding.summary))?;
    if finding.is_firing() {
        if let Some(acknowledgement) = finding.acknowledgement() {
            writeln!(
                out,
                "    {BOLD}acknowledged{BOLD:#} {}",
                printable(&acknowledgement.to_string())
            )?;
        }
        if let Some(lead) = &finding.folded_into {
            writeln!(out, "    {DIM}part of the same incident as finding {lead}{DIM:#}")?;
        }
        let remediation =
            finding.remediation.iter().map(|it| format!("remediation: {}", it.summary));
        let evidence = Vec::from_iter(finding.evidence.iter().cloned().chain(remediation));
        write_details(out, &evidence, &finding.attachments, &finding.steps, Some(&finding.url))?;
    }
    Ok(())
}

pub fn write_details(
    out: &mut impl Write,
    evidence: &[String],
    attachments: &[Attachment],
    steps: &Steps,
    url: Option<&str>,
) -> io::Result<()> {
    for line in evidence {
        writeln!(out, "    {DIM}-{DIM:#} {}", printable(line))?;
    }
    write_attachments(out, attachments)?;
    for Step { kind, command, effect, .. } in &steps.0 {
        writeln!(out, "    {DIM}{kind} ${DIM:#} {}", printable(command))?;
        if let Some(effect) = effect {
            writeln!(out, "           {DIM}{}{DIM:#}", printable(effect))?;
        }
    }
    url.map_or(Ok(()), |url| writeln!(out, "    {DIM}{url}{DIM:#}"))
}

pub fn write_attachments(out: &mut impl Write, attachments: &[Attachment]) -> io::Result<()> {
    for Attachment { title, text, .. } in attachments {
        writeln!(out, "    {DIM}{}:{DIM:#}", printable(title))?;
        text.lines().try_for_each(|line| writeln!(out, "    {DIM}|{DIM:#} {}", printable(line)))?;
    }
    Ok(())
}

pub fn print_decision(decision: &Decision, on_standard_error: bool) -> io::Result<()> {
    let Decision { at, outcome, summary, .. } = decision;
    let job = decision
        .namespace
        .as_ref()
        .zip(decision.job.as_ref())
        .map(|(namespace, job)| format!("{namespace}/{job}"));
    let subject =
        job.or(decision.node.as_ref().map(|node| format!("node {node}"))).unwrap_or_default();
    let line = format!(
        "{DIM}{at}{DIM:#} {BOLD}{outcome:<9}{BOLD:#} {}",
        printable(&format!("{subject}: {summary}"))
    );
    progress::above(|| match on_standard_error {
        true => writeln!(anstream::stderr(), "{line}"),
        false => writeln!(anstream::stdout(), "{line}"),
    })
}

pub fn print_kill_switch(entry: &KillSwitchEntry) -> io::Result<()> {
    let KillSwitchEntry { at, outcome, summary, .. } = entry;
    writeln!(
        anstream::stdout(),
        "{DIM}{at}{DIM:#} {BOLD}{outcome:<9}{BOLD:#} {}",
        printable(summary)
    )
}

/// One thing that a receiver is told.
pub enum Sent<'a> {
    Incident(&'a Notification),
    Change(&'a ChangeEvent),
}

pub fn print_sent(at: Time, receiver: &str, sent: Sent<'_>, as_json: bool) -> io::Result<()> {
    let (mut line, text) = match sent {
        Sent::Incident(Notification { incident, kind, finding, .. }) => (
            json!({ "notification": kind, "incident": incident, "finding": finding }),
            format!("{} {}: {}", finding.severity, finding.label(), finding.summary),
        ),
        Sent::Change(change) => {
            (json!({ "notification": "change", "change": change }), change.summary.clone())
        }
    };
    if as_json {
        (line["at"], line["receiver"]) = (json!(at), receiver.into());
        return print_json(&line);
    }
    let kind = line["notification"].as_str().unwrap_or_default();
    let (receiver, text) = (printable(receiver), printable(&text));
    progress::above(|| {
        writeln!(anstream::stdout(), "{DIM}{at}{DIM:#} {BOLD}to {receiver}, {kind}:{BOLD:#} {text}")
    })
}

/// A line on standard error, such as `warning: …`.
pub fn remark(kind: &str, message: impl Display) {
    // With standard error gone there is nobody left to tell.
    let _ = progress::above(|| {
        writeln!(anstream::stderr(), "{BOLD}{kind}:{BOLD:#} {}", printable(&message.to_string()))
    });
}
