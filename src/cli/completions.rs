//! `completions`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;

/// Print a script that completes commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nomad-watchdog completions bash > ~/.local/share/bash-completion/completions/nomad-watchdog
  nomad-watchdog completions zsh > ~/.zfunc/_nomad-watchdog
  nomad-watchdog completions fish > ~/.config/fish/completions/nomad-watchdog.fish")]
pub struct Completions {
    /// The shell that will read it
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn execute(self) -> Result<ExitCode> {
        // The generator panics if a write fails, as one to a closed pipe does.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "nomad-watchdog", &mut script);
        // For Bash, clap_complete 4.6 spells a hyphen in the name in two ways, which then never match.
        let script =
            String::from_utf8(script)?.replace("nomad__subcmd__watchdog", "nomad__watchdog");
        io::stdout().write_all(script.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}
