//! A script from `tests/browser`, which drives the status page in headless Chromium.

use std::env;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::TempDir;

use super::{Process, process::isolated, repository, scratch_dir};

/// Chromium takes every core that it can get, so several at once only starve each other.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

pub struct Browser {
    process: Process,
    _directory: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Browser {
    /// The first argument is the page's address.
    pub fn play(script: &str, arguments: &[&str]) -> Self {
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let directory = scratch_dir();
        let mut command = isolated("node");
        command
            .arg(repository().join(format!("tests/browser/{script}.js")))
            .args(arguments)
            .envs(["HOME", "TMPDIR"].map(|name| (name, directory.path())))
            .envs(env::var_os("SCREENSHOTS").map(|folder| ("SCREENSHOTS", folder)));
        Self {
            process: Process::spawn(&mut command, directory.path()),
            _directory: directory,
            _turn,
        }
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
