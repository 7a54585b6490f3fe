//! `install`, and what `uninstall` shares with it.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::{Common, block_on, output};
use crate::config::{Config, NomadOptions, process_variables};
use crate::install::{JobOptions, Plan, Site, Wishes};
use crate::model::text::{counted, printable};
use crate::model::{JobKey, parse_duration};
use crate::nomad::{self, Client};

/// Run the watchdog on every client as a Nomad job, or upgrade or reconfigure that job
#[derive(clap::Args)]
#[command(
    after_help = "With ACLs, it needs a management token. It shows what it will do, and asks.

Examples:
  nomad-watchdog install --image registry.example.com/nomad-watchdog:0.1.0 --config watchdog.toml
  nomad-watchdog install --driver raw_exec --binary /usr/local/bin/nomad-watchdog
  nomad-watchdog install --config watchdog.toml --yes
  nomad-watchdog install --dry-run",
    // A file that is kept for the CLI must not replace the cluster's configuration.
    mut_arg("config", |it| it.env(None).help("The configuration, in place of the one that is installed"))
)]
pub struct Install {
    /// Print the job and the policies, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    job: JobOptions,
}

/// Which job, on which cluster.
#[derive(clap::Args)]
#[command(mut_arg("namespaces", |it| it.help("The job's namespace [env: NOMAD_NAMESPACE] [default: default]")))]
pub struct Target {
    #[command(flatten)]
    pub common: Common,
    /// The job's ID; each shard is a job of its own
    #[arg(long, default_value = "nomad-watchdog", value_parser = name)]
    name: String,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Give up after this long without progress
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    pub timeout: Duration,
    #[command(flatten)]
    nomad: NomadOptions,
}

impl Install {
    pub fn execute(self) -> Result<ExitCode> {
        let (config, client, key) = self.target.connect()?;
        let has_file = self.target.common.config.is_some();
        let wishes = Wishes { job: &self.job, config: &config, has_file };
        block_on(async {
            let site = match Site::survey(&client, key.clone()).await {
                Err(error)
                    if self.dry_run
                        && matches!(
                            error.downcast_ref(),
                            Some(nomad::Error::Unreachable { .. })
                        ) =>
                {
                    output::remark(
                        "warning",
                        format!("{error}; this is for a current Nomad with ACLs and no watchdog"),
                    );
                    Site::assumed(key.clone())
                }
                site => site?,
            };
            let mut plan = Plan::new(site, &wishes, client.address())?;
            plan.notes.iter().for_each(|note| output::remark("note", note));
            if !has_file && process_variables("NOMAD_WATCHDOG_CONFIG").is_some() {
                output::remark("note", "NOMAD_WATCHDOG_CONFIG is not installed; only --config is");
            }
            if self.dry_run {
                print_files(&plan, self.target.common.json)?;
                return Ok(ExitCode::SUCCESS);
            }
            plan.check(&client).await?;
            self.target.confirm(&client, &plan.steps())?;
            let path = plan.variable_path();
            let installed = plan.carry_out(&client, self.target.timeout).await?;
            if self.target.common.json {
                output::print_json(&installed)?;
                return Ok(ExitCode::SUCCESS);
            }
            installed.warnings.iter().for_each(|warning| output::remark("warning", warning));
            let namespace = shlex::try_quote(&key.namespace)?;
            writeln!(
                io::stdout(),
                "Installed: a leader sees the cluster, with {} running.\n\
                 Status page: {}\n\
                 Its token:   nomad var get -namespace={namespace} -item=api_token {path}",
                counted(installed.running, "allocation"),
                printable(&installed.url),
            )?;
            Ok(ExitCode::SUCCESS)
        })
    }
}

impl Target {
    pub fn connect(&self) -> Result<(Config, Client, JobKey)> {
        let namespace = match self.nomad.namespaces() {
            [] => process_variables("NOMAD_NAMESPACE").filter(|it| it != "*"),
            [one] if &**one != "*" => Some(one.to_string()),
            _ => bail!(
                "--namespace: give the one that the job runs in; nomad.namespaces in the file says which it watches"
            ),
        };
        let config = self.common.load(self.nomad.clone())?;
        let client = Client::new(config.connection()?)?;
        let key = JobKey::new(namespace.as_deref().unwrap_or("default").trim(), &self.name);
        Ok((config, client, key))
    }

    pub fn confirm(&self, client: &Client, steps: &[String]) -> Result<()> {
        let mut out = io::stderr();
        writeln!(out, "On {}, this will:", client.address())?;
        steps.iter().try_for_each(|step| writeln!(out, "  {}", printable(step)))?;
        if self.yes {
            return Ok(());
        }
        ensure!(io::stdin().is_terminal(), "there is no terminal on which to confirm; add --yes");
        write!(out, "Go ahead? [y/N] ")?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nothing was changed");
        Ok(())
    }
}

fn print_files(plan: &Plan, as_json: bool) -> io::Result<()> {
    plan.files().into_iter().try_for_each(|(file, text)| match as_json {
        true => output::print_json(&json!({ "file": file, "text": text })),
        false => writeln!(io::stdout(), "# ---- {file}\n{text}"),
    })
}

/// It becomes part of a variable's path, and of the policies' names.
fn name(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let is_plain = text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
    let is_name = is_plain && (1..=60).contains(&text.len());
    is_name.then(|| text.into()).ok_or("expected up to 60 letters, digits, - and _")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = parse_duration(text.trim())?;
    (duration <= Duration::from_hours(24)).then_some(duration).ok_or("expected at most 24h")
}
