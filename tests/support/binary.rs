//! The programs that `scripts/find-*` fetch: servers of a given version, and Docker.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    process::Command,
    sync::{Mutex, PoisonError},
};

use super::repository;

pub fn nomad_binary(version: &'static str) -> PathBuf {
    find_once(vec!["find-nomad", version])
}

pub fn vault_binary(version: &'static str) -> PathBuf {
    find_once(vec!["find-nomad", "--vault", version])
}

pub fn consul_binary(version: &'static str) -> PathBuf {
    find_once(vec!["find-nomad", "--consul", version])
}

pub fn ntfy_binary(version: &'static str) -> PathBuf {
    find_once(vec!["find-nomad", "--ntfy", version])
}

pub fn mailpit_binary(version: &'static str) -> PathBuf {
    find_once(vec!["find-nomad", "--mailpit", version])
}

/// The directory of `dockerd`, what it runs, its client and `busybox`.
pub fn docker_programs() -> PathBuf {
    find_once(vec!["find-docker"])
}

/// Fetches the binary on first use; tests that need one meanwhile wait.
fn find_once(command: Vec<&'static str>) -> PathBuf {
    static FOUND: Mutex<BTreeMap<Vec<&str>, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
    found.entry(command).or_insert_with_key(|command| find(command)).clone()
}

fn find(command: &[&str]) -> PathBuf {
    let script = repository().join("scripts").join(command[0]);
    let output = Command::new(script).args(&command[1..]).output().unwrap();
    assert!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}
