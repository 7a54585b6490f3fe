//! The command line: one file per command.

mod ack;
mod author;
mod check;
mod completions;
mod discovery;
mod doctor;
mod explain;
mod future;
mod history;
mod install;
mod output;
mod period;
mod record;
mod remediation;
mod remote;
mod replay;
mod report;
mod run;
mod silence;
#[cfg(test)]
mod tests;
mod uninstall;
mod wait;
mod watch;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};

use crate::config::{Config, NomadOptions, process_variables};

/// The command could not do its work. clap uses the same code for a mistake in the arguments.
const FAILED: u8 = 2;

/// Says when a Nomad cluster fails quietly, and why
#[derive(Parser)]
#[command(
    version,
    after_help = "Examples:
  NOMAD_ADDR=https://nomad.example.com:4646 nomad-watchdog check
  nomad job run -detach shop.nomad.hcl && nomad-watchdog wait shop
  nomad-watchdog run --config watchdog.toml"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Check(check::Check),
    Wait(wait::Wait),
    Explain(explain::Explain),
    History(history::History),
    Report(report::Report),
    Watch(watch::Watch),
    Record(record::Record),
    Replay(replay::Replay),
    Ack(ack::Ack),
    Silence(silence::SilenceCommand),
    Remediation(remediation::Remediation),
    Doctor(doctor::Doctor),
    Install(install::Install),
    Uninstall(uninstall::Uninstall),
    Completions(completions::Completions),
}

#[derive(Args)]
struct Common {
    /// A TOML configuration file; none is needed
    #[arg(long, short, global = true, value_name = "FILE", env = "NOMAD_WATCHDOG_CONFIG")]
    config: Option<PathBuf>,
    /// Print JSON, one object per line
    #[arg(long, global = true)]
    json: bool,
}

impl Common {
    fn load(&self, nomad: NomadOptions) -> Result<Config> {
        Config::load(self.config.as_deref(), nomad, process_variables)
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Run(run) => run.execute(),
        Command::Check(check) => check.execute(),
        Command::Wait(wait) => wait.execute(),
        Command::Explain(explain) => explain.execute(),
        Command::History(history) => history.execute(),
        Command::Report(report) => report.execute(),
        Command::Watch(watch) => watch.execute(),
        Command::Record(record) => record.execute(),
        Command::Replay(replay) => replay.execute(),
        Command::Ack(ack) => ack.execute(),
        Command::Silence(silence) => silence.execute(),
        Command::Remediation(remediation) => remediation.execute(),
        Command::Doctor(doctor) => doctor.execute(),
        Command::Install(install) => install.execute(),
        Command::Uninstall(uninstall) => uninstall.execute(),
        Command::Completions(completions) => completions.execute(),
    };
    result.unwrap_or_else(|error| {
        // Whoever closed the pipe, such as `head`, has read all that they wanted.
        if error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        output::remark("error", format_args!("{error:#}"));
        ExitCode::from(FAILED)
    })
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    // A system job runs on machines of every size, and needs few threads on any.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let result = runtime.block_on(work);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}
