//! `check`.

use std::convert::Infallible;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::{Common, block_on, output};
use crate::config::{Config, NomadOptions};
use crate::engine::{Mode, View};
use crate::model::text::counted;
use crate::model::{Action, Finding, JobKey, JobName, Severity, any_case};
use crate::runtime::Audit;
use crate::telemetry::logs::{self, LogFormat, LogLevel};
use crate::telemetry::progress::Progress;

const NEEDS_HISTORY: &str = "restarts, storms, replacements and periodic jobs with no child left cannot be judged \
                             without history; `nomad-watchdog run` reports them";

/// Audit the cluster once
#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if the cluster is clean, 1 if there are findings, and 2 if it could not look.

Examples:
  nomad-watchdog check
  nomad-watchdog check --namespace shop --json | jq -r .summary
  nomad-watchdog check --job shop --fail-on warning
  nomad-watchdog check --config watchdog.toml --fix"
)]
pub struct Check {
    #[command(flatten)]
    common: Common,
    /// Report only on this job, by its ID or NAMESPACE/ID; can be repeated
    #[arg(long = "job", value_name = "JOB", value_parser = |it: &str| Ok::<_, Infallible>(JobName(it.trim().into())))]
    jobs: Vec<JobName>,
    /// Exit with 1 only for a finding of this severity or a higher one: info, warning or critical
    #[arg(long, value_name = "SEVERITY", default_value = "info", value_parser = severity)]
    fail_on: Severity,
    /// Take each action shown, once, as far as [remediation] in the file allows
    #[arg(long)]
    fix: bool,
    /// Do not ask before fixing
    #[arg(long, requires = "fix")]
    yes: bool,
    /// Where the ledger with silences, budgets and the kill switch is kept
    #[arg(long, value_name = "DIR", env = "NOMAD_WATCHDOG_STATE_DIR")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    nomad: NomadOptions,
}

impl Check {
    pub fn execute(self) -> Result<ExitCode> {
        let config = self.common.load(self.nomad.clone())?.with_flags(None, self.state_dir.clone());
        let can_fix = config.engine().remediation.mode == Mode::Enforce;
        ensure!(
            !self.fix || can_fix,
            r#"--fix needs mode = "enforce" under [remediation], with the jobs that it may touch"#
        );
        ensure!(
            !self.fix || self.yes || io::stdin().is_terminal(),
            "there is no terminal on which to confirm --fix; add --yes"
        );
        logs::start(LogFormat::Text, LogLevel::Warn);
        block_on(self.audit(&config))
    }

    async fn audit(&self, config: &Config) -> Result<ExitCode> {
        let progress = Progress::start("listing the cluster", None);
        let on_page = |listed| progress.say(|| counted(listed, "object"));
        // The guards on a fix look at the whole cluster.
        let listed = if self.fix { Vec::new() } else { self.jobs.clone() };
        let mut audit = Audit::new(config, listed, on_page).await?;
        drop(progress);
        for name in &self.jobs {
            let warnings = audit.warnings().iter().map(|it| format!("; {it}"));
            let is_there = audit.view().job_keys().any(|job| name.matches(job));
            ensure!(
                is_there,
                "there is no job {} to be seen{}",
                name.0,
                String::from_iter(warnings)
            );
        }
        let (mut findings, mut actions) = (audit.view().findings(), Vec::new());
        findings.retain(|it| self.is_about(it.job_key()));
        for (decision, action) in audit.view().proposals() {
            if let Some(finding) =
                findings.iter_mut().find(|finding| finding.id == decision.finding)
            {
                finding.remediation = Some(decision);
                actions.extend(action);
            }
        }
        match report(audit.view(), &findings, self.common.json) {
            // The exit code is the answer, whoever stopped reading.
            Err(error) if error.kind() == ErrorKind::BrokenPipe && !self.fix => {}
            result => result?,
        }
        for warning in audit.warnings() {
            output::remark("warning", warning);
        }
        for unjudged in audit.view().unjudged() {
            output::remark("warning", unjudged.detail);
        }
        output::remark("note", NEEDS_HISTORY);
        if self.fix && self.confirms(&actions)? {
            let decisions = audit.fix(config, actions).await?;
            // With --json, standard output holds findings alone.
            decisions
                .iter()
                .try_for_each(|decision| output::print_decision(decision, self.common.json))?;
        }
        let mut left = audit.view().finding_data().filter(|it| self.is_about(it.job_key()));
        Ok(ExitCode::from(u8::from(left.any(|it| it.severity >= self.fail_on))))
    }

    fn is_about(&self, job: Option<JobKey>) -> bool {
        job.map_or(self.jobs.is_empty(), |job| JobName::select(&self.jobs, &job))
    }

    fn confirms(&self, actions: &[Action]) -> io::Result<bool> {
        if actions.is_empty() {
            output::remark("note", "there is nothing that may be fixed");
        }
        if actions.is_empty() || self.yes {
            return Ok(!actions.is_empty());
        }
        write!(io::stderr(), "Take {}? [y/N] ", counted(actions.len(), "action"))?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
    }
}

fn severity(text: &str) -> Result<Severity, &'static str> {
    any_case(serde_json::Value::from(text)).map_err(|_| "expected info, warning or critical")
}

fn report(view: View<'_>, findings: &[Finding], as_json: bool) -> io::Result<()> {
    findings.iter().try_for_each(|finding| output::print_finding(finding, as_json))?;
    if as_json {
        return Ok(());
    }
    let snapshot = view.snapshot();
    let allocations: u32 = snapshot.groups.values().flat_map(|group| group.by_phase).sum();
    let nodes: u32 = snapshot.pools.values().flat_map(|pool| pool.by_status.values()).sum();
    writeln!(
        io::stdout(),
        "{} in {}, {} and {}.",
        if findings.is_empty() { "No findings".into() } else { counted(findings.len(), "finding") },
        counted(snapshot.families.len(), "job"),
        counted(allocations, "allocation"),
        counted(nodes, "node"),
    )
}
