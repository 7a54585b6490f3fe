//! `run`.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::sync::mpsc::{self, TrySendError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use tracing::warn;

use super::{Common, block_on, output};
use crate::config::{Config, NomadOptions};
use crate::runtime::{self, CopyState, Ending};
use crate::setting::Listen;
use crate::telemetry::logs::{self, LogFormat, LogLevel};

const FINDINGS_QUEUED: usize = 10_000;

/// Watch the cluster until stopped, print findings, serve metrics and notify
#[derive(clap::Args)]
#[command(after_help = "Examples:
  NOMAD_ADDR=https://nomad.example.com:4646 nomad-watchdog run
  nomad-watchdog run --config watchdog.toml --listen 0.0.0.0:9646 --log-format json")]
pub struct Run {
    #[command(flatten)]
    common: Common,
    /// Where to serve metrics and the API [default: 127.0.0.1:9646]
    #[arg(long, value_name = "HOST:PORT", env = "NOMAD_WATCHDOG_LISTEN")]
    listen: Option<Listen>,
    /// Have reads of the API need a token, also on loopback and whatever the file says
    #[arg(long)]
    protect_api: bool,
    /// In place of --config: the Nomad job's variable as JSON, read again whenever it changes
    #[arg(long, value_name = "FILE")]
    job_variable: Option<PathBuf>,
    /// Where to keep the ledger [default: the platform's state directory]
    #[arg(long, value_name = "DIR", env = "NOMAD_WATCHDOG_STATE_DIR")]
    state_dir: Option<PathBuf>,
    /// With json, findings are printed as JSON too [default: text]
    #[arg(long, value_name = "FORMAT", env = "NOMAD_WATCHDOG_LOG_FORMAT", ignore_case = true)]
    log_format: Option<LogFormat>,
    /// The least severe messages to log [default: info]
    #[arg(long, value_name = "LEVEL", env = "NOMAD_WATCHDOG_LOG_LEVEL", ignore_case = true)]
    log_level: Option<LogLevel>,
    #[command(flatten)]
    nomad: NomadOptions,
}

impl Run {
    pub fn execute(self) -> Result<ExitCode> {
        let load = || {
            let config = match &self.job_variable {
                Some(path) => Config::in_job(path, self.nomad.clone()),
                None => self.common.load(self.nomad.clone()),
            };
            Ok(config?
                .with_flags(self.listen.clone(), self.state_dir.clone())
                .protecting_api(self.protect_api))
        };
        if self.job_variable.is_some() {
            CopyState::withdraw();
        }
        let config = load()?;
        let format = self.log_format.unwrap_or(config.log().format);
        logs::start(format, self.log_level.unwrap_or(config.log().level));
        let as_json = self.common.json || format == LogFormat::Json;

        // Printing has a thread of its own, so that a reader who stops cannot stop the watch.
        // The queue takes all its memory at once, hence the boxes.
        let (sender, findings) = mpsc::sync_channel::<Box<_>>(FINDINGS_QUEUED);
        let (printing, printed) = mpsc::channel::<()>();
        thread::spawn(move || {
            let _printing = printing;
            findings.iter().try_for_each(|finding| output::print_finding(&finding, as_json))
        });
        let mut has_warned = false;
        let announce = move |finding| {
            if matches!(sender.try_send(Box::new(finding)), Err(TrySendError::Full(_)))
                && !std::mem::replace(&mut has_warned, true)
            {
                warn!("standard output is not being read; findings are left out of it until it is");
            }
        };
        let ending = block_on(runtime::run(config, load, announce))?;
        let _ = printed.recv_timeout(Duration::from_millis(500));
        if ending == Ending::Restart {
            // Nomad would count an exit as a crash, and the watchdog report it.
            let mut arguments = env::args_os();
            let program = arguments.next().unwrap_or_default();
            return Err(Command::new(program).args(arguments).exec()).context("cannot restart");
        }
        Ok(ExitCode::SUCCESS)
    }
}
