//! Images made from files on this machine, so that none is pulled.

use std::{fs, os::unix::fs::symlink, path::Path};

use super::Docker;
use crate::support::{process::isolated, run, scratch_dir};

impl Docker {
    pub(super) fn import_busybox(&self) {
        let root = scratch_dir();
        let busybox = self.programs.join("busybox");
        copy_into(root.path(), &busybox, "/bin/busybox");
        let applets = run(isolated(&busybox).arg("--list")).expect_code(0).stdout;
        for applet in applets.lines().filter(|&applet| applet != "busybox") {
            symlink("busybox", root.path().join("bin").join(applet)).unwrap();
        }
        self.import(root.path(), "box:1", &[]);
    }

    /// `instructions` are lines of a Dockerfile.
    fn import(&self, root: &Path, name: &str, instructions: &[&str]) {
        let archive = self.path("image.tar");
        run(isolated("tar").arg("-cf").arg(&archive).arg("-C").arg(root).arg(".")).expect_code(0);
        let changes = instructions.iter().flat_map(|line| ["--change", line]);
        run(self.client().arg("import").args(changes).arg(&archive).arg(name)).expect_code(0);
    }
}

fn copy_into(root: &Path, file: impl AsRef<Path>, destination: &str) {
    let destination = root.join(destination.trim_start_matches('/'));
    fs::create_dir_all(destination.parent().unwrap()).unwrap();
    fs::copy(file, destination).unwrap();
}
