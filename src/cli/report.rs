//! `report`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use reqwest::Method;

use super::period::Period;
use super::remote::Remote;
use crate::history::{ReportFormat, write_report};

/// Sum up a period: incidents, time to recover, flaky jobs, deployments and batch runs
#[derive(clap::Args)]
#[command(
    after_help = "It asks a running watchdog, and covers the last 7 days unless told otherwise.

Examples:
  nomad-watchdog report --since 30d
  nomad-watchdog report --since yesterday --until yesterday --format markdown"
)]
pub struct Report {
    #[command(flatten)]
    period: Period,
    /// CSV has a row for each job
    #[arg(long, default_value = "text", ignore_case = true, conflicts_with = "json")]
    format: ReportFormat,
    #[command(flatten)]
    remote: Remote,
}

impl Report {
    pub fn execute(self) -> Result<ExitCode> {
        let period = self.period.query()?;
        let report = self.remote.api()?.call(Method::GET, &["report"], |it| it.query(&period))?;
        let format = if self.remote.common.json { ReportFormat::Json } else { self.format };
        io::stdout().write_all(write_report(&report, format)?.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}
