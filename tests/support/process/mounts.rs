//! As root on Linux, a Nomad client mounts a tmpfs for each task's secrets and leaves it there.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

pub fn mounts_under(directory: &Path) -> Vec<PathBuf> {
    fs::read_to_string("/proc/self/mounts")
        .unwrap_or_default()
        .lines()
        .filter_map(|line| line.split(' ').nth(1).map(PathBuf::from))
        .filter(|mount| mount.starts_with(directory))
        .collect()
}

pub fn unmount_under(directory: &Path) {
    let mounts = mounts_under(directory);
    if !mounts.is_empty() {
        let _ = Command::new("umount").arg("--lazy").args(mounts.iter().rev()).output();
    }
}
