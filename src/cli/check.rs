//! `check`.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;

use super::{Common, block_on, output};
use crate::config::NomadOptions;
use crate::engine::Engine;
use crate::model::Finding;
use crate::model::text::counted;
use crate::service;
use crate::telemetry::logs::{self, LogFormat, LogLevel};

const NEEDS_HISTORY: &str = "restarts, storms, replacements and periodic jobs with no child left cannot be judged without history; `nomad-watchdog run` reports them";

/// Audit the cluster once
#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if the cluster is clean, 1 if there are findings, and 2 if it could not look.

Examples:
  nomad-watchdog check
  nomad-watchdog check --namespace shop --json | jq -r .summary"
)]
pub struct Check {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    nomad: NomadOptions,
}

impl Check {
    pub fn execute(self) -> Result<ExitCode> {
        let config = self.common.load(self.nomad)?;
        logs::start(LogFormat::Text, LogLevel::Warn);
        let (mut engine, omissions) = block_on(service::audit(&config))?;
        let findings = engine.findings();
        match report(&engine, &findings, self.common.json) {
            // The exit code is the answer, whoever stopped reading.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
            result => result?,
        }
        for warning in omissions.into_iter().chain(std::iter::from_fn(|| engine.poll_notice())) {
            output::remark("warning", warning);
        }
        output::remark("note", NEEDS_HISTORY);
        Ok(ExitCode::from(u8::from(!findings.is_empty())))
    }
}

fn report(engine: &Engine, findings: &[Finding], as_json: bool) -> io::Result<()> {
    findings.iter().try_for_each(|finding| output::print_finding(finding, as_json))?;
    if as_json {
        return Ok(());
    }
    let snapshot = engine.snapshot();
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
