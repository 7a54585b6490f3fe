//! A file system that a test can fill. Only root on Linux can mount one.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read},
    path::Path,
};

use nix::unistd::geteuid;
use tempfile::TempDir;

use super::{
    process::{isolated, unmount_under},
    run, scratch_dir,
};

/// The history alone would fill it.
const BYTES: u64 = 256 << 10;

pub struct SmallDisk(TempDir);

impl SmallDisk {
    pub fn mount() -> Option<Self> {
        (cfg!(target_os = "linux") && geteuid().is_root()).then(|| {
            let disk = Self(scratch_dir());
            let options = format!("size={BYTES}");
            run(isolated("mount").args(["-t", "tmpfs", "-o", &options, "tmpfs"]).arg(disk.path()))
                .expect_code(0);
            disk
        })
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn fill(&self) {
        let mut ballast = File::create(self.path().join("ballast")).unwrap();
        let error = io::copy(&mut io::repeat(1).take(2 * BYTES), &mut ballast).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::StorageFull);
    }

    pub fn free(&self) {
        fs::remove_file(self.path().join("ballast")).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        unmount_under(self.path());
    }
}
