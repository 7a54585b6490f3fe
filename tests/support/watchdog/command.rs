//! How the watchdog under test is started.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use super::Watchdog;
use crate::support::{Finding, Outcome, Process, process::isolated, scratch_dir};

pub const WATCHDOG_BINARY: &str = env!("CARGO_BIN_EXE_nomad-watchdog");

/// An environment, flags and a configuration file, from which any number of runs can start.
#[derive(Clone)]
#[must_use]
pub struct WatchdogCommand {
    variables: Vec<(String, String)>,
    flags: Vec<String>,
    config: String,
    listen: &'static str,
}

impl WatchdogCommand {
    /// The address is required so that no test can reach a Nomad on the default port.
    pub fn new(nomad_address: &str) -> Self {
        let variables = vec![("NOMAD_ADDR".to_owned(), nomad_address.to_owned())];
        Self { variables, flags: Vec::new(), config: String::new(), listen: "127.0.0.1:0" }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.to_owned(), value.as_ref().display().to_string()));
        self
    }

    pub fn flag(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.flags.push(format!("{name}={}", value.as_ref().display()));
        self
    }

    /// Appends TOML to the configuration file.
    pub fn config(mut self, toml: &str) -> Self {
        self.config = format!("{}{toml}\n", self.config);
        self
    }

    pub fn listen(self, listen: &'static str) -> Self {
        Self { listen, ..self }
    }

    /// Starts `run` and waits until it has listed the cluster.
    #[track_caller]
    pub fn watch(&self) -> Watchdog {
        let watchdog = self.start();
        watchdog.wait_until_ready();
        watchdog
    }

    /// Starts `run` and waits only until it listens.
    #[track_caller]
    pub fn start(&self) -> Watchdog {
        let (mut process, directory) = self.spawn_service();
        process.wait_to_print("listening");
        Watchdog::attach(Some(process), directory)
    }

    /// Starts `run`, which must give up, and returns what it said.
    #[track_caller]
    pub fn fail_to_start(&self) -> String {
        let (mut process, _directory) = self.spawn_service();
        let outcome = process.wait();
        assert!(outcome.status.code().is_some_and(|code| code != 0), "{outcome:#?}");
        outcome.stderr
    }

    /// Runs any command to its end.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Outcome {
        let (mut process, _directory) = self.spawn(arguments);
        process.wait()
    }

    /// Runs `check` with its readable output.
    #[track_caller]
    pub fn check(&self) -> Outcome {
        self.run(&["check"])
    }

    /// Runs `check --json`, whose exit code must agree with what it prints.
    #[track_caller]
    pub fn check_findings(&self) -> Vec<Finding> {
        let outcome = self.run(&["check", "--json"]);
        let code = i32::from(!outcome.stdout.is_empty());
        let parse =
            |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        outcome.expect_code(code).stdout.lines().map(parse).collect()
    }

    pub(super) fn write_config(&self, directory: &Path) -> PathBuf {
        let path = directory.join("watchdog.toml");
        fs::write(&path, &self.config).unwrap();
        path
    }

    fn spawn_service(&self) -> (Process, TempDir) {
        self.spawn(&["run", "--listen", self.listen, "--log-format=json"])
    }

    /// Starts any command. The directory holds its output.
    pub fn spawn(&self, arguments: &[&str]) -> (Process, TempDir) {
        self.spawn_rewired(arguments, |command| command)
    }

    /// See [`Process::spawn_rewired`].
    pub fn spawn_rewired(
        &self,
        arguments: &[&str],
        rewire: impl FnOnce(&mut Command) -> &mut Command,
    ) -> (Process, TempDir) {
        let directory = scratch_dir();
        let mut command = isolated(WATCHDOG_BINARY);
        command
            .args(arguments)
            .args(&self.flags)
            .env("XDG_STATE_HOME", directory.path())
            .envs(self.variables.iter().cloned());
        if !self.config.is_empty() {
            command.arg("--config").arg(self.write_config(directory.path()));
        }
        (Process::spawn_rewired(&mut command, directory.path(), rewire), directory)
    }
}
