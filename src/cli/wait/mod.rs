//! `wait`.

mod actions;
mod report;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};

use self::report::Report;
use super::{Common, block_on};
use crate::config::{NomadOptions, process_variables};
use crate::model::{Goal, JobKey, Verdict, VerdictReason, parse_duration};
use crate::runtime::{self, WaitOptions};

/// Wait until a job has succeeded, or never will, and say why
#[derive(clap::Args)]
#[command(
    mut_arg("namespaces", |it| it.help("The job's namespace [env: NOMAD_NAMESPACE] [default: the one that has the job]")),
    after_help = "It needs no running watchdog, only a token with read-job in the job's namespace.

Exits with 0 if the work succeeded, 1 if it failed or never will finish, 2 if it could not look or
there is no such job, and 3 if it is not finished.

Examples:
  nomad job run -detach shop.nomad.hcl && nomad-watchdog wait shop
  nomad-watchdog wait payments/ledger --accept-canaries --logs
  nomad-watchdog wait backup/dispatch-1798167000-3f2a9c1b --timeout 2h --json"
)]
pub struct Wait {
    /// The job's ID, or NAMESPACE/ID
    job: String,
    /// Give up after this long
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = duration)]
    timeout: Duration,
    /// How long a service must stay up and pass its checks
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration)]
    settle: Duration,
    /// Fail once the scheduler has found no place for this long; raise it for a cluster that scales out
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    placement_timeout: Duration,
    /// The job's version to judge [default: the one that was last submitted]
    #[arg(long, value_name = "N")]
    version: Option<u64>,
    /// Count healthy canaries that wait for a person as success
    #[arg(long)]
    accept_canaries: bool,
    /// Print the redacted end of the task's log on failure; needs read-logs
    #[arg(long)]
    logs: bool,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    nomad: NomadOptions,
}

impl Wait {
    /// The exit code is the answer, so neither an error nor a closed pipe gets past the report.
    pub fn execute(self) -> Result<ExitCode> {
        let mut report = Report::new(self.common.json);
        let verdict = self.wait(&mut report);
        let verdict = verdict.unwrap_or_else(|error| {
            Verdict::plain(VerdictReason::Unreadable, format!("{error:#}"))
        });
        report.finish(&verdict);
        Ok(ExitCode::from(verdict.reason.kind() as u8))
    }

    fn wait(&self, report: &mut Report) -> Result<Verdict> {
        let id = self.job.trim();
        if id.is_empty() {
            bail!("the job's ID is empty");
        }
        let namespace = match self.nomad.namespaces() {
            [] => process_variables("NOMAD_NAMESPACE"),
            [one] => Some(one.to_string()),
            _ => bail!("give --namespace once"),
        };
        let namespace = namespace.as_deref().map(str::trim).filter(|it| !["", "*"].contains(it));
        let goal = Goal {
            job: JobKey::new(namespace.unwrap_or("default"), id),
            version: self.version,
            settle: self.settle,
            placement_timeout: self.placement_timeout,
            accepts_canaries: self.accept_canaries,
        };
        let options = WaitOptions {
            goal,
            is_namespace_given: namespace.is_some(),
            timeout: self.timeout,
            reads_logs: self.logs,
        };
        let config = self.common.load(self.nomad.clone())?;
        block_on(runtime::wait(&config, options, report))
    }
}

/// Zero needs no unit.
fn duration(text: &str) -> Result<Duration, &'static str> {
    if text.trim() == "0" { Ok(Duration::ZERO) } else { parse_duration(text.trim()) }
}
