//! A report for a terminal, a wiki or a spreadsheet. In each, a job's name stays text.

use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;

use crate::model::text::{counted, listed, printable};
use crate::model::{Elapsed, Figures, JobFigures, Report};

const ROWS_SHOWN: usize = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum ReportFormat {
    Text,
    Markdown,
    #[default]
    Json,
    Csv,
}

struct Table {
    title: &'static str,
    header: &'static [&'static str],
    /// The first cell is a name, and the rest are figures.
    rows: Vec<Vec<String>>,
}

pub fn write_report(report: &Report, format: ReportFormat) -> Result<String> {
    let mut out = String::new();
    let is_markdown = match format {
        ReportFormat::Json => return Ok(serde_json::to_string(report)? + "\n"),
        ReportFormat::Csv => return csv(report),
        ReportFormat::Markdown => true,
        ReportFormat::Text => false,
    };
    let name = |text: &str| if is_markdown { escaped(text) } else { printable(text).into_owned() };
    let clusters = listed(report.clusters.iter().map(|it| name(it)), 10);
    let of = if clusters.is_empty() { String::new() } else { format!(" for {clusters}") };
    writeln!(
        out,
        "{}Report{of}, from {} to {}\n",
        if is_markdown { "# " } else { "" },
        report.since,
        report.until
    )?;
    headlines(report)
        .iter()
        .try_for_each(|line| writeln!(out, "{} {line}", if is_markdown { "-" } else { " " }))?;
    for Table { title, header, mut rows } in
        tables(report).into_iter().filter(|it| !it.rows.is_empty())
    {
        let more = rows.drain(ROWS_SHOWN.min(rows.len())..).len();
        rows.iter_mut().for_each(|row| row[0] = name(&row[0]));
        rows.insert(0, header.iter().map(ToString::to_string).collect());
        if is_markdown {
            writeln!(out, "\n## {title}\n")?;
            rows.insert(
                1,
                (0..header.len()).map(|at| if at == 0 { "---" } else { "--:" }.into()).collect(),
            );
            rows.iter().try_for_each(|row| writeln!(out, "| {} |", row.join(" | ")))?;
        } else {
            writeln!(out, "\n{title}")?;
            let width = |at: usize| {
                rows.iter().map(|row| row[at].chars().count()).max().unwrap_or_default().min(60)
            };
            for row in &rows {
                write!(out, "  {:1$}", row[0], width(0))?;
                (1..row.len()).try_for_each(|at| write!(out, "  {:>1$}", row[at], width(at)))?;
                writeln!(out)?;
            }
        }
        if more > 0 {
            writeln!(out, "{}and {more} more", if is_markdown { "\n" } else { "  " })?;
        }
    }
    Ok(out)
}

fn span(seconds: f64) -> String {
    Elapsed(Duration::try_from_secs_f64(seconds).unwrap_or_default()).to_string()
}

fn percent(rate: Option<f64>) -> String {
    format!("{:.0}%", rate.unwrap_or_default() * 100.0)
}

fn headlines(Report { total, time_to_recover, .. }: &Report) -> Vec<String> {
    let mean = |seconds: Option<f64>| {
        seconds.map(|it| format!("; {} on average", span(it))).unwrap_or_default()
    };
    let recovery = time_to_recover.as_ref().map(|it| {
        let [median, p90, longest] =
            [it.median_seconds, it.p90_seconds, it.longest_seconds].map(span);
        format!(
            "{} recovered: half within {median}, nine in ten within {p90}, all within {longest}",
            it.incidents
        )
    });
    [
        Some(format!(
            "{}: {} critical, {} still open",
            counted(total.incidents, "incident"),
            total.critical_incidents,
            total.open_incidents
        )),
        recovery,
        Some(format!(
            "{} of tasks, and {}",
            counted(total.crashes, "failure"),
            counted(total.restarts, "restart")
        )),
        Some(format!(
            "{}: {} failed ({}){}",
            counted(total.deployments, "deployment"),
            total.failed_deployments,
            percent(total.deployment_failure_rate),
            mean(total.mean_deployment_seconds)
        )),
        Some(format!(
            "{}: {} failed{}",
            counted(total.runs, "batch run"),
            total.failed_runs,
            mean(total.mean_run_seconds)
        )),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn tables(report: &Report) -> [Table; 5] {
    let rows = |jobs: &[JobFigures],
                rank: fn(&Figures) -> (u64, u64),
                cells: fn(&Figures) -> Vec<String>| {
        let mut jobs = Vec::from_iter(jobs.iter().filter(|it| rank(&it.figures) != (0, 0)));
        jobs.sort_by_key(|it| std::cmp::Reverse(rank(&it.figures)));
        let row = |it: &JobFigures| {
            let cluster =
                if report.clusters.len() > 1 { format!("{}: ", it.cluster) } else { String::new() };
            [vec![format!("{cluster}{}/{}", it.namespace, it.job)], cells(&it.figures)].concat()
        };
        jobs.into_iter().map(row).collect()
    };
    fn numbers<const N: usize>(all: [u64; N]) -> Vec<String> {
        all.map(|it| it.to_string()).into()
    }
    [
        Table {
            title: "Incidents by job",
            header: &["job", "incidents", "critical", "open"],
            rows: rows(
                &report.jobs,
                |it| (it.incidents, it.critical_incidents),
                |it| numbers([it.incidents, it.critical_incidents, it.open_incidents]),
            ),
        },
        Table {
            title: "Incidents by cause",
            header: &["cause", "incidents"],
            rows: report
                .causes
                .iter()
                .map(|it| vec![format!("{}/{}", it.rule, it.reason), it.incidents.to_string()])
                .collect(),
        },
        Table {
            title: "Flakiest jobs",
            header: &["job", "crashes", "restarts"],
            rows: rows(
                &report.flakiest,
                |it| (it.crashes, 0),
                |it| numbers([it.crashes, it.restarts]),
            ),
        },
        Table {
            title: "Deployments",
            header: &["job", "deployments", "failed", "rate", "mean"],
            rows: rows(
                &report.jobs,
                |it| (it.failed_deployments, it.deployments),
                |it| {
                    let rest = vec![
                        percent(it.deployment_failure_rate),
                        span(it.mean_deployment_seconds.unwrap_or_default()),
                    ];
                    [numbers([it.deployments, it.failed_deployments]), rest].concat()
                },
            ),
        },
        Table {
            title: "Batch runs",
            header: &["job", "runs", "failed", "mean"],
            rows: rows(
                &report.jobs,
                |it| (it.failed_runs, it.runs),
                |it| {
                    [
                        numbers([it.runs, it.failed_runs]),
                        vec![span(it.mean_run_seconds.unwrap_or_default())],
                    ]
                    .concat()
                },
            ),
        },
    ]
}

/// In a code span nothing formats, links or mentions. Only a table's bar needs escaping there.
fn escaped(text: &str) -> String {
    format!("`{}`", printable(text).replace('`', "ˋ").replace('\\', "⧵").replace('|', "\\|"))
}

/// A row for each job.
fn csv(report: &Report) -> Result<String> {
    // A spreadsheet would run a formula, and make a number or a date of a name such as 1e5 or 3-1.
    let cell = |text: &str| match printable(text) {
        text if text.starts_with(char::is_alphabetic) => text.into_owned(),
        text => format!("'{text}"),
    };
    let mut out = csv::WriterBuilder::new()
        .has_headers(false)
        .quote_style(csv::QuoteStyle::NonNumeric)
        .from_writer(Vec::new());
    out.write_record([
        "cluster",
        "namespace",
        "job",
        "incidents",
        "critical_incidents",
        "open_incidents",
        "crashes",
        "restarts",
        "deployments",
        "failed_deployments",
        "deployment_failure_rate",
        "mean_deployment_seconds",
        "runs",
        "failed_runs",
        "mean_run_seconds",
    ])?;
    for it in &report.jobs {
        out.serialize((cell(&it.cluster), cell(&it.namespace), cell(&it.job), &it.figures))?;
    }
    Ok(String::from_utf8(out.into_inner()?)?)
}
