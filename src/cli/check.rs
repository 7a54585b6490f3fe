//! `check`.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::{Common, block_on, output};
use crate::config::{Config, NomadOptions};
use crate::engine::{Mode, View};
use crate::model::text::counted;
use crate::model::{Action, Finding};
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
  nomad-watchdog check --config watchdog.toml --fix"
)]
pub struct Check {
    #[command(flatten)]
    common: Common,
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
        let mut audit = Audit::new(config, on_page).await?;
        drop(progress);
        let (mut findings, mut actions) = (audit.view().findings(), Vec::new());
        for (decision, action) in audit.view().proposals() {
            actions.extend(action);
            if let Some(finding) =
                findings.iter_mut().find(|finding| finding.id == decision.finding)
            {
                finding.remediation = Some(decision);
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
        Ok(ExitCode::from(u8::from(audit.view().finding_data().next().is_some())))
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
