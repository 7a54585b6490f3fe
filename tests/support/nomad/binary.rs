//! The `nomad` binary of a given version.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    process::Command,
    sync::{Mutex, PoisonError},
};

use crate::support::repository;

/// Fetches the binary on first use; tests that need one meanwhile wait.
pub fn nomad_binary(version: &'static str) -> PathBuf {
    static FOUND: Mutex<BTreeMap<&str, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
    found.entry(version).or_insert_with(|| find(version)).clone()
}

fn find(version: &str) -> PathBuf {
    let output =
        Command::new(repository().join("scripts/find-nomad")).arg(version).output().unwrap();
    assert!(
        output.status.success(),
        "no Nomad {version}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}
