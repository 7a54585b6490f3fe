//! Where the ledger goes unless the operator says.

use std::path::PathBuf;

use crate::setting::Variables;

/// Outside a task the directory is named after the cluster's address, so that watching two
/// clusters from one account does not mix up their ledgers.
pub fn default(variable: Variables, identity: &str) -> Option<PathBuf> {
    // Nomad carries this directory over to the next allocation of a sticky group.
    let in_task =
        variable("NOMAD_ALLOC_DIR").map(|alloc| PathBuf::from(alloc).join("data/nomad-watchdog"));
    let from_systemd =
        variable("STATE_DIRECTORY").and_then(|paths| paths.split(':').next().map(PathBuf::from));
    let in_home =
        if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/state" };
    let of_user = variable("XDG_STATE_HOME")
        .map(PathBuf::from)
        .or(variable("HOME").map(|home| PathBuf::from(home).join(in_home)));
    let name = format!("nomad-watchdog/{:016x}", xxhash_rust::xxh3::xxh3_64(identity.as_bytes()));
    in_task.or(from_systemd).or(of_user.map(|base| base.join(name)))
}
