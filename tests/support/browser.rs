//! A script from `tests/browser`, which drives the status page in headless Chromium.

use std::env;

use tempfile::TempDir;

use super::{Process, process::isolated, repository, scratch_dir};

/// Use it only in a scene of `tests/live/browser.rs`: several at once starve each other.
pub struct Browser {
    process: Process,
    _directory: TempDir,
}

impl Browser {
    /// The first argument is the page's address.
    pub fn play(script: &str, arguments: &[&str]) -> Self {
        let directory = scratch_dir();
        let mut command = isolated("node");
        command
            .arg(repository().join(format!("tests/browser/{script}.js")))
            .args(arguments)
            .envs(["HOME", "TMPDIR"].map(|name| (name, directory.path())))
            .envs(env::var_os("SCREENSHOTS").map(|folder| ("SCREENSHOTS", folder)));
        Self { process: Process::spawn(&mut command, directory.path()), _directory: directory }
    }

    /// Waits until the script asks for this to be done to the cluster or the watchdog.
    #[track_caller]
    pub fn wait_for_cue(&mut self, cue: &str) {
        self.process.wait_to_print(&format!("cue: {cue}\n"));
    }

    #[track_caller]
    pub fn expect_to_pass(mut self) {
        self.process.wait().expect_code(0);
    }
}
