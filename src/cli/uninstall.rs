//! `uninstall`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::install::Target;
use super::{block_on, output};
use crate::install::{Removal, Site};

/// Resolve the watchdog's open alerts, and remove its job and policies
#[derive(clap::Args)]
#[command(
    after_help = "With ACLs, it needs a management token. It shows what it will do, and asks.

Examples:
  nomad-watchdog uninstall
  nomad-watchdog uninstall --purge --yes"
)]
pub struct Uninstall {
    /// Also delete its configuration, secrets, ledger and history from Nomad's variables
    #[arg(long)]
    purge: bool,
    /// Go on even if alerts stay open
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    target: Target,
}

impl Uninstall {
    pub fn execute(self) -> Result<ExitCode> {
        let (_, client, key) = self.target.connect()?;
        let warnings = block_on(async {
            let site = Site::survey(&client, key.clone()).await?;
            for other in site.neighbours.iter().filter(|_| site.job.is_none()).map(|it| &it.key) {
                let (namespace, id) = (&other.namespace, &other.id);
                output::remark(
                    "note",
                    format!("there is one at --namespace {namespace} --name {id}"),
                );
            }
            let Some(removal) = Removal::plan(&client, site, self.purge, self.force).await? else {
                return Ok(None);
            };
            self.target.confirm(&client, &removal.steps())?;
            removal.carry_out(&client, self.target.timeout).await.map(Some)
        })?;
        let (is_removed, warnings) = (warnings.is_some(), warnings.unwrap_or_default());
        if self.target.common.json {
            output::print_json(&json!({ "removed": is_removed, "warnings": warnings }))?;
            return Ok(ExitCode::SUCCESS);
        }
        warnings.iter().for_each(|warning| output::remark("warning", warning));
        match (is_removed, self.purge) {
            (false, _) => writeln!(
                io::stdout(),
                "{} is not installed in namespace {}.",
                key.id,
                key.namespace
            ),
            (true, false) => writeln!(
                io::stdout(),
                "Uninstalled. `install`, given the image or binary again, carries on from the data that is kept, and `uninstall --purge` deletes it."
            ),
            (true, true) => writeln!(
                io::stdout(),
                "Uninstalled, and its variables are deleted. A history in PostgreSQL is not."
            ),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
