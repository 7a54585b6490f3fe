//! The `nomad` or `vault` binary of a given version.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    process::Command,
    sync::{Mutex, PoisonError},
};

use super::repository;

pub fn nomad_binary(version: &'static str) -> PathBuf {
    find_once(vec![version])
}

pub fn vault_binary(version: &'static str) -> PathBuf {
    find_once(vec!["--vault", version])
}

/// Fetches the binary on first use; tests that need one meanwhile wait.
fn find_once(arguments: Vec<&'static str>) -> PathBuf {
    static FOUND: Mutex<BTreeMap<Vec<&str>, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
    found.entry(arguments).or_insert_with_key(|arguments| find(arguments)).clone()
}

fn find(arguments: &[&str]) -> PathBuf {
    let output =
        Command::new(repository().join("scripts/find-nomad")).args(arguments).output().unwrap();
    assert!(
        output.status.success(),
        "find-nomad {arguments:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}
